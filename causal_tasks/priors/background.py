"""Columns whose names say that nothing else in a table causes them."""

import re
from collections.abc import Iterable

from causal_tasks.graphs.graph import BIDIRECTED, OPEN, UNDIRECTED, Graph

_BACKGROUND = re.compile(
    r"(?i)age([\W_]?(years|yrs|group))?|sex|gender|(is[\W_]?)?(fe)?male|race|ethnicity|birth[\W_]?year"
)


def find_background(names: Iterable[str]) -> list[str]:
    """Return the names such as age and sex, which probably belong in a first tier. It is only a suggestion."""
    return [name for name in names if _BACKGROUND.fullmatch(name)]


def find_caused_background(graph: Graph) -> list[str]:
    """Return those nodes among them that the graph may let another kind of node cause."""
    background = find_background(graph.nodes)
    edges = [edge[:2] for edge in graph.edges if edge.mark != BIDIRECTED]
    edges += [(b, a) for a, b, mark in graph.edges if mark in (UNDIRECTED, OPEN)]
    return sorted({effect for cause, effect in edges if effect in background and cause not in background})
