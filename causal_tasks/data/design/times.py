"""This module turns a column of dates or numbers into steps in time."""

import re
import warnings

import numpy as np
import pandas as pd

from causal_tasks.errors import InputError

# An interval is even within this share of a whole number of steps, which months of any length are.
_TOLERANCE = 0.25
# A series is uneven as a whole if more than this share of its intervals are not a single step.
_MAX_UNEVEN_SHARE = 0.2
# In an uneven series, this many usual intervals are a gap.
_UNEVEN_GAP = 4
_SECONDS_PER_DAY = 86_400
_MAX_CLOCK_CHANGE_SECONDS = 7200
_YEAR = r"(?:1[5-9]|2[01])\d\d"
_MAX_WEEKS = 53
# Each pattern captures a year and the number of a period in it, and comes with the number of such periods in a year.
_PERIODS = (
    (rf"({_YEAR})[-:_ ]?M(\d\d?)", 12),
    (rf"({_YEAR})[-:_ ]?Q(\d)", 4),
    (rf"({_YEAR})[-:_ ]?W(\d\d?)", _MAX_WEEKS),
    (rf"({_YEAR})(\d\d)", 12),
    (rf"({_YEAR})(\d\d)", _MAX_WEEKS),
    (rf"({_YEAR})(\d)", 4),
)


def parse_times(column: pd.Series) -> np.ndarray:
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
    periods = _count_periods(texts)
    if periods is not None:
        return periods
    if texts.str.fullmatch(rf"{_YEAR}\d{{4}}").all():
        dates = pd.to_datetime(texts, format="%Y%m%d", errors="coerce", utc=True)
        if dates.notna().all():
            return _count_dates(dates)
    if column.dtype.kind in "iuf":
        return np.asarray(column.to_numpy(np.float64))
    return _count_dates(_parse_dates(texts))


def _count_periods(texts: pd.Series) -> np.ndarray | None:
    """Count months, quarters or weeks that are written like 202101, 1990M01, 20211 or 2021-W05."""
    for pattern, per_year in _PERIODS:
        if not re.fullmatch(pattern, texts.iloc[0], re.IGNORECASE):
            continue
        parts = texts.str.extract(f"^{pattern}$", flags=re.IGNORECASE).astype(float)
        years, numbers = parts.to_numpy().T
        if not ((numbers >= 1) & (numbers <= per_year)).all():
            continue
        if per_year != _MAX_WEEKS:
            return np.asarray(years * per_year + numbers)
        # The first week of a year is the one with 4 January in it.
        year_starts = (years.astype(int) - 1970).astype("datetime64[Y]")
        january_fourths = year_starts.astype("datetime64[D]").astype(int) + 3
        # Day 0 was a Thursday, so adding 3 makes the weeks start on Mondays.
        first_weeks = (january_fourths + 3) // 7
        return np.asarray(first_weeks + numbers)
    return None


def _count_dates(dates: pd.Series) -> np.ndarray:
    """Return the seconds since the first date.

    Daily rows that always skip the same days of the week count in working days instead, whatever their time zone.
    """
    seconds = np.asarray((dates - dates.min()).dt.total_seconds().to_numpy())
    days = np.round(seconds / _SECONDS_PER_DAY).astype(int)
    intervals = np.diff(np.unique(days))
    is_same_hour = np.abs(seconds - days * _SECONDS_PER_DAY).max() <= _MAX_CLOCK_CHANGE_SECONDS
    is_daily = is_same_hour and len(intervals) > 7 and np.median(intervals) == 1
    is_working = np.bincount(days % 7, minlength=7) > 0
    if not is_daily or is_working.all():
        return seconds
    return np.asarray(days // 7 * is_working.sum() + is_working.cumsum()[days % 7], np.float64)


def _parse_dates(texts: pd.Series) -> pd.Series:
    """Parse dates. 01/02/2020 has two readings, of which the one with the more even steps is taken."""
    with warnings.catch_warnings(action="ignore"):
        iso = pd.to_datetime(texts, errors="coerce", utc=True, format="ISO8601")
        month_first = pd.to_datetime(texts, errors="coerce", utc=True, dayfirst=False)
        day_first = pd.to_datetime(texts, errors="coerce", utc=True, dayfirst=True)
    if iso.notna().all():
        return iso
    dates = min([iso, month_first, day_first], key=_measure_faults)
    unparsed = texts[dates.isna()]
    if len(unparsed):
        raise InputError(
            f"The time {unparsed.iloc[0]!r} in column {texts.name!r} is not a number, or a date like the others."
        )
    return dates


def _measure_faults(dates: pd.Series) -> tuple[int, float]:
    """Return the number of unparsed dates, and the ratio of the longest interval to the median one."""
    intervals = dates.dropna().drop_duplicates().sort_values().diff().dt.total_seconds()
    return int(dates.isna().sum()), float(intervals.max() / intervals.median())


def compute_steps(times: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's step in time, and whether its interval is not a whole number of steps.

    A step is the median interval. Where many intervals are uneven, each counts as one step unless it is very long.

    Args:
        times: Each row's time. The rows must be sorted by group and then by time.
        groups: The number of each row's series.

    Raises:
        InputError: If no series has two rows.
    """
    is_first = np.append(True, np.diff(groups) != 0)
    intervals = np.diff(times, prepend=times[0])
    if is_first.all():
        raise InputError("No group has two rows, so there is no series. Leave out `time` or `group`.")
    step_length = np.quantile(intervals[~is_first], 0.5, method="lower")
    relative_intervals = intervals / step_length
    step_counts = np.maximum(np.round(relative_intervals), 1)
    is_uneven = ~is_first & (np.abs(relative_intervals - step_counts) > _TOLERANCE * step_counts)
    is_jump = ~is_first & (step_counts > 1)
    if (is_uneven | is_jump).mean() > _MAX_UNEVEN_SHARE and is_uneven.mean() > _MAX_UNEVEN_SHARE / 2:
        is_uneven = ~is_first & (np.abs(relative_intervals - 1) > _TOLERANCE)
        step_counts[step_counts < _UNEVEN_GAP] = 1

    total_steps = np.cumsum(step_counts)
    first_rows = np.maximum.accumulate(np.where(is_first, np.arange(len(times)), 0))
    # Each series starts at its own time, so that series that overlap share their seasons.
    first_steps = np.round((times[first_rows] - times.min()) / step_length)
    steps = total_steps - total_steps[first_rows] + first_steps
    return steps.astype(np.int64), is_uneven
