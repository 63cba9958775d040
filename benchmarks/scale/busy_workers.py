"""These trials only sleep, so that two cores can stand for a cluster. The figures come from half a minute in which all
workers have started and none has run out of work.

Trials that share work stay on one worker, so a real sweep also needs as many data sets and seeds as it has cores.
"""

import argparse
import time
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import psutil

from benchmarks.scale.whole_runs import (
    Project,
    Version,
    add_beside_option,
    check_running,
    export_versions,
    open_project,
    read_cpu_seconds,
)
from benchmarks.tables import Table

TITLE = "How many workers one driver keeps busy"

# This plug-in uses only public names, so that older commits can run it too. Each worker leaves a file when it starts.
_SLEEPER = """
import functools, os, time
from pathlib import Path
from causal_tasks import Graph, Method, MethodParameters, Result

class Settings(MethodParameters):
    seconds: float
    number: int

@functools.cache
def announce_worker():
    Path(__file__).with_name(f"started-{os.getpid()}").touch()

def sleep(dataset, prior, settings, context):
    announce_worker()
    time.sleep(settings.seconds)
    return Result(Graph(dataset.names))

SLEEP = Method(sleep, Settings)
"""
_TRIALS_PER_SEED = 10
_SWEEP_SECONDS = 200
_SETTLING_SECONDS = 15
_MEASURED_SECONDS = 30
# Beyond this share of the sweep, some workers may have run out of trials.
_MAX_SHARE_FINISHED = 0.95


class _Snapshot(NamedTuple):
    trials: int
    wall_seconds: float
    cpu_seconds: float


def add_options(parser: argparse.ArgumentParser) -> None:
    """Declare the benchmark's options."""
    parser.add_argument("--workers", type=int, nargs="+", default=[8, 48], help="each takes about 0.2 GB")
    parser.add_argument("--seconds", type=float, nargs="+", default=[0.1, 1], help="how long a trial sleeps")
    add_beside_option(parser)


def run(workers: list[int], seconds: list[float], beside: str | None) -> Iterator[Table]:
    """Measure each number of workers with each length of trial."""
    table = Table(["version", "workers", "trial (s)", "trials a second", "workers busy", "driver's ms a trial"])
    for version in export_versions(beside):
        for count, trial_seconds in product(workers, seconds):
            table.add_row(version.label, count, trial_seconds, *_measure(version, count, trial_seconds))
    yield table


def _measure(version: Version, workers: int, trial_seconds: float) -> list[str]:
    seeds = round(_SWEEP_SECONDS * workers / trial_seconds / _TRIALS_PER_SEED)
    spec = {
        "seeds": seeds,
        "datasets": [{"graph": "cancer", "simulate": {"rows": 50}}],
        "methods": [{"method": "sleeper:SLEEP", "seconds": trial_seconds, "number": list(range(_TRIALS_PER_SEED))}],
        "tracking": "summaries",
    }
    with open_project(spec, version) as project:
        (project.folder / "sleeper.py").write_text(_SLEEPER)
        with project.start_sweep(cpus=workers) as driver:
            while len(list(project.folder.glob("started-*"))) < workers:
                check_running(driver)
                time.sleep(0.5)
            time.sleep(_SETTLING_SECONDS)
            before = _take_snapshot(project, driver)
            time.sleep(_MEASURED_SECONDS)
            after = _take_snapshot(project, driver)
    if after.trials >= _MAX_SHARE_FINISHED * seeds * _TRIALS_PER_SEED:
        raise RuntimeError("The workers took so long to start that the sweep nearly ended. Use fewer workers.")
    trials = after.trials - before.trials
    rate = trials / (after.wall_seconds - before.wall_seconds)
    driver_seconds = (after.cpu_seconds - before.cpu_seconds) / trials
    return [f"{rate:.0f}", f"{rate * trial_seconds / workers:.0%}", f"{1000 * driver_seconds:.2f}"]


def _take_snapshot(project: Project, driver: psutil.Popen) -> _Snapshot:
    return _Snapshot(project.count_successful_trials(), time.time(), read_cpu_seconds(driver))
