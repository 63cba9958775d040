"""This module expands the lists in a spec into a grid. Each list is an axis, and each combination is a cell."""

import math
from collections.abc import Mapping
from itertools import product
from typing import Any

from causal_tasks.errors import InputError
from causal_tasks.io.yaml_files import locate, replace_items

MAX_TRIALS = 1_000_000


def expand(entry: Any) -> list[Any]:
    """Return every combination of the lists at any depth of `entry`. `{value: [a, b]}` is one literal list.

    Raises:
        InputError: If a list is empty, or there are more than `MAX_TRIALS` combinations.
    """
    check_size(count_cells(entry), locate(entry))
    return _expand(entry)


def count_cells(entry: Any) -> int:
    """Return the number of cells that `expand` would give, without making them."""
    return _count_cells(entry, locate(entry))


def expand_section(entries: list[Any]) -> list[Any]:
    """Return the cells of a section of the spec. Unlike an axis, a section may be empty."""
    return expand(entries) if entries else []


def count_section_cells(entries: list[Any]) -> int:
    """Return the number of cells that `expand_section` would give."""
    return count_cells(entries) if entries else 0


def check_size(trials: int, location: str = "") -> None:
    """Refuse more trials than a sweep may have. `location` starts the message."""
    if trials > MAX_TRIALS:
        raise InputError(f"{location}The grid makes {trials:,} trials; a sweep may have {MAX_TRIALS:,}. Split it.")


def is_literal(value: Any) -> bool:
    """Return whether a value is written as `{value: ...}`, which keeps it from being expanded."""
    return isinstance(value, Mapping) and list(value) == ["value"]


def _count_cells(value: Any, location: str) -> int:
    if isinstance(value, list | tuple | range):
        if not value:
            raise InputError(f"{location}an empty list gives no trials. Give it a value, or remove it.")
        return sum(_count_cells(item, location) for item in value)
    if isinstance(value, Mapping) and not is_literal(value):
        return math.prod(_count_cells(item, locate(value, key)) for key, item in value.items())
    return 1


def _expand(value: Any) -> list[Any]:
    if isinstance(value, list | tuple | range):
        return [cell for item in value for cell in _expand(item)]
    if is_literal(value):
        return [value["value"]]
    if isinstance(value, Mapping):
        axes = [_expand(item) for item in value.values()]
        return [replace_items(value, dict(zip(value, choice, strict=True))) for choice in product(*axes)]
    return [value]
