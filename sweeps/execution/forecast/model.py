"""This module predicts one kind of cost, such as CPU time, for every trial of a grid, and learns as trials finish.

Trials that share work run in a group. Its first trial, the *leader*, pays for the shared work, and the *followers* pay
only for what they add. A *cell* is a configuration in one of these two roles, and each role is learnt by itself.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from sweeps.execution.forecast.grid import Family, TrialGrid
from sweeps.execution.forecast.regression import Evidence, Regression, Scales
from sweeps.storage.trial_costs import TrialCost

# A measure gives one kind of cost of a trial, or None if the trial does not have it.
Measure = Callable[[TrialCost], float | None]

_LEADER = 0
_FOLLOWER = 1
# Smaller costs are raised to this, so that they have a logarithm.
_MIN_COST = 1e-4
# Loading code rarely takes longer than this, so a dearer first trial is taken at its word.
MAX_COLD_SECONDS = 15
# The cost of a method that has not run is a guess, whose logarithm has this variance.
_GUESS_VARIANCE = 1.5**2
# The uncertainty of a sum is worked out on at most this many cells, which stand for the rest.
_MAX_REPRESENTATIVES = 80
_DRAWS = 1000
# The fit's own scales are uncertain too, so errors follow Student's law with these degrees of freedom.
_ERROR_DEGREES = 6
# Moving a trial's cost by this many factors of e would already make any forecast useless.
_MAX_LOG_ERROR = 20


@dataclass(eq=False)
class Stratum:
    """A `Stratum` holds the cells of one family in one role, and what has been learnt about them.

    Attributes:
        cells: The number of each cell, in the order of the family's features.
        rows: The row of each trial that is evidence, in the order in which they finished.
        costs: The cost of each of those trials.
        failure_costs: The cost of each trial that failed, which says nothing about those that succeed.
        regression: The fit to the evidence, if there is any.
        is_stale: Whether there is evidence that the fit has not seen.
    """

    family: Family
    role: int
    cells: np.ndarray
    rows: list[int] = field(default_factory=list)
    costs: list[float] = field(default_factory=list)
    failure_costs: list[float] = field(default_factory=list)
    regression: Regression | None = None
    is_stale: bool = False

    @property
    def seed_variance(self) -> float:
        """The logarithm of a cost has this variance between the seeds of one configuration."""
        return self.regression.seed_variance if self.regression else Scales().seed ** 2

    def compute_covariance(self, rows: np.ndarray) -> np.ndarray:
        """Return the covariance of the errors in the logarithms of the predictions for these rows."""
        if self.regression:
            return self.regression.compute_covariance(rows)
        return np.full((len(rows), len(rows)), _GUESS_VARIANCE)


class CostModel:
    """A `CostModel` follows which trials have started and finished, and predicts a cost for each of the others.

    Args:
        grid: The trials.
        measure: The kind of cost.
        is_time: Whether the cost is in seconds. It is then guessed from the size of the data until there is evidence,
            and no prediction exceeds the trial's time limit.

    Attributes:
        is_pending: Whether each trial is still to finish.
        is_started: Whether each trial has been sent to run, or has finished.
        spent: The cost of each trial that has finished, and 0 for the others.
        cell_costs: The predicted mean cost of a trial in each cell, as of the last `refit`.
        evidence_count: The number of costs that have been recorded.
    """

    def __init__(self, grid: TrialGrid, measure: Measure, is_time: bool = True) -> None:
        self.grid = grid
        self.is_pending = np.ones(len(grid.trials), dtype=bool)
        self.is_started = np.zeros(len(grid.trials), dtype=bool)
        self.spent = np.zeros(len(grid.trials))
        self.cell_costs = np.zeros(2 * len(grid.examples))
        self.evidence_count = 0
        self.strata: list[Stratum] = []
        self._measure = measure
        self._is_time = is_time
        self._roles = (grid.previous >= 0).astype(int)
        self._first_gaps = self._find_first_gaps()
        self._is_predicted = np.zeros(len(self.cell_costs), dtype=bool)
        # These say where each cell is: in which stratum, and in which row of its features.
        self._cell_strata = np.zeros(len(self.cell_costs), dtype=int)
        self._cell_rows = np.zeros(len(self.cell_costs), dtype=int)
        for family in grid.families:
            for role in (_LEADER, _FOLLOWER):
                cells = 2 * family.configurations + role
                self._cell_strata[cells] = len(self.strata)
                self._cell_rows[cells] = np.arange(len(cells))
                self.strata.append(Stratum(family, role, cells))
        self._limits: np.ndarray = np.full(len(self.cell_costs), math.inf)
        if is_time:
            limits = [(trial.resources.seconds or math.inf) * max(trial.resources.cpus, 1) for trial in grid.examples]
            self._limits = np.repeat(limits, 2)

    @property
    def cells(self) -> np.ndarray:
        """This array holds the cell of each trial."""
        return 2 * self.grid.configuration + self._roles

    def load(self, costs: Mapping[str, TrialCost]) -> None:
        """Learn from the trials that earlier runs have finished, given their costs by key."""
        keys = sorted(costs, key=lambda key: costs[key].started)
        numbers = self.grid.find(keys)
        self.is_started[numbers] = True
        self._first_gaps = self._find_first_gaps()
        self._roles[numbers] = [costs[key].used_shared_work for key in keys]
        for number, key in zip(numbers, keys, strict=True):
            self.record(number, costs[key])
        self._choose_leaders(np.flatnonzero(~self.is_started))

    def start(self, numbers: np.ndarray) -> None:
        """Note that these trials are sent to run together, so that the first of each group pays for its work."""
        self._choose_leaders(np.sort(numbers))
        self.is_started[numbers] = True
        self._first_gaps = self._find_first_gaps()
        self._choose_leaders(np.flatnonzero(~self.is_started & self.is_pending))

    def skip(self, numbers: np.ndarray) -> None:
        """Note that these trials will never run."""
        self.is_pending[numbers] = False
        self._choose_leaders(np.flatnonzero(~self.is_started & self.is_pending))

    def record(self, number: int, cost: TrialCost) -> None:
        """Note that a trial has finished at this cost. Predictions change only at the next `refit`."""
        self.is_pending[number] = False
        value = self._measure(cost)
        if value is None or cost.status == "blocked":
            return
        self.spent[number] = value
        role = self._roles[number]
        if role == _FOLLOWER and not self._has_followed_its_neighbours(number):
            # This trial also did the shared work of those that it skipped, so it is no fair sample of either role.
            return
        cell = 2 * self.grid.configuration[number] + role
        stratum = self.strata[self._cell_strata[cell]]
        if cost.status == "failed":
            stratum.failure_costs.append(value)
        else:
            stratum.rows.append(self._cell_rows[cell])
            stratum.costs.append(max(value, _MIN_COST))
        stratum.is_stale = True
        self.evidence_count += 1

    def refit(self) -> None:
        """Bring the predictions for all pending trials up to date with the evidence."""
        is_needed = self.count_pending() > 0
        for stratum in self.strata:
            if stratum.is_stale:
                self._fit(stratum)
        fitted = [stratum for stratum in self.strata if stratum.costs]
        # A method that has not run is taken to be as far from its guess as the others were.
        errors = [np.mean(np.log(each.costs) - self._guess(each)[each.rows]) for each in fitted]
        guess_error = float(np.mean(errors)) if errors else 0
        for position, stratum in enumerate(self.strata):
            is_missing = is_needed[stratum.cells]
            if stratum.regression:
                is_missing &= ~self._is_predicted[stratum.cells]
            rows = np.flatnonzero(is_missing)
            if len(rows):
                leaders = self.strata[position - stratum.role]
                self.cell_costs[stratum.cells[rows]] = self._predict(stratum, leaders, rows, guess_error)
                self._is_predicted[stratum.cells[rows]] = True

    def count_pending(self) -> np.ndarray:
        """Return the number of pending trials in each cell."""
        return np.bincount(self.cells[self.is_pending], minlength=len(self.cell_costs))

    def predict_trials(self) -> np.ndarray:
        """Return the predicted cost of each trial that is pending, and 0 for the others."""
        return np.where(self.is_pending, self.cell_costs[self.cells], 0)

    def draw_remaining(self) -> np.ndarray:
        """Return many equally likely values of the summed cost of the pending trials."""
        rng = np.random.default_rng(0)
        counts = self.count_pending()
        totals = np.zeros(_DRAWS)
        for stratum in self.strata:
            weights = counts[stratum.cells] * self.cell_costs[stratum.cells]
            if not weights.any():
                continue
            rows, row_weights = choose_representatives(weights)
            costs = self.draw_cell_costs(stratum, rows, rng)
            sums = costs @ (row_weights / self.cell_costs[stratum.cells[rows]])
            # Even if every mean were known, the trials would scatter around them.
            squares = weights @ self.cell_costs[stratum.cells]
            variance = math.log1p(math.expm1(stratum.seed_variance) * squares / weights.sum() ** 2)
            totals += sums * rng.lognormal(-variance / 2, math.sqrt(variance), _DRAWS)
        return totals

    def draw_cell_costs(self, stratum: Stratum, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return many equally likely values of the mean costs of these rows of a stratum, with a column for each."""
        variances, axes = np.linalg.eigh(stratum.compute_covariance(rows))
        errors = rng.standard_normal((_DRAWS, len(rows))) @ (axes * np.sqrt(np.maximum(variances, 0))).T
        errors *= np.sqrt(_ERROR_DEGREES / rng.chisquare(_ERROR_DEGREES, (_DRAWS, 1)))
        cells = stratum.cells[rows]
        costs: np.ndarray = self.cell_costs[cells] * np.exp(np.minimum(errors, _MAX_LOG_ERROR))
        return np.minimum(costs, self._limits[cells])

    def _has_followed_its_neighbours(self, number: int) -> bool:
        if self._first_gaps[self.grid.group[number]] > number:
            return bool(self.grid.previous[number] >= 0)
        return bool(self.is_started[self.grid.find_neighbours(number)].all())

    def _find_first_gaps(self) -> np.ndarray:
        """Return the first trial of each group that has not started, or the number of trials if all have."""
        gaps = np.full(self.grid.group.max() + 1, len(self.grid.trials))
        waiting = np.flatnonzero(~self.is_started)
        np.minimum.at(gaps, self.grid.group[waiting], waiting)
        return gaps

    def _choose_leaders(self, numbers: np.ndarray) -> None:
        """Make the first of these trials in each group its leader. They must be in rising order."""
        _, first_places = np.unique(self.grid.group[numbers], return_index=True)
        self._roles[numbers] = _FOLLOWER
        self._roles[numbers[first_places]] = _LEADER

    def _guess(self, stratum: Stratum) -> np.ndarray:
        guess = stratum.family.features.guess
        # Sizes grow with the data too, but more slowly than times. Followers do little more than look results up.
        return guess if self._is_time and stratum.role == _LEADER else guess / 2

    def _fit(self, stratum: Stratum) -> None:
        stratum.is_stale = False
        self._is_predicted[stratum.cells] = False
        if not stratum.costs:
            return
        may_start_cold = not self._is_time or stratum.costs[0] < MAX_COLD_SECONDS
        evidence = Evidence(np.array(stratum.rows), np.array(stratum.costs), may_start_cold)
        scales = stratum.regression.scales if stratum.regression else Scales()
        stratum.regression = Regression(stratum.family.features, self._guess(stratum), evidence, scales)

    def _predict(self, stratum: Stratum, leaders: Stratum, rows: np.ndarray, guess_error: float) -> np.ndarray:
        """Return the mean costs of these rows. Until a follower has run, followers are taken to cost like leaders."""
        if regression := stratum.regression or leaders.regression:
            costs = np.exp(regression.predict(rows))
        elif stratum.family.is_llm_only:
            costs = np.zeros(len(rows))
        else:
            costs = np.exp(self._guess(stratum)[rows] + guess_error)
        costs = np.minimum(costs, self._limits[stratum.cells[rows]])
        if stratum.failure_costs:
            failed_share = len(stratum.failure_costs) / (len(stratum.failure_costs) + len(stratum.costs))
            costs = (1 - failed_share) * costs + failed_share * np.mean(stratum.failure_costs)
        return np.asarray(costs)


def choose_representatives(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a few rows that stand for all, drawn in proportion to these weights, and the weight that each carries."""
    rows = np.flatnonzero(weights)
    if len(rows) <= _MAX_REPRESENTATIVES:
        return rows, weights[rows]
    # Without the shuffle, even steps through a regular grid could meet the same value of a setting every time.
    rows = np.random.default_rng(0).permutation(rows)
    cumulative = np.cumsum(weights[rows])
    step = cumulative[-1] / _MAX_REPRESENTATIVES
    places = np.searchsorted(cumulative, step * (np.arange(_MAX_REPRESENTATIVES) + 0.5))
    chosen, counts = np.unique(rows[places], return_counts=True)
    return chosen, step * counts
