"""This module chooses a share of a graph's edges to drop, by the strength of their dependence."""

from collections.abc import Collection

from causal_tasks.graphs.algorithms.orientation import Orientation
from causal_tasks.graphs.graph import DIRECTED
from causal_tasks.independence.base import IndependenceTest, Link, make_query
from causal_tasks.search.skeleton import make_link


def choose_links_to_prune(
    orientation: Orientation, test: IndependenceTest, fraction: float, lowest_p: bool, kept: Collection[Link]
) -> set[Link]:
    """Return the links with the highest p-values, or with the lowest.

    A directed edge is tested given its child's other parents, and an undirected one given the parents of both its ends.

    Args:
        orientation: The graph.
        test: The independence test.
        fraction: The share of all edges to choose. Their number is rounded.
        lowest_p: Whether to choose the lowest p-values, which are the strongest dependences.
        kept: The links that are never chosen.
    """
    edges = orientation.list_edges()
    count = round(fraction * len(edges))
    if count == 0:
        return set()
    ranking = []
    for a, b, mark in edges:
        if make_link(a, b) in kept:
            continue
        if mark == DIRECTED:
            conditions = orientation.parents[b] - {a}
        else:
            conditions = orientation.parents[a] | orientation.parents[b]
        (log_p,) = test.log_p_values([make_query(a, b, conditions)])
        sort_key = log_p if lowest_p else -log_p
        ranking.append((sort_key, make_link(a, b)))
    return {pair for _, pair in sorted(ranking)[:count]}
