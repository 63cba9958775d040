"""This module finds the independences that a graph implies, whatever its marks."""

from collections.abc import Collection
from itertools import combinations, product

import networkx as nx

from causal_tasks.graphs.algorithms.equivalence import extend_to_dag
from causal_tasks.graphs.graph import BIDIRECTED, DIRECTED, OPEN, PARTLY_DIRECTED, UNDIRECTED, Graph


def build_representative_dag(graph: Graph) -> nx.DiGraph:
    """Return a DAG with the graph's independences. Each `<->` becomes a hidden parent, named by the pair as a tuple.

    Edges without a direction get one that makes no new collider, if there is one (Zhang, 2006). The nodes of a cycle
    share their parents and a hidden one (Forré and Mooij, 2017).
    """
    dag = nx.DiGraph([edge[:2] for edge in graph.edges if edge.mark in (DIRECTED, PARTLY_DIRECTED)])
    dag.add_nodes_from(graph.nodes)
    if undirected_edges := [edge for edge in graph.edges if edge.mark in (UNDIRECTED, OPEN)]:
        without_bidirected = Graph(graph.nodes, [edge for edge in graph.edges if edge.mark != BIDIRECTED])
        parents = extend_to_dag(without_bidirected, graph.nodes)
        dag.add_edges_from((a, b) if a in parents[b] else (b, a) for a, b, _ in undirected_edges)
    for a, b, mark in graph.edges:
        if mark == BIDIRECTED:
            hidden_parent = (a, b)
            dag.add_edge(hidden_parent, a)
            dag.add_edge(hidden_parent, b)
    _replace_cycles(dag)
    return dag


def find_all_separating_sets(
    dag: nx.DiGraph, observed: Collection[str], selected: Collection[str] = ()
) -> dict[tuple[str, str], tuple[str, ...]]:
    """Return a separating set for each sorted pair of observed nodes that has one.

    Args:
        dag: The DAG, which may have hidden nodes too.
        observed: The nodes that a separating set may hold.
        selected: The nodes on which the rows were selected. They are always conditioned on.
    """
    separating_sets = {}
    for x, y in combinations(sorted(observed), 2):
        separating_set = _find_separating_set(dag, x, y, observed, selected)
        if separating_set is not None:
            separating_sets[x, y] = separating_set
    return separating_sets


def _replace_cycles(dag: nx.DiGraph) -> None:
    """Replace the edges within each strongly connected component by shared parents, one of which is new and hidden."""
    cycles = [sorted(component) for component in nx.strongly_connected_components(dag) if len(component) > 1]
    for cycle in cycles:
        causes = {cause for node in cycle for cause in dag.predecessors(node)}.difference(cycle)
        hidden_parent = ("cycle", *cycle)
        dag.remove_edges_from(list(dag.subgraph(cycle).edges))
        dag.add_edges_from(product([*causes, hidden_parent], cycle))


def _find_separating_set(
    dag: nx.DiGraph, x: str, y: str, observed: Collection[str], selected: Collection[str]
) -> tuple[str, ...] | None:
    """Return observed nodes that d-separate x and y given the selected ones, or None if no set does.

    The observed parents of the two are tried first. Failing that, their observed ancestors are pruned one by one.
    """
    if dag.has_edge(x, y) or dag.has_edge(y, x):
        return None
    always_conditioned = set(selected) - {x, y}
    parents = {*dag.predecessors(x), *dag.predecessors(y)}
    candidates = set(observed) - {x, y}

    def is_separating(conditioning_set: set[str]) -> bool:
        return bool(nx.is_d_separator(dag, x, y, conditioning_set | always_conditioned))

    # Without selection, all the parents of two nodes that are not adjacent separate them, so no test is needed.
    parents_suffice = parents <= candidates and not always_conditioned
    if parents_suffice or is_separating(parents & candidates):
        return tuple(sorted(parents & candidates))
    # If any set separates two nodes, their observed ancestors do (Richardson and Spirtes, 2002).
    ancestors = {ancestor for node in (x, y, *always_conditioned) for ancestor in nx.ancestors(dag, node)}
    separating_set = ancestors & candidates
    if not is_separating(separating_set):
        return None
    for node in sorted(separating_set):
        if is_separating(separating_set - {node}):
            separating_set.remove(node)
    return tuple(sorted(separating_set))
