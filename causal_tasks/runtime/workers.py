"""This module spreads the parts of one run over several processes. The results never depend on their number."""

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
# A submit function sends one item to a worker, and returns a future of the value and the CPU seconds that it took.
Submit = Callable[[Any], Future[tuple[Any, float]]]

# Workers take one core each. Left alone, each library would start a thread per core in every one of them.
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "RAYON_NUM_THREADS"), "1")
# A library that walks through a set of names would otherwise take them in another order in each process.
FIXED_HASHES = {"PYTHONHASHSEED": "0"}
WORKER_VARIABLES = ONE_THREAD | FIXED_HASHES
# Each worker may run this many items ahead of the oldest unfinished one, so that a slow item holds up no other.
_MAX_ITEMS_AHEAD = 16
# loky would take a test's cache for a leak, and restart the worker.
_NO_RESTARTS = {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e15"}
_MAX_IDLE_SECONDS = 60


class Workers:
    """`Workers` apply a function to many items. This base class does all the work in the current process.

    Attributes:
        count: The number of processes that do the work.
        cpu_seconds: The CPU time that other processes have spent on it.
    """

    count = 1
    cpu_seconds = 0.0

    def map(self, function: Callable[[Item], Value], items: Iterable[Item]) -> Iterator[Value]:
        """Yield the function's value for each item, in order.

        Items are drawn only as workers need them, so they may depend on earlier values. A process gets one copy of the
        function, with all that it is bound to, and keeps it from item to item.
        """
        return map(function, items)


class WorkerPool(Workers, ABC):
    """A `WorkerPool` does the work in other processes.

    Args:
        count: The number of processes.
        queued: The largest number of items that are running or waiting at once.
    """

    def __init__(self, count: int, queued: int) -> None:
        self.count = count
        self._max_queued = queued

    def map(self, function: Callable[[Item], Value], items: Iterable[Item]) -> Iterator[Value]:
        """Yield the function's value for each item, in order, while the workers compute the next ones."""
        items = iter(items)
        pending: deque[Future[tuple[Any, float]]] = deque()
        with self._start_submitting(function) as submit:
            while True:
                while pending and pending[0].done():
                    value, seconds = self._get_result(pending.popleft())
                    self.cpu_seconds += seconds
                    yield value
                running = [future for future in pending if not future.done()]
                free_slots = min(self._max_queued - len(running), _MAX_ITEMS_AHEAD * self.count - len(pending))
                started = [submit(item) for item in islice(items, free_slots)]
                pending.extend(started)
                if not pending:
                    return
                if not pending[0].done():
                    self._wait([*running, *started])

    @abstractmethod
    def _start_submitting(self, function: Callable[[Any], Any]) -> AbstractContextManager[Submit]:
        """Send the function to the workers, and yield a way to submit items. On an error, stop the running ones."""

    def _wait(self, futures: Collection[Future[tuple[Any, float]]]) -> None:
        """Block until one of the futures is done."""
        wait(futures, return_when=FIRST_COMPLETED)

    def _get_result(self, future: Future[tuple[Any, float]]) -> tuple[Any, float]:
        """Return the value and the CPU seconds of a finished item."""
        return future.result()


class TimedFunction:
    """This wrapper runs a function on one thread in a worker, and returns its value with the CPU seconds it took."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._function = function
        self._thread_pools = ThreadpoolController()

    def __call__(self, item: Any) -> tuple[Any, float]:
        """Compute one item on one thread, and return its value with the processor seconds that it took."""
        start = time.process_time()
        with self._thread_pools.limit(limits=1):
            value = self._function(item)
            return value, time.process_time() - start


class ProcessPool(WorkerPool):
    """This pool runs on the local machine, without Ray. Its processes start on first use and end when left idle."""

    def __init__(self, count: int) -> None:
        super().__init__(count, queued=2 * count)

    @contextmanager
    def _start_submitting(self, function: Callable[[Any], Any]) -> Iterator[Submit]:
        import cloudpickle
        import loky

        executor = loky.get_reusable_executor(self.count, timeout=_MAX_IDLE_SECONDS, env=ONE_THREAD | _NO_RESTARTS)
        with tempfile.TemporaryDirectory() as folder:
            function_path = Path(folder, "function")
            function_path.write_bytes(cloudpickle.dumps(function))
            try:
                yield partial(executor.submit, _run_item, function_path)
            except BaseException:
                executor.shutdown(kill_workers=True)
                raise


def make_local_workers(cpus: object) -> Workers:
    """Return `cpus` workers on this machine, or one for each core if that is fewer. Two are always allowed.

    Raises:
        InputError: If `cpus` is not a whole number of 1 or more.
    """
    if not isinstance(cpus, Integral) or isinstance(cpus, bool) or int(cpus) < 1:
        raise InputError(f"`cpus` must be a whole number of 1 or more, got {cpus!r}.")
    max_count = max(os.cpu_count() or 1, 2)
    count = min(int(cpus), max_count)
    return ProcessPool(count) if count > 1 else Workers()


def _run_item(function_path: Path, item: Any) -> tuple[Any, float]:
    return _load_function(function_path)(item)


@lru_cache(maxsize=1)
def _load_function(path: Path) -> TimedFunction:
    """Load the pickled function. The cache lets a worker keep it from item to item."""
    return TimedFunction(pickle.loads(path.read_bytes()))
