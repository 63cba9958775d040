"""This module spreads each edge over its two directions, according to its mark."""

from causal_tasks.graphs.graph import BIDIRECTED, DIRECTED, OPEN, PARTLY_DIRECTED, UNDIRECTED, Graph, Pair

_WEIGHTS = {DIRECTED: (1, 0), PARTLY_DIRECTED: (1, 0), UNDIRECTED: (0.5, 0.5), OPEN: (0.5, 0.5), BIDIRECTED: (0, 0)}


def arrow_weights(graph: Graph) -> dict[Pair, float]:
    weights: dict[Pair, float] = {}
    for source, target, mark in graph.edges:
        weights[source, target] = weights.get((source, target), 0) + _WEIGHTS[mark][0]
        weights[target, source] = weights.get((target, source), 0) + _WEIGHTS[mark][1]
    return {pair: weight for pair, weight in weights.items() if weight}
