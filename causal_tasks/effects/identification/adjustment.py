"""What to adjust for, by the graph alone."""

from collections.abc import Collection, Iterator
from itertools import islice
from typing import NamedTuple

import networkx as nx

from causal_tasks.effects.identification.undirected import direct_among, direct_at, rules_out_new_colliders
from causal_tasks.errors import quote_names
from causal_tasks.graphs.algorithms.separation import build_representative_dag
from causal_tasks.graphs.graph import BIDIRECTED, DIRECTED, OPEN, PARTLY_DIRECTED, UNDIRECTED, Graph

_MOST_WAYS = 256

# The variables to adjust for, or None where the graph says that there is no effect.
Adjustment = tuple[str, ...] | None


class Identification(NamedTuple):
    """The `adjustments` of the graphs that are possible. There are none if the effect is not identified."""

    adjustments: list[Adjustment]
    reason: str


class _Query(NamedTuple):
    x: str
    y: str
    observed: Collection[str]
    selected: frozenset[str]


def identify(
    graph: Graph, x: str, y: str, observed: Collection[str], trusts_paths: bool = True, selected: Collection[str] = ()
) -> Identification:
    """How the total effect of x on y can be estimated by adjustment.

    Args:
        graph: In a MAG or a PAG, an arrow may hide a common cause. In any other graph only `<->` does.
        x: The cause.
        y: The outcome.
        observed: The nodes that can be adjusted for.
        trusts_paths: False uses only the edges at x, for a discovered graph whose other edges may be wrong.
        selected: The nodes on which the rows were chosen. Every adjustment is also given those.
    """
    query = _Query(x, y, observed, frozenset(selected).intersection(graph.nodes) - {x})
    is_confounded = (min(x, y), max(x, y), BIDIRECTED) in graph.edges
    if is_confounded and graph.ancestral_kind:
        return Identification([None], f"In this graph {x!r} <-> {y!r} says that neither causes the other.")
    if is_confounded:
        return Identification([], f"A hidden common cause of {x!r} and {y!r} leaves the effect unidentified.")
    if y not in _possibly_reached(graph, [x]) and (trusts_paths or x in _descendants(graph, y)):
        return Identification([None], f"In the graph no path leads from {x!r} to {y!r}, so there is no effect.")
    if graph.ancestral_kind:
        return _in_pag(graph, query)
    if graph.has_cycle and any(
        x in each and len(each) > 1 for each in nx.strongly_connected_components(nx.DiGraph(graph.arrows))
    ):
        return Identification(
            [], f"{x!r} lies on a feedback loop, which leaves the effect unidentified without `time`."
        )
    if trusts_paths and not graph.has_cycle and all(edge.mark != UNDIRECTED for edge in graph.edges):
        return _in_dag(build_representative_dag(graph), query)
    return _by_parents(graph, query)


def _refuse_selection(query: _Query, affected: Collection[str]) -> Identification:
    return Identification(
        [],
        f"The rows were chosen by {quote_names(sorted(affected))}, which {query.x!r} may affect through "
        f"{query.y!r} or on the way to it. That leaves the effect unidentified.",
    )


def _refuse_open_paths(query: _Query) -> Identification:
    cause = (
        f"A hidden common cause, or choosing rows by {quote_names(sorted(query.selected))}," if query.selected else ""
    )
    return Identification(
        [],
        f"{cause or 'A hidden common cause'} leaves the effect unidentified: no measured variables block "
        f"the back-door paths from {query.x!r} to {query.y!r}.",
    )


def _in_dag(dag: nx.DiGraph, query: _Query) -> Identification:
    x, y, observed, selected = query
    between = nx.descendants(dag, x) & (nx.ancestors(dag, y) | {y})
    forbidden = {x, *between, *(node for each in between for node in nx.descendants(dag, each))}
    if affected := selected & forbidden:
        return _refuse_selection(query, affected)
    back_doors = nx.restricted_view(dag, [], [(x, node) for node in between])
    choices = {
        "the other causes of the outcome and of what lies between, which gives the most precise estimate": {
            cause for node in between for cause in dag.predecessors(node)
        },
        f"the causes of {x!r}": set(dag.predecessors(x)),
        # If any set is valid, this one is (Perković et al., 2018).
        "the ancestors of the two": {cause for node in (x, y, *selected) for cause in nx.ancestors(dag, node)},
    }
    for why, nodes in choices.items():
        given = (nodes | selected).intersection(observed) - forbidden
        if nx.is_d_separator(back_doors, x, y, given | selected):
            if not given:
                return Identification(
                    [()], f"No open back-door path joins {x!r} and {y!r}, so nothing is adjusted for."
                )
            return Identification(
                [tuple(sorted(given))],
                f"Adjusting for {quote_names(sorted(given))} blocks every back-door path. They are {why}.",
            )
    return _refuse_open_paths(query)


def _by_parents(graph: Graph, query: _Query) -> Identification:
    """IDA (Maathuis, Kalisch and Bühlmann, 2009): the parents of x in each way to direct its edges."""
    x, y, observed, selected = query
    is_plain = set(graph.nodes) <= {*observed, *selected} and all(edge.mark != BIDIRECTED for edge in graph.edges)
    found: dict[Adjustment, None] = {}
    is_class = rules_out_new_colliders(graph)
    for directed in direct_at(graph, x, is_class):
        parents = tuple(name for name in directed.parents()[x] if name in observed)
        if x in _descendants(directed, y):
            found[None] = None
        elif is_plain and selected.isdisjoint(_possibly_reached(directed, [x])):
            found[parents] = None
        elif not (within := _despite_hidden(directed, query, is_class)).adjustments:
            return within
        else:
            found |= dict.fromkeys(within.adjustments)
    if len(found) > 1:
        where = f"at {x!r}" if is_plain else f"at or near {x!r}"
        return Identification(
            list(found),
            f"The graph leaves edges {where} undirected, so this is a range over {len(found)} ways to adjust. "
            f"Direct them, or make an experiment.",
        )
    (only,) = found
    if only is None:
        return Identification([None], f"In the graph {y!r} causes {x!r}, so there is no effect.")
    adjusted = f"Adjusting for {quote_names(only)}" if only else "Adjusting for nothing"
    return Identification([only], f"{adjusted} blocks every back-door path, whichever way the other edges point.")


def _despite_hidden(graph: Graph, query: _Query, is_class: bool) -> Identification:
    """For a graph with hidden causes whose edges at x are directed. The other edges may point either way."""
    x, y, observed, selected = query
    ancestors = _possibly_reached(graph, [x, y, *selected], forwards=False)
    ways = list(islice(direct_among(graph, ancestors, is_class), _MOST_WAYS + 1))
    if len(ways) == 1:
        return _in_dag(build_representative_dag(ways[0]), query)
    parents = tuple(graph.parents()[x])
    is_confounded = any(mark == BIDIRECTED and x in (a, b) for a, b, mark in graph.edges)
    is_selected_later = not selected.isdisjoint(_possibly_reached(graph, [x]))
    if not is_confounded and not is_selected_later and set(parents) <= {*observed, *selected}:
        return Identification([tuple(name for name in parents if name in observed)], "")
    if len(ways) > _MOST_WAYS:
        return Identification(
            [], f"{x!r} has a hidden cause, and too many edges are undirected to tell what blocks it. Direct some."
        )
    found: list[Adjustment] = []
    for way in ways:
        within = _in_dag(build_representative_dag(way), query)
        if not within.adjustments:
            return Identification([], f"{within.reason} That is so for some directions of the undirected edges.")
        found += within.adjustments
    return Identification(found, "")


def _in_pag(graph: Graph, query: _Query) -> Identification:
    """The generalised adjustment criterion (Perković et al., 2018), for a PAG or a MAG."""
    x, y, observed, selected = query
    without_x = Graph(graph.nodes, [edge for edge in graph.edges if x not in edge[:2]])
    leading = _possibly_reached(without_x, [y], forwards=False)
    firsts = [b for a, b in _possible_steps(graph) if a == x and b in leading]
    for first in (first for first in firsts if not _is_visible(graph, x, first)):
        return Identification(
            [], f"The graph allows a hidden common cause of {x!r} and {first!r}, which leaves the effect unidentified."
        )
    forbidden = _possibly_reached(graph, _possibly_reached(without_x, firsts) & leading) | {x, y}
    if affected := selected & forbidden:
        return _refuse_selection(query, affected)
    given = _possibly_reached(graph, [x, y, *selected], forwards=False).intersection(observed) - forbidden
    back_doors = nx.restricted_view(build_representative_dag(graph), [], [(x, first) for first in firsts])
    if not nx.is_d_separator(back_doors, x, y, given | selected):
        return _refuse_open_paths(query)
    adjusted = quote_names(sorted(given)) or "nothing"
    return Identification(
        [tuple(sorted(given))], f"Adjusting for {adjusted} blocks every back-door path, with or without hidden causes."
    )


def _is_visible(graph: Graph, a: str, b: str) -> bool:
    """Whether a --> b can hide no common cause (Zhang, 2008): a node not adjacent to b points into a, or into
    colliders that lead to a and are parents of b."""
    parents, near = set(graph.parents()[b]), {end for edge in graph.edges if b in edge[:2] for end in edge[:2]}
    hidden = [ends for *pair, mark in graph.edges if mark == BIDIRECTED for ends in (pair, pair[::-1])]
    colliders = nx.Graph([ends for ends in hidden if parents.issuperset(ends)])
    colliders.add_node(a)
    into = [*hidden, *(edge[:2] for edge in graph.edges if edge.mark in (DIRECTED, PARTLY_DIRECTED))]
    reached = nx.node_connected_component(colliders, a)
    return a in parents and any(end in reached and start not in near for start, end in into)


def _possible_steps(graph: Graph) -> Iterator[tuple[str, str]]:
    for a, b, mark in graph.edges:
        yield from [(a, b)] * (mark != BIDIRECTED) + [(b, a)] * (mark in (UNDIRECTED, OPEN))


def _possibly_reached(graph: Graph, starts: Collection[str], forwards: bool = True) -> set[str]:
    """With the starts themselves."""
    steps = nx.DiGraph(list(_possible_steps(graph)))
    reach = nx.descendants if forwards else nx.ancestors
    return {*starts, *(node for start in starts if start in steps for node in reach(steps, start))}


def _descendants(graph: Graph, start: str) -> set[str]:
    return _possibly_reached(Graph(graph.nodes, graph.arrows), [start])
