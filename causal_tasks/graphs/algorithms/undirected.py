"""This module lists the directions that a graph's undirected edges may have.

In an equivalence class, such as PC's, `---` also says that the edge is part of no further collider. In another partly
directed graph, such as `calibrated`'s, it says only that the direction is unknown.
"""

from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from itertools import chain, combinations

from causal_tasks.errors import InputError
from causal_tasks.graphs.algorithms.orientation import Orientation
from causal_tasks.graphs.graph import BIDIRECTED, UNDIRECTED, Graph

# Every subset of a node's undirected edges is tried, so their number must stay small.
_MAX_UNDIRECTED_EDGES = 12


@lru_cache(maxsize=16)
def is_equivalence_class(graph: Graph) -> bool:
    """Return whether the graph reads as an equivalence class: it already has every arrow that Meek's rules imply."""
    return _apply_meek_rules(graph).edges == graph.edges


def find_undirected_neighbours(graph: Graph, node: str) -> list[str]:
    """Return the nodes that `---` joins to this one."""
    return [b if a == node else a for a, b, mark in graph.edges if mark == UNDIRECTED and node in (a, b)]


def list_subsets(names: Sequence[str]) -> Iterator[tuple[str, ...]]:
    """Yield every subset, the smallest first."""
    return chain.from_iterable(combinations(names, size) for size in range(len(names) + 1))


def orient_at_node(graph: Graph, node: str, is_class: bool) -> list[Graph]:
    """Orient one node's undirected edges in each way that closes no cycle.

    Args:
        graph: A partly directed graph.
        node: The node whose edges to orient.
        is_class: Whether the graph is an equivalence class. If so, each orientation gains the arrows that it implies,
            and those that make a new collider are left out unless no others remain.

    Returns:
        A graph for each orientation.

    Raises:
        InputError: If the node has too many undirected edges.
    """
    neighbours = find_undirected_neighbours(graph, node)
    if len(neighbours) > _MAX_UNDIRECTED_EDGES:
        raise InputError(
            f"{node!r} has {len(neighbours)} undirected edges; the limit is {_MAX_UNDIRECTED_EDGES}. Direct some."
        )
    if not neighbours:
        return [graph]
    other_edges = [edge for edge in graph.edges if edge.mark != UNDIRECTED or node not in edge[:2]]
    adjacent_pairs = {frozenset(edge[:2]) for edge in graph.edges}
    old_parents = graph.parents()[node]
    orientations = []
    without_new_colliders = []
    for new_parents in list_subsets(neighbours):
        arrows = [(other, node) if other in new_parents else (node, other) for other in neighbours]
        oriented = Graph(graph.nodes, [*other_edges, *arrows])
        if oriented.has_cycle and not graph.has_cycle:
            continue
        if is_class:
            oriented = _apply_meek_rules(oriented)
            parent_pairs = {frozenset((a, b)) for a in new_parents for b in (*new_parents, *old_parents) if a != b}
            if parent_pairs <= adjacent_pairs:
                without_new_colliders.append(oriented)
        orientations.append(oriented)
    return without_new_colliders or orientations


def orient_at_nodes(graph: Graph, nodes: Collection[str], is_class: bool) -> Iterator[Graph]:
    """Yield each orientation of the undirected edges at all these nodes, as `orient_at_node` does for one."""
    next_node = next((node for node in sorted(nodes) if find_undirected_neighbours(graph, node)), None)
    if next_node is None:
        yield graph
        return
    for oriented in orient_at_node(graph, next_node, is_class):
        yield from orient_at_nodes(oriented, nodes, is_class)


def _apply_meek_rules(graph: Graph) -> Graph:
    """Return the graph with the arrows that its own arrows imply. A cyclic graph is returned as it is."""
    if graph.has_cycle:
        return graph
    positions = {name: position for position, name in enumerate(graph.nodes)}
    bidirected = [edge for edge in graph.edges if edge.mark == BIDIRECTED]
    pairs = [(positions[a], positions[b]) for a, b, mark in graph.edges if mark != BIDIRECTED]
    orientation = Orientation(len(positions), pairs)
    for a, b in graph.arrows:
        orientation.direct(positions[a], positions[b])
    orientation.propagate()
    return Graph(graph.nodes, [*orientation.to_graph(graph.nodes).edges, *bidirected])
