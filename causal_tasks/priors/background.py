"""This module finds background variables: columns, such as age, whose names say that no other column causes them."""

import re
from collections.abc import Iterable

from causal_tasks.graphs.graph import BIDIRECTED, OPEN, UNDIRECTED, Graph

_BACKGROUND_NAME = re.compile(
    r"(?i)age([\W_]?(years|yrs|group))?|sex|gender|(is[\W_]?)?(fe)?male|race|ethnicity|birth[\W_]?year"
)


def find_background(names: Iterable[str]) -> list[str]:
    """Return the names such as age and sex, which probably belong in a first tier. This is only a suggestion."""
    return [name for name in names if _BACKGROUND_NAME.fullmatch(name)]


def find_caused_background(graph: Graph) -> list[str]:
    """Return the background variables that the graph may let some other kind of variable cause."""
    background = find_background(graph.nodes)
    possible_arrows = [(a, b) for a, b, mark in graph.edges if mark != BIDIRECTED]
    possible_arrows += [(b, a) for a, b, mark in graph.edges if mark in (UNDIRECTED, OPEN)]
    return sorted({effect for cause, effect in possible_arrows if effect in background and cause not in background})
