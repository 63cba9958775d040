"""These tools time the same work with the present code and with an earlier release, each in a fresh process."""

import atexit
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Generic, TypeVar

import cloudpickle
import psutil

from benchmarks import ROOT

T = TypeVar("T")

EARLIER_RELEASE = "e4c4fb6"
_SECONDS_BETWEEN_MEMORY_READINGS = 0.2
# The process cannot import this module, which an earlier release lacks. SIGPROF ends it even inside compiled code.
_PROGRAM = """
import cloudpickle, logging, pathlib, re, resource, signal, sys, time

logging.disable(logging.WARNING)
folder = pathlib.Path(sys.argv[1])
work, warm_up, limit_seconds = cloudpickle.loads((folder / "work").read_bytes())
if warm_up is not None:
    warm_up()
signal.setitimer(signal.ITIMER_PROF, limit_seconds)
start = time.process_time()
value = work()
seconds = time.process_time() - start
signal.setitimer(signal.ITIMER_PROF, 0)
if sys.platform == "linux":
    # Linux's getrusage includes the peak of the process that started this one.
    peak_bytes = 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
else:
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
(folder / "result").write_bytes(cloudpickle.dumps((value, seconds, peak_bytes)))
"""


@dataclass(frozen=True)
class Measurement(Generic[T]):
    """A `Measurement` tells what a piece of work returned and what it cost.

    Attributes:
        value: What the work returned, or None if it was stopped at its limit.
        seconds: Its CPU seconds without the warm-up, or the limit if it was stopped.
        peak_bytes: The most memory that the process held, imports and warm-up included.
        is_finished: Whether the work ended within its limit.
    """

    value: T | None
    seconds: float
    peak_bytes: int
    is_finished: bool


@cache
def unpack_commit(commit: str = EARLIER_RELEASE) -> Path:
    """Return a temporary folder that holds a commit of this repository, until this process ends.

    Raises:
        RuntimeError: If the commit is not in this clone.
    """
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True)
    if archive.returncode:
        raise RuntimeError(
            f"This benchmark compares with the commit {commit}, which is not in {ROOT}. "
            "Run it in a full clone of the repository. `git fetch --unshallow` completes a shallow one."
        )
    folder = tempfile.mkdtemp(prefix="causal-sweeps-release-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return Path(folder)


def measure_work(
    work: Callable[[], T],
    *,
    commit: str | None = None,
    warm_up: Callable[[], object] | None = None,
    limit_seconds: float = 600,
) -> Measurement[T]:
    """Run a piece of work in a fresh process with one thread, and measure it.

    The functions of the calling benchmark are copied to that process. Whatever they import comes from the chosen
    commit, so they may use only names that it has. Arguments and the result should be plain values, arrays, frames
    or the benchmark's own classes.

    Args:
        work: A function without arguments, or a `functools.partial`.
        commit: The commit whose code does the work, such as `EARLIER_RELEASE`. By default it is the present code.
        warm_up: A small piece of the same work. It runs first and untimed, to import and to compile.
        limit_seconds: The CPU seconds after which the work is stopped.

    Returns:
        The work's value and cost.

    Raises:
        RuntimeError: If the commit is not in this clone, or the work fails.
    """
    source = ROOT if commit is None else unpack_commit(commit)
    # Importing `benchmarks` has put the limits on threads into the environment.
    environment = os.environ | {"PYTHONPATH": str(source), "NUMBA_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "work").write_bytes(_pickle_with_benchmark_code((work, warm_up, limit_seconds)))
        with psutil.Popen([sys.executable, "-c", _PROGRAM, folder], cwd=folder, env=environment) as process:
            highest_reading = _watch_memory(process)
        if process.returncode == -signal.SIGPROF:
            return Measurement(None, limit_seconds, highest_reading, is_finished=False)
        if process.returncode:
            raise RuntimeError(f"The work failed with {commit or 'the present code'}. Its error is printed above.")
        value, seconds, peak_bytes = cloudpickle.loads(Path(folder, "result").read_bytes())
    return Measurement(value, seconds, peak_bytes, is_finished=True)


def _pickle_with_benchmark_code(value: Any) -> bytes:
    """Pickle a value with the code of the benchmarks' functions in it, since another commit has other benchmarks."""
    package = sys.modules["benchmarks"]
    cloudpickle.register_pickle_by_value(package)
    try:
        return cloudpickle.dumps(value)
    finally:
        cloudpickle.unregister_pickle_by_value(package)


def _watch_memory(process: psutil.Popen) -> int:
    """Wait for a process to end, and return the most memory that it was seen to hold."""
    highest_reading = 0
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess, subprocess.TimeoutExpired):
            highest_reading = max(highest_reading, process.memory_info().rss)
            process.communicate(timeout=_SECONDS_BETWEEN_MEMORY_READINGS)
    return highest_reading
