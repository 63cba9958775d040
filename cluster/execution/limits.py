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
