"""This module finds faults in a table that would give a wrong graph or a cryptic error.

Each message names the column at fault and the fix.
"""

import datetime
import logging
import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from causal_tasks.data.dataset import Dataset
from causal_tasks.data.determinism import Determined, find_determined_columns, get_determined_columns
from causal_tasks.errors import InputError, quote_names

MAX_COLUMNS = 2000
EXCLUDE_ADVICE = "Remove it, or name it in `exclude`."
# The square of a larger number comes close to overflowing.
MAX_MAGNITUDE = 1e150

_TIME_ADVICE = "If it orders a time series, name it in `time`."
_DATE_OR_TIME = re.compile(r"(\d{4}[-/]\d\d([-/.]\d\d?)?|\d\d?[-/.]\w{1,3}[-/.]\d{2,4}|\d\d?:\d\d)([T :].*)?")
_CELLS_CHECKED_FOR_DATES = 100
_ID_NAME = re.compile(r"(?i:(.*[\W_])?id|id[\W_].*|(p|e|u|case|subj|user|patient|subject)id|seqn|mrn)|.*[a-z]I[dD]")
# A column with such a name is an ID only if no value repeats.
_COUNTER_NAME = re.compile(r"(?i)(.*[\W_])?(index|no|nr|key|code|serial)|patient|subject|participant|respondent|record")
# In fewer rows, any column may have distinct values by chance.
_MIN_ROWS_FOR_ID = 10
# Measured whole numbers would repeat at least once, if this many repeats are expected.
_EXPECTED_REPEATS = 12
# An ID with at most this many values, such as that of a site, can serve as a variable.
_MAX_SITES = 50
# A range below this share of a column's magnitude is rounding error.
_CONSTANT_TOLERANCE = 1e-14
_MIN_COMPLETE_ROWS_PER_COLUMN = 10

_logger = logging.getLogger(__name__)


class ColumnError(InputError):
    """A `ColumnError` reports a fault that leaving out one column cures.

    Attributes:
        column: The name of the column.
        reason: The message without its remedy.
        alternative: A sentence that gives another remedy than to leave the column out. It may be empty.
    """

    def __init__(self, column: str, fault: str, alternative: str = "") -> None:
        self.column = column
        self.reason = f"Column {column!r} {fault}."
        self.alternative = alternative
        super().__init__(f"{self.reason} {EXCLUDE_ADVICE} {alternative}".rstrip())

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return InputError, (str(self),)


class UselessColumnError(ColumnError):
    """This error reports a column that cannot be a variable, such as an ID or a constant. `discover` leaves it out."""


def check_width(columns: int, minimum: int = 2) -> None:
    """Raise `InputError` if a table has too few or too many columns."""
    if not minimum <= columns <= MAX_COLUMNS:
        raise InputError(f"A table needs from {minimum} to {MAX_COLUMNS:,} columns, got {columns:,}.")


def check_shape(rows: int, columns: int, min_columns: int = 2) -> None:
    """Raise `InputError` if a table has too few or too many columns, or too few rows for its columns."""
    check_width(columns, min_columns)
    # Fisher's z, given all other columns, has rows - columns - 1 degrees of freedom.
    if rows < columns + 2:
        raise InputError(
            f"{rows} rows are too few for {columns} columns: at least {columns + 2} are needed. "
            "Add rows or leave columns out."
        )


def find_measurements(frame: pd.DataFrame) -> set[str]:
    """Return the columns whose first cell has a fraction. They need no `check_is_variable`, since IDs are whole."""
    first_row = frame.iloc[:1].select_dtypes(np.float64)
    with np.errstate(invalid="ignore"):
        has_fraction = (first_row.to_numpy(np.float64, na_value=np.nan) % 1 > 0).any(axis=0)
    return set(first_row.columns[has_fraction])


def check_is_variable(name: str, column: pd.Series, is_series: bool = False) -> None:
    """Refuse a column that dates or identifies its rows.

    Args:
        name: The column's name, which may itself suggest an ID.
        column: The column's cells.
        is_series: Whether the table has been declared a time series.

    Raises:
        ColumnError: If the column holds dates, times or IDs.
    """
    # A fraction settles it at once, since IDs are whole numbers.
    if column.dtype == np.float64 and len(column) and column.iat[0] % 1 > 0:
        return
    present = column.dropna()
    if present.empty:
        return
    if _has_dates(present):
        # A date for each row probably orders a series, which must not be taken for independent rows.
        error_type = ColumnError if present.is_unique and not is_series else UselessColumnError
        raise error_type(name, f"holds dates or times, such as {str(present.iloc[0])!r}", _TIME_ADVICE)
    if len(present) >= _MIN_ROWS_FOR_ID:
        _check_is_not_id(name, present, is_series)


def _has_dates(present: pd.Series) -> bool:
    if isinstance(present.iloc[0], datetime.date | datetime.time | datetime.timedelta | pd.Period):
        return True
    first_cells = present.iloc[:_CELLS_CHECKED_FOR_DATES]
    return all(isinstance(cell, str) and _DATE_OR_TIME.fullmatch(cell) for cell in first_cells)


def _check_is_not_id(name: str, present: pd.Series, is_series: bool) -> None:
    is_number = present.dtype.kind in "iuf"
    if is_number and not (present % 1 == 0).all():
        return
    if not present.is_unique:
        if _ID_NAME.fullmatch(name) and present.nunique() > _MAX_SITES:
            advice = "If it marks rows that belong together, name it in `group`."
            raise UselessColumnError(name, "looks like an ID", advice)
        return
    if not is_number:
        raise UselessColumnError(name, f"has a different text in every row, such as {present.iloc[0]!r}")

    values = present.to_numpy(np.float64)
    has_id_name = _ID_NAME.fullmatch(name) or _COUNTER_NAME.fullmatch(name)
    is_consecutive = np.ptp(values) == len(values) - 1
    interquartile_range = np.ptp(np.quantile(values, [0.25, 0.75]))
    # A series of running totals never repeats either.
    expected_repeats = 0 if is_series else len(values) ** 2 / (4 * interquartile_range)
    if has_id_name or is_consecutive or expected_repeats > _EXPECTED_REPEATS:
        advice = f"If it is a variable, declare it continuous in `types`. {_TIME_ADVICE}"
        raise UselessColumnError(name, "looks like an ID or row counter", advice)


def check_has_no_total(frame: pd.DataFrame) -> None:
    """Raise `InputError` if the last row holds the sums of the other rows, as it may in a spreadsheet."""
    numbers = frame.select_dtypes("number").to_numpy(np.float64, na_value=np.nan)
    last_row = numbers[-1]
    sums = numbers[:-1].sum(axis=0)
    if np.isnan(sums).any():
        sums = np.nansum(numbers[:-1], axis=0)
    matches_sum = np.isclose(last_row, sums, rtol=1e-3, atol=0)
    if matches_sum.sum() < 2:
        return
    # A sum of very few terms, or of 0, can match by chance.
    has_many_terms = np.count_nonzero(numbers[:-1], axis=0) > 3
    is_total = matches_sum & has_many_terms & (last_row != 0)
    filled_cells = np.count_nonzero(~np.isnan(last_row))
    if len(frame) > 10 and is_total.sum() >= max(2, filled_cells):
        raise InputError("The last row holds the totals of the others. Delete it.")


def check_columns(dataset: Dataset) -> None:
    """Raise `InputError` for a column that is constant, or holds a number too large to compute with."""
    lows = dataset.values.min(axis=0).tolist()
    highs = dataset.values.max(axis=0).tolist()
    for name, column, low, high in zip(dataset.names, dataset.values.T, lows, highs, strict=True):
        magnitude = max(abs(low), abs(high))
        if not magnitude < MAX_MAGNITUDE:
            raise InputError(f"Column {name!r} holds {column[np.abs(column).argmax()]}. Correct it or leave it empty.")
        if high - low <= _CONSTANT_TOLERANCE * magnitude:
            raise UselessColumnError(name, "is constant")


def report_determined_columns(dataset: Dataset) -> tuple[Determined, ...]:
    """Return each column that duplicates another or that others determine, and log a warning for each."""
    by_name: dict[str, Determined] = {}
    first_with_values: dict[bytes, str] = {}
    for name, column in zip(dataset.names, dataset.values.T, strict=True):
        original = first_with_values.setdefault(column.tobytes(), name)
        if original != name:
            by_name[name] = Determined(name, [original], is_linear=True)
    for determined in find_determined_columns(_select_complete_rows(dataset)):
        by_name.setdefault(determined.name, determined)
    for name, others, _ in by_name.values():
        _logger.warning(
            "Column %r is determined by %s, which can hide edges. Consider `exclude`.", name, quote_names(others)
        )
    return tuple(by_name.values())


def check_is_not_determined(dataset: Dataset, needed_by: str, alternative: str = "") -> None:
    """Refuse a table whose covariance is singular, because one column is linear in others.

    Args:
        dataset: The table as it was loaded.
        needed_by: What cannot use such a column, such as "the test 'fisherz'".
        alternative: A sentence that gives another way out than to leave the column out.

    Raises:
        ColumnError: For the first such column.
    """
    for determined in get_determined_columns(dataset):
        if determined.is_linear:
            raise _make_determined_error(dataset, determined, needed_by, alternative)


def check_has_density(dataset: Dataset, modelled: Collection[str]) -> None:
    """Refuse to fit a likelihood to numbers that have no noise, since it would grow without bound.

    Args:
        dataset: The table as it was loaded.
        modelled: The columns to fit. Categories may determine each other, since no probability exceeds 1.

    Raises:
        ColumnError: For the first column that is linear in other modelled ones, if any of them holds numbers.
    """
    if not get_determined_columns(dataset):
        return
    positions = [position for position, name in enumerate(dataset.names) if name in modelled]
    for determined in find_determined_columns(dataset.select(positions)):
        is_all_categorical = {determined.name, *determined.others}.issubset(dataset.levels)
        if determined.is_linear and not is_all_categorical:
            raise _make_determined_error(dataset, determined, "a deep SCM")


def _make_determined_error(
    dataset: Dataset, determined: Determined, needed_by: str, alternative: str = ""
) -> ColumnError:
    name, others, _ = determined
    column = dataset.values[:, dataset.names.index(name)]
    if len(others) == 1 and np.array_equal(column, dataset.values[:, dataset.names.index(others[0])]):
        relation = "duplicates"
    elif dataset.levels.keys().isdisjoint((name, *others)):
        relation = "is a linear function of"
    else:
        relation = "is determined by"
    return ColumnError(name, f"{relation} {quote_names(others)}, which {needed_by} cannot allow for", alternative)


def _select_complete_rows(dataset: Dataset) -> Dataset:
    """Return the rows without gaps, because the placeholders in gaps would hide that a column is determined.

    All rows are returned if the complete ones are too few, or leave a column constant.
    """
    if dataset.design.gaps is None:
        return dataset
    complete = dataset.take(np.flatnonzero(~dataset.design.gaps.any(axis=1)))
    has_enough_rows = complete.rows >= _MIN_COMPLETE_ROWS_PER_COLUMN * len(dataset.names)
    if has_enough_rows and np.ptp(complete.values, axis=0).all():
        return complete
    return dataset


def check_is_continuous(dataset: Dataset, needed_by: str, alternative: str = "") -> None:
    """Raise `InputError` if any column is categorical.

    Args:
        dataset: The table to check.
        needed_by: The method or test that needs numbers, as the message should name it.
        alternative: A sentence that gives another remedy than to leave the column out.
    """
    if dataset.levels:
        name, levels = next(iter(dataset.levels.items()))
        problem = f"Column {name!r} holds categories ({quote_names(levels[:3])}), but {needed_by} needs numbers."
        raise InputError(f"{problem} {EXCLUDE_ADVICE} {alternative}".rstrip())


def check_is_discrete(dataset: Dataset, max_levels: int, needed_by: str, alternative: str) -> None:
    """Raise `InputError` if any column has too many distinct values to be taken as categories.

    Args:
        dataset: The table to check.
        max_levels: The largest number of distinct values. A numeric column may also have no more than half as many
            values as there are rows.
        needed_by: The method or test that needs categories, as the message should name it.
        alternative: A sentence that gives the remedy.
    """
    for name, column in zip(dataset.names, dataset.values.T, strict=True):
        levels = len(np.unique(column))
        if levels > max_levels or (levels > dataset.rows / 2 and name not in dataset.levels):
            raise InputError(
                f"Column {name!r} has {levels} distinct values, but {needed_by} needs a few categories. {alternative}"
            )
