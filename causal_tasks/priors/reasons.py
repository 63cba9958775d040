"""Why an LLM stated each edge."""

from collections.abc import Iterable

from causal_tasks.graphs.graph import Graph
from causal_tasks.io.cells import as_text_cell, csv_text
from causal_tasks.priors.prior import Reason

REASONS_FILE = "reasons.csv"


def first_of_each(reasons: Iterable[Reason]) -> tuple[Reason, ...]:
    """One for each edge that has any, in the edges' order."""
    found = {each[:2]: each for each in reversed(list(reasons)) if each.reason or each.reasoning}
    return tuple(sorted(found.values()))


def reasons_csv(reasons: Iterable[Reason], graph: Graph | None = None) -> bytes:
    """With a graph, `in_graph` says whether each edge made it there, without regard to an undirected one's ends."""
    kept = {pair for a, b, mark in graph.edges for pair in [(a, b), (b, a)][: 1 + (mark == "---")]} if graph else ()
    rows = ([*map(as_text_cell, each), *[each[:2] in kept] * bool(graph)] for each in reasons)
    return csv_text([[*Reason._fields, *["in_graph"] * bool(graph)], *rows]).encode(errors="replace")
