"""This module converts between DAGs and their Markov equivalence classes."""

from collections.abc import Sequence
from functools import cache
from itertools import combinations

from causal_tasks.graphs.algorithms.orientation import Orientation
from causal_tasks.graphs.graph import DIRECTED, PARTLY_DIRECTED, UNDIRECTED, Graph


def is_pdag(graph: Graph) -> bool:
    """Return whether the graph has only directed and undirected edges, and no directed cycle."""
    return all(edge.mark in (DIRECTED, UNDIRECTED) for edge in graph.edges) and not graph.has_cycle


def compute_cpdag(graph: Graph) -> Graph:
    """Return the CPDAG of a DAG or PDAG: its skeleton and unshielded colliders, with every direction they imply."""
    position = {name: number for number, name in enumerate(graph.nodes)}
    arrows = {(position[cause], position[effect]) for cause, effect in graph.arrows}
    orientation = Orientation(len(position), [(position[a], position[b]) for a, b, _ in graph.edges])
    for a, middle, b in orientation.find_unshielded_triples():
        if (a, middle) in arrows and (b, middle) in arrows:
            orientation.direct(a, middle)
            orientation.direct(b, middle)
    orientation.propagate()
    return orientation.to_graph(graph.nodes)


def is_cpdag(graph: Graph) -> bool:
    """Return whether the graph is exactly the equivalence class of some DAG."""
    if not is_pdag(graph):
        return False
    member = _find_consistent_extension(graph)
    return member is not None and compute_cpdag(member).edges == graph.edges


def extend_to_dag(graph: Graph, names: Sequence[str]) -> dict[str, set[str]]:
    """Return each node's parents in a DAG with the graph's skeleton, and in its equivalence class if it has one.

    As in Dor and Tarsi (1992), nodes are taken off one at a time as sinks. Each is the node that reverses fewest
    arrows, and then makes fewest new colliders. The order of `names` settles ties.
    """
    arrows = {(source, target) for source, target, mark in graph.edges if mark in (DIRECTED, PARTLY_DIRECTED)}
    neighbours = _find_neighbours(graph, names)

    @cache
    def count_violations(sink: str, adjacent: frozenset[str]) -> tuple[int, int]:
        reversed_arrows = sum((sink, other) in arrows and (other, sink) not in arrows for other in adjacent)
        unshielded_pairs = [(a, b) for a, b in combinations(adjacent, 2) if b not in neighbours[a]]
        new_colliders = sum((a, sink) not in arrows or (b, sink) not in arrows for a, b in unshielded_pairs)
        return reversed_arrows, new_colliders

    parents = {}
    while neighbours:
        sink = min(neighbours, key=lambda node: count_violations(node, frozenset(neighbours[node])))
        parents[sink] = neighbours.pop(sink)
        for parent in parents[sink]:
            neighbours[parent].remove(sink)
    return parents


def _find_consistent_extension(graph: Graph) -> Graph | None:
    """Return a DAG with the PDAG's arrows and no new collider, or None if there is none (Dor and Tarsi, 1992)."""
    neighbours = _find_neighbours(graph, graph.nodes)
    arrows = set(graph.arrows)

    def can_be_sink(node: str) -> bool:
        for other in neighbours[node]:
            if (other, node) in arrows:
                continue
            is_shielded = neighbours[node] - {other} <= neighbours[other]
            if (node, other) in arrows or not is_shielded:
                return False
        return True

    directed_edges = []
    while neighbours:
        sink = next(filter(can_be_sink, neighbours), None)
        if sink is None:
            return None
        for parent in neighbours.pop(sink):
            neighbours[parent].remove(sink)
            directed_edges.append((parent, sink))
    return Graph(graph.nodes, directed_edges)


def _find_neighbours(graph: Graph, names: Sequence[str]) -> dict[str, set[str]]:
    neighbours: dict[str, set[str]] = {name: set() for name in names}
    for a, b, _ in graph.edges:
        neighbours[a].add(b)
        neighbours[b].add(a)
    return neighbours
