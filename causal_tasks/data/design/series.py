"""This module prepares a time series for analysis, and cuts it into windows of consecutive rows."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from causal_tasks.data.dataset import Dataset
from causal_tasks.data.design.lags import LongLag, find_long_lags
from causal_tasks.data.design.rows import Design
from causal_tasks.data.preprocessing.patterns.search import FEW_SERIES, LEVELS, SHOCKS, find_patterns, is_shared
from causal_tasks.data.preprocessing.patterns.terms import Residualiser
from causal_tasks.data.preprocessing.patterns.walks import find_walks
from causal_tasks.errors import InputError, quote_names

_DEFAULT_LAG = 3
_MIN_WINDOWS = 12
# A larger share of uneven steps gets a note.
_MAX_UNEVEN_SHARE = 0.02
# By default `max_lag` grows only while the windows stay this narrow, and keep this share of the rows.
_MAX_DEFAULT_LAG = 24
_MAX_WINDOW_COLUMNS = 120
_MIN_KEPT_SHARE = 0.6
# A column is all pattern if less than this share of its variance is left. A season's period is not exact.
_MIN_VARIANCE_LEFT = 1e-14
_MIN_BINARY_VARIANCE_LEFT = 0.02


class Series:
    """A `Series` holds a time series or a panel without its patterns, such as trends and seasons.

    Every column loses the same terms, which keeps a linear model's graph. The columns keep their means.

    Args:
        dataset: Rows that have steps in time.
        max_lag: The longest lag. The default is 3. It is less where gaps or short series would cost half of the rows,
            and more where one column predicts another further ahead.
        detrend: Whether to remove all patterns. False removes only each series' own level.

    Attributes:
        dataset: The rows without their patterns. Columns that wander like random walks hold their changes.
        detrended: The values without their patterns, with no column replaced by its changes.
        filled: The original values, with the gaps in numeric columns interpolated.
        patterns: The patterns that were removed.
        notes: Sentences that tell the user what was found.
        numeric: The positions of the columns that can lose a term: numbers, and categories of two levels.
        units: The number of each row's series.
        preceding_rows: The number of rows before each row that a window may reach back over.
        is_spare: A mask of the rows that only mirror other series, and so end no window.
        ends: The rows that end a window of `max_lag` lags.

    Raises:
        InputError: If too few rows have `max_lag` rows before them.
    """

    def __init__(self, dataset: Dataset, max_lag: int | None = None, detrend: bool = True) -> None:
        design = dataset.design
        self.names = dataset.names
        self.max_lag = resolve_max_lag(dataset, max_lag)
        self.preceding_rows = count_preceding_rows(design)
        self.units = np.zeros(dataset.rows, int) if design.groups is None else design.groups
        self.notes = list(self._describe_time(design))
        self.numeric = [column for column, name in enumerate(self.names) if len(dataset.levels.get(name, ())) <= 2]
        self.filled = _fill_gaps(dataset)
        self.patterns = find_patterns(
            self.filled[:, self.numeric], _require_steps(design), self.units, self.preceding_rows, detrend
        )
        self._break_at_shifts()
        self.dataset = self._remove_patterns(dataset)
        self.detrended = self.dataset.values
        if detrend:
            self._difference_walks()
            self._reach_long_lags(may_grow=max_lag is None)
        self.is_spare = self._find_spare_rows()
        self.ends = self.find_ends(self.max_lag)

    def find_ends(self, lags: int) -> np.ndarray:
        """Return the rows that end a window of so many lags."""
        return np.flatnonzero((self.preceding_rows >= lags) & ~self.is_spare)

    def build_windows(self, lags: int | None = None, source: Dataset | None = None) -> Dataset:
        """Return each row beside the rows before it.

        Args:
            lags: The number of earlier rows in a window. The default is `max_lag`.
            source: A transform of `dataset` to take the values from. The default is `dataset` itself.

        Returns:
            A data set whose column `lag * len(names) + i` is variable i, `lag` steps earlier.
        """
        if lags is None:
            lags = self.max_lag
        dataset = source or self.dataset
        design = dataset.design
        ends = self.find_ends(lags)

        def stack_lags(array: np.ndarray) -> np.ndarray:
            return np.hstack([array[ends - lag] for lag in range(lags + 1)])

        names: list[str] = []
        levels = {}
        for lag in range(lags + 1):
            names += [format_lagged_name(name, lag) for name in self.names]
            for name, column_levels in dataset.levels.items():
                levels[format_lagged_name(name, lag)] = column_levels
        intervened = None
        if design.intervened is not None:
            # An experiment on an earlier step leaves the present mechanisms as they are.
            intervened = np.pad(design.intervened[ends], ((0, 0), (0, lags * len(self.names))))
        gaps = None if design.gaps is None else stack_lags(design.gaps)
        return Dataset(
            tuple(names), stack_lags(dataset.values), levels, design=Design(intervened=intervened, gaps=gaps)
        )

    def _describe_time(self, design: Design) -> Iterator[str]:
        """Yield notes on gaps in time and on uneven steps."""
        gaps = np.count_nonzero(self.preceding_rows == 0) - len(np.unique(self.units))
        if gaps:
            noun = "gaps" if gaps > 1 else "gap"
            yield (
                f"Time has {gaps:,} {noun}, which no lag crosses: "
                f"{np.count_nonzero(self.preceding_rows >= self.max_lag):,} of {len(self.preceding_rows):,} rows "
                f"have the {self.max_lag} before them."
            )
        if design.uneven is not None and design.uneven.mean() > _MAX_UNEVEN_SHARE:
            yield (
                f"{design.uneven.mean():.0%} of the steps in time are uneven, so a lag is no fixed time. "
                "Resample the series to even steps if that matters."
            )

    def _break_at_shifts(self) -> None:
        """Keep windows from crossing a shift in level, which may be gradual or placed a step off."""
        is_start = self.preceding_rows == 0
        is_start[self.patterns.shifted] = True
        preceding_rows = _count_rows_since(is_start)
        if np.count_nonzero(preceding_rows >= self.max_lag) >= _MIN_WINDOWS:
            self.preceding_rows = preceding_rows

    def _remove_patterns(self, dataset: Dataset) -> Dataset:
        """Return the data without their patterns, and note what was removed. A column that is all pattern stays."""
        values = np.array(self.filled)
        before = self.patterns.take_logs(values[:, self.numeric])
        after = before
        levels = dataset.levels
        if logged := [self.names[self.numeric[position]] for position in self.patterns.logged]:
            self.notes.append(
                f"The noise of {quote_names(logged)} grows with the level, so patterns are found in logarithms."
            )
        if blocks := self.patterns.list_blocks():
            after = Residualiser(dataset.rows, blocks).remove(before) + before.mean(axis=0)
            is_binary = np.array([len(np.unique(column)) <= 2 for column in before.T], bool)
            min_share = np.where(is_binary, _MIN_BINARY_VARIANCE_LEFT, _MIN_VARIANCE_LEFT)
            is_all_pattern = after.var(axis=0) < min_share * before.var(axis=0)
            after[:, is_all_pattern] = before[:, is_all_pattern]
            # Categories of two levels have become numbers.
            levels = {name: column_levels for name, column_levels in levels.items() if len(column_levels) > 2}
            self.notes += self._describe_patterns(np.array(self.numeric, int)[is_all_pattern])
        values[:, self.numeric] = after
        return replace(dataset, values=values, levels=levels)

    def _describe_patterns(self, all_pattern: np.ndarray) -> Iterator[str]:
        """Yield notes on the removed patterns. `all_pattern` lists the columns that they explain entirely."""
        *others, last = self.patterns.describe()
        listed = f"{', '.join(others)} and {last}" if others else last
        advice = "" if listed == LEVELS else " `detrend: false` leaves trends and seasons in."
        yield f"Removed from every column: {listed}.{advice}"
        if len(all_pattern):
            names = quote_names(self.names[column] for column in all_pattern)
            yield f"That leaves nothing of {names}, whose effects therefore cannot be told from those patterns."
        lengths = np.unique(self.units, return_counts=True)[1]
        if LEVELS in self.patterns.blocks and np.median(lengths) < len(lengths):
            yield "The series are short for their number. Removing their levels can then add a weak reverse edge."

    def _difference_walks(self) -> None:
        """Replace the columns that wander like random walks by their changes."""
        if self.dataset.design.gaps is not None:
            return
        positions = find_walks(self.dataset.values[:, self.numeric], self.preceding_rows)
        walks = [self.numeric[position] for position in positions]
        if not walks or np.count_nonzero(self.preceding_rows > self.max_lag) < _MIN_WINDOWS:
            return
        values = np.array(self.dataset.values)
        has_previous_row = self.preceding_rows > 0
        values[:, walks] = np.diff(values[:, walks], axis=0, prepend=0) * has_previous_row[:, None]
        self.dataset = replace(self.dataset, values=values)
        # A first row has no change, so windows start after it.
        self.preceding_rows = np.maximum(self.preceding_rows - 1, 0)
        names = quote_names(self.names[column] for column in walks)
        self.notes.append(f"{names} wander like random walks, so their changes count.")

    def _reach_long_lags(self, may_grow: bool) -> None:
        """Note any dependence beyond `max_lag`, and raise `max_lag` to reach it if that is allowed and affordable."""
        # A column that all series of a panel share has far fewer values than rows, which the test does not allow for.
        steps = _require_steps(self.dataset.design)
        tested = self.numeric
        if len(np.unique(steps)) < len(steps) / 2:
            tested = [column for column in tested if not is_shared(self.filled[:, column], steps)]
        long_lags = find_long_lags(self.dataset.values[:, tested], self.preceding_rows, self.max_lag)
        reached = [link for link in long_lags if may_grow and self._is_affordable(link.lag)]
        beyond = [link for link in long_lags if link not in reached]

        def describe(link: LongLag) -> str:
            cause = self.names[tested[link.cause]]
            effect = self.names[tested[link.effect]]
            return f"{cause!r} foretells {effect!r} {link.lag} steps later"

        if reached:
            self.notes.append(f"{describe(max(reached))}, so `max_lag` is raised to that.")
            self.max_lag = max(reached).lag
        if beyond:
            self.notes.append(f"{describe(max(beyond))}, which `max_lag` does not reach.")

    def _is_affordable(self, lag: int) -> bool:
        """Return whether windows of that many lags would be narrow enough, and keep enough rows."""
        columns = (lag + 1) * len(self.names)
        if lag > _MAX_DEFAULT_LAG or columns > _MAX_WINDOW_COLUMNS:
            return False
        windows_now = np.count_nonzero(self.preceding_rows >= self.max_lag)
        windows_left = np.count_nonzero(self.preceding_rows >= lag)
        return bool(windows_left >= max(_MIN_KEPT_SHARE * windows_now, 3 * columns))

    def _find_spare_rows(self) -> np.ndarray:
        """Return a mask of the rows that must not count again.

        Without their shared shocks, one of a few series only mirrors the others. The shortest one is spare.
        """
        units, sizes = np.unique(self.units, return_counts=True)
        if SHOCKS not in self.patterns.blocks or len(units) > FEW_SERIES:
            return np.zeros(len(self.units), bool)
        return np.asarray(self.units == units[sizes.argmin()])


def _fill_gaps(dataset: Dataset) -> np.ndarray:
    """Return the values with numeric gaps interpolated, in place of the median, which would hide part of a trend."""
    values = np.array(dataset.values)
    if dataset.design.gaps is None or dataset.design.imputed is not None:
        return values
    for column, name in enumerate(dataset.names):
        present = np.flatnonzero(~dataset.design.gaps[:, column])
        if name not in dataset.levels and len(np.unique(values[present, column])) > 2:
            values[:, column] = np.interp(np.arange(dataset.rows), present, values[present, column])
    return values


def format_lagged_name(name: str, lag: int) -> str:
    """Return the name of a variable `lag` steps earlier in a window, such as `x[t-2]`."""
    return f"{name}[t-{lag}]" if lag else name


def count_preceding_rows(design: Design) -> np.ndarray:
    """Return how many rows of the same series precede each row without a gap in time."""
    breaks = np.diff(_require_steps(design)) != 1
    if design.groups is not None:
        breaks |= np.diff(design.groups) != 0
    return _count_rows_since(np.append(True, breaks))


def _count_rows_since(is_start: np.ndarray) -> np.ndarray:
    """Return each row's distance from the latest start."""
    rows = np.arange(len(is_start))
    return np.asarray(rows - np.maximum.accumulate(np.where(is_start, rows, 0)))


def resolve_max_lag(dataset: Dataset, max_lag: int | None) -> int:
    """Return `max_lag`, or its default for these rows if it is None.

    Raises:
        InputError: If too few rows have that many rows before them.
    """
    preceding_rows = count_preceding_rows(dataset.design)
    if max_lag is None:
        wanted_windows = max(np.count_nonzero(preceding_rows) / 2, 10 * _DEFAULT_LAG)
        max_lag = _DEFAULT_LAG
        while max_lag > 1 and np.count_nonzero(preceding_rows >= max_lag) < wanted_windows:
            max_lag -= 1
    window_count = np.count_nonzero(preceding_rows >= max_lag)
    if window_count < _MIN_WINDOWS:
        raise InputError(
            f"Only {window_count} rows have the {max_lag} before them without a gap in time; {_MIN_WINDOWS} are "
            "needed. Lower `max_lag`, or check `time` and `group`."
        )
    return max_lag


def _require_steps(design: Design) -> np.ndarray:
    if design.steps is None:
        raise InputError("This needs a time series. Give `time`.")
    return design.steps
