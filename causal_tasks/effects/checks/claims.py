"""What a graph says that data can test: independences, and the dependence along each edge."""

from collections.abc import Collection, Iterator, Sequence
from itertools import combinations, permutations
from typing import NamedTuple

import networkx as nx

from causal_tasks.errors import InputError
from causal_tasks.graphs.algorithms.separation import build_representative_dag, find_all_separating_sets
from causal_tasks.graphs.graph import BIDIRECTED, DIRECTED, UNDIRECTED, Graph

# A variable, so many steps before the present.
Term = tuple[str, int]


class Claim(NamedTuple):
    """About `x`, `lag` steps earlier, and `y`, given some terms."""

    x: str
    y: str
    lag: int
    given: tuple[Term, ...]


class Claims(NamedTuple):
    """An edge of a series has a claim for each lag, of which one must hold."""

    independences: list[Claim]
    edges: list[Claim]


def claims_of(graph: Graph, observed: Collection[str], max_lag: int = 0, selected: Collection[str] = ()) -> Claims:
    """With `max_lag` the graph is a summary graph, and every variable may depend on its own past.

    All claims are given the `selected` nodes, on which the rows were chosen.
    """
    if max_lag:
        # A node that never changes causes no change.
        kept = {node: node for node in graph.nodes if node in observed or node not in selected}
        graph = graph.on_nodes(kept, kept)
        return _of_series(graph, build_representative_dag(_direct_both_ways(graph)), sorted(observed), max_lag)
    dag = build_representative_dag(graph)
    independences = [
        Claim(x, y, 0, _now(given)) for (x, y), given in find_all_separating_sets(dag, observed, selected).items()
    ]
    edges = []
    for a, b, mark in graph.edges:
        a, b = (b, a) if dag.has_edge(b, a) else (a, b)
        if a in observed and b in observed:
            parents = {*dag.predecessors(b), *(dag.predecessors(a) if mark == BIDIRECTED else ())}
            edges.append(Claim(a, b, 0, _now(sorted(parents.intersection(observed) - {a, b}))))
    return Claims(independences, edges)


def _direct_both_ways(graph: Graph) -> Graph:
    """In a series each direction implies other independences. A feedback loop implies only those that both share."""
    lines = [edge for edge in graph.edges if edge.mark == UNDIRECTED]
    others = [edge for edge in graph.edges if edge.mark != UNDIRECTED]
    return Graph(graph.nodes, [*others, *(pair for a, b, _ in lines for pair in ((a, b), (b, a)))])


def _now(names: Sequence[str]) -> tuple[Term, ...]:
    return tuple((name, 0) for name in names)


def _of_series(graph: Graph, dag: nx.DiGraph, names: list[str], max_lag: int) -> Claims:
    if len(names) < len(graph.nodes) or any(edge.mark == BIDIRECTED for edge in graph.edges):
        raise InputError("A series' graph is checked only without hidden causes. Remove its `<->` and hidden nodes.")
    hidden = {name: [node for node in dag.predecessors(name) if node not in names] for name in names}
    cycles = {name: {name, *(each for node in hidden[name] for each in dag.successors(node))} for name in names}
    causes = {name: set(dag.predecessors(name)).intersection(names) for name in names}

    def past(variables: Collection[str], first: int = 1) -> set[Term]:
        return {(name, lag) for name in variables for lag in range(first, max_lag + 1)}

    # Within a cycle, which way an effect runs in one step is unknown, so only its members' past is given.
    given = {name: past(causes[name], 0) | past(cycles[name]) for name in names}
    independences = [
        Claim(x, y, lag, tuple(sorted(given[y])))
        for x, y in permutations(names, 2)
        if x not in causes[y] | cycles[y]
        for lag in range(1, max_lag + 1)
    ]
    apart = ((x, y) for x, y in combinations(names, 2) if x not in causes[y] | cycles[y] and y not in causes[x])
    independences += [Claim(x, y, 0, tuple(sorted(given[x] | given[y]))) for x, y in apart]

    def along(a: str, b: str) -> Iterator[Claim]:
        return (Claim(a, b, lag, tuple(sorted(given[b] - {(a, lag)}))) for lag in range(max_lag + 1))

    directed = ((a, b) if mark == DIRECTED or a in causes[b] else (b, a) for a, b, mark in graph.edges)
    return Claims(independences, [claim for pair in directed for claim in along(*pair)])
