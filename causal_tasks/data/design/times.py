"""From a column of dates or numbers to steps in time."""

import re
import warnings

import numpy as np
import pandas as pd

from causal_tasks.errors import InputError

# An interval is even within this share of a whole number of steps, which months of any length are.
_TOLERANCE = 0.25
_MOST_UNEVEN = 0.2
# In an uneven series, this many usual intervals are a gap.
_UNEVEN_GAP = 4
_DAY = 86_400
_CLOCK_CHANGE = 7200
_YEAR = r"(?:1[5-9]|2[01])\d\d"
_MOST_WEEKS = 53
_PERIODS = (
    (rf"({_YEAR})[-:_ ]?M(\d\d?)", 12),
    (rf"({_YEAR})[-:_ ]?Q(\d)", 4),
    (rf"({_YEAR})[-:_ ]?W(\d\d?)", _MOST_WEEKS),
    (rf"({_YEAR})(\d\d)", 12),
    (rf"({_YEAR})(\d\d)", _MOST_WEEKS),
    (rf"({_YEAR})(\d)", 4),
)


def times_of(column: pd.Series) -> np.ndarray:
    """Return numbers as they are, periods by their count, and dates in seconds or in working days.

    Raises:
        InputError: For an empty cell, or one that is none of these.
    """
    if column.dtype.kind == "m":
        return np.asarray(column.dt.total_seconds().to_numpy())
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if column.dtype.kind == "M":
        return _count_dates(pd.to_datetime(column, utc=True))
    if column.dtype.kind not in "iuf":
        texts = column.astype(str).str.strip()
    elif (column % 1 == 0).all():
        texts = column.astype("int64").astype(str)
    else:
        return np.asarray(column.to_numpy(np.float64))
    if (counted := _count_periods(texts)) is not None:
        return counted
    if texts.str.fullmatch(rf"{_YEAR}\d{{4}}").all():
        dates = pd.to_datetime(texts, format="%Y%m%d", errors="coerce", utc=True)
        if dates.notna().all():
            return _count_dates(dates)
    return np.asarray(column.to_numpy(np.float64)) if column.dtype.kind in "iuf" else _count_dates(_parsed(texts))


def _count_periods(texts: pd.Series) -> np.ndarray | None:
    """Count months, quarters or weeks that are written like 202101, 1990M01, 20211 or 2021-W05."""
    for pattern, per_year in _PERIODS:
        if not re.fullmatch(pattern, texts.iloc[0], re.IGNORECASE):
            continue
        parts = texts.str.extract(f"^{pattern}$", flags=re.IGNORECASE).astype(float)
        years, numbers = parts.to_numpy().T
        if not ((numbers >= 1) & (numbers <= per_year)).all():
            continue
        if per_year != _MOST_WEEKS:
            return np.asarray(years * per_year + numbers)
        # The first week of a year is the one with 4 January in it.
        fourths = (years.astype(int) - 1970).astype("datetime64[Y]").astype("datetime64[D]").astype(int) + 3
        return np.asarray((fourths + 3) // 7 + numbers)
    return None


def _count_dates(dates: pd.Series) -> np.ndarray:
    """Daily rows that always skip the same days of the week count in working days, whatever their time zone."""
    seconds = np.asarray((dates - dates.min()).dt.total_seconds().to_numpy())
    days = np.round(seconds / _DAY).astype(int)
    intervals = np.diff(np.unique(days))
    is_daily = np.abs(seconds - days * _DAY).max() <= _CLOCK_CHANGE and len(intervals) > 7 and np.median(intervals) == 1
    is_working = np.bincount(days % 7, minlength=7) > 0
    if not is_daily or is_working.all():
        return seconds
    return np.asarray(days // 7 * is_working.sum() + is_working.cumsum()[days % 7], np.float64)


def _parsed(texts: pd.Series) -> pd.Series:
    """01/02/2020 has two readings, which order the rows differently. The one with more even steps is meant."""
    with warnings.catch_warnings(action="ignore"):
        readings = [pd.to_datetime(texts, errors="coerce", utc=True, format="ISO8601")]
        readings += [pd.to_datetime(texts, errors="coerce", utc=True, dayfirst=first) for first in (False, True)]

    def faults(dates: pd.Series) -> tuple[int, float]:
        intervals = dates.dropna().drop_duplicates().sort_values().diff().dt.total_seconds()
        return int(dates.isna().sum()), float(intervals.max() / intervals.median())

    best = readings[0] if readings[0].notna().all() else min(readings, key=faults)
    for text in texts[best.isna()]:
        raise InputError(f"The time {text!r} in column {texts.name!r} is not a number, or a date like the others.")
    return best


def steps_of(times: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For rows sorted by group and time: each one's step, and whether its interval is no whole number of steps.

    A step is the median interval. Where many intervals are uneven, each counts as one step unless it is very long.
    """
    is_first = np.append(True, np.diff(groups) != 0)
    intervals = np.diff(times, prepend=times[0])
    if is_first.all():
        raise InputError("No group has two rows, so there is no series. Leave out `time` or `group`.")
    usual = np.quantile(intervals[~is_first], 0.5, method="lower")
    counts = np.maximum(np.round(intervals / usual), 1)
    is_uneven = ~is_first & (np.abs(intervals / usual - counts) > _TOLERANCE * counts)
    if (is_uneven | ~is_first & (counts > 1)).mean() > _MOST_UNEVEN and is_uneven.mean() > _MOST_UNEVEN / 2:
        is_uneven = ~is_first & (np.abs(intervals / usual - 1) > _TOLERANCE)
        counts[counts < _UNEVEN_GAP] = 1
    total = np.cumsum(counts)
    starts = np.maximum.accumulate(np.where(is_first, np.arange(len(times)), 0))
    # Series that overlap in time share their seasons.
    return (total - total[starts] + np.round((times[starts] - times.min()) / usual)).astype(np.int64), is_uneven
