"""This module follows the paths of a graph that are causal, or that may be once its open marks are settled."""

from collections.abc import Collection

import networkx as nx

from causal_tasks.graphs.graph import BIDIRECTED, DIRECTED, OPEN, PARTLY_DIRECTED, UNDIRECTED, Graph


def list_possible_arrows(graph: Graph) -> list[tuple[str, str]]:
    """Return each (cause, effect) that an edge allows."""
    arrows = []
    for a, b, mark in graph.edges:
        if mark != BIDIRECTED:
            arrows.append((a, b))
        if mark in (UNDIRECTED, OPEN):
            arrows.append((b, a))
    return arrows


def find_possible_descendants(graph: Graph, nodes: Collection[str]) -> set[str]:
    """Return the nodes themselves, and all that they may cause."""
    return _find_reachable(list_possible_arrows(graph), nodes)


def find_possible_ancestors(graph: Graph, nodes: Collection[str]) -> set[str]:
    """Return the nodes themselves, and all that may cause them."""
    return _find_reachable([(b, a) for a, b in list_possible_arrows(graph)], nodes)


def find_definite_descendants(graph: Graph, node: str) -> set[str]:
    """Return the node itself, and all that directed edges alone lead to from it."""
    return _find_reachable(list(graph.arrows), [node])


def _find_reachable(arrows: list[tuple[str, str]], starts: Collection[str]) -> set[str]:
    digraph = nx.DiGraph(arrows)
    reachable = set(starts)
    for start in starts:
        if start in digraph:
            reachable |= nx.descendants(digraph, start)
    return reachable


def is_on_cycle(graph: Graph, node: str) -> bool:
    """Return whether a node lies on a directed cycle."""
    if not graph.has_cycle:
        return False
    components = nx.strongly_connected_components(nx.DiGraph(graph.arrows))
    return any(node in component and len(component) > 1 for component in components)


def is_visible(graph: Graph, a: str, b: str) -> bool:
    """Return whether a PAG or MAG has the edge a --> b, and that edge can hide no common cause (Zhang, 2008).

    The edge is visible if a node that is not adjacent to b points into a, or into a chain of colliders that leads to a
    and whose nodes are all parents of b.
    """
    parents = set(graph.parents()[b])
    if a not in parents:
        return False
    b_and_neighbours = {end for edge in graph.edges if b in edge[:2] for end in edge[:2]}
    bidirected = [edge[:2] for edge in graph.edges if edge.mark == BIDIRECTED]
    collider_graph = nx.Graph([pair for pair in bidirected if parents.issuperset(pair)])
    collider_graph.add_node(a)
    collider_chain = nx.node_connected_component(collider_graph, a)
    # In each of these pairs, the second node has an arrowhead.
    arrowheads = [edge[:2] for edge in graph.edges if edge.mark in (DIRECTED, PARTLY_DIRECTED, BIDIRECTED)]
    arrowheads += [(second, first) for first, second in bidirected]
    return any(head in collider_chain and tail not in b_and_neighbours for tail, head in arrowheads)
