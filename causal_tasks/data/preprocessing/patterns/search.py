"""Finding the patterns of a series or a panel. Methods, `check` and `effect` all remove the same ones."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse
from scipy.interpolate import BSpline
from scipy.special import fdtri

from causal_tasks.data.dataset import standardised
from causal_tasks.data.preprocessing.patterns.evidence import OWN_LAGS, Autoregressions, Block
from causal_tasks.data.preprocessing.patterns.logarithms import grows_by_ratios
from causal_tasks.data.preprocessing.patterns.seasons import find_frequency, make_season
from causal_tasks.data.preprocessing.patterns.terms import Terms, indicate

LEVELS = "each series' own level"
SHOCKS = "the shocks that all series share"
_LINE = "a linear trend"
_CURVE = "a curved trend"
_OWN_TRENDS = "each series' own trend"

FEW_SERIES = 5
_MIN_ROWS = 16
_MIN_ROWS_FOR_SEASONS = 40
_SHORT_ROWS = 150
_LEFT_BY_LINE = 0.4
_MAX_PERIODS = 8
# A periodogram is not computed for times that are spread over more steps than this for each row.
_MAX_SPAN = 20
_CURVE_TERMS = (3, 5, 7, 11, 19)
_STEPS_PER_CURVE_TERM = 8
_MAX_SHIFTS = 8
_PRICE_OF_CHOICE = 5
_MIN_ROWS_BESIDE_SHIFT = 5
_MAX_SERIES_WITH_OWN_SHIFTS = 30
# A column that changes in a smaller share of the steps is a switch, such as a policy.
_SWITCH_RATE = 0.05
_MAX_INPUTS = 10
# In shorter series, taking their own means away makes their steps look dependent (Nickell, 1981).
_MIN_STEPS_TO_CENTRE = 20
_LEVELS_T = 2.8
_FALSE_SHOCKS = 0.005


@dataclass
class Patterns:
    """What was found.

    Args:
        blocks: Terms over the rows, by the words that describe them.
        logged: The columns that grow by ratios. The terms describe their logarithms.
        shifted: The rows at which a level shifts.
        seasons: The periods that have terms, in steps.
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
        periods = ", ".join(dict.fromkeys(f"{round(period, 1):g}" for period in sorted(self.seasons, reverse=True)))
        return [*self.blocks, f"seasons of {periods} steps"] if periods else list(self.blocks)

    def take_logs(self, values: np.ndarray) -> np.ndarray:
        """Return the values with `logged` columns in logarithms, scaled to keep their units at a typical level."""
        values = np.array(values)
        logs = np.log(values[:, self.logged])
        values[:, self.logged] = np.exp(logs.mean(axis=0)) * (1 + logs - logs.mean(axis=0))
        return values


def find_patterns(
    values: np.ndarray, steps: np.ndarray, units: np.ndarray, follows: np.ndarray, detrend: bool = True
) -> Patterns:
    """Find the patterns that some column's own past does not explain.

    Args:
        values: Rows by columns of numbers, without gaps.
        steps: Each row's step in time.
        units: The number of each row's series.
        follows: How many rows precede each row without a gap.
        detrend: False looks only for the series' own levels.
    """
    search = _Search(values, steps - steps.min(), units, follows)
    if search.is_panel and search.differ_in_level():
        search.found.blocks[LEVELS] = indicate(units)
    if detrend and len(search.ends) >= _MIN_ROWS and values.size:
        search.find_all()
    return search.found


def is_shared(column: np.ndarray, labels: np.ndarray) -> bool:
    """Return whether all rows with the same label have the same value."""
    _, first, codes = np.unique(labels, return_index=True, return_inverse=True)
    return bool((column == column[first][codes]).all())


class _Search:
    """Adds one block of terms at a time to `found`, while the evidence for it is strong."""

    def __init__(self, values: np.ndarray, steps: np.ndarray, units: np.ndarray, follows: np.ndarray) -> None:
        self.found = Patterns()
        self.ends = np.flatnonzero(follows >= OWN_LAGS)
        self._given = values
        self._steps = steps
        self._units = np.unique(units, return_inverse=True)[1]
        self._follows = follows
        self._lengths = np.bincount(self._units)
        self.is_panel = len(self._lengths) > 1
        self._time = steps / max(steps.max(), 1)
        self._times = len(np.unique(steps))
        self._values = standardised(values)
        self._inputs: list[Block] = []
        self._shifts: list[np.ndarray] = []

    def differ_in_level(self) -> bool:
        """Short series keep their means, unless a series' distant past still predicts it."""
        if np.median(self._lengths) >= _MIN_STEPS_TO_CENTRE:
            return True
        lags = OWN_LAGS if np.median(self._lengths) > 2 * OWN_LAGS + 1 else 1
        ends = np.flatnonzero(self._follows > lags)
        if len(ends) < _MIN_ROWS:
            return False
        values = Terms(len(self._steps), [indicate(self._steps)]).remove(self._values)
        totals = np.vstack([np.zeros(values.shape[1]), values.cumsum(axis=0)])
        distant = (totals[ends - lags] - totals[ends - self._follows[ends]]) / (self._follows[ends] - lags)[:, None]
        for column, mean in zip(values.T, distant.T, strict=True):
            recent = np.column_stack([column[ends - lag] for lag in range(1, lags + 1)])
            own, past = standardised(Terms(len(ends), [recent]).remove(np.column_stack([column[ends], mean]))).T
            if np.mean(own * past) * np.sqrt(len(ends)) > _LEVELS_T:
                return True
        return False

    def find_all(self) -> None:
        self._find_logs()
        self._set_inputs_apart()
        if not self._values.size:
            return
        # Shared shocks look like shifts. With few series a term for each time is dear, so it is the last resort.
        if len(self._lengths) > FEW_SERIES:
            self._find_shocks()
        self._find_trends()
        if self._find_seasons():
            self._find_trends()
        if self.is_panel and self._find_shocks():
            self._find_trends()

    def _regress(self, *more: Block) -> Autoregressions:
        return Autoregressions(self._values, self.ends, [*self._inputs, *self.found.list_blocks(), *more])

    def _find_logs(self) -> None:
        levels = Terms(len(self._steps), [indicate(self._units), self._make_curve(3)])
        self.found.logged = [
            at for at, column in enumerate(self._given.T) if grows_by_ratios(column, levels, self.ends)
        ]
        self._values = standardised(self.found.take_logs(self._given))

    def _set_inputs_apart(self) -> None:
        """A step in a switch, or a shock in a column that all series share, may be the cause that is being studied.

        Such columns are therefore given, and only what they leave in the others counts as a pattern.
        """
        later = np.flatnonzero(self._follows)
        is_input = (self._given[later] != self._given[later - 1]).mean(axis=0) < _SWITCH_RATE
        if self.is_panel and self._times <= len(self._steps) / 2:
            is_input |= [is_shared(column, self._steps) for column in self._given.T]
        inputs = self._values[:, is_input][:, :_MAX_INPUTS]
        if inputs.size:
            self._inputs = [np.roll(inputs, lag, axis=0) for lag in range(OWN_LAGS + 1)]
        self._values = self._values[:, ~is_input]

    def _find_trends(self) -> None:
        while True:
            before = self._regress()
            candidates = [*self._try_shared_trends(before), *self._try_own_trends(before), *self._try_shifts(before)]
            excess, name, block = max(candidates, key=lambda candidate: candidate[0], default=(0, "", np.empty(0)))
            if excess <= 0:
                return
            if name:
                self._add_trend(name, block)
            else:
                self._add_shifts(block)

    def _add_trend(self, name: str, block: Block) -> None:
        blocks = self.found.blocks
        if name == _CURVE:
            blocks.pop(_LINE, None)
        if name == _OWN_TRENDS:
            blocks.setdefault(LEVELS, indicate(self._units))
        blocks[name] = block

    def _add_shifts(self, steps: Block) -> None:
        """Each column of `steps` is 1 from a shift on."""
        self.found.blocks.pop(self._describe_shifts(), None)
        self._shifts += list(steps.T)
        self.found.blocks[self._describe_shifts()] = np.column_stack(self._shifts)
        rises = (np.diff(steps, axis=0, prepend=1) > 0).any(axis=1)
        self.found.shifted += np.flatnonzero(rises & (self._follows > 0)).tolist()
        self.ends = self.ends[(steps[self.ends] == steps[self.ends - OWN_LAGS]).all(axis=1)]

    def _describe_shifts(self) -> str:
        return "a shift in level" if len(self._shifts) == 1 else f"{len(self._shifts)} shifts in level"

    def _count_terms(self, name: str) -> int:
        return self.found.blocks[name].shape[1] if name in self.found.blocks else 0

    def _make_curve(self, terms: int) -> np.ndarray:
        """Return a cubic spline in time with evenly spaced knots, without its constant."""
        knots = np.r_[0, 0, 0, np.linspace(0, 1, terms - 1), 1, 1, 1]
        return np.asarray(BSpline.design_matrix(self._time, knots, 3).toarray()[:, 1:])

    def _try_shared_trends(self, before: Autoregressions) -> Iterator[tuple[float, str, Block]]:
        if SHOCKS in self.found.blocks:
            return
        known = self._count_terms(_LINE) + self._count_terms(_CURVE)
        if not known:
            line = self._time[:, None]
            excess = before.measure_excess(before.fit_with(line), 1)
            yield max(excess, 1) if self._rise_together() else excess, _LINE, line
        for terms in _CURVE_TERMS:
            if known < terms <= self._times / _STEPS_PER_CURVE_TERM:
                curve = self._make_curve(terms)
                yield before.measure_excess(before.fit_with(curve), terms - known), _CURVE, curve

    def _rise_together(self) -> bool:
        """Whether two columns of a short series are nearly straight. No test can tell that from a walk with drift."""
        if len(self.ends) > _SHORT_ROWS:
            return False
        blocks = [*self._inputs, *self.found.list_blocks()]
        before, after = (
            Terms(len(self._time), terms).remove(self._values) for terms in (blocks, [*blocks, self._time[:, None]])
        )
        return np.count_nonzero(after.var(axis=0) < _LEFT_BY_LINE * before.var(axis=0)) > 1

    def _try_own_trends(self, before: Autoregressions) -> Iterator[tuple[float, str, Block]]:
        units = len(self._lengths)
        if not self.is_panel or LEVELS not in self.found.blocks:
            return
        known = self._count_terms(_OWN_TRENDS) // units
        longest = np.median(self._lengths) / _STEPS_PER_CURVE_TERM
        for terms in (terms for terms in (1, *_CURVE_TERMS[:3]) if known < terms <= longest):
            shapes = self._time[:, None] if terms == 1 else self._make_curve(terms)
            block = sparse.hstack([indicate(self._units, shape) for shape in shapes.T], format="csr")
            yield before.measure_excess(self._regress(block).fit, (terms - known) * units), _OWN_TRENDS, block

    def _try_shifts(self, before: Autoregressions) -> Iterator[tuple[float, str, Block]]:
        """Each column proposes the steps that fit it best: one in all series, one in one series, and one in each."""
        count = len(self._lengths)
        has_own = self.is_panel and count <= _MAX_SERIES_WITH_OWN_SHIFTS and LEVELS in self.found.blocks
        if len(self._shifts) >= _MAX_SHIFTS + (count if has_own else 0):
            return
        every = np.arange(len(self._steps))
        residuals = Terms(len(every), [*self._inputs, *self.found.list_blocks()]).remove(self._values)
        for column, values in enumerate(residuals.T):
            proposals = [] if SHOCKS in self.found.blocks else list(self._propose_shared_steps(values))
            if has_own:
                own = [self._propose_step(values, rows) for rows in np.split(every, self._lengths.cumsum()[:-1])]
                proposals += [[max(own, key=lambda each: each[0])], own]
            for proposal in proposals:
                if steps := [lagged for explained, lagged in proposal if explained]:
                    block = np.hstack(steps)
                    excess = before.measure_excess(before.fit_with(block, [column]), block.shape[1], [column])
                    # Each step was also chosen from among many.
                    yield (
                        excess - _PRICE_OF_CHOICE * (len(steps) - 1) - 2 * np.log(count),
                        "",
                        block[:, :: OWN_LAGS + 1],
                    )

    def _propose_shared_steps(self, values: np.ndarray) -> Iterator[list[tuple[float, np.ndarray]]]:
        """Yield one step, then two, and so on, by binary segmentation. Beside other shifts, one alone gains little."""
        segments = [np.arange(len(values))]
        steps: list[tuple[float, np.ndarray]] = []
        while len(self._shifts) + len(steps) < _MAX_SHIFTS:
            fits = [_fit_step(values[rows], self._steps[rows], beside_line=False) for rows in segments]
            best = fits.index(max(fits))
            explained, start = fits[best]
            if not explained:
                break
            rows = segments.pop(best)
            segments += [rows[self._steps[rows] < start], rows[self._steps[rows] >= start]]
            steps = [*steps, (explained, (self._steps[:, None] >= start + np.arange(OWN_LAGS + 1)) * 1.0)]
            yield steps
        yield [self._propose_step(values, np.arange(len(values)))]

    def _propose_step(self, values: np.ndarray, rows: np.ndarray) -> tuple[float, np.ndarray]:
        """Return what the best step in those rows explains, and the step with its lags, which take up the jump."""
        explained, start = _fit_step(values[rows], self._steps[rows])
        lagged = np.zeros((len(values), OWN_LAGS + 1))
        lagged[rows] = self._steps[rows, None] >= start + np.arange(OWN_LAGS + 1)
        return explained, lagged

    def _find_seasons(self) -> bool:
        if len(self.ends) < _MIN_ROWS_FOR_SEASONS or self._steps.max() >= _MAX_SPAN * len(self._steps):
            return False
        seasons = self.found.seasons
        while len(seasons) < _MAX_PERIODS:
            frequency = find_frequency(self._regress().fit.residuals, self._steps[self.ends])
            if frequency is None or 1 / frequency in seasons:
                break
            seasons[1 / frequency] = make_season(1 / frequency, self._steps)
        return bool(seasons)

    def _find_shocks(self) -> bool:
        if SHOCKS in self.found.blocks or self._times > len(self._steps) / 2 + 1:
            return False
        before = self._regress()
        after = self._regress(indicate(self._steps))
        added = after.terms.count - before.terms.count
        freedom = len(self.ends) - after.terms.count - OWN_LAGS
        if freedom < _MIN_ROWS:
            return False
        ratio = (before.fit.squares / after.fit.squares).max()
        if (ratio - 1) * freedom / added < fdtri(added, freedom, 1 - _FALSE_SHOCKS / self._values.shape[1]):
            return False
        # A term for each time holds any trend or season that the series share.
        self.found.blocks.pop(_LINE, None)
        self.found.blocks.pop(_CURVE, None)
        self.found.seasons.clear()
        self.found.blocks[SHOCKS] = indicate(self._steps)
        return True


def _fit_step(values: np.ndarray, steps: np.ndarray, beside_line: bool = True) -> tuple[float, int]:
    """Return the sum of squares that the best step explains, and the time at which it starts."""
    order = np.argsort(steps, kind="stable")
    steps = steps[order]
    rows = len(steps)
    starts = np.flatnonzero(np.diff(steps)) + 1
    starts = starts[(starts >= _MIN_ROWS_BESIDE_SHIFT) & (starts <= rows - _MIN_ROWS_BESIDE_SHIFT)]
    if len(starts) < 2:
        return 0.0, 0
    line = standardised(steps * 1.0) / np.sqrt(rows - 1) if beside_line else np.zeros(rows)
    residuals = values[order] - values.mean()
    residuals -= line * (line @ residuals)
    lengths = starts * (1 - starts / rows) - line.cumsum()[starts - 1] ** 2
    explained = residuals.cumsum()[starts - 1] ** 2 / np.maximum(lengths, 1e-9)
    return float(explained.max()), int(steps[starts[explained.argmax()]])
