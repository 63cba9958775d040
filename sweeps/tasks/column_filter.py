"""This module picks rows of results by the values of their columns, such as `{method: pc, alpha: [0.01, 0.1]}`."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from causal_tasks.errors import InputError, quote_names, suggest_name
from causal_tasks.io.yaml_files import locate, restore_written_text
from causal_tasks.records import METHOD_LABEL_COLUMN
from sweeps.spec.grid import is_literal

Row = Mapping[str, Any]


class ColumnFilter:
    """A `ColumnFilter` matches the rows in which each of some columns has one of the values given for it.

    A column may be named by its last words, such as `alpha`, if no other column ends in them. The column `method` also
    matches a method's label. None matches a row that lacks the column, and `{value: [a, b]}` matches that one list.

    Args:
        conditions: A value or a list of values for each column. If they were read from YAML, errors give the line.
        columns: The names of all the columns that the rows have.

    Raises:
        InputError: If there is no condition, a column is unknown or ambiguous, or a list of values is empty.
    """

    def __init__(self, conditions: Mapping[str, Any], columns: Collection[str]) -> None:
        self._place = locate(conditions)
        # Each condition holds a column, its values, and the words with which an error about it starts.
        self._conditions: list[tuple[str, list[Any], str]] = []
        for name, value, place in _iterate_conditions(conditions):
            values = list(value) if isinstance(value, list | tuple | range) else [value]
            if not values:
                raise InputError(f"{place}an empty list matches nothing. Give {name!r} a value.")
            self._conditions.append((find_column(name, columns, place), list(map(_unwrap_literal, values)), place))
        if not self._conditions:
            raise InputError(f"{self._place}name at least one column and its value, as in {{method: pc}}.")

    def matches(self, row: Row) -> bool:
        """Return whether a row meets every condition."""
        return all(
            any(_is_equal(cell, value) for cell in _list_cells(row, column) for value in values)
            for column, values, _ in self._conditions
        )

    def check_matches(self, rows: Collection[Row]) -> None:
        """Raise `InputError` if one of the values is in no row, which is likely a misspelling, or if no row matches."""
        for column, values, place in self._conditions:
            cells = dict.fromkeys(cell for row in rows for cell in _list_cells(row, column))
            for value in values:
                if not any(_is_equal(cell, value) for cell in cells):
                    raise InputError(f"{place}no trial has {value!r} as its `{column}`. {_suggest_value(value, cells)}")
        if not any(map(self.matches, rows)):
            columns = quote_names(column for column, _, _ in self._conditions)
            raise InputError(f"{self._place}no trial has these values of {columns} together. Change or remove one.")


def _iterate_conditions(conditions: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any, str]]:
    """Yield each column's name, with its value and its place. `{simulate: {rows: 100}}` names `simulate.rows`."""
    for key, value in conditions.items():
        if isinstance(value, Mapping) and value and not is_literal(value):
            yield from _iterate_conditions(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value, locate(conditions, key)


def find_column(name: str, columns: Collection[str], place: str = "") -> str:
    """Return the column that has this name or alone ends in it, or raise an `InputError` that starts with `place`."""
    if name in columns:
        return name
    candidates = sorted(column for column in columns if column.endswith(f".{name}"))
    if len(candidates) > 1:
        raise InputError(f"{place}{name!r} may be any of the columns {quote_names(candidates)}. Give its whole name.")
    if not candidates:
        short_names = [column.rpartition(".")[2] for column in columns]
        hint = suggest_name(name, columns if "." in name else short_names)
        raise InputError(f"{place}the trials have no column {name!r}. {hint}")
    return candidates[0]


def _unwrap_literal(value: Any) -> Any:
    """Return a value as a column would hold it, which for a list is as JSON."""
    if is_literal(value):
        value = value["value"]
    return json.dumps(value, ensure_ascii=False, default=str) if isinstance(value, list | tuple) else value


def _list_cells(row: Row, column: str) -> tuple[Any, ...]:
    if column == "method" and METHOD_LABEL_COLUMN in row:
        return row[column], row[METHOD_LABEL_COLUMN]
    return (row.get(column),)


def _is_equal(cell: Any, value: Any) -> bool:
    if value is None:
        return cell is None or cell == ""
    if isinstance(cell, str):
        # YAML reads a name such as 2024 as a number.
        return bool(cell == restore_written_text(value))
    return isinstance(cell, bool) == isinstance(value, bool) and bool(cell == value)


def _suggest_value(value: Any, cells: Iterable[Any]) -> str:
    present = [cell for cell in cells if cell is not None and cell != ""]
    if all(isinstance(cell, str) for cell in present):
        return suggest_name(str(value), present)
    return f"Choose from {quote_names(present)}."
