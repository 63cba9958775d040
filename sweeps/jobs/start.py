"""This script is a job's first step, and is sent with the job.

It finds the Python that Ray's workers use, and goes on in that one. It must therefore need only the standard library.
"""

import os
import shlex
import subprocess
import sys
from contextlib import suppress
from pathlib import Path


def find_worker_python() -> str:
    """Return the Python of Ray's workers, or this one if that cannot be found.

    The driver must match the workers, and the `python3` on a head's PATH need not. The process that starts the workers
    is an ancestor of this one, and has their command among its arguments.
    """
    pid = os.getppid()
    with suppress(OSError):
        while pid > 1:
            arguments = Path(f"/proc/{pid}/cmdline").read_text(errors="replace").split("\0")
            for argument in arguments:
                if argument.startswith("--python_worker_command="):
                    worker_command = argument.partition("=")[2]
                    return shlex.split(worker_command)[0]
            pid = _read_parent_pid(pid)
    return sys.executable


def _read_parent_pid(pid: int) -> int:
    # The line reads "pid (name) state parent ...", and the name may contain spaces and brackets.
    line = Path(f"/proc/{pid}/stat").read_text(errors="replace")
    fields_after_name = line.rpartition(")")[2].split()
    return int(fields_after_name[1])


if __name__ == "__main__":
    python = find_worker_python()
    import_check = subprocess.run([python, "-c", "import sweeps.jobs"], capture_output=True)
    if import_check.returncode != 0:
        sys.stderr.write(
            f"error: The head's Python, {python}, has no causal-sweeps that takes jobs. Install it there.\n"
        )
        sys.exit(2)
    os.execv(python, [python, "-u", "-m", "sweeps.jobs.head"])
