"""This module searches a series or a panel for patterns. Methods, `check` and `effect` all remove the same ones."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.interpolate import BSpline
from scipy.special import fdtri

from causal_tasks.data.dataset import standardise
from causal_tasks.data.preprocessing.patterns.autoregressions import OWN_LAGS, Autoregressions, Block
from causal_tasks.data.preprocessing.patterns.logarithms import is_multiplicative
from causal_tasks.data.preprocessing.patterns.seasons import find_frequency, make_season
from causal_tasks.data.preprocessing.patterns.shifts import propose_own_shifts, propose_shared_shifts
from causal_tasks.data.preprocessing.patterns.terms import Residualiser, make_indicators

# These phrases are both the keys of the blocks and the words that a note uses for them.
LEVELS = "each series' own level"
SHOCKS = "the shocks that all series share"
_LINE = "a linear trend"
_CURVE = "a curved trend"
_OWN_TRENDS = "each series' own trend"
_SHIFTS = "shifts in level"

FEW_SERIES = 5
_MIN_ROWS = 16
_MIN_ROWS_FOR_SEASONS = 40
# In a series this short, a column is nearly straight if a line leaves less than this share of its variance.
_MAX_SHORT_ROWS = 150
_MAX_SHARE_LEFT_BY_LINE = 0.4
_MAX_PERIODS = 8
# A periodogram is not computed for times that are spread over more steps than this for each row.
_MAX_SPAN = 20
_CURVE_TERMS = (3, 5, 7, 11, 19)
_OWN_TREND_TERMS = (1, 3, 5, 7)
_STEPS_PER_CURVE_TERM = 8
_MAX_SHIFTS = 8
# Each further shift in a proposal must gain this much more, because its time was chosen from among many.
_SHIFT_PENALTY = 5
_MAX_SERIES_WITH_OWN_SHIFTS = 30
# A column that changes in a smaller share of the steps is a switch, such as a policy.
_SWITCH_RATE = 0.05
_MAX_INPUTS = 10
# In shorter series, taking their own means away makes their steps look dependent (Nickell, 1981).
_MIN_STEPS_TO_CENTRE = 20
_LEVELS_T_THRESHOLD = 2.8
_SHOCKS_SIGNIFICANCE_LEVEL = 0.005


@dataclass
class Patterns:
    """`Patterns` holds the terms that describe the trends, shifts, seasons and levels of a series.

    Args:
        blocks: Terms over the rows, by the words that describe them.
        logged: The columns that grow by ratios. The terms describe their logarithms.
        shifted: The rows at which a level shifts.
        seasons: The terms of each season, by its period in steps.
    """

    blocks: dict[str, Block] = field(default_factory=dict)
    logged: list[int] = field(default_factory=list)
    shifted: list[int] = field(default_factory=list)
    seasons: dict[float, Block] = field(default_factory=dict)

    def list_blocks(self) -> list[Block]:
        """Return all terms."""
        return [*self.blocks.values(), *self.seasons.values()]

    def describe(self) -> list[str]:
        """Return a phrase for each pattern."""
        phrases = list(self.blocks)
        if self.seasons:
            periods = [f"{round(period, 1):g}" for period in sorted(self.seasons, reverse=True)]
            phrases.append(f"seasons of {', '.join(dict.fromkeys(periods))} steps")
        return phrases

    def take_logs(self, values: np.ndarray) -> np.ndarray:
        """Return the values with `logged` columns in logarithms, scaled to keep their units at a typical level."""
        values = np.array(values)
        logs = np.log(values[:, self.logged])
        values[:, self.logged] = np.exp(logs.mean(axis=0)) * (1 + logs - logs.mean(axis=0))
        return values


def find_patterns(
    values: np.ndarray, steps: np.ndarray, units: np.ndarray, preceding_rows: np.ndarray, detrend: bool = True
) -> Patterns:
    """Find the patterns that some column's own past does not explain.

    Args:
        values: Rows by columns of numbers, without gaps.
        steps: Each row's step in time.
        units: The number of each row's series.
        preceding_rows: The number of rows that precede each row without a gap.
        detrend: Whether to look for all patterns. False looks only for the series' own levels.
    """
    search = _Search(values, steps - steps.min(), units, preceding_rows)
    if search.is_panel and search.has_own_levels():
        search.patterns.blocks[LEVELS] = make_indicators(units)
    if detrend and len(search.ends) >= _MIN_ROWS and values.size:
        search.find_all()
    return search.patterns


def is_shared(column: np.ndarray, labels: np.ndarray) -> bool:
    """Return whether all rows with the same label have the same value."""
    _, first, codes = np.unique(labels, return_index=True, return_inverse=True)
    return bool((column == column[first][codes]).all())


class _Candidate(NamedTuple):
    """A `_Candidate` is a block of terms that may be added. Its `excess` is above 0 if it gains more than chance."""

    excess: float
    name: str
    block: Block


class _Search:
    """A `_Search` adds one block of terms at a time to `patterns`, while the evidence for it is strong."""

    def __init__(self, values: np.ndarray, steps: np.ndarray, units: np.ndarray, preceding_rows: np.ndarray) -> None:
        self.patterns = Patterns()
        self.ends = np.flatnonzero(preceding_rows >= OWN_LAGS)
        self._raw_values = values
        self._steps = steps
        self._units = np.unique(units, return_inverse=True)[1]
        self._preceding_rows = preceding_rows
        self._lengths = np.bincount(self._units)
        self.is_panel = len(self._lengths) > 1
        self._time = steps / max(steps.max(), 1)
        self._time_count = len(np.unique(steps))
        self._values = standardise(values)
        self._inputs: list[Block] = []
        self._shifts: list[np.ndarray] = []

    def has_own_levels(self) -> bool:
        """Return whether each series should lose its own mean.

        Short series keep their means, unless a series' distant past still predicts it, given its recent past.
        """
        if np.median(self._lengths) >= _MIN_STEPS_TO_CENTRE:
            return True
        lags = OWN_LAGS if np.median(self._lengths) > 2 * OWN_LAGS + 1 else 1
        ends = np.flatnonzero(self._preceding_rows > lags)
        if len(ends) < _MIN_ROWS:
            return False
        values = Residualiser(len(self._steps), [make_indicators(self._steps)]).remove(self._values)
        totals = np.vstack([np.zeros(values.shape[1]), values.cumsum(axis=0)])
        history = self._preceding_rows[ends]
        distant_means = (totals[ends - lags] - totals[ends - history]) / (history - lags)[:, None]
        for column, distant_mean in zip(values.T, distant_means.T, strict=True):
            recent = np.column_stack([column[ends - lag] for lag in range(1, lags + 1)])
            residuals = Residualiser(len(ends), [recent]).remove(np.column_stack([column[ends], distant_mean]))
            present, distant = standardise(residuals).T
            if np.mean(present * distant) * np.sqrt(len(ends)) > _LEVELS_T_THRESHOLD:
                return True
        return False

    def find_all(self) -> None:
        """Find logarithms, trends, shifts, seasons and shocks. Trends are sought again after the last two."""
        self._find_logs()
        self._separate_inputs()
        if not self._values.size:
            return
        # Shared shocks look like shifts. With few series a term for each time is costly, so it is the last resort.
        if len(self._lengths) > FEW_SERIES:
            self._find_shocks()
        self._find_trends()
        if self._find_seasons():
            self._find_trends()
        if self.is_panel and self._find_shocks():
            self._find_trends()

    def _list_blocks(self) -> list[Block]:
        return [*self._inputs, *self.patterns.list_blocks()]

    def _fit_autoregressions(self, *extra_blocks: Block) -> Autoregressions:
        return Autoregressions(self._values, self.ends, [*self._list_blocks(), *extra_blocks])

    def _find_logs(self) -> None:
        levels = Residualiser(len(self._steps), [make_indicators(self._units), self._make_curve(3)])
        self.patterns.logged = [
            position
            for position, column in enumerate(self._raw_values.T)
            if is_multiplicative(column, levels, self.ends)
        ]
        self._values = standardise(self.patterns.take_logs(self._raw_values))

    def _separate_inputs(self) -> None:
        """Turn switches, and columns that all series share, into regressors.

        A step in a switch, or a shock in a shared column, may be the cause that is being studied. Only what such
        columns leave in the others therefore counts as a pattern.
        """
        later = np.flatnonzero(self._preceding_rows)
        is_input = (self._raw_values[later] != self._raw_values[later - 1]).mean(axis=0) < _SWITCH_RATE
        if self.is_panel and self._time_count <= len(self._steps) / 2:
            is_input |= [is_shared(column, self._steps) for column in self._raw_values.T]
        inputs = self._values[:, is_input][:, :_MAX_INPUTS]
        if inputs.size:
            self._inputs = [np.roll(inputs, lag, axis=0) for lag in range(OWN_LAGS + 1)]
        self._values = self._values[:, ~is_input]

    def _find_trends(self) -> None:
        """Add the best trend or set of shifts, again and again, until none gains more than chance."""
        while True:
            model = self._fit_autoregressions()
            candidates = [*self._try_shared_trends(model), *self._try_own_trends(model), *self._try_shifts(model)]
            best = max(candidates, key=lambda candidate: candidate.excess, default=None)
            if best is None or best.excess <= 0:
                return
            if best.name == _SHIFTS:
                self._add_shifts(best.block)
            else:
                self._add_trend(best.name, best.block)

    def _add_trend(self, name: str, block: Block) -> None:
        blocks = self.patterns.blocks
        if name == _CURVE:
            blocks.pop(_LINE, None)
        if name == _OWN_TRENDS:
            blocks.setdefault(LEVELS, make_indicators(self._units))
        blocks[name] = block

    def _add_shifts(self, shifts: Block) -> None:
        """Add shifts in level. Each column of `shifts` is 1 from a shift on."""
        self.patterns.blocks.pop(self._describe_shifts(), None)
        self._shifts += list(shifts.T)
        self.patterns.blocks[self._describe_shifts()] = np.column_stack(self._shifts)
        is_shifted = (np.diff(shifts, axis=0, prepend=1) > 0).any(axis=1)
        self.patterns.shifted += np.flatnonzero(is_shifted & (self._preceding_rows > 0)).tolist()
        # A row whose lags lie across a shift is no longer used.
        self.ends = self.ends[(shifts[self.ends] == shifts[self.ends - OWN_LAGS]).all(axis=1)]

    def _describe_shifts(self) -> str:
        return "a shift in level" if len(self._shifts) == 1 else f"{len(self._shifts)} {_SHIFTS}"

    def _count_terms(self, name: str) -> int:
        return self.patterns.blocks[name].shape[1] if name in self.patterns.blocks else 0

    def _make_curve(self, terms: int) -> np.ndarray:
        """Return a cubic spline in time with evenly spaced knots, without its constant."""
        knots = np.r_[0, 0, 0, np.linspace(0, 1, terms - 1), 1, 1, 1]
        return np.asarray(BSpline.design_matrix(self._time, knots, 3).toarray()[:, 1:])

    def _try_shared_trends(self, model: Autoregressions) -> Iterator[_Candidate]:
        """Yield a line, and the curves that have more terms than the present trend."""
        if SHOCKS in self.patterns.blocks:
            return
        present_terms = self._count_terms(_LINE) + self._count_terms(_CURVE)
        if not present_terms:
            line = self._time[:, None]
            excess = model.measure_excess(model.fit_with(line), 1)
            if self._has_straight_columns():
                excess = max(excess, 1)
            yield _Candidate(excess, _LINE, line)
        for terms in _CURVE_TERMS:
            if present_terms < terms <= self._time_count / _STEPS_PER_CURVE_TERM:
                curve = self._make_curve(terms)
                excess = model.measure_excess(model.fit_with(curve), terms - present_terms)
                yield _Candidate(excess, _CURVE, curve)

    def _has_straight_columns(self) -> bool:
        """Return whether two columns of a short series are nearly straight, which no test tells from drifting walks."""
        if len(self.ends) > _MAX_SHORT_ROWS:
            return False
        rows = len(self._time)
        before = Residualiser(rows, self._list_blocks()).remove(self._values)
        after = Residualiser(rows, [*self._list_blocks(), self._time[:, None]]).remove(self._values)
        return np.count_nonzero(after.var(axis=0) < _MAX_SHARE_LEFT_BY_LINE * before.var(axis=0)) > 1

    def _try_own_trends(self, model: Autoregressions) -> Iterator[_Candidate]:
        """Yield blocks that give each series of a panel a line or a curve of its own."""
        if not self.is_panel or LEVELS not in self.patterns.blocks:
            return
        series_count = len(self._lengths)
        present_terms = self._count_terms(_OWN_TRENDS) // series_count
        max_terms = np.median(self._lengths) / _STEPS_PER_CURVE_TERM
        for terms in _OWN_TREND_TERMS:
            if present_terms < terms <= max_terms:
                shapes = self._time[:, None] if terms == 1 else self._make_curve(terms)
                block = sparse.hstack([make_indicators(self._units, shape) for shape in shapes.T], format="csr")
                added_terms = (terms - present_terms) * series_count
                excess = model.measure_excess(self._fit_autoregressions(block).fit, added_terms)
                yield _Candidate(excess, _OWN_TRENDS, block)

    def _try_shifts(self, model: Autoregressions) -> Iterator[_Candidate]:
        """Yield the shifts that fit each column best: some in all series, one in one series, and one in each."""
        series_count = len(self._lengths)
        blocks = self.patterns.blocks
        has_own_shifts = self.is_panel and series_count <= _MAX_SERIES_WITH_OWN_SHIFTS and LEVELS in blocks
        max_shifts = _MAX_SHIFTS + series_count if has_own_shifts else _MAX_SHIFTS
        if len(self._shifts) >= max_shifts:
            return
        residuals = Residualiser(len(self._steps), self._list_blocks()).remove(self._values)
        for column, values in enumerate(residuals.T):
            proposals = []
            if SHOCKS not in blocks:
                proposals += propose_shared_shifts(values, self._steps, max_count=_MAX_SHIFTS - len(self._shifts))
            if has_own_shifts:
                proposals += propose_own_shifts(values, self._steps, self._lengths)
            for proposal in proposals:
                shifts = [shift.terms for shift in proposal if shift.explained]
                if not shifts:
                    continue
                block = np.hstack(shifts)
                excess = model.measure_excess(model.fit_with(block, [column]), block.shape[1], [column])
                excess = excess - _SHIFT_PENALTY * (len(shifts) - 1) - 2 * np.log(series_count)
                without_lags = block[:, :: OWN_LAGS + 1]
                yield _Candidate(excess, _SHIFTS, without_lags)

    def _find_seasons(self) -> bool:
        """Add seasons, the strongest first, and return whether there are any."""
        if len(self.ends) < _MIN_ROWS_FOR_SEASONS or self._steps.max() >= _MAX_SPAN * len(self._steps):
            return False
        seasons = self.patterns.seasons
        while len(seasons) < _MAX_PERIODS:
            frequency = find_frequency(self._fit_autoregressions().fit.residuals, self._steps[self.ends])
            if frequency is None or 1 / frequency in seasons:
                break
            seasons[1 / frequency] = make_season(1 / frequency, self._steps)
        return bool(seasons)

    def _find_shocks(self) -> bool:
        """Add a term for each time if an F test finds shocks that the series share, and return whether it did."""
        if SHOCKS in self.patterns.blocks or self._time_count > len(self._steps) / 2 + 1:
            return False
        before = self._fit_autoregressions()
        after = self._fit_autoregressions(make_indicators(self._steps))
        added = after.terms.count - before.terms.count
        degrees_of_freedom = len(self.ends) - after.terms.count - OWN_LAGS
        if degrees_of_freedom < _MIN_ROWS:
            return False
        ratio = (before.fit.squares / after.fit.squares).max()
        f_statistic = (ratio - 1) * degrees_of_freedom / added
        if f_statistic < fdtri(added, degrees_of_freedom, 1 - _SHOCKS_SIGNIFICANCE_LEVEL / self._values.shape[1]):
            return False
        # A term for each time holds any trend or season that the series share.
        self.patterns.blocks.pop(_LINE, None)
        self.patterns.blocks.pop(_CURVE, None)
        self.patterns.seasons.clear()
        self.patterns.blocks[SHOCKS] = make_indicators(self._steps)
        return True
