"""These functions replay the recorded costs of a sweep's trials, to try many pilots and runs at no further cost."""

import heapq
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sweeps.execution.forecast.amounts import Amount, estimate_total
from sweeps.execution.forecast.grid import TrialGrid
from sweeps.execution.forecast.pilot import make_cpu_model
from sweeps.execution.forecast.regression import use_one_thread
from sweeps.execution.forecast.sampling import PilotSampler
from sweeps.execution.forecast.schedule import Schedule, measure_held_seconds
from sweeps.storage.trial_costs import TrialCost
from sweeps.tasks.plan import Plan

_TENTH = 0.1


class ReplayedPilot(NamedTuple):
    """A `ReplayedPilot` holds a forecast of the CPU time, and the costs of the trials that it rests on."""

    forecast: Amount
    costs: dict[str, TrialCost]

    @property
    def spent(self) -> float:
        """The pilot's trials took this much CPU time."""
        return sum(cost.cpu_seconds for cost in self.costs.values())


def replay_pilot(grid: TrialGrid, costs: Mapping[str, TrialCost], seed: int) -> ReplayedPilot:
    """Return what a pilot would give if its trials cost what they did in the whole sweep."""
    model = make_cpu_model(grid)
    sampler = PilotSampler(model, np.ones(len(grid.trials), dtype=bool), seed=seed)
    seen = {}
    while len(numbers := sampler.choose_round()):
        for number in numbers:
            key = grid.trials[number].key
            seen[key] = costs[key]._replace(started=len(seen))
            model.record(number, costs[key])
    with use_one_thread():
        return ReplayedPilot(estimate_total(model), seen)


def extrapolate_mean(seconds: np.ndarray, share: float, seed: int) -> float:
    """Return the naive forecast: the mean of that share of the trials, drawn at random, times the number of trials."""
    sample = np.random.default_rng(seed).choice(seconds, max(round(share * len(seconds)), 1), replace=False)
    return float(sample.mean() * len(seconds))


def extrapolate_pace(seconds: np.ndarray) -> float:
    """Return the naive time left over the true one, once a tenth of these trials have run in this order."""
    done = max(round(_TENTH * len(seconds)), 1)
    return float(seconds[:done].mean() / seconds[done:].mean())


def replay_time_left(plan: Plan, costs: Mapping[str, TrialCost], workers: int) -> tuple[float, float]:
    """Return the time left over the true one, after a tenth of the trials and after a tenth of the time.

    The run is simulated on that many workers, without a pilot, in the order that the schedule gives it.
    """
    now = 0.0
    schedule = Schedule(plan.trials, plan.tables, clock=lambda: now)
    groups = {trial.key: trial.shared_work or trial.key for trial in plan.trials}
    queued: dict[str, list[str]] = {}
    for trial in schedule.start(plan.trials, workers):
        queued.setdefault(groups[trial.key], []).append(trial.key)
    # Each entry holds when a trial ends, when it started, and the keys of it and of the rest of its group.
    running: list[tuple[float, float, list[str]]] = []
    estimates = []
    while queued or running:
        while queued and len(running) < workers:
            keys = queued.pop(next(iter(queued)))
            heapq.heappush(running, (now + measure_held_seconds(costs[keys[0]]), now, keys))
        now, _, (key, *keys) = heapq.heappop(running)
        schedule.record(key, costs[key])
        if keys:
            heapq.heappush(running, (now + measure_held_seconds(costs[keys[0]]), now, keys))
        if order := schedule.update(workers, sum(now - started for _, started, _ in running)):
            queued = {groups[key]: queued[groups[key]] for key in order if groups[key] in queued}
        estimates.append((now, schedule.seconds_left or 0))
    return judge_time_left(estimates)


def judge_time_left(estimates: Sequence[tuple[float, float]]) -> tuple[float, float]:
    """Return the time left over the true one, after a tenth of the trials and after a tenth of the time.

    Args:
        estimates: For each trial as it ended, the seconds since the start and the estimate of the seconds left.
    """
    end, _ = estimates[-1]
    by_count = estimates[round(_TENTH * len(estimates))]
    by_time = next(estimate for estimate in estimates if estimate[0] >= _TENTH * end)
    return by_count[1] / (end - by_count[0]), by_time[1] / (end - by_time[0])
