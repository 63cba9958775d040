"""This module enforces hard limits on time and memory. Ray has no time limit, and only reserves memory."""

import faulthandler
import resource
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import psutil

_STDERR = 2
# The timer needs a wait that is positive and does not overflow.
_MIN_TIMER_SECONDS = 0.01
_MAX_TIMER_SECONDS = 1e9
# Growth below this share of a limit is overlooked, so that a task in a healthy process has its whole allowance.
_NEGLIGIBLE_SHARE = 0.05

_lock = threading.Lock()
_deadlines_by_thread: dict[int, float] = {}
# This is the size of the process before its first task that had a limit on memory.
_baseline_bytes: int | None = None


def exit_after(seconds: float | None) -> None:
    """End the process unless this thread calls again within that time. None lifts this thread's deadline.

    Nothing gentler stops LAPACK. The worker enforces the limit, since to the driver a cut cable looks like a hang. A
    process has one timer, which is set to the earliest deadline of its threads.
    """
    with _lock:
        now = time.monotonic()
        previous_deadline = _deadlines_by_thread.pop(threading.get_ident(), None)
        if seconds:
            _deadlines_by_thread[threading.get_ident()] = now + min(seconds, _MAX_TIMER_SECONDS)
        if _deadlines_by_thread:
            seconds_left = max(min(_deadlines_by_thread.values()) - now, _MIN_TIMER_SECONDS)
            faulthandler.dump_traceback_later(seconds_left, exit=True, file=_STDERR)
        elif previous_deadline:
            faulthandler.cancel_dump_traceback_later()


def count_leaked_bytes(limit: int) -> int:
    """Return how much memory earlier tasks have left behind in this process, or 0 if it is small beside `limit`."""
    global _baseline_bytes
    if not limit or sys.platform != "linux":
        return 0
    size: int = psutil.Process().memory_info().data
    if _baseline_bytes is None:
        _baseline_bytes = size
    leaked = size - _baseline_bytes
    return leaked if leaked > _NEGLIGIBLE_SHARE * limit else 0


@contextmanager
def limit_memory(extra_bytes: int) -> Iterator[None]:
    """Let this process grow by at most `extra_bytes` within the `with` block. 0 sets no limit.

    The limit is set only on Linux, since no other system counts mapped memory towards it.
    """
    if not extra_bytes or sys.platform != "linux":
        yield
        return
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_DATA)
    # A limit that is already in force is never raised. A negative value means that there is none.
    limits = [limit for limit in (soft_limit, hard_limit) if limit > 0]
    limits.append(psutil.Process().memory_info().data + extra_bytes)
    resource.setrlimit(resource.RLIMIT_DATA, (min(limits), hard_limit))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, (soft_limit, hard_limit))
