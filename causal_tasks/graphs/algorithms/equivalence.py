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
    return _orient_by_colliders(graph).to_graph(graph.nodes)


def is_cpdag(graph: Graph) -> bool:
    """Return whether the graph is exactly the equivalence class of some DAG."""
    if not is_pdag(graph) or not _has_consistent_extension(graph):
        return False
    # A consistent extension has the graph's skeleton and unshielded colliders, so these give its class.
    parents = _orient_by_colliders(graph).parents
    names = graph.nodes
    implied_arrows = {(names[cause], names[effect]) for effect, causes in enumerate(parents) for cause in causes}
    return implied_arrows == set(graph.arrows)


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


def _orient_by_colliders(graph: Graph) -> Orientation:
    """Return the graph's skeleton with its unshielded colliders, and with every direction that they imply."""
    position = {name: number for number, name in enumerate(graph.nodes)}
    orientation = Orientation(len(position), [(position[a], position[b]) for a, b, _ in graph.edges])
    for middle, names in enumerate(graph.parents().values()):
        for a, b in combinations([position[name] for name in names], 2):
            if b not in orientation.neighbours[a]:
                orientation.direct(a, middle)
                orientation.direct(b, middle)
    orientation.propagate()
    return orientation


def _has_consistent_extension(graph: Graph) -> bool:
    """Return whether some DAG has the PDAG's skeleton and arrows, and no new collider (Dor and Tarsi, 1992)."""
    neighbours = _find_neighbours(graph, graph.nodes)
    arrows = set(graph.arrows)

    def can_be_sink(node: str) -> bool:
        for other in neighbours[node]:
            if (other, node) in arrows:
                continue
            if (node, other) in arrows or not neighbours[node] - {other} <= neighbours[other]:
                return False
        return True

    # Taking a sink off can make only its own neighbours into sinks, so only they are tried again.
    candidates = set(neighbours)
    while candidates:
        node = candidates.pop()
        if can_be_sink(node):
            for other in neighbours.pop(node):
                neighbours[other].remove(node)
                candidates.add(other)
    return not neighbours


def _find_neighbours(graph: Graph, names: Sequence[str]) -> dict[str, set[str]]:
    neighbours: dict[str, set[str]] = {name: set() for name in names}
    for a, b, _ in graph.edges:
        neighbours[a].add(b)
        neighbours[b].add(a)
    return neighbours
