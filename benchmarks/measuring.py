"""These functions measure the time and the memory of a call, and start the processes in which calls are made."""

import logging
import multiprocessing
import resource
import sys
import time
from collections.abc import Callable
from multiprocessing.pool import Pool
from typing import TypeVar

from threadpoolctl import threadpool_limits

T = TypeVar("T")
# A spawned process inherits no caches, threads or memory, as a forked one would.
SPAWN = multiprocessing.get_context("spawn")


def time_call(function: Callable[..., T], *arguments: object, **keywords: object) -> tuple[T, float]:
    """Call a function, and return its value and the CPU seconds that it took."""
    start = time.process_time()
    value = function(*arguments, **keywords)
    return value, time.process_time() - start


def read_peak_bytes() -> int:
    """Return the most memory that this process has held."""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # macOS counts in bytes, and Linux in kibibytes.
    return peak if sys.platform == "darwin" else peak * 1024


def open_pool() -> Pool:
    """Return a pool with a process for each core. Each process uses one thread and logs no warnings."""
    return SPAWN.Pool(initializer=_prepare_worker)


def _prepare_worker() -> None:
    threadpool_limits(1)
    logging.disable(logging.WARNING)
