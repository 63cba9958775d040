"""This module keeps the loading of code out of measured times.

Importing a library, and compiling a function or reading it from Numba's cache, fall to whichever run is first in a
process. No warm-up can foresee all of it, since Numba compiles a function anew for each type of argument. So each
thread counts the time that it spends loading, and the clocks of this module stand still meanwhile.
"""

import importlib
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any

from causal_tasks.runtime.progress import display_interruption

# A watcher returns the context manager within which code is compiled.
CompilingWatcher = Callable[[], AbstractContextManager[object]]

COMPILING_NOTICE = "Compiling code for its first use (once, often half a minute)"


class _LoadingTime(threading.local):
    """Each thread has its own totals. Loads may be nested, and only the outermost is counted."""

    seconds = 0.0
    cpu_seconds = 0.0
    depth = 0
    started_at = 0.0
    cpu_at_start = 0.0


_loading = _LoadingTime()
_watcher: ContextVar[CompilingWatcher] = ContextVar("compiling_watcher", default=nullcontext)


def read_working_seconds() -> float:
    """Read a wall clock that stands still while this thread loads code."""
    return time.perf_counter() - _loading.seconds


def read_process_cpu_seconds() -> float:
    """Return the CPU time of this process, less what this thread has spent on loading code."""
    return time.process_time() - _loading.cpu_seconds


def read_thread_cpu_seconds() -> float:
    """Return the CPU time of this thread, less what it has spent on loading code."""
    return time.thread_time() - _loading.cpu_seconds


def get_loading_seconds() -> float:
    """Return the time that this thread has lost to the loading of code so far."""
    return _loading.seconds


def add_loading_seconds(seconds: float) -> None:
    """Count time for which this thread waited while other processes loaded code for it."""
    if not _loading.depth:
        _loading.seconds += seconds


def start_loading() -> None:
    """Stop this thread's clocks until `end_loading` is called."""
    if not _loading.depth:
        _loading.started_at = time.perf_counter()
        _loading.cpu_at_start = time.thread_time()
    _loading.depth += 1


def end_loading() -> None:
    """Let this thread's clocks run again. A load that began before anything was counting is ignored."""
    if not _loading.depth:
        return
    _loading.depth -= 1
    if not _loading.depth:
        _loading.seconds += time.perf_counter() - _loading.started_at
        _loading.cpu_seconds += time.thread_time() - _loading.cpu_at_start


@contextmanager
def count_as_loading() -> Iterator[None]:
    """Count the time of a block as the loading of code."""
    start_loading()
    try:
        yield
    finally:
        end_loading()


class _ImportTimer(AbstractContextManager[None]):
    """An `_ImportTimer` counts imports as loading, for as long as any thread is within it.

    Python has no hook for the end of an import, so this wraps the private function that finds and runs a new module.
    """

    def __init__(self) -> None:
        self._machinery: Any = importlib._bootstrap
        self._lock = threading.Lock()
        self._users = 0
        self._find_and_load = self._machinery._find_and_load

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._find_and_load = self._machinery._find_and_load
                self._machinery._find_and_load = self._load_module
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._machinery._find_and_load = self._find_and_load

    def _load_module(self, *arguments: Any) -> Any:
        with count_as_loading():
            return self._find_and_load(*arguments)


_import_timer = _ImportTimer()


def count_imports() -> AbstractContextManager[None]:
    """Count each import within a block as loading, including those that other libraries put off until first use."""
    return _import_timer


@contextmanager
def watch_compiling(watcher: CompilingWatcher) -> Iterator[None]:
    """Have a watcher told whenever this thread compiles within the block, or waits for another process to do so."""
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


@contextmanager
def announce_compiling() -> Iterator[None]:
    """Tell the user, and any watcher, that the block compiles code."""
    with display_interruption(COMPILING_NOTICE), _watcher.get()():
        yield
