"""Spreading the parts of one run over several processes. What comes back never depends on their number."""

import os
import pickle
import tempfile
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import AbstractContextManager, contextmanager
from functools import lru_cache, partial
from itertools import islice
from numbers import Integral
from pathlib import Path
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from causal_tasks.errors import InputError

Item = TypeVar("Item")
Value = TypeVar("Value")
# Gives a future of what `Job` gives.
Submit = Callable[[Any], Future[tuple[Any, float]]]

# Workers take one core each. Left alone, each library would start a thread per core in every one of them.
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "RAYON_NUM_THREADS"), "1")
# A library that walks through a set of names would otherwise take them in another order in each process.
FIXED_HASHES = {"PYTHONHASHSEED": "0"}
WORKER_VARIABLES = ONE_THREAD | FIXED_HASHES
# How many items a worker may be ahead of the oldest that is not back, so that a slow one holds up no other.
_AHEAD = 16
# loky would take a test's cache for a leak, and restart the worker.
_NO_RESTARTS = {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e15"}


class Workers:
    """This process alone. `cpu_seconds` is what other processes have spent."""

    count = 1
    cpu_seconds = 0.0

    def map(self, function: Callable[[Item], Value], items: Iterable[Item]) -> Iterator[Value]:
        """The values in order. Items are drawn only as workers need them, so they may depend on earlier values.

        A process gets one copy of the function, with all that it is bound to, and keeps it from item to item.
        """
        return map(function, items)


class WorkerPool(Workers, ABC):
    """`count` other processes, of which `queued` items are running or waiting at once."""

    def __init__(self, count: int, queued: int) -> None:
        self.count, self._queued = count, queued

    def map(self, function: Callable[[Item], Value], items: Iterable[Item]) -> Iterator[Value]:
        items, pending = iter(items), deque[Future[tuple[Any, float]]]()
        with self._submitting(function) as submit:
            while True:
                while pending and pending[0].done():
                    value, seconds = self._result(pending.popleft())
                    self.cpu_seconds += seconds
                    yield value
                running = [future for future in pending if not future.done()]
                room = min(self._queued - len(running), _AHEAD * self.count - len(pending))
                pending += (started := [submit(item) for item in islice(items, room)])
                if not pending:
                    return
                if not pending[0].done():
                    self._wait([*running, *started])

    @abstractmethod
    def _submitting(self, function: Callable[[Any], Any]) -> AbstractContextManager[Submit]:
        """Makes the function known to the workers, and stops what is still running if it is left by an error."""

    def _wait(self, futures: Collection[Future[tuple[Any, float]]]) -> None:
        wait(futures, return_when=FIRST_COMPLETED)

    def _result(self, future: Future[tuple[Any, float]]) -> tuple[Any, float]:
        return future.result()


class Job:
    """A function in a worker. It gives each item's value, on one thread, and the CPU seconds that it took."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._function, self._pools = function, ThreadpoolController()

    def __call__(self, item: Any) -> tuple[Any, float]:
        start = time.process_time()
        with self._pools.limit(limits=1):
            return self._function(item), time.process_time() - start


class Processes(WorkerPool):
    """On this machine, without Ray. They start when first needed, and end once they have been idle for a minute."""

    def __init__(self, count: int) -> None:
        super().__init__(count, 2 * count)

    @contextmanager
    def _submitting(self, function: Callable[[Any], Any]) -> Iterator[Submit]:
        import cloudpickle
        import loky

        executor = loky.get_reusable_executor(self.count, timeout=60, env=ONE_THREAD | _NO_RESTARTS)
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "function")).write_bytes(cloudpickle.dumps(function))
            try:
                yield partial(executor.submit, _run, path)
            except BaseException:
                executor.shutdown(kill_workers=True)
                raise


def local_workers(cpus: object) -> Workers:
    """That many on this machine, or as many as it has cores. Raises `InputError` for anything but a count."""
    if not isinstance(cpus, Integral) or isinstance(cpus, bool) or int(cpus) < 1:
        raise InputError(f"`cpus` must be a whole number of 1 or more, got {cpus!r}.")
    count = min(int(cpus), max(os.cpu_count() or 1, 2))
    return Processes(count) if count > 1 else Workers()


def _run(path: Path, item: Any) -> tuple[Any, float]:
    return _job(path)(item)


@lru_cache(1)
def _job(path: Path) -> Job:
    return Job(pickle.loads(path.read_bytes()))
