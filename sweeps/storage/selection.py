"""This module picks a sweep's records by the values in their columns of results, as `--where` does."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from causal_tasks.errors import InputError
from causal_tasks.io.yaml_files import parse_yaml
from causal_tasks.records import TrialRecord
from sweeps.tasks.column_filter import ColumnFilter, Row, find_column

# Conditions are texts of the form KEY=VALUE, or else a value or a list of values for each column.
Conditions = Sequence[str] | Mapping[str, Any]


def select_records(records: Sequence[TrialRecord], conditions: Conditions) -> list[TrialRecord]:
    """Return the records that meet all the conditions, by the rules of `ColumnFilter`. Without any, return all.

    In a text, the value may be a list such as `[pc, ges]`, no value asks for an empty cell, and a trial's key may be
    cut short.

    Raises:
        InputError: If a condition is malformed or names an unknown column, or no record meets them all.
    """
    if not conditions:
        return list(records)
    rows = list(map(_build_row, records))
    columns = dict.fromkeys(column for row in rows for column in row)
    if isinstance(conditions, Mapping):
        rules = [conditions]
    else:
        texts = [conditions] if isinstance(conditions, str) else conditions
        rules = [_parse_condition(text, rows, columns) for text in texts]
    filters = [ColumnFilter(rule, columns) for rule in rules]
    for column_filter in filters:
        column_filter.check_matches(rows)
    chosen = [record for record, row in zip(records, rows, strict=True) if all(each.matches(row) for each in filters)]
    if not chosen:
        raise InputError("No trial meets all the conditions at once. To allow several values, write KEY=[A,B].")
    return chosen


def _build_row(record: TrialRecord) -> Row:
    outcome = record.outcome
    return {
        **outcome.metrics,
        **record.labels.get_columns(),
        "trial": record.key,
        "status": outcome.status,
        "error": outcome.error,
        "contamination": record.labels.contamination,
        "dropped_after": record.labels.dropped_after or None,
    }


def _parse_condition(assignment: str, rows: Sequence[Row], columns: Collection[str]) -> dict[str, Any]:
    name, equals, text = map(str.strip, assignment.partition("="))
    if not equals or not name:
        raise InputError(f"--where takes KEY=VALUE, such as method=pc, got {assignment!r}.")
    column = find_column(name, columns)
    if not text:
        return {column: None}
    if column == "trial":
        keys = {row["trial"] for row in rows if row["trial"].startswith(text.lower())}
        if len(keys) > 1:
            raise InputError(f"Several trials start with {text!r}. Give more of the key.")
        return {column: keys.pop() if keys else text}
    # A cell's own text is taken as it is, even if YAML would read it as something else.
    if any(row.get(column) == text for row in rows):
        return {column: text}
    value = parse_yaml(text, f"--where {name}")
    # YAML reads text with a colon as a mapping, and text from a `#` on as a comment.
    return {column: text if isinstance(value, Mapping) or "#" in text else value}
