"""Expanding the lists in a spec into a grid."""

import math
from collections.abc import Mapping
from itertools import product
from typing import Any

from causal_tasks.errors import InputError
from causal_tasks.io.yaml_files import locate, replace_items

MAX_TRIALS = 1_000_000


def expand(entry: Any) -> list[Any]:
    """Every combination of the lists at any depth of `entry`. `{value: [a, b]}` is one literal list."""
    check_size(grid_size(entry), locate(entry))
    return _expand(entry)


def grid_size(entry: Any) -> int:
    return _size(entry, locate(entry))


def expand_section(entries: list[Any]) -> list[Any]:
    """Unlike an axis, a section of the spec may be absent."""
    return expand(entries) if entries else []


def section_size(entries: list[Any]) -> int:
    return grid_size(entries) if entries else 0


def check_size(trials: int, place: str = "") -> None:
    if trials > MAX_TRIALS:
        raise InputError(f"{place}The grid makes {trials:,} trials; a sweep may have {MAX_TRIALS:,}. Split it.")


def is_literal(value: Any) -> bool:
    return isinstance(value, Mapping) and list(value) == ["value"]


def _size(value: Any, place: str) -> int:
    if isinstance(value, list | tuple | range):
        if not value:
            raise InputError(f"{place}an empty list gives no trials. Give it a value, or remove it.")
        return sum(_size(item, place) for item in value)
    if isinstance(value, Mapping) and not is_literal(value):
        return math.prod(_size(item, locate(value, key)) for key, item in value.items())
    return 1


def _expand(value: Any) -> list[Any]:
    if isinstance(value, list | tuple | range):
        return [variant for item in value for variant in _expand(item)]
    if is_literal(value):
        return [value["value"]]
    if isinstance(value, Mapping):
        choices = product(*map(_expand, value.values()))
        return [replace_items(value, dict(zip(value, choice, strict=True))) for choice in choices]
    return [value]
