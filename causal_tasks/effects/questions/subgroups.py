"""The rows that `where` and `by` choose. A condition is parsed, and never run as code."""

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
_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_MAX_SUBGROUPS = 20
_QUARTERS = 4


class Subgroup(NamedTuple):
    """Some of a table's `rows`, as a mask, and the `columns` that chose them."""

    label: str
    rows: np.ndarray
    columns: frozenset[str]


def select_rows(frame: pd.DataFrame, where: Any) -> Subgroup:
    """Return the rows that meet all conditions.

    Args:
        frame: The table.
        where: None; a mapping from a column to a value or a list of values; or text such as `age >= 65 and sex = F`,
            or a list of such texts.

    Raises:
        InputError: For a condition that cannot be read, or that no row meets.
    """
    rows = np.ones(len(frame), bool)
    columns = set()
    for name, comparison, value in _list_conditions(where):
        column = NameMatcher(frame.columns).require(tidy(name), "`where`", "the table")
        columns.add(column)
        rows &= _compare(frame[column], comparison, value)
    if not rows.any():
        raise InputError(f"No row meets `where`, which is {where!r}.")
    return Subgroup("", rows, frozenset(columns))


def split_rows(frame: pd.DataFrame, within: Subgroup, by: str) -> list[Subgroup]:
    """Return a subgroup for each value of a column, or for each quarter of a column of many numbers.

    Raises:
        InputError: For an unknown column, or one of too many categories.
    """
    name = NameMatcher(frame.columns).require(by, "`by`", "the table")
    column = frame[name].where(within.rows)
    if column.nunique() > _MAX_SUBGROUPS:
        if column.dtype.kind not in "iuf":
            raise InputError(f"`by` takes up to {_MAX_SUBGROUPS} categories, and {name!r} has {column.nunique():,}.")
        quarters = pd.qcut(column, _QUARTERS, duplicates="drop", labels=False)
        ranges = column.groupby(quarters.to_numpy()).agg(lambda part: f"{part.min():.4g} to {part.max():.4g}")
        column = pd.Series(pd.Categorical(quarters.map(ranges), categories=ranges.unique()))
    codes, values = pd.factorize(column.map(_keep_number_or_name, na_action="ignore"), sort=True)
    return [Subgroup(format_level(value), codes == code, within.columns | {name}) for code, value in enumerate(values)]


def _keep_number_or_name(value: object) -> object:
    return tidy(value) if isinstance(value, str) else value


def _list_conditions(where: Any) -> Iterator[tuple[str, str, Any]]:
    if isinstance(where, Mapping):
        yield from ((name, "=", value) for name, value in where.items())
        return
    texts = [] if where is None else [where] if isinstance(where, str) else where
    if not isinstance(texts, list | tuple) or not all(isinstance(text, str) for text in texts):
        raise InputError(
            f"`where` must be a mapping such as {{'sex': 'F'}} or text such as 'age >= 65', got {type(where).__name__}."
        )
    for text in texts:
        parts = re.split(r"\s+(?:and|&)\s+", text.strip())
        # "and" may be part of a name or a value.
        for part in parts if all(map(_CONDITION.fullmatch, parts)) else [text.strip()]:
            if not (found := _CONDITION.fullmatch(part)):
                raise InputError(f"`where` needs a column, a comparison and a value, as in 'age >= 65', got {part!r}.")
            yield found[1].strip("`"), found[2], found[3].strip("'\"")


def _compare(column: pd.Series, comparison: str, value: Any) -> np.ndarray:
    is_numeric = column.dtype.kind in "iuf"
    if comparison in _ORDERINGS:
        if not is_numeric or np.isnan(bound := pd.to_numeric(value, errors="coerce")):
            raise InputError(
                f"In `where`, {comparison} compares a column of numbers with a number, "
                f"got {column.name!r} and {value!r}."
            )
        return np.asarray(_ORDERINGS[comparison](column.to_numpy(np.float64, na_value=np.nan), bound))
    wanted = list(value) if isinstance(value, list | tuple | set | frozenset | np.ndarray) else [value]
    names = column.astype(object).map(format_level, na_action="ignore")
    is_equal = np.zeros(len(column), bool)
    for each in wanted:
        if is_numeric:
            found = column.to_numpy(np.float64, na_value=np.nan) == pd.to_numeric(each, errors="coerce")
        else:
            found = (names == format_level(each)).to_numpy()
            found = (
                found
                if found.any()
                else (names.map(fold_name, na_action="ignore") == fold_name(format_level(each))).to_numpy()
            )
        if not found.any():
            raise InputError(
                f"`where` asks for {each!r} in {column.name!r}, which holds {quote_names(names.dropna().unique()[:10])}."
            )
        is_equal |= found
    return np.asarray(column.notna().to_numpy() & ~is_equal) if comparison == "!=" else is_equal
