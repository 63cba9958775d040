"""This module finds what to adjust for, from the graph alone. Throughout, x is the cause and y is the outcome."""

from collections.abc import Collection
from itertools import islice
from typing import NamedTuple

import networkx as nx

from causal_tasks.effects.identification.paths import (
    find_definite_descendants,
    find_possible_ancestors,
    find_possible_descendants,
    is_on_cycle,
    is_visible,
    list_possible_arrows,
)
from causal_tasks.errors import quote_names
from causal_tasks.graphs.algorithms.separation import build_representative_dag
from causal_tasks.graphs.algorithms.undirected import is_equivalence_class, orient_at_node, orient_at_nodes
from causal_tasks.graphs.graph import BIDIRECTED, UNDIRECTED, Graph

_MAX_ORIENTATIONS = 256

# An adjustment names the variables to adjust for. It is None where the graph says that there is no effect.
Adjustment = tuple[str, ...] | None


class Identification(NamedTuple):
    """An `Identification` holds the `adjustments` that a graph allows, and the `reason` for them.

    There are no adjustments if the effect is not identified.
    """

    adjustments: list[Adjustment]
    reason: str


class _Query(NamedTuple):
    """A `_Query` holds the arguments of `identify` that stay the same under every orientation of the graph."""

    x: str
    y: str
    observed: Collection[str]
    selected: frozenset[str]


def identify(
    graph: Graph, x: str, y: str, observed: Collection[str], trusts_paths: bool = True, selected: Collection[str] = ()
) -> Identification:
    """Return the adjustments under which the total effect of x on y can be estimated.

    Args:
        graph: The causal graph. In a MAG or a PAG, an arrow may hide a common cause. In any other, only `<->` does.
        x: The cause.
        y: The outcome.
        observed: The nodes that can be adjusted for.
        trusts_paths: Whether to rely on the whole graph. If False, the adjustment comes from the edges at x where it
            can, which suits a discovered graph whose other edges may be wrong.
        selected: The nodes on which the rows were chosen. Every adjustment is also conditional on them.

    Raises:
        InputError: If a node whose edges must be oriented has too many undirected ones.
    """
    query = _Query(x, y, observed, frozenset(selected).intersection(graph.nodes) - {x})
    if (min(x, y), max(x, y), BIDIRECTED) in graph.edges:
        if graph.ancestral_kind:
            return Identification([None], f"In this graph {x!r} <-> {y!r} says that neither causes the other.")
        return Identification([], f"A hidden common cause of {x!r} and {y!r} leaves the effect unidentified.")
    has_path = y in find_possible_descendants(graph, [x])
    if not has_path and (trusts_paths or x in find_definite_descendants(graph, y)):
        return report_no_path(x, y)
    if graph.ancestral_kind:
        return _identify_in_pag(graph, query)
    if is_on_cycle(graph, x):
        return Identification(
            [], f"{x!r} lies on a feedback loop, which leaves the effect unidentified without `time`."
        )
    if trusts_paths and not graph.has_cycle and all(edge.mark != UNDIRECTED for edge in graph.edges):
        return _identify_in_dag(build_representative_dag(graph), query)
    return _identify_by_parents(graph, query)


def report_no_path(x: str, y: str) -> Identification:
    """Return the finding that there is no effect, because no causal path leads from x to y."""
    return Identification([None], f"In the graph no path leads from {x!r} to {y!r}, so there is no effect.")


def _report_selection_bias(query: _Query, affected: Collection[str]) -> Identification:
    return Identification(
        [],
        f"The rows were chosen by {quote_names(sorted(affected))}, which {query.x!r} may affect through "
        f"{query.y!r} or on the way to it. That leaves the effect unidentified.",
    )


def _report_open_paths(query: _Query) -> Identification:
    culprit = "A hidden common cause"
    if query.selected:
        culprit += f", or choosing rows by {quote_names(sorted(query.selected))},"
    return Identification(
        [],
        f"{culprit} leaves the effect unidentified: no measured variables block "
        f"the back-door paths from {query.x!r} to {query.y!r}.",
    )


def _identify_in_dag(dag: nx.DiGraph, query: _Query) -> Identification:
    """Return the first of three usual sets that meets the adjustment criterion in a DAG with hidden nodes."""
    x, y, observed, selected = query
    # One orientation of a partly directed graph may lead from y to x, although another leads from x to y.
    if y in nx.ancestors(dag, x):
        return report_no_path(x, y)
    causal_path_nodes = nx.descendants(dag, x) & (nx.ancestors(dag, y) | {y})
    forbidden = {x, y, *causal_path_nodes}
    for node in causal_path_nodes:
        forbidden |= nx.descendants(dag, node)
    if affected := selected & forbidden:
        return _report_selection_bias(query, affected)

    back_door_graph = nx.restricted_view(dag, [], [(x, node) for node in causal_path_nodes])
    path_parents = {parent for node in causal_path_nodes for parent in dag.predecessors(node)}
    ancestors = {ancestor for node in (x, y, *selected) for ancestor in nx.ancestors(dag, node)}
    candidates = (
        (
            path_parents,
            "the other causes of the outcome and of what lies between, which gives the most precise estimate",
        ),
        (set(dag.predecessors(x)), f"the causes of {x!r}"),
        # If any set is valid, this one is (Perković et al., 2018).
        (ancestors, "the ancestors of the two"),
    )
    for nodes, description in candidates:
        adjusted = (nodes | selected).intersection(observed) - forbidden
        if not nx.is_d_separator(back_door_graph, x, y, adjusted | selected):
            continue
        adjustment = tuple(sorted(adjusted))
        if adjustment:
            reason = f"Adjusting for {quote_names(adjustment)} blocks every back-door path. They are {description}."
        else:
            reason = f"No open back-door path joins {x!r} and {y!r}, so nothing is adjusted for."
        return Identification([adjustment], reason)
    return _report_open_paths(query)


def _identify_by_parents(graph: Graph, query: _Query) -> Identification:
    """Adjust for the parents of x under each orientation of its edges (IDA: Maathuis, Kalisch and Bühlmann, 2009)."""
    x, y, observed, selected = query
    has_hidden_nodes = not set(graph.nodes) <= {*observed, *selected}
    has_hidden_causes = has_hidden_nodes or any(edge.mark == BIDIRECTED for edge in graph.edges)
    is_class = is_equivalence_class(graph)
    adjustments: list[Adjustment] = []
    for oriented in orient_at_node(graph, x, is_class):
        if x in find_definite_descendants(oriented, y):
            adjustments.append(None)
        elif not has_hidden_causes and selected.isdisjoint(find_possible_descendants(oriented, [x])):
            adjustments.append(tuple(name for name in oriented.parents()[x] if name in observed))
        else:
            identification = _identify_with_hidden_causes(oriented, query, is_class)
            if not identification.adjustments:
                return identification
            adjustments += identification.adjustments
    adjustments = list(dict.fromkeys(adjustments))

    if len(adjustments) > 1:
        place = f"at or near {x!r}" if has_hidden_causes else f"at {x!r}"
        return Identification(
            adjustments,
            f"The graph leaves edges {place} undirected, so this is a range over {len(adjustments)} ways to adjust. "
            "Direct them, or make an experiment.",
        )
    (adjustment,) = adjustments
    if adjustment is None:
        return Identification([None], f"In the graph {y!r} causes {x!r}, so there is no effect.")
    names = quote_names(adjustment) or "nothing"
    return Identification(
        [adjustment], f"Adjusting for {names} blocks every back-door path, whichever way the other edges point."
    )


def _identify_with_hidden_causes(graph: Graph, query: _Query, is_class: bool) -> Identification:
    """Identify the effect in a graph with hidden causes or selection, whose edges at x are directed.

    The other edges may point either way. Only the reason for a failure reaches the user, so a success may have none.
    """
    x, y, observed, selected = query
    ancestors = find_possible_ancestors(graph, [x, y, *selected])
    orientations = list(islice(orient_at_nodes(graph, ancestors, is_class), _MAX_ORIENTATIONS + 1))
    if len(orientations) == 1:
        return _identify_in_dag(build_representative_dag(orientations[0]), query)

    parents = graph.parents()[x]
    is_confounded = any(mark == BIDIRECTED and x in (a, b) for a, b, mark in graph.edges)
    may_affect_selection = not selected.isdisjoint(find_possible_descendants(graph, [x]))
    if not is_confounded and not may_affect_selection and set(parents) <= {*observed, *selected}:
        return Identification([tuple(name for name in parents if name in observed)], reason="")
    if len(orientations) > _MAX_ORIENTATIONS:
        return Identification(
            [], f"{x!r} has a hidden cause, and too many edges are undirected to tell what blocks it. Direct some."
        )

    adjustments: list[Adjustment] = []
    for oriented in orientations:
        identification = _identify_in_dag(build_representative_dag(oriented), query)
        if not identification.adjustments:
            return Identification(
                [], f"{identification.reason} That is so for some directions of the undirected edges."
            )
        adjustments += identification.adjustments
    return Identification(adjustments, reason="")


def _identify_in_pag(graph: Graph, query: _Query) -> Identification:
    """Apply the generalised adjustment criterion (Perković et al., 2018) to a PAG or a MAG."""
    x, y, observed, selected = query
    without_x = Graph(graph.nodes, [edge for edge in graph.edges if x not in edge[:2]])
    outcome_ancestors = find_possible_ancestors(without_x, [y])
    # Each path from x to y that may be causal begins at one of these nodes.
    first_nodes = [b for a, b in list_possible_arrows(graph) if a == x and b in outcome_ancestors]
    for node in first_nodes:
        if not is_visible(graph, x, node):
            return Identification(
                [],
                f"The graph allows a hidden common cause of {x!r} and {node!r}, which leaves the effect unidentified.",
            )
    causal_path_nodes = find_possible_descendants(without_x, first_nodes) & outcome_ancestors
    forbidden = find_possible_descendants(graph, causal_path_nodes) | {x, y}
    if affected := selected & forbidden:
        return _report_selection_bias(query, affected)

    adjusted = find_possible_ancestors(graph, [x, y, *selected]).intersection(observed) - forbidden
    back_door_graph = nx.restricted_view(build_representative_dag(graph), [], [(x, node) for node in first_nodes])
    if not nx.is_d_separator(back_door_graph, x, y, adjusted | selected):
        return _report_open_paths(query)
    adjustment = tuple(sorted(adjusted))
    names = quote_names(adjustment) or "nothing"
    return Identification(
        [adjustment], f"Adjusting for {names} blocks every back-door path, with or without hidden causes."
    )
