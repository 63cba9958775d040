"""The directions that a graph's undirected edges may have.

In an equivalence class, such as PC's, `---` also says that the edge is part of no further collider. In another partly
directed graph, such as `calibrated`'s, it says only that the direction is unknown.
"""

from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from itertools import chain, combinations

from causal_tasks.errors import InputError
from causal_tasks.graphs.algorithms.orientation import Orientation
from causal_tasks.graphs.graph import BIDIRECTED, UNDIRECTED, Graph

_MOST_UNDIRECTED = 12


@lru_cache(maxsize=16)
def rules_out_new_colliders(graph: Graph) -> bool:
    """Return whether the graph reads as an equivalence class: it already has every arrow that Meek's rules imply."""
    return _add_implied(graph).edges == graph.edges


def find_undirected_neighbours(graph: Graph, node: str) -> list[str]:
    """Return the nodes that `---` joins to this one."""
    return [b if a == node else a for a, b, mark in graph.edges if mark == UNDIRECTED and node in (a, b)]


def list_subsets(names: Sequence[str]) -> Iterator[tuple[str, ...]]:
    """Yield every subset, the smallest first."""
    return chain.from_iterable(combinations(names, size) for size in range(len(names) + 1))


def direct_at(graph: Graph, node: str, is_class: bool) -> list[Graph]:
    """Direct one node's undirected edges in each way that closes no cycle.

    Args:
        graph: A partly directed graph.
        node: The node whose edges to direct.
        is_class: Whether to leave out the ways that make a new collider, if others remain, and add the implied arrows.

    Returns:
        A graph for each way.

    Raises:
        InputError: If the node has too many undirected edges.
    """
    neighbours = find_undirected_neighbours(graph, node)
    if len(neighbours) > _MOST_UNDIRECTED:
        raise InputError(
            f"{node!r} has {len(neighbours)} undirected edges; the limit is {_MOST_UNDIRECTED}. Direct some."
        )
    if not neighbours:
        return [graph]
    rest = [edge for edge in graph.edges if edge.mark != UNDIRECTED or node not in edge[:2]]
    joined = {frozenset(edge[:2]) for edge in graph.edges}
    known = graph.parents()[node]
    every = []
    without_colliders = []
    for parents in list_subsets(neighbours):
        arrows = [(other, node) if other in parents else (node, other) for other in neighbours]
        directed = Graph(graph.nodes, [*rest, *arrows])
        if directed.has_cycle and not graph.has_cycle:
            continue
        if is_class:
            directed = _add_implied(directed)
            if all(frozenset((a, b)) in joined for a in parents for b in (*parents, *known) if a != b):
                without_colliders.append(directed)
        every.append(directed)
    return without_colliders or every


def direct_among(graph: Graph, nodes: Collection[str], is_class: bool) -> Iterator[Graph]:
    """Yield the graph with each way to direct the undirected edges at all these nodes, as `direct_at` does for one."""
    node = next((node for node in sorted(nodes) if find_undirected_neighbours(graph, node)), None)
    if node is None:
        yield graph
        return
    for directed in direct_at(graph, node, is_class):
        yield from direct_among(directed, nodes, is_class)


def _add_implied(graph: Graph) -> Graph:
    if graph.has_cycle:
        return graph
    position = {name: at for at, name in enumerate(graph.nodes)}
    hidden = [edge for edge in graph.edges if edge.mark == BIDIRECTED]
    pairs = [(position[a], position[b]) for a, b, mark in graph.edges if mark != BIDIRECTED]
    orientation = Orientation(len(position), pairs)
    for a, b in graph.arrows:
        orientation.direct(position[a], position[b])
    orientation.propagate()
    return Graph(graph.nodes, [*orientation.graph(graph.nodes).edges, *hidden])
