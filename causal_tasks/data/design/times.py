"""From a column of dates or numbers to steps in time."""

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


def times_of(column: pd.Series) -> np.ndarray:
    """Numbers as they are, and dates in seconds, or in working days if none falls on a weekend.

    Raises:
        InputError: For an empty cell, or one that is neither.
    """
    if column.dtype.kind in "iuf":
        return np.asarray(column.to_numpy(np.float64))
    if column.dtype.kind == "m":
        return np.asarray(column.dt.total_seconds().to_numpy())
    if isinstance(column.dtype, pd.PeriodDtype):
        return np.asarray(column.astype("int64").to_numpy(np.float64))
    dates = pd.to_datetime(column, utc=True) if column.dtype.kind == "M" else _parsed(column.astype(str))
    seconds = (dates - dates.min()).dt.total_seconds().to_numpy()
    intervals = np.diff(np.unique(seconds))
    if len(intervals) > 7 and np.median(intervals) == intervals.min() == _DAY and dates.dt.dayofweek.max() < 5:
        days = dates.dt.tz_localize(None).to_numpy().astype("datetime64[D]")
        return np.asarray(np.busday_count(days.min(), days), np.float64)
    return np.asarray(seconds)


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
