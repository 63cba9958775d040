"""These trials do next to nothing, so they show what the driver itself costs. The sweep has 10 settings by many seeds,
on two cores with workers on both.

Rates count from the first trial stored. The whole run lasts until every trial is in the ledger and the summaries are in
MLflow. Running the finished sweep again starts no Ray.
"""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from benchmarks.scale.whole_runs import (
    Project,
    add_beside_option,
    check_running,
    export_versions,
    open_project,
    read_cpu_seconds,
)
from benchmarks.tables import Table

TITLE = "Many trials"

_EDGE_COUNTS = list(range(1, 11))
_POLL_SECONDS = 0.05


def add_options(parser: argparse.ArgumentParser) -> None:
    """Declare the benchmark's options."""
    parser.add_argument("--trials", type=int, nargs="+", default=[10_000, 100_000])
    add_beside_option(parser)


def run(trials: list[int], beside: str | None) -> Iterator[Table]:
    """Plan, run and rerun a sweep of each size."""
    figures = ["plan (s)", "trials a second", "driver's ms a trial", "whole run (s)", "driver's GB", "run again (s)"]
    table = Table(["version", "trials", *figures])
    for version in export_versions(beside):
        for count in trials:
            with open_project(_make_spec(count), version) as project:
                table.add_row(version.label, f"{count:,}", *_measure(project, count))
    yield table


def _make_spec(trials: int) -> dict[str, object]:
    return {
        "name": "many",
        "seeds": trials // len(_EDGE_COUNTS),
        "datasets": [{"graph": "cancer", "simulate": {"rows": 50}}],
        "methods": [{"method": "random", "edges": _EDGE_COUNTS}],
        "tracking": "summaries",
    }


def _measure(project: Project, trials: int) -> list[str]:
    plan_seconds = project.time_command("plan", "spec.yaml")
    start = time.time()
    peak_gb = 0.0
    with project.start_sweep(cpus=2) as driver:
        first_time, first_cpu = _wait_for_trial(project, driver, 1)
        last_time, last_cpu = _wait_for_trial(project, driver, trials)
        while driver.poll() is None:
            peak_gb = max(peak_gb, _read_peak_gb(driver))
            time.sleep(_POLL_SECONDS)
    whole_seconds = time.time() - start
    if project.count_successful_trials() != trials:
        raise RuntimeError(f"Only {project.count_successful_trials()} of {trials} trials succeeded.")
    rerun_seconds = project.time_command("run", "spec.yaml")
    return [
        f"{plan_seconds:.1f}",
        f"{trials / (last_time - first_time):.0f}",
        f"{1000 * (last_cpu - first_cpu) / trials:.2f}",
        f"{whole_seconds:.0f}",
        f"{peak_gb:.2f}",
        f"{rerun_seconds:.0f}",
    ]


def _wait_for_trial(project: Project, driver: psutil.Popen, row: int) -> tuple[float, float]:
    """Wait until that row of the ledger has an outcome, and return the time and the driver's CPU seconds."""
    while not project.count_rows("ledger.db", f"SELECT status != 'pending' FROM trials WHERE rowid = {row}"):
        check_running(driver)
        time.sleep(_POLL_SECONDS)
    return time.time(), read_cpu_seconds(driver)


def _read_peak_gb(process: psutil.Process) -> float:
    """Return the peak memory that Linux reports, which is 0 for a process that has just ended."""
    for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
        if line.startswith("VmHWM"):
            return int(line.split()[1]) / 2**20
    return 0
