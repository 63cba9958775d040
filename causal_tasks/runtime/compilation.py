"""This module sets how Numba compiles our inner loops. Importing it loads Numba, which takes about a second.

Numba compiles a function on its first call, and keeps the result in a cache. Workers that start together would all
miss that cache, and all compile. So a process that misses it takes a lock, and looks again before it compiles.
"""

import fcntl
import os
import stat
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
from numba import config, njit
from numba.core import event
from numba.core.compiler_lock import global_compiler_lock

from causal_tasks.runtime.loading import announce_compiling, end_loading, start_loading

Function = TypeVar("Function", bound=Callable[..., Any])

_LOCK_FILE = "compiling.lock"
# A process that holds the lock for this long is probably suspended, so the others stop waiting for it.
_MAX_WAIT_SECONDS = 180
_POLL_SECONDS = 0.1


def _find_cache_folder() -> Path | None:
    """Return the folder that Numba can write for this module, beside our code or in the user's home, if it has one."""
    try:
        probe: Any = njit(cache=True)(_find_cache_folder)
    except RuntimeError:
        return None
    return None if config.DISABLE_JIT else Path(probe.stats.cache_path)  # type: ignore[attr-defined]


def _set_up_cache() -> Path | None:
    """Return a folder of Numba's cache, falling back on the temporary folder, as a read-only container requires."""
    if cache_folder := _find_cache_folder():
        return cache_folder
    try:
        folder = Path(tempfile.gettempdir(), f"causal-sweeps-numba-{os.getuid()}")
        folder.mkdir(mode=0o700, exist_ok=True)
        status = folder.lstat()
    except OSError:
        return None
    # Numba runs the code that it finds in the folder, so nobody else may be able to write there.
    is_writable_by_others = status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    if status.st_uid != os.getuid() or not stat.S_ISDIR(status.st_mode) or is_writable_by_others:
        return None
    config.CACHE_DIR = str(folder)  # type: ignore[attr-defined]
    return _find_cache_folder()


class _NotCachedError(Exception):
    """This error stops Numba from compiling a function before this process holds the lock."""


class _ThreadState(threading.local):
    """A thread may be looking for one kernel in the cache, or else be compiling under the lock."""

    sought_kernel: object = None
    is_compiling = False


class _CacheMissListener(event.Listener):
    """This listener hears that Numba is about to compile, which means that the cache has nothing."""

    def on_start(self, happening: Any) -> None:
        """Stop the compilation of a kernel that was only being looked for."""
        if happening.data["dispatcher"] is _state.sought_kernel:
            raise _NotCachedError

    def on_end(self, happening: Any) -> None:
        """Do nothing."""


class _LoadingListener(event.Listener):
    """Numba holds its compiler's lock while it loads or compiles anything, so this listener counts that time."""

    def on_start(self, happening: Any) -> None:
        """Stop this thread's clocks."""
        start_loading()

    def on_end(self, happening: Any) -> None:
        """Let this thread's clocks run again."""
        end_loading()


_CACHE_FOLDER = _set_up_cache()
_state = _ThreadState()
event.register("numba:compile", _CacheMissListener())
event.register("numba:compiler_lock", _LoadingListener())


@contextmanager
def _take_turn() -> Iterator[None]:
    """Wait until no other process that shares the cache is compiling, and keep them waiting during the block.

    The system frees this kind of lock when its process dies, and a forked child does not inherit it. Where the file
    system has no locks, the block simply runs.
    """
    with ExitStack() as stack:
        if _CACHE_FOLDER:
            with suppress(OSError):
                _wait_for_lock(stack.enter_context((_CACHE_FOLDER / _LOCK_FILE).open("a")).fileno())
        yield


def _wait_for_lock(descriptor: int) -> None:
    deadline = time.monotonic() + _MAX_WAIT_SECONDS
    while time.monotonic() < deadline:
        try:
            fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            time.sleep(_POLL_SECONDS)
        else:
            return


def _load_or_compile(kernel: Any, signature: Any) -> Any:
    """Load one signature of a kernel from the cache, or else wait for this process's turn to compile it."""
    # Numba's own method looks in the cache first, and compiles only if it finds nothing.
    run_numba = partial(type(kernel).compile, kernel, signature)
    # Numba's lock always comes before ours, or two threads could each wait for the other.
    with global_compiler_lock:
        if _state.is_compiling:
            return run_numba()
        try:
            _state.sought_kernel = kernel
            with suppress(_NotCachedError):
                return run_numba()
            _state.sought_kernel = None
            _state.is_compiling = True
            with announce_compiling(), _take_turn():
                return run_numba()
        finally:
            _state.sought_kernel = None
            _state.is_compiling = False


def _make_decorator(**options: Any) -> Callable[[Function], Function]:
    """Return a decorator that compiles a function with these options of Numba's, once for each cache."""

    def decorate(function: Function) -> Function:
        kernel: Any = njit(cache=_CACHE_FOLDER is not None, **options)(function)
        # With NUMBA_DISABLE_JIT set, Numba returns the function itself.
        if kernel is not function:
            kernel.compile = partial(_load_or_compile, kernel)
        return cast("Function", kernel)

    return decorate


# This decorator lets Numba reorder sums, so that they use vector instructions. Infinities keep their meaning.
# Numba notices an edit only in a function's own file: after an edit, delete the __pycache__ folders.
compile_kernel = _make_decorator(fastmath={"reassoc", "contract"})

# This decorator is for a function that allocates no arrays. Such a function need not count references to the arrays
# that it is given, which would cost more than a small function's own work.
compile_in_place_kernel = _make_decorator(fastmath={"reassoc", "contract"}, error_model="numpy", _nrt=False)

# This decorator writes a function out in its callers. Only such a function can return a part of an array to them.
inline_kernel = njit(inline="always")

# This casts a number to one integer type, since Numba compiles a function again for each type and constant it is given.
to_index: Callable[[Any], int] = np.int64  # type: ignore[assignment]
