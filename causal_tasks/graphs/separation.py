"""Which independences a graph implies, whatever its marks."""

from collections.abc import Collection
from itertools import combinations

import networkx as nx

from causal_tasks.graphs.equivalence import some_dag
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


def separator(dag: nx.DiGraph, x: str, y: str, observed: Collection[str]) -> tuple[str, ...] | None:
    """Observed nodes that make two independent: both their parents if those do; None if no set does."""
    if dag.has_edge(x, y) or dag.has_edge(y, x):
        return None
    parents, others = {*dag.predecessors(x), *dag.predecessors(y)}, set(observed) - {x, y}
    if parents <= others or nx.is_d_separator(dag, x, y, parents & others):
        return tuple(sorted(parents & others))
    # If any set separates two nodes, their observed ancestors do (Richardson and Spirtes, 2002).
    given = (nx.ancestors(dag, x) | nx.ancestors(dag, y)) & others
    if not nx.is_d_separator(dag, x, y, given):
        return None
    for node in sorted(given):
        given -= {node} if nx.is_d_separator(dag, x, y, given - {node}) else set()
    return tuple(sorted(given))


def separators(dag: nx.DiGraph, observed: Collection[str]) -> dict[tuple[str, str], tuple[str, ...]]:
    """For each pair of observed nodes that has one."""
    found = {(x, y): separator(dag, x, y, observed) for x, y in combinations(sorted(observed), 2)}
    return {pair: given for pair, given in found.items() if given is not None}
