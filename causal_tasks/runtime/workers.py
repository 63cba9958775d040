"""This module spreads the parts of one run over several processes. The results never depend on their number."""

import os
import pickle
import tempfile
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import AbstractContextManager, closing, contextmanager
from functools import lru_cache, partial
from itertools import islice
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from threadpoolctl import ThreadpoolController

from causal_tasks.errors import InputError
from causal_tasks.runtime.loading import (
    add_loading_seconds,
    count_as_loading,
    count_imports,
    get_loading_seconds,
    read_process_cpu_seconds,
    read_working_seconds,
)
from causal_tasks.runtime.progress import hide_progress

Item = TypeVar("Item")
Value = TypeVar("Value")


class Part(NamedTuple):
    """A `Part` holds a worker's value for one item, its CPU time, and the time that was lost to loading code."""

    value: Any
    cpu_seconds: float
    loading_seconds: float


# A submit function sends one item to a worker, and returns the future of its part.
Submit = Callable[[Any], Future[Part]]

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
        pending: deque[Future[Part]] = deque()
        with self._start_submitting(function) as submit, closing(_LoadingDelay(self.count)) as delay:
            while True:
                while pending and pending[0].done():
                    part = self._get_result(pending.popleft())
                    self.cpu_seconds += part.cpu_seconds
                    delay.add_part(part)
                    yield part.value
                running = [future for future in pending if not future.done()]
                free_slots = min(self._max_queued - len(running), _MAX_ITEMS_AHEAD * self.count - len(pending))
                started = [submit(item) for item in islice(items, free_slots)]
                pending.extend(started)
                if not pending:
                    return
                if not pending[0].done():
                    start = read_working_seconds()
                    self._wait([*running, *started])
                    delay.waited_seconds += read_working_seconds() - start

    @abstractmethod
    def _start_submitting(self, function: Callable[[Any], Any]) -> AbstractContextManager[Submit]:
        """Send the function to the workers, and yield a way to submit items. On an error, stop the running ones."""

    def _wait(self, futures: Collection[Future[Part]]) -> None:
        """Block until one of the futures is done."""
        wait(futures, return_when=FIRST_COMPLETED)

    def _get_result(self, future: Future[Part]) -> Part:
        """Return the part of a finished item."""
        return future.result()


class _LoadingDelay:
    """A `_LoadingDelay` works out for how long workers that were loading code held up the process that waited."""

    def __init__(self, workers: int) -> None:
        self.waited_seconds = 0.0
        self._workers = workers
        self._parts = 0
        self._loading_seconds = 0.0

    def add_part(self, part: Part) -> None:
        """Count a finished part."""
        self._parts += 1
        self._loading_seconds += part.loading_seconds

    def close(self) -> None:
        """Take the delay off this thread's clock. Workers load side by side, so it is the mean among the busy ones."""
        if self._parts:
            mean_seconds = self._loading_seconds / min(self._workers, self._parts)
            add_loading_seconds(min(mean_seconds, self.waited_seconds))


class PartFunction:
    """This wrapper runs a function in a worker, on one thread and without showing progress."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._function = function
        self._thread_pools = ThreadpoolController()

    def __call__(self, item: Any) -> Any:
        """Return the function's value for one item."""
        with self._thread_pools.limit(limits=1), hide_progress():
            return self._function(item)


def compute_part(load: Callable[[], Callable[[Any], Any]], item: Any) -> Part:
    """Compute one item in a worker, and time it. `load` returns the function, and may import and warm up code first."""
    loading_before = get_loading_seconds()
    with count_as_loading(), hide_progress():
        function = load()
    with count_imports():
        start = read_process_cpu_seconds()
        value = function(item)
        cpu_seconds = read_process_cpu_seconds() - start
    return Part(value, cpu_seconds, get_loading_seconds() - loading_before)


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
                yield partial(executor.submit, compute_part, partial(_load_function, function_path))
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


@lru_cache(maxsize=1)
def _load_function(path: Path) -> PartFunction:
    """Load the pickled function. The cache lets a worker keep it from item to item."""
    return PartFunction(pickle.loads(path.read_bytes()))
