"""This module runs a process that outlives the driver just long enough to clean up its private Ray.

When a driver is killed, Ray's main processes die with it but its agents stay, and so does its folder.
"""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from causal_tasks.runtime.process_marks import kill_marked_processes

# Every process of a private Ray inherits this variable, whose value is that Ray's folder.
MARK_VARIABLE = "CAUSAL_SWEEPS_RAY_FOLDER"


@contextmanager
def clean_up_after(folder: Path) -> Iterator[None]:
    """Kill the processes marked with `folder` and remove it, when the `with` block ends or this process dies."""
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, str(folder)],
        env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        yield
    finally:
        process.communicate(b"\n")


def _wait_then_clean(folder: str) -> None:
    # The read returns when the driver writes, or when its death closes the pipe.
    os.read(sys.stdin.fileno(), 1)
    kill_marked_processes(MARK_VARIABLE, folder)
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _wait_then_clean(sys.argv[1])
