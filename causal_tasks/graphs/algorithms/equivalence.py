"""Markov equivalence classes."""

from collections.abc import Sequence
from functools import cache
from itertools import combinations

from causal_tasks.graphs.algorithms.orientation import Orientation
from causal_tasks.graphs.graph import DIRECTED, PARTLY_DIRECTED, UNDIRECTED, Graph


def is_pdag(graph: Graph) -> bool:
    """Whether the graph has only directed and undirected edges, and no directed cycle."""
    return all(edge.mark in (DIRECTED, UNDIRECTED) for edge in graph.edges) and not graph.has_cycle


def cpdag(graph: Graph) -> Graph:
    """The skeleton and unshielded colliders of a DAG or PDAG, with every direction they imply."""
    position = {name: i for i, name in enumerate(graph.nodes)}
    arrows = {(position[cause], position[effect]) for cause, effect in graph.arrows}
    orientation = Orientation(len(position), [(position[a], position[b]) for a, b, _ in graph.edges])
    for a, middle, b in orientation.unshielded_triples():
        if (a, middle) in arrows and (b, middle) in arrows:
            orientation.direct(a, middle)
            orientation.direct(b, middle)
    orientation.propagate()
    return orientation.graph(graph.nodes)


def is_cpdag(graph: Graph) -> bool:
    """Whether the graph is exactly the equivalence class of some DAG."""
    member = _extension(graph) if is_pdag(graph) else None
    return member is not None and cpdag(member).edges == graph.edges


def _extension(graph: Graph) -> Graph | None:
    """A DAG with the PDAG's arrows and no new collider, if there is one (Dor and Tarsi, 1992)."""
    adjacent: dict[str, set[str]] = {node: set() for node in graph.nodes}
    for a, b, _ in graph.edges:
        adjacent[a].add(b)
        adjacent[b].add(a)
    arrows = set(graph.arrows)

    def can_be_last(node: str) -> bool:
        return all(
            (other, node) in arrows or ((node, other) not in arrows and adjacent[node] - {other} <= adjacent[other])
            for other in adjacent[node]
        )

    directed = []
    while adjacent:
        last = next(filter(can_be_last, adjacent), None)
        if last is None:
            return None
        for other in adjacent.pop(last):
            adjacent[other].remove(last)
            directed.append((other, last))
    return Graph(graph.nodes, directed)


def some_dag(graph: Graph, names: Sequence[str]) -> dict[str, set[str]]:
    """Each node's parents in a DAG with the graph's skeleton: a member of its class if it has one (Dor and Tarsi).

    Nodes are taken off as sinks, each time the one that reverses fewest arrows, then makes fewest new colliders.
    """
    arrows = {edge[:2] for edge in graph.edges if edge.mark in (DIRECTED, PARTLY_DIRECTED)}
    neighbours: dict[str, set[str]] = {name: set() for name in names}
    for a, b, _ in graph.edges:
        neighbours[a].add(b)
        neighbours[b].add(a)

    @cache
    def harm(node: str, around: frozenset[str]) -> tuple[int, int]:
        apart = [(a, b) for a, b in combinations(around, 2) if b not in neighbours[a]]
        new_colliders = sum(not {(a, node), (b, node)} <= arrows for a, b in apart)
        return sum((node, other) in arrows and (other, node) not in arrows for other in around), new_colliders

    parents = {}
    while neighbours:
        sink = min(neighbours, key=lambda node: harm(node, frozenset(neighbours[node])))
        parents[sink] = neighbours.pop(sink)
        for parent in parents[sink]:
            neighbours[parent].remove(sink)
    return parents
