"""This module makes the labels of results, and keeps labels and keys distinct so that no results are pooled."""

import json
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from sweeps.spec.recipes import compute_content_key


class NamedItem(NamedTuple):
    """A `NamedItem` is something that a spec names, such as a data set or a graph.

    Attributes:
        name: What the results would call the item.
        content: A key for what the item really is.
        origin: Result columns that say where the item comes from, such as the path of its file.
    """

    name: Hashable
    content: Hashable
    origin: Mapping[str, Any]


class Disambiguation(NamedTuple):
    """A `Disambiguation` sets an item apart from others of its name. Both fields are empty if there are no others.

    Attributes:
        suffix: Text to add to the name, such as " (2)". It is empty for the first item of a name.
        columns: The columns of the item's origin in which it differs from the others.
    """

    suffix: str
    columns: dict[str, Any]


def flatten_columns(prefix: str, values: Mapping[str, Any]) -> dict[str, Any]:
    """Return nested settings as result columns with dotted names. Unset ones are left out, and a list becomes JSON."""
    columns: dict[str, Any] = {}
    for key, value in values.items():
        column = f"{prefix}.{key}"
        if isinstance(value, Mapping):
            columns |= flatten_columns(column, value)
        elif value is not None and value != []:
            columns[column] = json.dumps(value, ensure_ascii=False) if isinstance(value, list) else value
    return columns


def disambiguate(items: Sequence[NamedItem]) -> list[Disambiguation]:
    """Return, for each item, what sets it apart from items that have the same name but other content."""
    origins_by_name: dict[Hashable, dict[Hashable, Mapping[str, Any]]] = defaultdict(dict)
    for item in items:
        origins_by_name[item.name].setdefault(item.content, item.origin)

    disambiguations = []
    for item in items:
        origins = origins_by_name[item.name]
        number = list(origins).index(item.content) + 1
        suffix = f" ({number})" if number > 1 else ""
        columns = {}
        for column, value in origins[item.content].items():
            if any(origin.get(column) != value for origin in origins.values()):
                columns[column] = value
        disambiguations.append(Disambiguation(suffix, columns))
    return disambiguations


def make_distinct_key(key: str, key_counts: Counter[str]) -> str:
    """Count one more use of a key. Return the key itself the first time, and a new key each later time.

    The same work under two names thus keeps a row for each. The new key depends on the count alone, so that no name
    is part of a key.
    """
    key_counts[key] += 1
    count = key_counts[key]
    return key if count == 1 else compute_content_key(key, count)
