"""This module selects and writes the reasons that an LLM gave for the edges that it stated."""

from collections.abc import Iterable

from causal_tasks.graphs.graph import UNDIRECTED, Graph, Pair
from causal_tasks.io.cells import escape_formula, format_csv_rows
from causal_tasks.priors.prior import Reason

REASONS_FILE = "reasons.csv"


def select_first_reasons(reasons: Iterable[Reason]) -> tuple[Reason, ...]:
    """Return the first reason that is not empty for each edge, sorted by edge."""
    first_reasons: dict[Pair, Reason] = {}
    for reason in reasons:
        if reason.reason or reason.reasoning:
            first_reasons.setdefault((reason.cause, reason.effect), reason)
    return tuple(sorted(first_reasons.values()))


def format_reasons_csv(reasons: Iterable[Reason], graph: Graph | None = None) -> bytes:
    """Return the reasons as a CSV file in UTF-8.

    With a graph, the column `in_graph` says whether the graph has each edge. An undirected edge counts both ways.
    """
    header = list(Reason._fields)
    pairs_in_graph: set[Pair] = set()
    if graph:
        header.append("in_graph")
        pairs_in_graph.update((a, b) for a, b, _ in graph.edges)
        pairs_in_graph.update((b, a) for a, b, mark in graph.edges if mark == UNDIRECTED)
    rows = []
    for reason in reasons:
        row: list[object] = [escape_formula(text) for text in reason]
        if graph:
            row.append((reason.cause, reason.effect) in pairs_in_graph)
        rows.append(row)
    return format_csv_rows([header, *rows]).encode(errors="replace")
