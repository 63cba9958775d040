"""This module measures the CPU time of the processes that this process has started."""

import os
import resource
from contextlib import suppress

import psutil


def count_subprocess_seconds() -> float:
    """Return the CPU seconds of all this process's descendants, whether they have ended or not."""
    ended = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = ended.ru_utime + ended.ru_stime
    if not _may_have_children():
        return seconds
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            times = process.cpu_times()
            seconds += times.user + times.system + times.children_user + times.children_system
    return seconds


def _may_have_children() -> bool:
    """Return False if this process certainly has no children.

    This check is cheap. Listing the children reads every process on the machine, which takes longer than a small trial.
    """
    if not hasattr(os, "waitid"):
        return True
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True
