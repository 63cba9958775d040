"""This module turns the probabilities of ordered pairs into the probabilities of a graph's edges."""

from collections.abc import Mapping

from causal_tasks.graphs.graph import SYMMETRIC_MARKS, Edge, Graph, Pair


def list_edge_probabilities(graph: Graph, probabilities: Mapping[Pair, float] | None) -> dict[Edge, float | None]:
    """Return what `compute_edge_probability` gives for each edge of a graph."""
    return {edge: compute_edge_probability(edge, probabilities) for edge in graph.edges}


def compute_edge_probability(edge: Edge, probabilities: Mapping[Pair, float] | None) -> float | None:
    """Return the probability of an edge, or None if there are no probabilities.

    An edge without a direction has the sum of the probabilities of both directions. A pair that is not listed has
    probability 0.
    """
    if probabilities is None:
        return None
    forward = probabilities.get((edge.source, edge.target), 0.0)
    if edge.mark in SYMMETRIC_MARKS:
        return forward + probabilities.get((edge.target, edge.source), 0.0)
    return forward
