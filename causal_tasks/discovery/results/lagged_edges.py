"""From lagged edges to a summary graph, and to a file."""

from collections.abc import Iterable, Sequence

from causal_tasks.graphs.graph import UNDIRECTED, Graph, LaggedEdge
from causal_tasks.io.cells import escape_formula, format_csv_rows

LAGS_FILE = "lags.csv"

# Cause and effect, as column numbers, and the lag.
LaggedArrow = tuple[int, int, int]


def summarised(
    names: Sequence[str], arrows: Iterable[LaggedArrow], undirected: Iterable[tuple[int, int]] = ()
) -> tuple[Graph, list[LaggedEdge]]:
    """The summary graph, without self-loops, and the lagged edges by name.

    An `undirected` link within one step says nothing more of a pair that a lagged edge joins, and so takes that
    edge's direction.
    """
    lags = {LaggedEdge(names[a], names[b], int(lag)) for a, b, lag in arrows}
    directed, lines = {edge[:2] for edge in lags if edge.source != edge.target}, []
    for a, b in ((names[a], names[b]) for a, b in undirected):
        ways = [pair for pair in ((a, b), (b, a)) if pair in directed]
        lines += [] if ways else [(a, b, UNDIRECTED)]
        lags.update(LaggedEdge(*pair, 0) for pair in ways or ((a, b), (b, a)))
    return Graph(names, [*directed, *lines]), sorted(lags)


def lags_csv(lags: Iterable[LaggedEdge]) -> str:
    """Rows of `source,target,lag`."""
    return format_csv_rows([LaggedEdge._fields, *((escape_formula(a), escape_formula(b), lag) for a, b, lag in lags)])
