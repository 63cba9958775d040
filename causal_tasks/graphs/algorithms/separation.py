"""Which independences a graph implies, whatever its marks."""

from collections.abc import Collection
from itertools import combinations

import networkx as nx

from causal_tasks.graphs.algorithms.equivalence import some_dag
from causal_tasks.graphs.graph import BIDIRECTED, DIRECTED, OPEN, PARTLY_DIRECTED, UNDIRECTED, Graph


def representative(graph: Graph) -> nx.DiGraph:
    """A DAG with the graph's independences. Each `<->` is a hidden parent, named by the pair as a tuple.

    Edges without a direction get one that makes no new collider, if there is one (Zhang, 2006). The nodes of a cycle
    share their parents and a hidden one (Forré and Mooij, 2017).
    """
    dag = nx.DiGraph([edge[:2] for edge in graph.edges if edge.mark in (DIRECTED, PARTLY_DIRECTED)])
    dag.add_nodes_from(graph.nodes)
    if lines := [edge for edge in graph.edges if edge.mark in (UNDIRECTED, OPEN)]:
        parents = some_dag(Graph(graph.nodes, [edge for edge in graph.edges if edge.mark != BIDIRECTED]), graph.nodes)
        dag.add_edges_from((a, b) if a in parents[b] else (b, a) for a, b, _ in lines)
    dag.add_edges_from(((a, b), end) for a, b, mark in graph.edges if mark == BIDIRECTED for end in (a, b))
    for cycle in [sorted(each) for each in nx.strongly_connected_components(dag) if len(each) > 1]:
        causes = {cause for node in cycle for cause in dag.predecessors(node)}.difference(cycle)
        dag.remove_edges_from(list(dag.subgraph(cycle).edges))
        dag.add_edges_from((cause, node) for cause in (*causes, ("cycle", *cycle)) for node in cycle)
    return dag


def separator(
    dag: nx.DiGraph, x: str, y: str, observed: Collection[str], selected: Collection[str] = ()
) -> tuple[str, ...] | None:
    """Observed nodes that make two independent given the `selected` ones, their parents first. None if no set does."""
    if dag.has_edge(x, y) or dag.has_edge(y, x):
        return None
    always = set(selected) - {x, y}
    parents = {*dag.predecessors(x), *dag.predecessors(y)}
    others = set(observed) - {x, y}

    def separates(given: set[str]) -> bool:
        return bool(nx.is_d_separator(dag, x, y, given | always))

    if (parents <= others and not always) or separates(parents & others):
        return tuple(sorted(parents & others))
    # If any set separates two nodes, their observed ancestors do (Richardson and Spirtes, 2002).
    given = {ancestor for node in (x, y, *always) for ancestor in nx.ancestors(dag, node)} & others
    if not separates(given):
        return None
    for node in sorted(given):
        if separates(given - {node}):
            given.remove(node)
    return tuple(sorted(given))


def separators(
    dag: nx.DiGraph, observed: Collection[str], selected: Collection[str] = ()
) -> dict[tuple[str, str], tuple[str, ...]]:
    """For each pair of observed nodes that has one."""
    found = {(x, y): separator(dag, x, y, observed, selected) for x, y in combinations(sorted(observed), 2)}
    return {pair: given for pair, given in found.items() if given is not None}
