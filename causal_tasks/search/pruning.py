"""Dropping a share of a graph's edges by the strength of their dependence."""

from collections.abc import Collection

from causal_tasks.graphs.algorithms.orientation import Orientation
from causal_tasks.graphs.graph import DIRECTED
from causal_tasks.independence.base import IndependenceTest, Link, query
from causal_tasks.search.skeleton import link


def links_to_prune(
    orientation: Orientation, test: IndependenceTest, fraction: float, lowest_p: bool, kept: Collection[Link]
) -> set[Link]:
    """Choose round(fraction x edges) edges, each tested given its child's other parents.

    An undirected edge is tested given the parents of both its ends. Links in `kept` are never chosen.
    """
    edges = orientation.edges()
    count = round(fraction * len(edges))
    if count == 0:
        return set()
    ranked = []
    for a, b, mark in edges:
        if link(a, b) not in kept:
            given = (
                orientation.parents[b] - {a} if mark == DIRECTED else orientation.parents[a] | orientation.parents[b]
            )
            (log_p,) = test.log_p_values([query(a, b, given)])
            ranked.append((log_p if lowest_p else -log_p, link(a, b)))
    return {pair for _, pair in sorted(ranked)[:count]}
