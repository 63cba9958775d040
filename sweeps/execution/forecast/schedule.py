"""This module follows a running sweep, to order its trials and to estimate the time that is left."""

import time
from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from operator import itemgetter

import numpy as np

from causal_tasks.data.dataset import Dataset
from sweeps.execution.forecast.grid import TrialGrid
from sweeps.execution.forecast.model import CostModel
from sweeps.execution.forecast.order import choose_scouts, order_trials
from sweeps.execution.forecast.regression import use_one_thread
from sweeps.storage.trial_costs import CostLedger, TrialCost
from sweeps.storage.workspace import Workspace
from sweeps.tasks.plan import Plan
from sweeps.tasks.trial import Trial

# Sending a trial to a worker and storing its outcome take about this long.
OVERHEAD_SECONDS = 0.002
# The model is fitted again when its evidence has grown by this factor, but for only this share of the driver's time.
_REFIT_GROWTH = 1.1
_MAX_REFIT_SHARE = 0.03
_ESTIMATE_EVERY_SECONDS = 0.5
# The pace starts as if the workers had been fully busy for this long.
_PRIOR_PACE_SECONDS = 0.5


def measure_held_seconds(cost: TrialCost) -> float:
    """Return the time for which a trial kept cores from other trials."""
    return cost.held_seconds + OVERHEAD_SECONDS


class Schedule:
    """A `Schedule` holds a model of how long a run's trials take. Give it to `Progress`, and `Dispatcher` feeds it.

    The time left is the predicted work of the unfinished trials, divided by the pace at which work was done in the
    second half of the run so far. The pace covers the number of workers, and all overheads.

    Args:
        trials: The trials of the run, including those that are finished already, in the order of their plan.
        tables: The real data, by content hash.
        finished: The costs of the trials that need not run, by key.
        clock: A function that returns the time in seconds.

    Attributes:
        seconds_left: The latest estimate of the wall time that is left, or None while there is no evidence.
    """

    def __init__(
        self,
        trials: Sequence[Trial],
        tables: Mapping[str, Dataset],
        finished: Mapping[str, TrialCost] | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.seconds_left: float | None = None
        self._grid = TrialGrid(trials, tables)
        self._model = CostModel(self._grid, measure_held_seconds)
        self._model.load(finished or {})
        self._scouts = choose_scouts(self._grid)
        if self._model.evidence_count >= self._scouts.sum():
            # A pilot, or an earlier run, has done the scouts' job.
            self._scouts[:] = False
        self._has_io_bound_trials = any(trial.resources.io_bound for trial in self._grid.examples)
        self._clock = clock
        self._work_done = 0.0
        # Each entry holds a time, and the work that had been done by then.
        self._history: list[tuple[float, float]] = []
        self._fitted_evidence = self._model.evidence_count
        self._fitted_work = 0.0
        self._next_refit_at = 0.0
        self._is_order_stale = False

    @classmethod
    def load(
        cls, plan: Plan, trials: Sequence[Trial], finished_keys: Iterable[str], workspace: Workspace
    ) -> "Schedule | None":
        """Return the schedule of a run, having learnt from its finished trials, or None if all are finished.

        Args:
            plan: The plan of the sweep.
            trials: The trials that the run is responsible for.
            finished_keys: The keys of those among them that need not run.
            workspace: The workspace that holds their outcomes.
        """
        keys = set(finished_keys)
        finished = [trial for trial in trials if trial.key in keys]
        if len(finished) == len(trials):
            return None
        with CostLedger(workspace) as ledger:
            return cls(trials, plan.tables, ledger.read_costs(finished))

    def covers(self, trials: Iterable[Trial]) -> bool:
        """Return whether all these trials belong to this schedule."""
        return all(trial.key in self._grid for trial in trials)

    def start(self, trials: Sequence[Trial], workers: int) -> list[Trial]:
        """Note that these trials are about to be queued, and return them in the order in which they should start."""
        numbers = self._grid.find(trial.key for trial in trials)
        # Trials that are queued already may belong behind these.
        self._is_order_stale = bool(np.any(self._model.is_started & self._model.is_pending))
        self._model.start(numbers)
        self._refit()
        trials_by_number = dict(zip(numbers, trials, strict=True))
        return [trials_by_number[number] for number in order_trials(self._model, numbers, workers, self._scouts)]

    def skip(self, trials: Iterable[Trial]) -> None:
        """Note that these trials will never run."""
        self._model.skip(self._grid.find(trial.key for trial in trials if trial.key in self._grid))

    def record(self, key: str, cost: TrialCost) -> None:
        """Learn from a trial that has just ended. A trial of another schedule is ignored."""
        if key in self._grid:
            (number,) = self._grid.find([key])
            self._model.record(number, cost)
            self._work_done += float(self._model.spent[number])

    def update(self, workers: int, running_seconds: float) -> list[str] | None:
        """Bring the model and the time left up to date, if that is due.

        Args:
            workers: The number of trials that can run at once.
            running_seconds: The time that cores have spent so far on trials that are still running.

        Returns:
            The keys of the queued trials in a better order, or None to leave the order as it is.
        """
        model = self._model
        now = self._clock()
        keys = None
        has_more_trials = model.evidence_count > _REFIT_GROWTH * self._fitted_evidence
        has_more_work = self._work_done > _REFIT_GROWTH * self._fitted_work
        if (self._is_order_stale or has_more_trials or has_more_work) and now >= self._next_refit_at:
            self._refit()
            numbers = order_trials(model, np.flatnonzero(model.is_started & model.is_pending), workers, self._scouts)
            keys = [self._grid.trials[number].key for number in numbers.tolist()]
            self._fitted_evidence = model.evidence_count
            self._fitted_work = self._work_done
            self._is_order_stale = False
            self._next_refit_at = now + (self._clock() - now) / _MAX_REFIT_SHARE
        if keys or not self._history or now - self._history[-1][0] >= _ESTIMATE_EVERY_SECONDS:
            self._estimate_time_left(now, max(workers, 1), running_seconds)
        return keys

    def _refit(self) -> None:
        # Without Ray, I/O-bound trials compute in this process, and set its number of threads themselves.
        may_limit_threads = self._model.evidence_count and not self._has_io_bound_trials
        with use_one_thread() if may_limit_threads else nullcontext():
            self._model.refit()

    def _estimate_time_left(self, now: float, workers: int, running_seconds: float) -> None:
        work = self._work_done + running_seconds
        if not work:
            # The workers are still starting, which says nothing about their pace.
            return
        self._history.append((now, work))
        if not self._fitted_evidence:
            return
        halfway = (self._history[0][0] + now) / 2
        then, work_then = self._history[bisect_right(self._history, halfway, key=itemgetter(0)) - 1]
        pace = (max(work - work_then, 0) + workers * _PRIOR_PACE_SECONDS) / (now - then + _PRIOR_PACE_SECONDS)
        seconds = self._model.predict_trials()
        # A trial that overruns its prediction does not shorten the others.
        under_way = min(running_seconds, np.sort(seconds)[-workers:].sum())
        longest = int(np.argmax(seconds))
        longest_left = (seconds[longest] - under_way) / max(self._grid.trials[longest].resources.cpus, 1)
        self.seconds_left = float(max((seconds.sum() - under_way) / pace, longest_left, 0))
