"""The target is a forecast within a factor of 1.5 of the true CPU time, for at most 5% of it, and a time left within
the same factor once a tenth of the sweep has run.

Each grid gets one real pilot, and is then run whole on one core in another workspace. `sizes` crosses six methods with
rows and nodes. In `thresholds`, over a thousand configurations share test results or scores. `seeds` has three
configurations and many seeds. Each figure is an estimate divided by the truth, so 1 is best.
"""

import argparse
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from benchmarks.planning.grids import GRIDS
from benchmarks.planning.replay import (
    extrapolate_mean,
    extrapolate_pace,
    judge_time_left,
    replay_pilot,
    replay_time_left,
)
from benchmarks.tables import Table
from sweeps.execution.dispatch import Dispatcher
from sweeps.execution.forecast.grid import TrialGrid
from sweeps.execution.forecast.pilot import run_pilot
from sweeps.execution.forecast.schedule import Schedule
from sweeps.execution.forecast.summary import Forecast, make_forecast
from sweeps.execution.options import RunOptions
from sweeps.execution.progress import Progress
from sweeps.spec.document import load_spec
from sweeps.storage.trial_costs import CostLedger, TrialCost
from sweeps.storage.workspace import Workspace
from sweeps.tasks.plan import Plan, make_plan

TITLE = "Forecasts of a sweep's time"

_TARGET_FACTOR = 1.5
_TARGET_SHARE = 0.05
_SIMULATED_WORKERS = 8


def add_options(parser: argparse.ArgumentParser) -> None:
    """Declare the benchmark's options."""
    parser.add_argument("--grids", nargs="+", choices=list(GRIDS), default=list(GRIDS))
    parser.add_argument("--pilots", type=int, default=50, help="how many pilots to replay on each grid")


def run(grids: list[str], pilots: int) -> Iterator[Table]:
    """Forecast each grid, run it, and replay its costs."""
    real = Table(
        ["grid", "trials", "dearest / cheapest", "CPU (s)", "forecast", "90% range", "pilot's share", "peak memory"],
        "One real pilot:",
    )
    replayed = Table(
        ["grid", "within 1.5", "forecasts", "range holds", "pilots' share", "naive within 1.5", "naive forecasts"],
        f"{pilots} pilots that replay the recorded costs, beside the naive mean of a random 5% of the trials:",
        "Spans hold nine pilots in ten. A range also allows for changes in the machine's speed, which a replay lacks.",
    )
    left = Table(
        ["grid", "a tenth of the trials", "a tenth of the time", f"replayed on {_SIMULATED_WORKERS} cores", "naive"],
        "The time left without a pilot, once a tenth has run:",
        "The naive figure takes the trials in the spec's order, and expects the rest to be like the first tenth.",
    )
    for name in grids:
        plan = make_plan(load_spec({"name": name, **GRIDS[name]}))
        forecast = _forecast(plan)
        costs, time_left = _run_whole(plan)
        seconds = np.array([costs[trial.key].cpu_seconds for trial in plan.trials])
        real.add_row(name, f"{len(seconds):,}", *_judge_forecast(forecast, costs, seconds))
        replayed.add_row(name, *_judge_replays(plan, costs, seconds, pilots))
        on_many_cores, _ = replay_time_left(plan, costs, _SIMULATED_WORKERS)
        left.add_row(name, *(f"{ratio:.2f}" for ratio in (*time_left, on_many_cores, extrapolate_pace(seconds))))
    yield from (real, replayed, left)


def _forecast(plan: Plan) -> Forecast:
    with tempfile.TemporaryDirectory() as folder:
        workspace = Workspace.from_folder(folder)
        return make_forecast(plan, run_pilot(plan, workspace, 1, lambda _: None), workspace, 1)


def _run_whole(plan: Plan) -> tuple[dict[str, TrialCost], tuple[float, float]]:
    """Run a sweep as `run` does, but without MLflow. Return its costs, and how good its time left was."""
    schedule = Schedule(plan.trials, plan.tables)
    progress = Progress(len(plan.trials), 0, 0, shown=False, schedule=schedule)
    ends = []
    with tempfile.TemporaryDirectory() as folder:
        workspace = Workspace.from_folder(folder)
        with CostLedger(workspace, write=True) as ledger:
            ledger.store_unclaimed(plan.trials)
            with Dispatcher(plan, workspace, ledger, RunOptions(cpus=1), None, progress) as dispatcher:
                dispatcher.add(plan.trials)
                for records in dispatcher.iterate_records():
                    ends += [(time.time(), schedule.seconds_left or 0)] * len(records)
            costs = ledger.read_costs(plan.trials)
    if any(cost.status != "ok" for cost in costs.values()):
        raise SystemExit(f"Some trials of {plan.name!r} did not succeed.")
    start = min(cost.started for cost in costs.values())
    return costs, judge_time_left([(end - start, seconds_left) for end, seconds_left in ends])


def _judge_forecast(forecast: Forecast, costs: Mapping[str, TrialCost], seconds: np.ndarray) -> list[str]:
    total = seconds.sum()
    likely, low, high = forecast.amounts["cpu_seconds"]
    peak_memory = max(cost.peak_memory_gb or 0 for cost in costs.values())
    return [
        f"{seconds.max() / seconds.min():,.0f}",
        f"{total:.0f}",
        f"{likely / total:.2f}",
        f"{low / total:.2f} to {high / total:.2f}",
        f"{forecast.pilot_cpu_seconds / total:.1%}",
        f"{forecast.amounts['peak_memory_gb'].likely / peak_memory:.2f}",
    ]


def _judge_replays(plan: Plan, costs: Mapping[str, TrialCost], seconds: np.ndarray, count: int) -> list[str]:
    total = seconds.sum()
    grid = TrialGrid(plan.trials, plan.tables)
    pilots = [replay_pilot(grid, costs, seed) for seed in range(count)]
    ratios = [pilot.forecast.likely / total for pilot in pilots]
    naive_ratios = [extrapolate_mean(seconds, _TARGET_SHARE, seed) / total for seed in range(count)]
    return [
        _format_hit_rate(ratios),
        _format_span(ratios, ".2f"),
        f"{np.mean([pilot.forecast.low <= total <= pilot.forecast.high for pilot in pilots]):.0%}",
        _format_span([pilot.spent / total for pilot in pilots], ".1%"),
        _format_hit_rate(naive_ratios),
        _format_span(naive_ratios, ".2f"),
    ]


def _format_hit_rate(ratios: Sequence[float]) -> str:
    return f"{np.mean([1 / _TARGET_FACTOR <= ratio <= _TARGET_FACTOR for ratio in ratios]):.0%}"


def _format_span(values: Sequence[float], number_format: str) -> str:
    low, high = np.quantile(values, [0.05, 0.95])
    return f"{low:{number_format}} to {high:{number_format}}"
