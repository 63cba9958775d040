"""These tools time the real command in a new workspace, from its start to its end.

The command may be that of an older commit, whose modules have other paths. So the tools reach it only through
`python -m sweeps` and the databases that it writes.
"""

import argparse
import json
import os
import signal
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from benchmarks import ROOT

_PROGRAM = [sys.executable, "-m", "sweeps"]
# These variables would send a benchmark's trials to the user's own stores.
_IGNORED_VARIABLES = ("MLFLOW_TRACKING_URI", "CAUSAL_SWEEPS_WORKSPACE")
_SAMPLE_SECONDS = 0.25


class Version(NamedTuple):
    """A `Version` is a copy of the source code, with the label that it has in a table."""

    label: str
    source: Path


THIS_VERSION = Version("this", ROOT)


class Usage(NamedTuple):
    """A `Usage` holds a program's wall time, and the CPU time of all its processes."""

    wall_seconds: float
    cpu_seconds: float


@dataclass(frozen=True)
class Project:
    """A `Project` is a folder that holds `spec.yaml`, in which one version of the command runs."""

    folder: Path
    version: Version

    @property
    def workspace(self) -> Path:
        """The workspace is where the command keeps its results."""
        return self.folder / ".causal-sweeps"

    def write_spec(self, name: str, spec: Mapping[str, Any]) -> None:
        """Save a spec under that name."""
        (self.folder / name).write_text(json.dumps(spec))

    def time_command(self, *arguments: str, cores: int | None = None, tracking_uri: str | None = None) -> float:
        """Run the command, and return its wall seconds.

        `cores` limits it and everything that it starts. `tracking_uri` names an MLflow store to use.
        """
        environment = self._make_environment() | ({"MLFLOW_TRACKING_URI": tracking_uri} if tracking_uri else {})
        command = _limit_cores([*_PROGRAM, *arguments], cores)
        start = time.perf_counter()
        process = subprocess.run(command, cwd=self.folder, env=environment, capture_output=True, text=True)
        if process.returncode:
            raise RuntimeError(f"`{' '.join(arguments)}` exited with {process.returncode}:\n{process.stderr}")
        return time.perf_counter() - start

    def measure_module(self, module: str, *arguments: str, cores: int | None = None) -> Usage:
        """Run a Python module as a program, and return what it and all the processes that it starts have used."""
        command = _limit_cores([sys.executable, "-m", module, *arguments], cores)
        with tempfile.TemporaryFile("w+") as log, ThreadPoolExecutor(1) as threads:
            start = time.perf_counter()
            process = psutil.Popen(command, cwd=self.folder, env=self._make_environment(), stdout=log, stderr=log)
            end = threads.submit(_wait_for_end, process.pid)
            cpu_seconds = _follow_cpu_seconds(process, end)
            if process.wait():
                log.seek(0)
                raise RuntimeError(f"`{module}` exited with {process.returncode}:\n{log.read()}")
        return Usage(end.result() - start, cpu_seconds)

    @contextmanager
    def start_sweep(self, cpus: int) -> Iterator[psutil.Popen]:
        """Start the sweep and give its driver. On leaving, kill the driver if it still runs, and await its workers."""
        driver = psutil.Popen(
            [*_PROGRAM, "run", "spec.yaml", "--cpus", str(cpus)],
            cwd=self.folder,
            env=self._make_environment(),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            # A background job ignores Ctrl-C, and the driver would inherit that.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        try:
            yield driver
        finally:
            if driver.poll() is None:
                descendants = driver.children(recursive=True)
                driver.kill()
                psutil.wait_procs([driver, *descendants], timeout=60)

    def count_rows(self, database: str, query: str) -> int:
        """Return the count that a query selects, or 0 while the run has not made that database."""
        address = f"{(self.workspace / database).as_uri()}?mode=ro"
        with suppress(sqlite3.Error), closing(sqlite3.connect(address, uri=True)) as connection:
            return sum(value for (value,) in connection.execute(query))
        return 0

    def count_successful_trials(self) -> int:
        """Return how many trials in the ledger have succeeded."""
        return self.count_rows("ledger.db", "SELECT count(*) FROM trials WHERE status = 'ok'")

    def _make_environment(self) -> dict[str, str]:
        environment = {name: value for name, value in os.environ.items() if name not in _IGNORED_VARIABLES}
        environment["PYTHONPATH"] = str(self.version.source)
        return environment


@contextmanager
def open_project(spec: Mapping[str, Any], version: Version = THIS_VERSION) -> Iterator[Project]:
    """Give a temporary project for the spec."""
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder), version)
        project.write_spec("spec.yaml", spec)
        yield project


def add_beside_option(parser: argparse.ArgumentParser) -> None:
    """Add `--beside`, which names a commit for `export_versions`."""
    parser.add_argument("--beside", metavar="COMMIT", help="also measure that commit")


def export_versions(commit: str | None) -> Iterator[Version]:
    """Yield this checkout, and then a temporary copy of the commit if one is named."""
    yield THIS_VERSION
    if commit:
        with tempfile.TemporaryDirectory() as folder:
            archive = subprocess.run(["git", "archive", commit], cwd=ROOT, check=True, capture_output=True).stdout
            subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
            subprocess.run([sys.executable, "-m", "compileall", "-q", folder], check=True)
            yield Version(commit, Path(folder))


def check_running(driver: psutil.Popen) -> None:
    """Raise an error if the driver has ended, so that a benchmark does not wait for ever."""
    if driver.poll() is not None:
        raise RuntimeError(f"The sweep ended early, with the exit status {driver.returncode}.")


def read_cpu_seconds(process: psutil.Process) -> float:
    """Return the CPU seconds that a process has used, without those of its children."""
    times = process.cpu_times()
    return times.user + times.system


def _limit_cores(command: list[str], cores: int | None) -> list[str]:
    """Return a command that holds this one, and everything that it starts, to that many cores."""
    if not cores:
        return command
    allowed = sorted(os.sched_getaffinity(0))[:cores]
    return ["taskset", "--cpu-list", ",".join(map(str, allowed)), *command]


def _wait_for_end(pid: int) -> float:
    """Return the time at which a child ends. It is not collected, so that its CPU time can still be read."""
    os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
    return time.perf_counter()


def _follow_cpu_seconds(root: psutil.Process, end: Future[float]) -> float:
    """Return the CPU seconds of a process and all its descendants, once `end` is done.

    Each is read while it lives, since the system's own sum misses Ray's workers, which their parent never waits for.
    """
    seconds_by_process: dict[psutil.Process, float] = {}
    has_ended = False
    while not has_ended:
        has_ended = bool(wait([end], _SAMPLE_SECONDS).done)
        for process in {root, *root.children(recursive=True), *seconds_by_process}:
            with suppress(psutil.NoSuchProcess):
                seconds_by_process[process] = read_cpu_seconds(process)
    return sum(seconds_by_process.values())
