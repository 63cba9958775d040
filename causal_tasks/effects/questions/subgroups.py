"""This module finds the rows that `where` and `by` choose. A condition is parsed, and never run as code."""

import operator
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from causal_tasks.data.levels import format_level
from causal_tasks.errors import InputError, quote_names
from causal_tasks.names import NameMatcher, fold_name, tidy

_CONDITION = re.compile(r"(.+?)\s*(==|!=|<=|>=|=|<|>)\s*(.+)")
_INEQUALITIES = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_MAX_SUBGROUPS = 20
_QUARTERS = 4
_MAX_SHOWN_VALUES = 10


class Subgroup(NamedTuple):
    """A `Subgroup` holds a mask of some of a table's `rows`, and the `columns` that chose them."""

    label: str
    rows: np.ndarray
    columns: frozenset[str]


class _Condition(NamedTuple):
    """A `_Condition` compares the column of some `name` with a `value`."""

    name: str
    comparison: str
    value: Any


def select_rows(frame: pd.DataFrame, where: Any) -> Subgroup:
    """Return the rows that meet all conditions.

    Args:
        frame: The user's table.
        where: The conditions: None, a mapping from a column to a value or a list of values, text such as
            `age >= 65 and sex = F`, or a list of such texts.

    Raises:
        InputError: If a condition cannot be read, or if no row meets them all.
    """
    rows = np.ones(len(frame), bool)
    columns = set()
    for name, comparison, value in _read_conditions(where):
        column = NameMatcher(frame.columns).require(tidy(name), "`where`", "the table")
        columns.add(column)
        rows &= _find_matching_rows(frame[column], comparison, value)
    if not rows.any():
        raise InputError(f"No row meets `where`, which is {where!r}.")
    return Subgroup("", rows, frozenset(columns))


def split_rows(frame: pd.DataFrame, population: Subgroup, by: str) -> list[Subgroup]:
    """Split the population into a subgroup for each value of a column, or for each quarter if it has many numbers.

    Raises:
        InputError: If the column is unknown, or has too many categories.
    """
    name = NameMatcher(frame.columns).require(by, "`by`", "the table")
    column = frame[name].where(population.rows)
    if column.nunique() > _MAX_SUBGROUPS:
        if not _is_numeric(column):
            raise InputError(f"`by` takes up to {_MAX_SUBGROUPS} categories, and {name!r} has {column.nunique():,}.")
        column = _label_quarters(column)
    codes, values = pd.factorize(column.map(_tidy_if_text, na_action="ignore"), sort=True)
    columns = population.columns | {name}
    return [Subgroup(format_level(value), codes == code, columns) for code, value in enumerate(values)]


def _is_numeric(column: pd.Series) -> bool:
    return column.dtype.kind in "iuf"


def _label_quarters(column: pd.Series) -> pd.Series:
    """Replace each number by the range of its quarter, such as `18 to 34`."""
    quarters = pd.qcut(column, _QUARTERS, duplicates="drop", labels=False)
    labels = column.groupby(quarters.to_numpy()).agg(lambda part: f"{part.min():.4g} to {part.max():.4g}")
    return pd.Series(pd.Categorical(quarters.map(labels), categories=labels.unique()))


def _tidy_if_text(value: object) -> object:
    return tidy(value) if isinstance(value, str) else value


def _read_conditions(where: Any) -> Iterator[_Condition]:
    if where is None:
        return
    if isinstance(where, Mapping):
        yield from (_Condition(name, "=", value) for name, value in where.items())
        return
    texts = [where] if isinstance(where, str) else where
    if not isinstance(texts, list | tuple) or not all(isinstance(text, str) for text in texts):
        raise InputError(
            f"`where` must be a mapping such as {{'sex': 'F'}} or text such as 'age >= 65', got {type(where).__name__}."
        )
    for text in texts:
        yield from _parse_conditions(text.strip())


def _parse_conditions(text: str) -> Iterator[_Condition]:
    parts = re.split(r"\s+(?:and|&)\s+", text)
    if not all(_CONDITION.fullmatch(part) for part in parts):
        # "and" may be part of a name or a value.
        parts = [text]
    for part in parts:
        match = _CONDITION.fullmatch(part)
        if not match:
            raise InputError(f"`where` needs a column, a comparison and a value, as in 'age >= 65', got {part!r}.")
        name, comparison, value = match.groups()
        yield _Condition(name.strip("`"), comparison, value.strip("'\""))


def _find_matching_rows(column: pd.Series, comparison: str, value: Any) -> np.ndarray:
    """Return a mask of the rows that meet one condition. A row with a gap meets none."""
    if comparison in _INEQUALITIES:
        bound = pd.to_numeric(value, errors="coerce")
        if not _is_numeric(column) or np.isnan(bound):
            raise InputError(
                f"In `where`, {comparison} compares a column of numbers with a number, "
                f"got {column.name!r} and {value!r}."
            )
        return np.asarray(_INEQUALITIES[comparison](column.to_numpy(np.float64, na_value=np.nan), bound))
    wanted_values = list(value) if isinstance(value, list | tuple | set | frozenset | np.ndarray) else [value]
    labels = column.astype(object).map(format_level, na_action="ignore")
    is_equal = np.zeros(len(column), bool)
    for wanted in wanted_values:
        has_value = _find_equal_rows(column, labels, wanted)
        if not has_value.any():
            examples = quote_names(labels.dropna().unique()[:_MAX_SHOWN_VALUES])
            raise InputError(f"`where` asks for {wanted!r} in {column.name!r}, which holds {examples}.")
        is_equal |= has_value
    if comparison == "!=":
        return np.asarray(column.notna().to_numpy() & ~is_equal)
    return is_equal


def _find_equal_rows(column: pd.Series, labels: pd.Series, value: Any) -> np.ndarray:
    """Return a mask of the rows that hold a value. Labels are matched loosely only if none matches exactly."""
    if _is_numeric(column):
        return np.asarray(column.to_numpy(np.float64, na_value=np.nan) == pd.to_numeric(value, errors="coerce"))
    label = format_level(value)
    is_equal = labels == label
    if not is_equal.any():
        is_equal = labels.map(fold_name, na_action="ignore") == fold_name(label)
    return np.asarray(is_equal)
