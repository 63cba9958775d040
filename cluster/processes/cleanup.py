"""A process that outlives the driver just long enough to clean up its private Ray.

When a driver is killed, Ray's main processes die with it but its agents stay, and so does its folder.
"""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cluster.processes.marks import end_marked

# Every process of a private Ray inherits this variable, whose value is that Ray's folder.
MARK = "CAUSAL_SWEEPS_RAY_FOLDER"


@contextmanager
def cleaning_up(folder: Path) -> Iterator[None]:
    """End the processes marked with `folder`, and remove it, on leaving this block or on this process's death."""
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
    # Returns when the driver writes, or when its death closes the pipe.
    os.read(sys.stdin.fileno(), 1)
    end_marked(MARK, folder)
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _wait_then_clean(sys.argv[1])
