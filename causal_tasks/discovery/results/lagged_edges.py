"""This module turns the lagged edges of a time series into a summary graph, and into a file."""

from collections.abc import Iterable, Sequence

from causal_tasks.graphs.graph import UNDIRECTED, Graph, LaggedEdge
from causal_tasks.io.cells import escape_formula, format_csv_rows

LAGS_FILE = "lags.csv"

# A lagged arrow holds the column numbers of the cause and the effect, and then the lag.
LaggedArrow = tuple[int, int, int]


def summarise_lagged_edges(
    names: Sequence[str], arrows: Iterable[LaggedArrow], undirected: Iterable[tuple[int, int]] = ()
) -> tuple[Graph, list[LaggedEdge]]:
    """Return the summary graph, which has no self-loops, and the lagged edges by name.

    Args:
        names: The names of the columns.
        arrows: The directed edges, each with its lag.
        undirected: The pairs of column numbers that are linked within one step, in an unknown direction. Such a link
            takes the direction of any arrow between the two, since it adds nothing to the summary of that pair.
            Otherwise it becomes an undirected edge, and is listed both ways with lag 0.
    """
    lags = {LaggedEdge(names[cause], names[effect], int(lag)) for cause, effect, lag in arrows}
    directed = {edge[:2] for edge in lags if edge.source != edge.target}
    undirected_edges = []
    for first, second in undirected:
        a = names[first]
        b = names[second]
        directions = [pair for pair in ((a, b), (b, a)) if pair in directed]
        if not directions:
            undirected_edges.append((a, b, UNDIRECTED))
            directions = [(a, b), (b, a)]
        lags.update(LaggedEdge(source, target, 0) for source, target in directions)
    return Graph(names, [*directed, *undirected_edges]), sorted(lags)


def format_lags_csv(lags: Iterable[LaggedEdge]) -> str:
    """Return the lagged edges as CSV text with the columns `source`, `target` and `lag`."""
    rows = [(escape_formula(source), escape_formula(target), lag) for source, target, lag in lags]
    return format_csv_rows([LaggedEdge._fields, *rows])
