"""This module compares each edge of a predicted graph with the true graph."""

from typing import NamedTuple

from causal_tasks.graphs.graph import DIRECTED, PARTLY_DIRECTED, SYMMETRIC_MARKS, Edge, Graph

RIGHT = "right"
# The edge joins the right pair, but without the true direction.
UNDIRECTED = "undirected"
REVERSED = "reversed"
EXTRA = "extra"
MISSING = "missing"
# There is no truth, or a partial truth says nothing about the pair.
UNSCORED = "unscored"


class ComparedEdge(NamedTuple):
    """A `ComparedEdge` holds an edge and its status against the truth, such as `RIGHT` or `MISSING`."""

    edge: Edge
    status: str


def compare_edges(predicted: Graph, truth: Graph | None) -> list[ComparedEdge]:
    """Return each predicted edge with its status, followed by the true edges that are missing."""
    if truth is None:
        return [ComparedEdge(edge, UNSCORED) for edge in predicted.edges]
    true_edges = set(truth.edges)
    true_adjacencies = {frozenset(edge[:2]) for edge in truth.edges}
    forbidden_pairs = set(truth.forbidden or ())
    predicted_pairs = {edge[:2] for edge in predicted.edges}

    def find_status(edge: Edge) -> str:
        source, target, mark = edge
        is_symmetric = mark in SYMMETRIC_MARKS
        if edge in true_edges or (mark == PARTLY_DIRECTED and (source, target, DIRECTED) in true_edges):
            return RIGHT
        if frozenset((source, target)) in true_adjacencies:
            if is_symmetric or (target, source, DIRECTED) not in true_edges:
                return UNDIRECTED
            # In a predicted feedback loop the true direction is there too, so this one is an addition.
            return EXTRA if (target, source) in predicted_pairs else REVERSED
        is_forbidden = (source, target) in forbidden_pairs or (is_symmetric and (target, source) in forbidden_pairs)
        return EXTRA if is_forbidden or not truth.is_partial else UNSCORED

    compared = [ComparedEdge(edge, find_status(edge)) for edge in predicted.edges]
    # A right arrow accounts only for its own direction, so the other half of a true feedback loop can be missing.
    covered_pairs = set(predicted_pairs)
    for edge, status in compared:
        if status != RIGHT or edge.mark in SYMMETRIC_MARKS:
            covered_pairs.add((edge.target, edge.source))
    return compared + [ComparedEdge(edge, MISSING) for edge in truth.edges if edge[:2] not in covered_pairs]
