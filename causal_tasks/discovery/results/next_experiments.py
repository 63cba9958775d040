"""This module ranks the variables by how much an intervention on each would reveal about the graph."""

import copy
from collections.abc import Collection, Mapping
from itertools import combinations

import numpy as np

from causal_tasks.graphs.algorithms.orientation import Orientation
from causal_tasks.graphs.graph import DIRECTED, OPEN, PARTLY_DIRECTED, UNDIRECTED, Graph, Pair
from causal_tasks.names import NameMatcher
from causal_tasks.randomness import derive_rng

# An edge, or a direction, is uncertain if its probability lies between this and 1 minus this.
_UNCERTAINTY_BOUND = 0.2
# The expectation is a mean over this many orientations of the whole graph.
_ORIENTATION_DRAWS = 20
# Only the most promising variables are tried against those orientations.
_MAX_CANDIDATES = 20
_MAX_LISTED = 10

# An edge holds the positions of its source and its target, and then its mark.
_NumberedEdge = tuple[int, int, str]


def rank_experiments(
    graph: Graph, probabilities: Mapping[Pair, float] | None, among: Collection[str] | None
) -> list[tuple[str, float]]:
    """Rank the variables by the number of uncertain edges that an intervention on each is expected to settle.

    An intervention directs the variable's own edges, and Meek's rules may then direct more. That number is averaged
    over random ways to direct all edges. An intervention also shows whether a doubtful edge out of the variable exists.

    Args:
        graph: The graph that a method found.
        probabilities: The method's edge probabilities by (cause, effect), if it gave any.
        among: The variables that can be set, or None for all.

    Returns:
        The best variables with their expected numbers of edges, the best first. One that settles none is left out.
    """
    names = graph.nodes
    positions = {name: position for position, name in enumerate(names)}
    matrix = np.zeros((len(names), len(names)))
    for (cause, effect), probability in (probabilities or {}).items():
        matrix[positions[cause], positions[effect]] = probability
    edges = [(positions[source], positions[target], mark) for source, target, mark in graph.edges]
    current = _orient_certain_edges(edges, matrix)

    settled = _count_doubtful_edges(current, matrix) if probabilities else np.zeros(len(names))
    for source, _, mark in edges:
        if mark == PARTLY_DIRECTED:
            settled[source] += 1

    if among is None:
        allowed = set(positions.values())
    else:
        matcher = NameMatcher(names)
        allowed = {positions[matcher.require(name, "`among`", "the graph")] for name in among}
    by_promise = sorted(allowed, key=lambda node: (-settled[node] - len(current.undirected[node]), node))
    candidates = by_promise[:_MAX_CANDIDATES]

    if undirected_nodes := [node for node in candidates if current.undirected[node]]:
        rng = derive_rng(0, "next experiments")
        for _ in range(_ORIENTATION_DRAWS):
            truth = _draw_full_orientation(current, rng)
            for node in undirected_nodes:
                settled[node] += _count_newly_directed(current, truth, node) / _ORIENTATION_DRAWS

    # Rounding keeps the order of the sums from breaking ties.
    ranked = sorted(candidates, key=lambda node: (-round(float(settled[node]), 6), node))
    return [(names[node], round(float(settled[node]), 2)) for node in ranked[:_MAX_LISTED] if settled[node]]


def _orient_certain_edges(edges: list[_NumberedEdge], probabilities: np.ndarray) -> Orientation:
    """Return the graph with only the arrows whose direction is certain. Feedback and cycles are left out."""
    skeleton = [(a, b) for a, b, mark in edges if mark in (DIRECTED, UNDIRECTED, OPEN)]
    orientation = Orientation(len(probabilities), skeleton)
    arrows = {(a, b) for a, b, mark in edges if mark == DIRECTED}
    for a, b in sorted(arrows):
        if (b, a) in arrows:
            if a < b:
                orientation.remove_undirected(a, b)
            continue
        is_certain = probabilities[b, a] <= _UNCERTAINTY_BOUND * (probabilities[a, b] + probabilities[b, a])
        if is_certain and not orientation.direct(a, b):
            orientation.remove_undirected(a, b)
    return orientation


def _count_doubtful_edges(orientation: Orientation, probabilities: np.ndarray) -> np.ndarray:
    """Count, for each node, the edges out of it that may or may not exist. Undirected edges are not counted."""
    is_doubtful = np.abs(probabilities - 0.5) < 0.5 - _UNCERTAINTY_BOUND
    counts = np.zeros(len(probabilities))
    for a, b in combinations(range(len(probabilities)), 2):
        if b not in orientation.undirected[a]:
            counts[a] += is_doubtful[a, b]
            counts[b] += is_doubtful[b, a]
    return counts


def _draw_full_orientation(current: Orientation, rng: np.random.Generator) -> Orientation:
    """Direct all edges, outwards from the nodes in a random order, and apply Meek's rules after each node."""
    drawn = copy.deepcopy(current)
    for node in rng.permutation(len(current.neighbours)).tolist():
        while drawn.undirected[node]:
            neighbour = min(drawn.undirected[node])
            if not drawn.direct(node, neighbour):
                drawn.direct(neighbour, node)
            if not drawn.undirected[node]:
                drawn.propagate()
    return drawn


def _count_newly_directed(current: Orientation, truth: Orientation, node: int) -> int:
    """Count the edges that an intervention on the node would direct, if `truth` were the true graph."""
    after = copy.deepcopy(current)
    for neighbour in sorted(current.undirected[node]):
        if neighbour in truth.parents[node]:
            after.direct(neighbour, node)
        else:
            after.direct(node, neighbour)
    after.propagate()
    return _count_undirected(current) - _count_undirected(after)


def _count_undirected(orientation: Orientation) -> int:
    return sum(map(len, orientation.undirected)) // 2
