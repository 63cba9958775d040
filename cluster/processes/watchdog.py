"""A small process beside each worker, for what a worker cannot do about its own end.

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

from cluster.processes.marks import end_marked

# All that a worker starts inherits this variable, which finds those that leave its process group.
MARK = "CAUSAL_SWEEPS_WORKER"
_POLL_SECONDS = 0.25
# Polls are counted, and not seconds, so that suspending a whole job and its watchdogs kills nothing.
_MOST_POLLS_STOPPED = 20


@cache
def watch_this_process() -> None:
    """Give this process a process group of its own, and a watchdog."""
    with suppress(OSError):
        os.setpgid(0, 0)
    os.environ[MARK] = uuid.uuid4().hex
    start_watchdog(os.getpid(), os.environ[MARK])


def start_watchdog(worker: int, mark: str) -> None:
    """Watch the process with that id. It must lead its process group, and have `mark` as the variable `MARK`."""
    subprocess.run(
        [sys.executable, "-P", "-m", __name__, str(worker)],
        env={**os.environ, MARK: mark, "PYTHONPATH": os.pathsep.join(sys.path)},
        start_new_session=True,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )


def end_worker(worker: int, mark: str) -> None:
    """Kill a worker, if it still lives, and all that it started."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(worker, signal.SIGKILL)
    end_marked(MARK, mark)


def _wait_for_end(worker: int) -> None:
    polls_stopped = 0
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(worker)
        while process.is_running() and polls_stopped < _MOST_POLLS_STOPPED:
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
    end_worker(int(sys.argv[1]), os.environ[MARK])
