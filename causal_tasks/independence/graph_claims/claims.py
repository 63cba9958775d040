"""A graph makes claims that data can test: independences, and a dependence along each edge."""

from collections.abc import Collection, Iterable
from itertools import combinations, permutations
from typing import NamedTuple

import networkx as nx

from causal_tasks.errors import InputError
from causal_tasks.graphs.algorithms.separation import build_representative_dag, find_all_separating_sets
from causal_tasks.graphs.graph import BIDIRECTED, DIRECTED, UNDIRECTED, Graph

# A term is the name of a variable, and a number of steps before the present.
Term = tuple[str, int]


class Claim(NamedTuple):
    """A `Claim` concerns the dependence of `y` on the value of `x` at some `lag`, `given` some terms."""

    x: str
    y: str
    lag: int
    given: tuple[Term, ...]


class Claims(NamedTuple):
    """`Claims` holds the `independences` that a graph implies, and the dependences along its `edges`.

    An edge of a series has a claim for each lag, of which one must hold.
    """

    independences: list[Claim]
    edges: list[Claim]


def make_unlagged_claim(x: str, y: str, given: Iterable[str]) -> Claim:
    """Return a claim in which no variable has a lag."""
    return Claim(x, y, lag=0, given=tuple((name, 0) for name in given))


def list_claims(graph: Graph, observed: Collection[str], max_lag: int = 0, selected: Collection[str] = ()) -> Claims:
    """Return the claims that a graph makes about its observed nodes.

    Args:
        graph: The graph to check.
        observed: The nodes that are columns of the table.
        max_lag: The largest lag of a series, or 0 for a table. The graph of a series is a summary graph, in which
            every variable may also depend on its own past.
        selected: The nodes on which the rows were chosen. All claims are conditional on them.

    Raises:
        InputError: If the graph of a series has hidden causes.
    """
    if max_lag:
        # A selected node that is not observed never changes, and so causes no change.
        kept = {node: node for node in graph.nodes if node in observed or node not in selected}
        return _list_series_claims(graph.on_nodes(kept, kept), sorted(observed), max_lag)
    dag = build_representative_dag(graph)
    separating_sets = find_all_separating_sets(dag, observed, selected)
    independences = [make_unlagged_claim(x, y, given) for (x, y), given in separating_sets.items()]
    edges = []
    for a, b, mark in graph.edges:
        if a not in observed or b not in observed:
            continue
        if dag.has_edge(b, a):
            a, b = b, a
        parents = set(dag.predecessors(b))
        if mark == BIDIRECTED:
            parents.update(dag.predecessors(a))
        edges.append(make_unlagged_claim(a, b, sorted(parents.intersection(observed) - {a, b})))
    return Claims(independences, edges)


def _list_series_claims(graph: Graph, names: list[str], max_lag: int) -> Claims:
    dag = build_representative_dag(_direct_both_ways(graph))
    if len(names) < len(graph.nodes) or any(edge.mark == BIDIRECTED for edge in graph.edges):
        raise InputError("A series' graph is checked only without hidden causes. Remove its `<->` and hidden nodes.")
    lags = range(max_lag + 1)
    parents = {name: set(dag.predecessors(name)).intersection(names) for name in names}
    cycle_members = {name: _find_cycle_members(dag, name, names) for name in names}
    conditions = {}
    for name in names:
        parent_terms = {(parent, lag) for parent in parents[name] for lag in lags}
        # Within a cycle, which way an effect runs in one step is unknown, so only its members' past is given.
        cycle_terms = {(member, lag) for member in cycle_members[name] for lag in lags[1:]}
        conditions[name] = parent_terms | cycle_terms

    def may_cause(x: str, y: str) -> bool:
        return x in parents[y] or x in cycle_members[y]

    independences = []
    for x, y in permutations(names, 2):
        if not may_cause(x, y):
            independences += [Claim(x, y, lag, tuple(sorted(conditions[y]))) for lag in lags[1:]]
    for x, y in combinations(names, 2):
        if not may_cause(x, y) and y not in parents[x]:
            independences.append(Claim(x, y, 0, tuple(sorted(conditions[x] | conditions[y]))))

    edges = []
    for a, b, mark in graph.edges:
        if mark != DIRECTED and a not in parents[b]:
            a, b = b, a
        edges += [Claim(a, b, lag, tuple(sorted(conditions[b] - {(a, lag)}))) for lag in lags]
    return Claims(independences, edges)


def _find_cycle_members(dag: nx.DiGraph, name: str, observed: Collection[str]) -> set[str]:
    """Return a node and those on a cycle with it, which share a hidden parent in the representative DAG."""
    members = {name}
    for parent in dag.predecessors(name):
        if parent not in observed:
            members.update(dag.successors(parent))
    return members


def _direct_both_ways(graph: Graph) -> Graph:
    """Replace each undirected edge by a feedback loop.

    In a series each direction implies other independences. A loop implies only those that both directions share.
    """
    other_edges = [edge for edge in graph.edges if edge.mark != UNDIRECTED]
    arrows = []
    for a, b, mark in graph.edges:
        if mark == UNDIRECTED:
            arrows += [(a, b), (b, a)]
    return Graph(graph.nodes, [*other_edges, *arrows])
