"""This module holds the pool of families that an `OrderSampler` draws from, and its compiled Gibbs steps.

Two arrays with an entry for each pooled family go through all the steps. `log_weights` has the family's score plus the
log weights of its edges. `late_parents` counts its parents that follow its node, so the order allows it if that is 0.
A node's total is the log of the summed weights of its allowed families.
"""

import math
from typing import NamedTuple

import numpy as np

from causal_tasks.runtime.compilation import compile_in_place_kernel, inline_kernel, to_index
from causal_tasks.search.family_arrays import NODE
from causal_tasks.search.family_table import FamilyTable
from causal_tasks.search.order_moves import ORDER, PLACES, move_node

# `redraw_places` needs this many rows of working memory.
SCRATCH_ROWS = 5
# A family this many nats below its node's total counts for nothing.
_NEGLIGIBLE_GAP = 16
# A part within this many nats of its total is not subtracted from it, since that would leave only the sum's errors.
_MIN_GAP_TO_SUBTRACT = 0.1
# This table holds log(1 + exp(-gap)). Interpolation gives it to 1e-6, several times faster than the two functions.
_STEPS_PER_NAT = 256
_GAPS = np.arange(_NEGLIGIBLE_GAP * _STEPS_PER_NAT) / _STEPS_PER_NAT
_SOFTPLUS = np.append(np.log1p(np.exp(-_GAPS)), (0, 0))


class FamilyPool(NamedTuple):
    """A `FamilyPool` holds some families in order of node. A pooled family is known by its position in the pool.

    Lists lie end to end, and each array of starts ends with the total length.

    Args:
        scores: Each family's score.
        nodes: Each family's node.
        node_starts: The first family of each node.
        parents: The parents of all families.
        parent_starts: The position in `parents` at which each family's parents start.
        edge_families: The families that have each edge, in order of cause and then of effect.
        edge_starts: The position in `edge_families` at which each edge's families start.
    """

    scores: np.ndarray
    nodes: np.ndarray
    node_starts: np.ndarray
    parents: np.ndarray
    parent_starts: np.ndarray
    edge_families: np.ndarray
    edge_starts: np.ndarray


def build_pool(table: FamilyTable, families: np.ndarray) -> FamilyPool:
    """Return the pool of some scored families of a table, which must be in order of node."""
    size = table.score.columns
    nodes = table.arrays.families[families, NODE]
    parents, owners = table.list_parents(families)
    # NumPy sorts 16-bit integers in linear time.
    by_cause = np.argsort(parents.astype(np.int16), kind="stable")
    edges = parents * size + nodes[owners]
    # The indices are unsigned, because Numba checks each signed one for counting from the end.
    return FamilyPool(
        scores=table.arrays.scores[families],
        nodes=nodes.astype(np.uint32),
        node_starts=nodes.searchsorted(np.arange(size + 1)).astype(np.uint32),
        parents=parents.astype(np.uint32),
        parent_starts=owners.searchsorted(np.arange(len(families) + 1)).astype(np.uint32),
        edge_families=owners[by_cause].astype(np.uint32),
        edge_starts=np.bincount(edges + 1, minlength=size * size + 1).cumsum().astype(np.uint32),
    )


@compile_in_place_kernel
def weigh_families(
    pool: FamilyPool, edge_weights: np.ndarray, places: np.ndarray, log_weights: np.ndarray, late_parents: np.ndarray
) -> None:
    """Fill `log_weights` and `late_parents`, from each node's place and the edges' log weights with causes in rows."""
    for family in range(len(log_weights)):
        node = pool.nodes[family]
        log_weight = pool.scores[family]
        late_count = to_index(0)
        for parent in _get_parents(pool, family):
            log_weight += edge_weights[parent, node]
            late_count += to_index(places[parent] > places[node])
        log_weights[family] = log_weight
        late_parents[family] = late_count


@compile_in_place_kernel
def redraw_places(
    pool: FamilyPool,
    state: np.ndarray,
    log_weights: np.ndarray,
    late_parents: np.ndarray,
    moving_nodes: np.ndarray,
    uniforms: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Draw a new place for each moving node in turn, given the order of the others.

    Args:
        pool: The families.
        state: The rows `ORDER` and `PLACES`, which are updated.
        log_weights: Each family's log weight.
        late_parents: Each family's number of late parents, which is updated.
        moving_nodes: The nodes to move.
        uniforms: A uniform draw for each node.
        scratch: Working memory, with `SCRATCH_ROWS` rows and a column for each node.
    """
    order = state[ORDER]
    places = state[PLACES]
    size = state.shape[1]
    totals = scratch[0]
    # By place among the others, these hold a node's total if the moving node follows it, and its gain if that precedes.
    totals_without = scratch[1]
    gains = scratch[2]
    # By place, this holds the weight of the moving node's families that are first allowed there.
    place_weights = scratch[3]
    for node in range(size):
        totals[node] = _compute_total(pool, log_weights, late_parents, node)

    for node in moving_nodes:
        old_place = places[node]
        for place in range(size - 1):
            other = _get_other_node(order, place, old_place)
            follows_node = place >= old_place
            # Sum the other's families that have the moving node as a parent, and that no other parent rules out.
            allowed_late_count = 0 if follows_node else 1
            total_with = -np.inf
            for family in _get_edge_families(pool, node, other):
                if late_parents[family] == allowed_late_count:
                    total_with = _add_logs(total_with, log_weights[family])
            totals_without[place] = totals[other]
            if follows_node and total_with > totals[other] - _MIN_GAP_TO_SUBTRACT:
                _change_late_counts(pool, late_parents, node, other, 1)
                totals_without[place] = _compute_total(pool, log_weights, late_parents, other)
                _change_late_counts(pool, late_parents, node, other, -1)
            elif follows_node and total_with > totals[other] - _NEGLIGIBLE_GAP:
                totals_without[place] += math.log(1 - math.exp(total_with - totals[other]))
            gains[place] = _add_logs(totals_without[place], total_with) - totals_without[place]

        _sum_by_first_place(pool, log_weights, places, node, place_weights)
        new_place = _draw_place(place_weights, gains, uniforms[node], scratch[4])

        for place in range(min(old_place, new_place), max(old_place, new_place)):
            other = _get_other_node(order, place, old_place)
            totals[other] = totals_without[place] + (gains[place] if new_place < old_place else 0.0)
            direction = 1 if new_place > old_place else -1
            _change_late_counts(pool, late_parents, node, other, direction)
            _change_late_counts(pool, late_parents, other, node, -direction)
        totals[node] = place_weights[new_place]
        move_node(state, node, new_place)


@compile_in_place_kernel
def draw_families(
    pool: FamilyPool,
    log_weights: np.ndarray,
    late_parents: np.ndarray,
    uniforms: np.ndarray,
    graph: np.ndarray,
    probabilities: np.ndarray,
) -> None:
    """Draw an allowed family for each node, and compute each edge's probability given the order.

    Args:
        pool: The families.
        log_weights: Each family's log weight. These are overwritten.
        late_parents: Each family's number of late parents.
        uniforms: A uniform draw for each node, above 0.
        graph: An empty adjacency matrix, with causes in rows, which receives the drawn edges.
        probabilities: A matrix of zeros, with causes in rows, which receives the probabilities.
    """
    # The same memory holds each weight once its logarithm has been read.
    weights = log_weights
    for node in range(len(graph)):
        log_total = _compute_total(pool, log_weights, late_parents, node)
        total = 0.0
        for family in range(pool.node_starts[node], pool.node_starts[node + 1]):
            is_relevant = not late_parents[family] and log_weights[family] > log_total - _NEGLIGIBLE_GAP
            weights[family] = math.exp(log_weights[family] - log_total) if is_relevant else 0.0
            total += weights[family]
        remaining = uniforms[node]
        drawn_family = to_index(0)
        for family in range(pool.node_starts[node], pool.node_starts[node + 1]):
            if weights[family]:
                probability = weights[family] / total
                if remaining > 0:
                    drawn_family = to_index(family)
                remaining -= probability
                for parent in _get_parents(pool, family):
                    probabilities[parent, node] += probability
        for parent in _get_parents(pool, drawn_family):
            graph[parent, node] = True


@compile_in_place_kernel
def _add_logs(first: float, second: float) -> float:
    """Return `log(exp(first) + exp(second))`, by interpolation."""
    gap = abs(first - second)
    # The gap between two infinities is NaN, which this comparison treats as negligible.
    position = (gap if gap < _NEGLIGIBLE_GAP else _NEGLIGIBLE_GAP) * _STEPS_PER_NAT
    below = np.uint32(position)
    return float(max(first, second) + _SOFTPLUS[below] + (position - below) * (_SOFTPLUS[below + 1] - _SOFTPLUS[below]))


@compile_in_place_kernel
def _compute_total(pool: FamilyPool, log_weights: np.ndarray, late_parents: np.ndarray, node: int) -> float:
    """Return the log of the summed weights of the node's families that the order allows."""
    total = -np.inf
    for family in range(pool.node_starts[node], pool.node_starts[node + 1]):
        if not late_parents[family]:
            total = _add_logs(total, log_weights[family])
    return total


@compile_in_place_kernel
def _sum_by_first_place(
    pool: FamilyPool, log_weights: np.ndarray, places: np.ndarray, node: int, place_weights: np.ndarray
) -> None:
    """Fill `place_weights` with the log weight of the node's families that each new place is the first to allow."""
    old_place = places[node]
    for place in range(len(place_weights)):
        place_weights[place] = -np.inf
    for family in range(pool.node_starts[node], pool.node_starts[node + 1]):
        last_parent_place = to_index(-1)
        for parent in _get_parents(pool, family):
            last_parent_place = max(last_parent_place, places[parent])
        # A later parent moves up by one place when the node leaves its own.
        first_place = np.uint32(last_parent_place + 1 if last_parent_place < old_place else last_parent_place)
        place_weights[first_place] = _add_logs(place_weights[first_place], log_weights[family])


@compile_in_place_kernel
def _draw_place(place_weights: np.ndarray, gains: np.ndarray, uniform: float, cumulative: np.ndarray) -> int:
    """Draw a place for the moving node. A later place allows it more families, but the nodes before it lose a parent.

    Args:
        place_weights: The result of `_sum_by_first_place`. It is left holding the node's total at each place.
        gains: What each other node gains if the moving node precedes it.
        uniform: A uniform draw.
        cumulative: Working memory for the cumulative log weights of the places.
    """
    node_total = -np.inf
    lost_gains = 0.0
    log_total = -np.inf
    for place in range(len(place_weights)):
        node_total = _add_logs(node_total, place_weights[place])
        log_total = _add_logs(log_total, node_total - lost_gains)
        place_weights[place] = node_total
        cumulative[place] = log_total
        lost_gains += gains[place]
    threshold = log_total + math.log(uniform)
    for place in range(len(place_weights)):
        if cumulative[place] >= threshold:
            return place
    return len(place_weights) - 1


@inline_kernel
def _get_other_node(order: np.ndarray, place: int, skipped_place: int) -> int:
    """Return the node at a place in the order without the node at `skipped_place`."""
    return order[place + to_index(place >= skipped_place)]


@inline_kernel
def _get_parents(pool: FamilyPool, family: int) -> np.ndarray:
    return pool.parents[pool.parent_starts[family] : pool.parent_starts[family + 1]]


@inline_kernel
def _get_edge_families(pool: FamilyPool, cause: int, effect: int) -> np.ndarray:
    size = len(pool.node_starts) - 1
    edge = cause * size + effect
    return pool.edge_families[pool.edge_starts[edge] : pool.edge_starts[edge + 1]]


@inline_kernel
def _change_late_counts(pool: FamilyPool, late_parents: np.ndarray, cause: int, effect: int, change: int) -> None:
    """Add `change` to the number of late parents of each family that has this edge."""
    for family in _get_edge_families(pool, cause, effect):
        late_parents[family] += change
