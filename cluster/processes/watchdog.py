"""A watchdog is a small process beside each worker, which does what the worker cannot do about its own end.

When the worker dies, the watchdog kills the processes that it started. They would run on, and they hold its
connections open, so that nobody would notice the death. A worker that was stopped by a signal is killed, so that it is
replaced.
"""

import os
import signal
import subprocess
import sys
import time
import uuid
from contextlib import suppress
from functools import cache

import psutil

from causal_tasks.runtime.process_marks import kill_marked_processes

# Every process that a worker starts inherits this variable, so it can be found even outside the worker's process group.
MARK_VARIABLE = "CAUSAL_SWEEPS_WORKER"
_POLL_SECONDS = 0.25
# Polls are counted, and not seconds, so that suspending a whole job and its watchdogs kills nothing.
_MAX_POLLS_STOPPED = 20


@cache
def watch_this_process() -> None:
    """Give this process a process group of its own, and a watchdog. Only the first call has an effect."""
    with suppress(OSError):
        os.setpgid(0, 0)
    os.environ[MARK_VARIABLE] = uuid.uuid4().hex
    start_watchdog(os.getpid(), os.environ[MARK_VARIABLE])


def start_watchdog(worker_pid: int, mark: str) -> None:
    """Start a watchdog for a worker, which must lead its process group and have `MARK_VARIABLE` set to `mark`."""
    subprocess.run(
        [sys.executable, "-P", "-m", __name__, str(worker_pid)],
        env={**os.environ, MARK_VARIABLE: mark, "PYTHONPATH": os.pathsep.join(sys.path)},
        start_new_session=True,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )


def kill_worker(worker_pid: int, mark: str) -> None:
    """Kill a worker, if it still lives, and all that it started."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(worker_pid, signal.SIGKILL)
    kill_marked_processes(MARK_VARIABLE, mark)


def _wait_for_end(worker_pid: int) -> None:
    """Wait until the worker has ended, or has been stopped by a signal for several seconds."""
    polls_stopped = 0
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(worker_pid)
        while process.is_running() and polls_stopped < _MAX_POLLS_STOPPED:
            status = process.status()
            if status == psutil.STATUS_ZOMBIE:
                return
            polls_stopped = polls_stopped + 1 if status == psutil.STATUS_STOPPED else 0
            time.sleep(_POLL_SECONDS)


if __name__ == "__main__":
    # The watchdog must not be the worker's child, or a plug-in that waits for all its children would wait for it.
    if os.fork():
        os._exit(0)
    _wait_for_end(int(sys.argv[1]))
    kill_worker(int(sys.argv[1]), os.environ[MARK_VARIABLE])
