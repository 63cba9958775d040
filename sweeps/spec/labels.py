"""Telling apart what would carry the same label or the same key, so that no results are pooled."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from sweeps.spec.recipes import content_key


class Named(NamedTuple):
    """Something that a spec names. `origin` has where it comes from, as result columns."""

    name: Hashable
    content: Hashable
    origin: Mapping[str, Any]


def told_apart(items: Sequence[Named]) -> list[tuple[str, dict[str, Any]]]:
    """For each, a suffix such as " (2)", and the columns in which it differs from others of its name.

    Both are empty for a name that stands for one content.
    """
    namesakes: dict[Hashable, dict[Hashable, Mapping[str, Any]]] = defaultdict(dict)
    for name, content, origin in items:
        namesakes[name].setdefault(content, origin)
    found = []
    for name, content, _ in items:
        origins, number = namesakes[name].values(), list(namesakes[name]).index(content) + 1
        own = namesakes[name][content].items()
        columns = {column: value for column, value in own if any(other.get(column) != value for other in origins)}
        found.append((f" ({number})" if number > 1 else "", columns))
    return found


def distinct_key(key: str, seen: Counter[str]) -> str:
    """The same work under two names keeps a row for each. Its keys go by count, so that no name is part of one."""
    seen[key] += 1
    return key if seen[key] == 1 else content_key(key, seen[key])
