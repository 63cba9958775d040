"""This module holds the compiled moves of searches over orders.

A place is a position in the order. The state of a search is an integer array with the rows that are named below.
"""

from typing import NamedTuple

import numpy as np

from causal_tasks.runtime.compilation import compile_in_place_kernel, inline_kernel, to_index
from causal_tasks.search.family_arrays import (
    NODE,
    STRONG,
    STRONG_AND_WEAK,
    FamilyArrays,
    get_candidates,
    get_parents,
    get_score,
    is_among,
    is_full,
    toggle_parent,
)

# `ORDER` has the node at each place. `PLACES` and `FAMILIES` have each node's place and family. The last two rows have,
# for each place that a moving node could go to, the families that the node there and the moving one would then have.
STATE_ROWS = 5
ORDER, PLACES, FAMILIES, _PASSED_FAMILIES, _MOVED_FAMILIES = range(STATE_ROWS)

# A smaller gain, in nats, may be only rounding error.
MIN_GAIN = 1e-6
# A log weight of this size or more, of either sign, is a hard constraint.
HARD_WEIGHT = 1e3
# Each greedy step tries this many of a family's strong candidates.
_CANDIDATES_PER_STEP = 2
# This many candidates are tried in exchange for each parent.
_MAX_EXCHANGES = 6
# These are the stages of a greedy step.
_STAGE_COUNT = 3
_ADD_CANDIDATE, _DROP_PARENT, _TOGGLE_FAVOURED = range(_STAGE_COUNT)


class EdgePrior(NamedTuple):
    """An `EdgePrior` holds the log prior weights of the edges, for compiled code.

    Args:
        weights: The log weights, with effects in rows.
        favoured: The causes that each node tries whatever the data suggest, end to end.
        favoured_starts: The position in `favoured` at which each node's causes start, and last the total length.
    """

    weights: np.ndarray
    favoured: np.ndarray
    favoured_starts: np.ndarray


class Prefix(NamedTuple):
    """A `Prefix` is the set of nodes that may be parents, in an order in which one node is on the move.

    Args:
        stop: The place before which the other nodes belong to the set.
        moving_node: The node whose recorded place is ignored.
        has_moving_node: Whether that node belongs to the set.
    """

    stop: int
    moving_node: int
    has_moving_node: bool


@compile_in_place_kernel
def is_in_prefix(places: np.ndarray, column: int, prefix: Prefix) -> bool:
    """Return whether a column belongs to a prefix, given each node's place."""
    if column == prefix.moving_node:
        return prefix.has_moving_node
    return bool(places[column] < prefix.stop)


@inline_kernel
def make_prefixes_after_move(node: int, place: int, direction: int) -> tuple[Prefix, Prefix]:
    """Return the prefixes that result if a node moves just past the one at `place`.

    Args:
        node: The moving node.
        place: The present place of the last node that it passes.
        direction: 1 for a move towards the end of the order, and -1 for one towards the start.

    Returns:
        The prefix of the passed node, and that of the moving node.
    """
    stop = place + 1 if direction > 0 else place
    return Prefix(place, node, direction < 0), Prefix(stop, node, False)


@compile_in_place_kernel
def move_node(state: np.ndarray, node: int, new_place: int) -> None:
    """Move a node to a new place, and shift the nodes in between. Their families are left as they are."""
    order = state[ORDER]
    places = state[PLACES]
    direction = 1 if new_place > places[node] else -1
    for place in range(places[node], new_place, direction):
        order[place] = order[place + direction]
        places[order[place]] = place
    order[new_place] = node
    places[node] = new_place


@compile_in_place_kernel
def refit_places(table: FamilyArrays, state: np.ndarray, prior: EdgePrior, start: int, stop: int) -> None:
    """Make the families of the nodes from `start` to before `stop` fit the order, and then improve them."""
    for place in range(start, stop):
        node = state[ORDER, place]
        family = state[FAMILIES, node]
        for parent in get_parents(table, family):
            if state[PLACES, parent] > place:
                family = toggle_parent(table, family, to_index(parent))
        state[FAMILIES, node] = _improve_family(table, prior, state[PLACES], family, Prefix(place, node, False))


@compile_in_place_kernel
def reinsert_nodes(table: FamilyArrays, state: np.ndarray, prior: EdgePrior, nodes: np.ndarray) -> float:
    """Move each node in turn to its best place, and return the total gain.

    A node walks to each end of the order. Each step changes only its own prefix and that of the node which it passes.
    """
    order = state[ORDER]
    places = state[PLACES]
    families = state[FAMILIES]
    total_gain = 0.0
    for node in nodes:
        start = places[node]
        best_place = start
        best_gain = 0.0
        for direction in range(1, -2, -2):
            stop = len(order) if direction > 0 else -1
            node_family = families[node]
            gain = 0.0
            for place in range(start + direction, stop, direction):
                other = order[place]
                other_family = families[other]
                passed_prefix, moved_prefix = make_prefixes_after_move(node, place, direction)
                passed_family = _update_family(table, prior, places, other_family, passed_prefix, node)
                moved_family = _update_family(table, prior, places, node_family, moved_prefix, other)
                if passed_family != other_family or moved_family != node_family:
                    gain += _visit(table, prior, passed_family) - _visit(table, prior, other_family)
                    gain += _visit(table, prior, moved_family) - _visit(table, prior, node_family)
                    if gain > best_gain + MIN_GAIN:
                        best_place = place
                        best_gain = gain
                state[_PASSED_FAMILIES, place] = passed_family
                state[_MOVED_FAMILIES, place] = moved_family
                node_family = moved_family
        if best_place != start:
            for place in range(best_place, start, 1 if best_place < start else -1):
                families[order[place]] = state[_PASSED_FAMILIES, place]
            families[node] = state[_MOVED_FAMILIES, best_place]
            move_node(state, node, best_place)
        total_gain += best_gain
        if is_full(table):
            break
    return total_gain


@compile_in_place_kernel
def visit_neighbours(table: FamilyArrays, state: np.ndarray, prior: EdgePrior) -> None:
    """Visit each present family with one more parent, with one fewer, and with one exchanged, whatever the order."""
    for family in state[FAMILIES]:
        parents = get_parents(table, family)
        # Position -1 drops no parent.
        for dropped in range(-1, len(parents)):
            base = family if dropped < 0 else toggle_parent(table, family, to_index(parents[dropped]))
            _visit(table, prior, base)
            candidates = get_candidates(table, base, STRONG_AND_WEAK)
            limit = len(candidates) if dropped < 0 else _MAX_EXCHANGES
            for column in candidates[:limit]:
                _visit(table, prior, toggle_parent(table, base, to_index(column)))
            for column in _get_favoured(table, prior, base):
                if not is_among(get_parents(table, base), column):
                    _visit(table, prior, toggle_parent(table, base, to_index(column)))


@compile_in_place_kernel
def _visit(table: FamilyArrays, prior: EdgePrior, family: int) -> float:
    """Return a family's score plus its edges' log weights, and record that the present search has visited it."""
    weighted_score: float = table.weighted_scores[family]
    if np.isnan(weighted_score):
        weighted_score = get_score(table, family)
        for parent in get_parents(table, family):
            weighted_score += prior.weights[table.families[family, NODE], parent]
        if not is_full(table):
            table.weighted_scores[family] = weighted_score
    return weighted_score


@inline_kernel
def _get_favoured(table: FamilyArrays, prior: EdgePrior, family: int) -> np.ndarray:
    """Return the favoured causes of a family's node."""
    node = table.families[family, NODE]
    return prior.favoured[prior.favoured_starts[node] : prior.favoured_starts[node + 1]]


@compile_in_place_kernel
def _improve_family(table: FamilyArrays, prior: EdgePrior, places: np.ndarray, family: int, prefix: Prefix) -> int:
    """Return the family that a greedy search within the prefix reaches from this one.

    Each step adds a strong candidate if one gains. Otherwise it drops a parent, or toggles a favoured cause.
    """
    weights = prior.weights[table.families[family, NODE]]
    while True:
        best_family = family
        best_score = _visit(table, prior, family) + MIN_GAIN
        for stage in range(_STAGE_COUNT):
            if stage == _DROP_PARENT and best_family != family:
                break
            if stage == _ADD_CANDIDATE:
                columns = get_candidates(table, family, STRONG)
            elif stage == _DROP_PARENT:
                columns = get_parents(table, family)
            else:
                columns = _get_favoured(table, prior, family)
            tried_count = to_index(0)
            for column in columns:
                if stage == _ADD_CANDIDATE and tried_count == _CANDIDATES_PER_STEP:
                    break
                if is_in_prefix(places, column, prefix) and (stage != _ADD_CANDIDATE or weights[column] > -HARD_WEIGHT):
                    tried_count += 1
                    neighbour = toggle_parent(table, family, to_index(column))
                    if _visit(table, prior, neighbour) > best_score:
                        best_family = neighbour
                        best_score = _visit(table, prior, neighbour)
        if best_family == family:
            return family
        family = best_family


# Most calls return at once, so passing them the table's many arrays would cost more than their work.
@inline_kernel
def _update_family(
    table: FamilyArrays, prior: EdgePrior, places: np.ndarray, family: int, prefix: Prefix, column: int
) -> int:
    """Return what becomes of a family once a column has joined its prefix, or has left it.

    The family changes only if the column gains as a new parent, or if it was a parent and has left.
    """
    if is_in_prefix(places, column, prefix):
        is_favoured = is_among(_get_favoured(table, prior, family), column)
        if not is_favoured and not is_among(get_candidates(table, family, STRONG), column):
            return family
        if prior.weights[table.families[family, NODE], column] <= -HARD_WEIGHT:
            return family
        if _visit(table, prior, toggle_parent(table, family, column)) <= _visit(table, prior, family):
            return family
    elif not is_among(get_parents(table, family), column):
        return family
    return _improve_family(table, prior, places, toggle_parent(table, family, column), prefix)
