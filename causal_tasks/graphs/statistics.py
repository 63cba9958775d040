"""This module measures the size and shape of a graph."""

import statistics
from itertools import combinations

from causal_tasks.graphs.graph import Graph


def compute_graph_statistics(graph: Graph) -> dict[str, float | None]:
    """Return the numbers of nodes, edges and colliders, the range and median of the in-degrees, and the longest path.

    A collider is a node with two parents that are not adjacent. The longest directed path is counted in edges, and
    is None for a cyclic graph.
    """
    in_degrees = [len(parents) for parents in graph.parents().values()] or [0]
    return {
        "nodes": len(graph.nodes),
        "edges": len(graph.edges),
        "colliders": _count_colliders(graph),
        "min in-degree": min(in_degrees),
        "median in-degree": statistics.median(in_degrees),
        "max in-degree": max(in_degrees),
        "longest path": _measure_longest_path(graph),
    }


def _count_colliders(graph: Graph) -> int:
    adjacent_pairs = {frozenset(edge[:2]) for edge in graph.edges}
    count = 0
    for parents in graph.parents().values():
        if any(frozenset(pair) not in adjacent_pairs for pair in combinations(parents, 2)):
            count += 1
    return count


def _measure_longest_path(graph: Graph) -> int | None:
    if graph.has_cycle:
        return None
    parents = graph.parents()
    depths: dict[str, int] = {}
    for node in graph.causal_order():
        depths[node] = max((depths[parent] + 1 for parent in parents[node]), default=0)
    return max(depths.values(), default=None)
