"""A time series as windows of consecutive rows."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from causal_tasks.data.dataset import Dataset
from causal_tasks.data.design.lags import find_long_lags
from causal_tasks.data.design.rows import Design
from causal_tasks.data.preprocessing.patterns.search import FEW_SERIES, LEVELS, SHOCKS, find_patterns, is_shared
from causal_tasks.data.preprocessing.patterns.terms import Terms
from causal_tasks.data.preprocessing.patterns.walks import find_walks
from causal_tasks.errors import InputError, quoted

USUAL_LAG = 3
LEAST_WINDOWS = 12
_NOTABLY_UNEVEN = 0.02
# By default `max_lag` grows only while the windows stay this narrow, and keep this share of the rows.
_LONGEST_DEFAULT_LAG = 24
_MAX_WINDOW_COLUMNS = 120
_MIN_KEPT_ROWS = 0.6
# A column is all pattern if less than this share of its variance is left. A season's period is not exact.
_NOTHING_LEFT = 1e-14
_NOTHING_LEFT_OF_TWO_VALUES = 0.02


class Series:
    """`dataset` has the rows without their `patterns`, such as trends and seasons. `notes` say what was found.

    Every column loses the same terms, which keeps a linear model's graph. Means stay.

    Args:
        dataset: Rows that have steps in time.
        max_lag: The longest lag. By default 3: less where gaps or short series would cost half of the rows, and more
            where one column foretells another further ahead.
        detrend: False removes only each series' own level.

    Raises:
        InputError: If too few rows have `max_lag` rows before them.
    """

    def __init__(self, dataset: Dataset, max_lag: int | None = None, detrend: bool = True) -> None:
        design = dataset.design
        self.names = dataset.names
        self.max_lag = usable_lag(dataset, max_lag)
        self.follows = rows_before(design)
        self.units = np.zeros(dataset.rows, int) if design.groups is None else design.groups
        self.notes = list(self._describe_time(design))
        # The columns that can lose a term: numbers, and categories of two levels.
        self.numeric = [at for at, name in enumerate(self.names) if len(dataset.levels.get(name, ())) <= 2]
        self.filled = _fill_gaps(dataset)
        self.patterns = find_patterns(self.filled[:, self.numeric], _steps(design), self.units, self.follows, detrend)
        self._break_at_shifts()
        self.dataset = self._remove_patterns(dataset)
        # The same, but never by their changes.
        self.detrended = self.dataset.values
        if detrend:
            self._difference_walks()
            self._reach_long_lags(may_grow=max_lag is None)
        self.is_spare = self._find_spare_rows()
        self.ends = self.find_ends(self.max_lag)

    def find_ends(self, lags: int) -> np.ndarray:
        """Return the rows that end a window of so many lags."""
        return np.flatnonzero((self.follows >= lags) & ~self.is_spare)

    def windows(self, lags: int | None = None, of: Dataset | None = None) -> Dataset:
        """Each row beside the rows before it: column `lag * len(names) + i` is variable i that many steps earlier.

        By default they have `max_lag` lags, and are of `dataset` and not of a transform of it.
        """
        lags, data = self.max_lag if lags is None else lags, of or self.dataset
        ends, design = self.find_ends(lags), data.design

        def beside(array: np.ndarray) -> np.ndarray:
            return np.hstack([array[ends - lag] for lag in range(lags + 1)])

        names = tuple(lagged_name(name, lag) for lag in range(lags + 1) for name in self.names)
        levels = {lagged_name(name, lag): found for lag in range(lags + 1) for name, found in data.levels.items()}
        # An experiment on an earlier step leaves the present mechanisms as they are.
        now = (
            None
            if design.intervened is None
            else np.pad(design.intervened[ends], ((0, 0), (0, lags * len(self.names))))
        )
        gaps = None if design.gaps is None else beside(design.gaps)
        return Dataset(names, beside(data.values), levels, design=Design(intervened=now, gaps=gaps))

    def _describe_time(self, design: Design) -> Iterator[str]:
        if gaps := np.count_nonzero(self.follows == 0) - len(np.unique(self.units)):
            yield (
                f"Time has {gaps:,} gap{'s' * (gaps > 1)}, which no lag crosses: "
                f"{np.count_nonzero(self.follows >= self.max_lag):,} of {len(self.follows):,} rows "
                f"have the {self.max_lag} before them."
            )
        if design.uneven is not None and design.uneven.mean() > _NOTABLY_UNEVEN:
            yield (
                f"{design.uneven.mean():.0%} of the steps in time are uneven, so a lag is no fixed time. "
                "Resample the series to even steps if that matters."
            )

    def _break_at_shifts(self) -> None:
        """A shift may be gradual or placed a step off, so no window crosses it."""
        starts = self.follows == 0
        starts[self.patterns.shifted] = True
        follows = _count_since(starts)
        if np.count_nonzero(follows >= self.max_lag) >= LEAST_WINDOWS:
            self.follows = follows

    def _remove_patterns(self, dataset: Dataset) -> Dataset:
        values = np.array(self.filled)
        before = self.patterns.take_logs(values[:, self.numeric])
        after = before
        levels = dataset.levels
        if logged := [self.names[self.numeric[at]] for at in self.patterns.logged]:
            self.notes.append(
                f"The noise of {quoted(logged)} grows with the level, so patterns are found in logarithms."
            )
        if blocks := self.patterns.list_blocks():
            after = Terms(dataset.rows, blocks).remove(before) + before.mean(axis=0)
            has_two_values = np.array([len(np.unique(column)) <= 2 for column in before.T], bool)
            least = np.where(has_two_values, _NOTHING_LEFT_OF_TWO_VALUES, _NOTHING_LEFT)
            is_all_pattern = after.var(axis=0) < least * before.var(axis=0)
            after[:, is_all_pattern] = before[:, is_all_pattern]
            levels = {name: found for name, found in levels.items() if len(found) > 2}
            self.notes += self._describe_patterns(np.array(self.numeric, int)[is_all_pattern])
        values[:, self.numeric] = after
        return replace(dataset, values=values, levels=levels)

    def _describe_patterns(self, all_pattern: np.ndarray) -> Iterator[str]:
        *others, last = self.patterns.describe()
        listed = f"{', '.join(others)} and {last}" if others else last
        advice = "" if listed == LEVELS else " `detrend: false` leaves trends and seasons in."
        yield f"Removed from every column: {listed}.{advice}"
        if len(all_pattern):
            names = quoted(self.names[at] for at in all_pattern)
            yield f"That leaves nothing of {names}, whose effects therefore cannot be told from those patterns."
        lengths = np.unique(self.units, return_counts=True)[1]
        if LEVELS in self.patterns.blocks and np.median(lengths) < len(lengths):
            yield "The series are short for their number. Removing their levels can then add a weak reverse edge."

    def _difference_walks(self) -> None:
        if self.dataset.design.gaps is not None:
            return
        walks = [self.numeric[at] for at in find_walks(self.dataset.values[:, self.numeric], self.follows)]
        if not walks or np.count_nonzero(self.follows > self.max_lag) < LEAST_WINDOWS:
            return
        values = np.array(self.dataset.values)
        values[:, walks] = np.diff(values[:, walks], axis=0, prepend=0) * (self.follows > 0)[:, None]
        self.dataset = replace(self.dataset, values=values)
        # A first row has no change, so windows start after it.
        self.follows = np.maximum(self.follows - 1, 0)
        self.notes.append(f"{quoted(self.names[at] for at in walks)} wander like random walks, so their changes count.")

    def _reach_long_lags(self, may_grow: bool) -> None:
        # A column that all series of a panel share has far fewer values than rows, which the test does not allow for.
        steps = _steps(self.dataset.design)
        is_panel = len(np.unique(steps)) < len(steps) / 2
        tested = [at for at in self.numeric if not (is_panel and is_shared(self.filled[:, at], steps))]
        found = find_long_lags(self.dataset.values[:, tested], self.follows, self.max_lag)
        windows = np.count_nonzero(self.follows >= self.max_lag)

        def is_affordable(lag: int) -> bool:
            columns = (lag + 1) * len(self.names)
            rows = np.count_nonzero(self.follows >= lag)
            has_rows = rows >= max(_MIN_KEPT_ROWS * windows, 3 * columns)
            return may_grow and lag <= _LONGEST_DEFAULT_LAG and columns <= _MAX_WINDOW_COLUMNS and has_rows

        reached = [each for each in found if is_affordable(each.lag)]
        beyond = [each for each in found if each not in reached]
        for lags, ending in ((reached, "so `max_lag` is raised to that"), (beyond, "which `max_lag` does not reach")):
            if lags:
                lag, cause, effect = max(lags)
                pair = f"{self.names[tested[cause]]!r} foretells {self.names[tested[effect]]!r}"
                self.notes.append(f"{pair} {lag} steps later, {ending}.")
        if reached:
            self.max_lag = max(reached).lag

    def _find_spare_rows(self) -> np.ndarray:
        """Without their shared shocks, the last of a few series only mirrors the others, and must not count again."""
        units, sizes = np.unique(self.units, return_counts=True)
        if SHOCKS not in self.patterns.blocks or len(units) > FEW_SERIES:
            return np.zeros(len(self.units), bool)
        return np.asarray(self.units == units[sizes.argmin()])


def _fill_gaps(dataset: Dataset) -> np.ndarray:
    """Return the values with better stand-ins than the median, which would hide part of a trend."""
    values = np.array(dataset.values)
    if dataset.design.gaps is None or dataset.design.imputed is not None:
        return values
    for at, name in enumerate(dataset.names):
        known = np.flatnonzero(~dataset.design.gaps[:, at])
        if name not in dataset.levels and len(np.unique(values[known, at])) > 2:
            values[:, at] = np.interp(np.arange(dataset.rows), known, values[known, at])
    return values


def lagged_name(name: str, lag: int) -> str:
    """What a window calls that variable, so many steps earlier."""
    return f"{name}[t-{lag}]" if lag else name


def rows_before(design: Design) -> np.ndarray:
    """How many rows of the same series precede each row without a gap."""
    breaks = np.diff(_steps(design)) != 1
    if design.groups is not None:
        breaks |= np.diff(design.groups) != 0
    return _count_since(np.append(True, breaks))


def _count_since(starts: np.ndarray) -> np.ndarray:
    rows = np.arange(len(starts))
    return np.asarray(rows - np.maximum.accumulate(np.where(starts, rows, 0)))


def usable_lag(dataset: Dataset, max_lag: int | None) -> int:
    """`max_lag`, or its default for these rows. Raises `InputError` if too few have that many rows before them."""
    follows = rows_before(dataset.design)
    if max_lag is None:
        enough = max(np.count_nonzero(follows) / 2, 10 * USUAL_LAG)
        max_lag = max(lag for lag in range(1, USUAL_LAG + 1) if lag == 1 or (follows >= lag).sum() >= enough)
    if (count := int((follows >= max_lag).sum())) < LEAST_WINDOWS:
        raise InputError(
            f"Only {count} rows have the {max_lag} before them without a gap in time; {LEAST_WINDOWS} are needed. "
            "Lower `max_lag`, or check `time` and `group`."
        )
    return max_lag


def _steps(design: Design) -> np.ndarray:
    if design.steps is None:
        raise InputError("This needs a time series. Give `time`.")
    return design.steps
