"""Faults in a table that would give a wrong graph or a cryptic error, each told with its column and its fix."""

import datetime
import logging
import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from causal_tasks.data.dataset import Dataset
from causal_tasks.data.determinism import Determined, determined_columns, determined_on_loading
from causal_tasks.errors import InputError, quoted

MAX_COLUMNS = 2000
EXCLUDE_IT = "Remove it, or name it in `exclude`."

_OR_TIME = "If it orders a time series, name it in `time`."

_logger = logging.getLogger(__name__)
_DATE_OR_TIME = re.compile(r"(\d{4}[-/]\d\d([-/.]\d\d?)?|\d\d?[-/.]\w{1,3}[-/.]\d{2,4}|\d\d?:\d\d)([T :].*)?")
_ID_NAME = re.compile(r"(?i:(.*[\W_])?id|id[\W_].*|(p|e|u|case|subj|user|patient|subject)id|seqn|mrn)|.*[a-z]I[dD]")
# Such a name is an ID's only if no value repeats.
_COUNTER_NAME = re.compile(r"(?i)(.*[\W_])?(index|no|nr|key|code|serial)|patient|subject|participant|respondent|record")
# Measured whole numbers would repeat at least once, if this many repeats are expected.
_EXPECTED_REPEATS = 12
_MOST_SITES = 50


class ColumnError(InputError):
    """A fault that leaving out one `column` cures. `reason` is the message without its remedy."""

    def __init__(self, column: str, fault: str, alternative: str = "") -> None:
        self.column, self.reason = column, f"Column {column!r} {fault}."
        self.alternative = alternative
        super().__init__(f"{self.reason} {EXCLUDE_IT} {alternative}".rstrip())

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return InputError, (str(self),)


class UselessColumnError(ColumnError):
    """A column that can be no variable, such as an ID or a constant. `discover` leaves it out."""


def check_width(columns: int, least: int = 2) -> None:
    if not least <= columns <= MAX_COLUMNS:
        raise InputError(f"A table needs from {least} to {MAX_COLUMNS:,} columns, got {columns:,}.")


def check_shape(rows: int, columns: int, least_columns: int = 2) -> None:
    check_width(columns, least_columns)
    # Fisher's z, given all other columns, has rows - columns - 1 degrees of freedom.
    if rows < columns + 2:
        raise InputError(
            f"{rows} rows are too few for {columns} columns: at least {columns + 2} are needed. "
            "Add rows or leave columns out."
        )


def check_is_variable(name: str, column: pd.Series, is_series: bool = False) -> None:
    """Refuse a column that dates or identifies its rows."""
    if column.dtype == np.float64 and len(column) and column.iat[0] % 1 > 0:
        return
    present = column.dropna()
    if present.empty:
        return
    is_date = isinstance(present.iloc[0], datetime.date | datetime.time | datetime.timedelta | pd.Period)
    if is_date or all(isinstance(value, str) and _DATE_OR_TIME.fullmatch(value) for value in present.iloc[:100]):
        # A date for each row probably orders a series, which must not be taken for independent rows.
        error = ColumnError if present.is_unique and not is_series else UselessColumnError
        raise error(name, f"holds dates or times, such as {str(present.iloc[0])!r}", _OR_TIME)
    if len(present) < 10:
        return
    is_number = present.dtype.kind in "iuf"
    if is_number and not (present % 1 == 0).all():
        return
    if not present.is_unique:
        if _ID_NAME.fullmatch(name) and present.nunique() > _MOST_SITES:
            raise UselessColumnError(
                name, "looks like an ID", "If it marks rows that belong together, name it in `group`."
            )
        return
    if not is_number:
        raise UselessColumnError(name, f"has a different text in every row, such as {present.iloc[0]!r}")
    values = present.to_numpy(np.float64)
    is_named = _ID_NAME.fullmatch(name) or _COUNTER_NAME.fullmatch(name)
    # A series of totals never repeats either.
    expected_repeats = 0 if is_series else len(values) ** 2 / (4 * np.ptp(np.quantile(values, [0.25, 0.75])))
    if is_named or np.ptp(values) == len(values) - 1 or expected_repeats > _EXPECTED_REPEATS:
        raise UselessColumnError(
            name,
            "looks like an ID or row counter",
            f"If it is a variable, declare it continuous in `types`. {_OR_TIME}",
        )


def check_has_no_total(frame: pd.DataFrame) -> None:
    numbers = frame.select_dtypes("number").to_numpy(np.float64, na_value=np.nan)
    sums, last = np.nansum(numbers[:-1], axis=0), numbers[-1]
    filled = ~np.isnan(last)
    is_sum = np.isclose(last, sums, rtol=1e-3, atol=0) & (np.count_nonzero(numbers[:-1], axis=0) > 3) & (last != 0)
    if len(frame) > 10 and is_sum.sum() >= max(2, filled.sum()):
        raise InputError("The last row holds the totals of the others. Delete it.")


def check_columns(dataset: Dataset) -> None:
    """Raise `InputError` for a column that is constant, or holds a number too large to compute with."""
    for name, column in zip(dataset.names, dataset.values.T, strict=True):
        if not np.abs(column).max() < 1e150:
            raise InputError(f"Column {name!r} holds {column[np.abs(column).argmax()]}. Correct it or leave it empty.")
        if np.ptp(column) <= 1e-14 * np.abs(column).max():
            raise UselessColumnError(name, "is constant")


def find_determined(dataset: Dataset) -> tuple[Determined, ...]:
    """Return each column that duplicates another or that others determine, and warn of it."""
    found: dict[str, Determined] = {}
    first_with_values: dict[bytes, str] = {}
    for name, column in zip(dataset.names, dataset.values.T, strict=True):
        twin = first_with_values.setdefault(column.tobytes(), name)
        if twin != name:
            found[name] = Determined(name, [twin], is_linear=True)
    for each in determined_columns(_complete_rows(dataset)):
        found.setdefault(each.name, each)
    for name, others, _ in found.values():
        _logger.warning(
            "Column %r is determined by %s, which can hide edges. Consider `exclude`.", name, quoted(others)
        )
    return tuple(found.values())


def check_is_not_determined(dataset: Dataset, needed_by: str, alternative: str = "") -> None:
    """Refuse a table whose covariance is singular, because one column is linear in others.

    Args:
        dataset: The table as it was loaded.
        needed_by: What cannot use such a column, such as "the test 'fisherz'".
        alternative: A sentence that gives another way out than to leave the column out.

    Raises:
        ColumnError: For the first such column.
    """
    for each in determined_on_loading(dataset):
        if each.is_linear:
            raise _refusal(dataset, each, needed_by, alternative)


def check_has_density(dataset: Dataset, modelled: Collection[str]) -> None:
    """Refuse to fit a likelihood to numbers that have no noise, since it would grow without bound.

    Args:
        dataset: The table as it was loaded.
        modelled: The columns to fit. Categories may determine each other, since no probability exceeds 1.

    Raises:
        ColumnError: For the first column that is linear in other modelled ones, if any of them holds numbers.
    """
    if not determined_on_loading(dataset):
        return
    positions = [at for at, name in enumerate(dataset.names) if name in modelled]
    for each in determined_columns(dataset.select(positions)):
        if each.is_linear and not {each.name, *each.others}.issubset(dataset.levels):
            raise _refusal(dataset, each, "a deep SCM")


def _refusal(dataset: Dataset, determined: Determined, needed_by: str, alternative: str = "") -> ColumnError:
    name, others, _ = determined
    column = dataset.values[:, dataset.names.index(name)]
    if len(others) == 1 and np.array_equal(column, dataset.values[:, dataset.names.index(others[0])]):
        relation = "duplicates"
    elif dataset.levels.keys().isdisjoint((name, *others)):
        relation = "is a linear function of"
    else:
        relation = "is determined by"
    return ColumnError(name, f"{relation} {quoted(others)}, which {needed_by} cannot allow for", alternative)


def _complete_rows(dataset: Dataset) -> Dataset:
    """The stand-ins in gaps would hide that a column is determined. All rows, if the complete ones cannot show it."""
    if dataset.design.gaps is None:
        return dataset
    complete = dataset.take(np.flatnonzero(~dataset.design.gaps.any(axis=1)))
    return complete if complete.rows >= 10 * len(dataset.names) and np.ptp(complete.values, axis=0).all() else dataset


def check_is_continuous(dataset: Dataset, needed_by: str, alternative: str = "") -> None:
    for name, levels in dataset.levels.items():
        problem = f"Column {name!r} holds categories ({quoted(levels[:3])}), but {needed_by} needs numbers."
        raise InputError(f"{problem} {EXCLUDE_IT} {alternative}".rstrip())


def check_is_discrete(dataset: Dataset, most_levels: int, needed_by: str, alternative: str) -> None:
    for name, column in zip(dataset.names, dataset.values.T, strict=True):
        levels = len(np.unique(column))
        if levels > most_levels or (levels > dataset.rows / 2 and name not in dataset.levels):
            raise InputError(
                f"Column {name!r} has {levels} distinct values, but {needed_by} needs a few categories. {alternative}"
            )
