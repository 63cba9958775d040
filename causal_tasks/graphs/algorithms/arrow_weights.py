"""This module spreads each edge over its two directions, according to its mark."""

from causal_tasks.graphs.graph import BIDIRECTED, DIRECTED, OPEN, PARTLY_DIRECTED, UNDIRECTED, Graph, Pair

# Each mark gives a weight to the edge's own direction, and one to the reverse.
_WEIGHTS = {DIRECTED: (1, 0), PARTLY_DIRECTED: (1, 0), UNDIRECTED: (0.5, 0.5), OPEN: (0.5, 0.5), BIDIRECTED: (0, 0)}


def compute_arrow_weights(graph: Graph) -> dict[Pair, float]:
    """Return the weight of each (cause, effect) pair that has any.

    `-->` and `o->` give 1 to their direction, `---` and `o-o` give 0.5 to each direction, and `<->` gives nothing.
    """
    weights: dict[Pair, float] = {}
    for source, target, mark in graph.edges:
        forward, backward = _WEIGHTS[mark]
        weights[source, target] = weights.get((source, target), 0) + forward
        weights[target, source] = weights.get((target, source), 0) + backward
    return {pair: weight for pair, weight in weights.items() if weight}
