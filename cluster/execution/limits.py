"""Hard limits on time and memory. Ray has no time limit, and reserves memory without enforcing it."""

import faulthandler
import resource
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import psutil

_STDERR = 2
_lock = threading.Lock()
_deadlines: dict[int, float] = {}
# This process's size before its first task that had a limit on memory.
_first_size: list[int] = []
# Growth below this share of a limit is overlooked, so that a task in a healthy process has its whole allowance.
_NEGLIGIBLE_SHARE = 0.05


def exit_after(seconds: float | None) -> None:
    """End the process unless this thread calls again within that time; None lifts its deadline.

    Nothing gentler stops LAPACK. The worker judges, since to the driver a cut cable looks like a hang.
    """
    with _lock:
        now, earlier = time.monotonic(), _deadlines.pop(threading.get_ident(), None)
        if seconds:
            _deadlines[threading.get_ident()] = now + min(seconds, 1e9)
        if _deadlines:
            faulthandler.dump_traceback_later(max(min(_deadlines.values()) - now, 0.01), exit=True, file=_STDERR)
        elif earlier:
            faulthandler.cancel_dump_traceback_later()


def count_leaked_bytes(limit: int) -> int:
    """Return how much earlier tasks have left behind in this process, or 0 if that is little beside `limit`."""
    if not limit or sys.platform != "linux":
        return 0
    size: int = psutil.Process().memory_info().data
    if not _first_size:
        _first_size.append(size)
    leaked = size - _first_size[0]
    return leaked if leaked > _NEGLIGIBLE_SHARE * limit else 0


@contextmanager
def allocating_at_most(more_bytes: int) -> Iterator[None]:
    """0 sets no limit. Only Linux counts mapped memory towards it."""
    if not more_bytes or sys.platform != "linux":
        yield
        return
    before = resource.getrlimit(resource.RLIMIT_DATA)
    wanted = psutil.Process().memory_info().data + more_bytes
    resource.setrlimit(resource.RLIMIT_DATA, (min([wanted, *(each for each in before if each > 0)]), before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, before)
