"""A time series as windows of consecutive rows."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from causal_tasks.data.dataset import Dataset
from causal_tasks.data.design.groups import centred_in_groups
from causal_tasks.data.design.rows import Design
from causal_tasks.data.design.trends import Patterns, find_patterns
from causal_tasks.errors import InputError

USUAL_LAG = 3
LEAST_WINDOWS = 12
# In a shorter series, taking its own mean away makes its steps look dependent (Nickell, 1981).
_LEAST_STEPS_TO_CENTRE = 20
_NOTABLY_UNEVEN = 0.02


class Series:
    """`dataset` has the rows without trends, seasons and each series' own mean. `notes` say what was found.

    Args:
        dataset: Rows that have steps in time.
        max_lag: The longest lag. By default 3, or less where gaps or short series would cost half of the rows.
        detrend: Whether to look for trends and seasons.

    Raises:
        InputError: If too few rows have `max_lag` rows before them.
    """

    def __init__(self, dataset: Dataset, max_lag: int | None = None, detrend: bool = True) -> None:
        design, self.names, self.recorded = dataset.design, dataset.names, dataset.values
        self.max_lag, self.follows = usable_lag(dataset, max_lag), rows_before(design)
        self.ends = np.flatnonzero(self.follows >= self.max_lag)
        steps, sizes = _steps(design), np.ones(1) if design.groups is None else np.bincount(design.groups)
        self._series = np.count_nonzero(sizes)
        self._is_centred = self._series > 1 and np.median(sizes[sizes > 0]) >= _LEAST_STEPS_TO_CENTRE
        fixed = tuple(at for at, column in enumerate(dataset.values.T) if len(np.unique(column)) <= 2)
        values = centred_in_groups(dataset, fixed) if self._is_centred else np.array(dataset.values)
        numeric = [at for at, name in enumerate(self.names) if name not in dataset.levels and at not in fixed]
        for at in numeric:
            # Better stand-ins than the median, which would hide part of a trend.
            known = np.flatnonzero(design.usable(dataset.rows, [at], ()))
            values[:, at] = np.interp(np.arange(dataset.rows), known, values[known, at])
        self.patterns = find_patterns(values[:, numeric], steps, self.follows) if detrend else Patterns()
        if self.patterns != Patterns():
            values[:, numeric] = self.patterns.removed_from(values[:, numeric], steps)
        self.dataset = replace(dataset, values=values)
        self.notes = list(self._notes())

    def windows(self, lags: int | None = None, of: Dataset | None = None) -> Dataset:
        """Each row beside the rows before it: column `lag * len(names) + i` is variable i that many steps earlier.

        By default they have `max_lag` lags, and are of `dataset` and not of a transform of it.
        """
        lags, data = self.max_lag if lags is None else lags, of or self.dataset
        ends, design = np.flatnonzero(self.follows >= lags), data.design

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

    def _notes(self) -> Iterator[str]:
        rows, uneven, periods = self.dataset.rows, self.dataset.design.uneven, self.patterns.periods
        if gaps := np.count_nonzero(self.follows == 0) - self._series:
            yield (
                f"Time has {gaps:,} gap{'s' * (gaps > 1)}, which no lag crosses: {len(self.ends):,} of {rows:,} rows "
                f"have the {self.max_lag} before them."
            )
        if uneven is not None and uneven.mean() > _NOTABLY_UNEVEN:
            yield (
                f"{uneven.mean():.0%} of the steps in time are uneven, so a lag is no fixed time. "
                "Resample the series to even steps if that matters."
            )
        if self._series > 1 and not self._is_centred:
            yield (
                f"The {self._series:,} series are too short to take their own means away, so lasting differences "
                "between them can look like edges."
            )
        shown = ", ".join(dict.fromkeys(f"{round(period, 1):g}" for period in sorted(periods, reverse=True)))
        found = ["a linear trend"] * self.patterns.has_trend + [f"seasons of {shown} steps"] * bool(periods)
        if found:
            yield f"Removed from every column: {' and '.join(found)}. `detrend: false` leaves the series as it is."


def lagged_name(name: str, lag: int) -> str:
    """What a window calls that variable, so many steps earlier."""
    return f"{name}[t-{lag}]" if lag else name


def rows_before(design: Design) -> np.ndarray:
    """How many rows of the same series precede each row without a gap."""
    breaks = np.diff(_steps(design)) != 1
    if design.groups is not None:
        breaks |= np.diff(design.groups) != 0
    rows = np.arange(len(breaks) + 1)
    return np.asarray(rows - np.maximum.accumulate(np.where(np.append(True, breaks), rows, 0)))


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
