"""This module chooses a pilot's trials, round by round, so that they tell the most about the total for the least time.

The pilot first runs the cheapest trials of each method. It then tries to see every value of every setting, since a
rare one may be very dear. The rest of its budget goes to the trials that most reduce the variance of the total for each
second that they take.
"""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from sweeps.execution.forecast.model import MAX_COLD_SECONDS, CostModel, Stratum, choose_representatives
from sweeps.execution.forecast.regression import use_one_thread

# The pilot aims at this share of a low estimate of the total, so that it rarely passes 5% of the true total.
BUDGET_SHARE = 0.038
_LOW_QUANTILE = 0.25
# While a few trials give a range this wide, a low estimate would end the pilot before it has learnt anything.
_MAX_VAGUE_TRIALS = 6
_VAGUE_FACTOR = 15
_VAGUE_QUANTILE = 0.65
# Nothing but a trial can show that one value of a setting is very dear. Such trials may therefore take this long in
# all, whatever the budget, if each is expected to cost at most this many times its method's cheapest.
_MIN_COVERAGE_SECONDS = 1
_CHEAP_FACTOR = 3
_MAX_COVERAGE_SHARE = 0.7
# A pilot that has taken this long ends as soon as the total is known within this factor.
_SHORT_PILOT_SECONDS = 30
_PRECISE_FACTOR = 1.1
_MAX_TRIALS = 3000
# A round spends at most this share of the budget that is left, and is small beside the evidence so far.
_ROUND_SHARE = 0.4
_ROUND_GROWTH = 0.3
_MIN_PICKS = 3
# A method gets this many tries at its first trials that do not fail.
_MAX_FIRST_TRIES = 4
# A method with this share of the total gets a second trial whatever the budget, in case its first loaded code.
_LARGE_SHARE = 0.2
_MAX_WHOLE_GROUP = 300
_RANDOM_CANDIDATES = 40
_OVERHEAD_SECONDS = 0.002


@dataclass(eq=False)
class _Candidates:
    """`_Candidates` hold some cells of one stratum, with what a trial in each would tell about the total."""

    cells: np.ndarray
    weights: np.ndarray
    covariance: np.ndarray
    seed_variance: float
    costs: np.ndarray

    def score(self) -> np.ndarray:
        """Return the variance of the total that a trial in each cell would remove, for each second that it takes."""
        gains = (self.covariance @ self.weights) ** 2 / (np.diag(self.covariance) + self.seed_variance)
        return np.asarray(gains / (self.costs + _OVERHEAD_SECONDS))

    def condition_on(self, place: int) -> None:
        """Reduce the covariance as a trial in this cell will, whatever its cost turns out to be."""
        column = self.covariance[place]
        self.covariance = self.covariance - np.outer(column, column) / (column[place] + self.seed_variance)


class PilotSampler:
    """A `PilotSampler` says which trials to run next. The caller records their costs in the model.

    Args:
        model: A model of CPU time.
        can_run: Whether the pilot may run each trial.
        spent_before: The seconds that earlier pilots have spent on these trials, which count towards the budget.
        seed: The seed of the choice among equally good trials.

    Attributes:
        budget_left: The seconds that the pilot could still spend at the start of the last round.
        workers: The number of trials that a round should keep busy.
    """

    def __init__(self, model: CostModel, can_run: np.ndarray, spent_before: float = 0, seed: int = 0) -> None:
        self.budget_left = 0.0
        self.workers = 1
        self._model = model
        self._grid = model.grid
        self._is_free = can_run & model.is_pending
        self._is_taken = np.zeros_like(can_run)
        self._spent_before = spent_before
        self._rng = np.random.default_rng(seed)
        self._first_tries: Counter[Stratum] = Counter()
        # These describe the round that is being chosen.
        self._cells = model.cells
        self._costs = model.predict_trials()
        self._free_counts = model.count_pending()
        self._round: list[int] = []
        self._round_seconds = 0.0

    @property
    def spent(self) -> float:
        """The trials that this pilot has run took this many seconds."""
        return float(self._model.spent[self._is_taken].sum())

    def choose_round(self) -> np.ndarray:
        """Return the trials to run next, and mark them as started. There are none once the pilot is complete."""
        with use_one_thread():
            self._fill_round()
        numbers = np.array(sorted(self._round), dtype=int)
        self._model.start(numbers)
        return numbers

    def _fill_round(self) -> None:
        model = self._model
        model.refit()
        self._cells = model.cells
        self._costs = model.predict_trials()
        self._free_counts = np.bincount(self._cells[self._is_free], minlength=len(model.cell_costs))
        self._round = []
        self._round_seconds = 0
        totals = model.spent.sum() + model.draw_remaining()
        low, high = np.quantile(totals, [0.05, 0.95])
        is_vague = high > _VAGUE_FACTOR * low and model.evidence_count < _MAX_VAGUE_TRIALS
        quantile = _VAGUE_QUANTILE if is_vague else _LOW_QUANTILE
        budget = BUDGET_SHARE * float(np.quantile(totals, quantile))
        spent = self._spent_before + self.spent
        self.budget_left = budget - spent

        self._pick_first_trials()
        has_room = self._is_taken.sum() < _MAX_TRIALS
        if not self._round and has_room:
            self._pick_unseen_levels(_MAX_COVERAGE_SHARE * budget - spent, _MIN_COVERAGE_SECONDS - spent)
        is_precise = high < _PRECISE_FACTOR**2 * low and model.spent.sum() > _SHORT_PILOT_SECONDS
        if not self._round and has_room and not is_precise:
            self._pick_informative_trials()

    def _count_picks(self) -> int:
        return max(_MIN_PICKS, self.workers, int(_ROUND_GROWTH * self._model.evidence_count))

    def _pick_first_trials(self) -> None:
        """Pick a cheap trial of each stratum that has no evidence, or whose only evidence may mislead."""
        for stratum in self._model.strata:
            cells = stratum.cells[self._free_counts[stratum.cells] > 0]
            if not len(cells) or len(stratum.costs) > 1 or self._first_tries[stratum] >= _MAX_FIRST_TRIES:
                continue
            self._first_tries[stratum] += 1
            cheapest = cells[np.argmin(self._model.cell_costs[cells])]
            if not stratum.costs:
                # Another configuration may well succeed where one has failed.
                self._take(self._plan_piece(self._rng.choice(cells) if stratum.failure_costs else cheapest, 0))
                continue
            stratum_seconds = self._free_counts[cells] @ self._model.cell_costs[cells]
            is_large = stratum_seconds > _LARGE_SHARE * self._costs.sum()
            if is_large and stratum.costs[0] < MAX_COLD_SECONDS and self._free_counts[cells].sum() > 2:
                # A somewhat dearer configuration also shows how the cost grows.
                costs = self._model.cell_costs[cells]
                allowed = np.clip(self.budget_left - self._round_seconds, costs.min(), _CHEAP_FACTOR * costs.min())
                self._take(self._plan_piece(cells[np.argmax(np.where(costs <= allowed, costs, 0))], 0))

    def _pick_unseen_levels(self, seconds: float, seconds_for_cheap: float) -> None:
        """Pick trials with values of settings that no trial has had. Cheap ones get the larger of the two budgets."""
        options = []
        for stratum in self._model.strata:
            options += self._list_covering_cells(stratum)
        for _, cell, is_cheap in sorted(options)[: self._count_picks()]:
            piece = self._plan_piece(cell, _ROUND_SHARE * (seconds - self._round_seconds))
            # The cost of an unseen value is the least certain, so a round leaves room for an overrun.
            allowed = _ROUND_SHARE * seconds
            if is_cheap and len(piece) == 1:
                allowed = max(seconds, seconds_for_cheap)
            if self._round_seconds + self._estimate_seconds(piece) <= allowed:
                self._take(piece)

    def _list_covering_cells(self, stratum: Stratum) -> list[tuple[float, int, bool]]:
        """Return cells that show all unseen levels, each after its cost and before whether it counts as cheap."""
        features = stratum.family.features
        rows = np.flatnonzero(self._free_counts[stratum.cells])
        if not len(rows) or not stratum.costs or not features.levels.size:
            return []
        # The last entry stands for the code -1.
        is_unseen = np.append(np.ones(len(features.is_own_level), dtype=bool), False)
        has_run = np.zeros(len(self._grid.examples), dtype=bool)
        has_run[self._grid.configuration[self._model.is_started]] = True
        is_unseen[features.levels[has_run[stratum.family.configurations]]] = False
        cheap_seconds = _CHEAP_FACTOR * self._model.cell_costs[stratum.cells[rows]].min()
        rows = rows[is_unseen[features.levels[rows]].any(axis=1)]
        costs = self._model.cell_costs[stratum.cells[rows]]
        options: list[tuple[float, int, bool]] = []
        while len(rows) and len(options) < self._count_picks():
            unseen_counts = is_unseen[features.levels[rows]].sum(axis=1)
            if not unseen_counts.any():
                break
            best = np.argmax(unseen_counts / (costs + _OVERHEAD_SECONDS))
            levels = features.levels[rows[best]]
            is_for_setting = features.is_own_level[levels[is_unseen[levels]]].any()
            is_cheap = is_for_setting and costs[best] <= cheap_seconds
            options.append((float(costs[best]), int(stratum.cells[rows[best]]), is_cheap))
            is_unseen[levels] = False
        return options

    def _pick_informative_trials(self) -> None:
        """Pick the trials that reduce the variance of the total fastest, as far as the budget allows."""
        pending_counts = self._model.count_pending()
        strata = [stratum for stratum in self._model.strata if stratum.costs and self._free_counts[stratum.cells].any()]
        all_candidates = [self._list_candidates(stratum, pending_counts) for stratum in strata]
        scores = [candidates.score() for candidates in all_candidates]
        picks = 0
        while picks < self._count_picks() and self._round_seconds < _ROUND_SHARE * self.budget_left:
            seconds_left = self.budget_left - self._round_seconds
            for candidates, each in zip(all_candidates, scores, strict=True):
                each[(candidates.costs > seconds_left) | (self._free_counts[candidates.cells] <= 0)] = 0
            if not any(each.any() for each in scores):
                return
            best = int(np.argmax([each.max() for each in scores]))
            candidates = all_candidates[best]
            place = int(np.argmax(scores[best]))
            piece = self._plan_piece(candidates.cells[place], _ROUND_SHARE * seconds_left)
            if len(piece) and self._estimate_seconds(piece) <= seconds_left:
                self._take(piece)
                candidates.condition_on(place)
                picks += 1
            else:
                candidates.costs[place] = np.inf
            scores[best] = candidates.score()

    def _list_candidates(self, stratum: Stratum, pending_counts: np.ndarray) -> _Candidates:
        """Return the cells that stand for the stratum's total, and some random ones, which are mostly cheaper."""
        costs = self._model.cell_costs[stratum.cells]
        heavy_rows, heavy_weights = choose_representatives(pending_counts[stratum.cells] * costs)
        free_rows = np.flatnonzero(self._free_counts[stratum.cells])
        rows = np.union1d(heavy_rows, self._rng.choice(free_rows, _RANDOM_CANDIDATES))
        weights = np.zeros(len(rows))
        weights[np.searchsorted(rows, heavy_rows)] = heavy_weights
        covariance = stratum.compute_covariance(rows)
        # An uncertain cost is more likely to be far above its prediction than far below it.
        caution = np.exp(np.minimum(np.diag(covariance), 2) / 2)
        return _Candidates(
            stratum.cells[rows], weights * caution, covariance, stratum.seed_variance, costs[rows] * caution
        )

    def _plan_piece(self, cell: int, spare_seconds: float) -> np.ndarray:
        """Return a random free trial of a cell, with the trials of its group that should run beside it.

        The whole group runs if it fits `spare_seconds`, since the sweep would have to repeat a part's shared work.
        Otherwise a follower runs after the leader and its own neighbours, so that it pays only for what it adds.
        """
        numbers = np.flatnonzero(self._is_free & (self._cells == cell))
        if not len(numbers):
            return numbers
        number = self._rng.choice(numbers)
        members = self._grid.get_members(self._grid.group[number])
        members = members[self._is_free[members]]
        if len(members) <= _MAX_WHOLE_GROUP and self._estimate_seconds(members) <= spare_seconds:
            return members
        chosen = {members[0], number}
        if number != members[0]:
            chosen.update(self._grid.find_neighbours(number))
        # With the leader paid for, more followers come cheap.
        seconds = min(self._costs[members[0]], spare_seconds - self._estimate_seconds(np.array(list(chosen))))
        for other in self._rng.permutation(members[1:])[: self._count_picks()]:
            added = {other, *self._grid.find_neighbours(other)} - chosen
            seconds -= self._estimate_seconds(np.array(list(added), dtype=int))
            if seconds < 0:
                break
            chosen |= added
        return np.intersect1d(members, list(chosen))

    def _estimate_seconds(self, numbers: np.ndarray) -> float:
        return float(self._costs[numbers].sum())

    def _take(self, piece: np.ndarray) -> None:
        self._round += piece.tolist()
        self._round_seconds += self._estimate_seconds(piece)
        self._is_free[piece] = False
        self._is_taken[piece] = True
        np.subtract.at(self._free_counts, self._cells[piece], 1)
