"""This module holds a compiled BOSS. A `FamilyTable`, which ranks further parents, serves as its grow-shrink trees."""

from dataclasses import replace
from functools import partial

import numpy as np

from causal_tasks.data.dataset import Dataset
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.method import Method
from causal_tasks.discovery.results.result import Result
from causal_tasks.discovery.tags import Tags
from causal_tasks.graphs.graph import Graph
from causal_tasks.methods.score_based.parameters import BossParameters, tag_score_based
from causal_tasks.methods.score_based.shared_scores import get_shared_table
from causal_tasks.priors.constraints import Constraints
from causal_tasks.priors.prior import Prior
from causal_tasks.runtime.compilation import compile_in_place_kernel, to_index
from causal_tasks.runtime.progress import track
from causal_tasks.search.family_arrays import (
    STRONG,
    FamilyArrays,
    get_candidates,
    get_parents,
    get_score,
    is_full,
    toggle_parent,
)
from causal_tasks.search.family_table import FamilyTable
from causal_tasks.search.order_moves import (
    FAMILIES,
    MIN_GAIN,
    ORDER,
    PLACES,
    Prefix,
    is_in_prefix,
    make_prefixes_after_move,
    move_node,
)

# Scores are compared to this many decimals, so that the first of several equivalent graphs wins.
_SCORE_DECIMALS = 5
# The rule of an edge is 1 if it is required, 0 if it is free, and -1 if it is forbidden.
_REQUIRED = 1
_FREE = 0


def run_boss(dataset: Dataset, prior: Prior | None, parameters: BossParameters, context: Context) -> Result:
    """Run the best order score search (Andrews et al., 2023).

    From each of several random orders, the search moves one node at a time to its best place, until no node moves. An
    order is scored by growing and then shrinking each node's parents among the nodes before it.
    """
    constraints = Constraints(prior, dataset.names)
    streams = [context.stream("boss", str(start)) for start in range(parameters.count_starts(len(dataset.names)))]
    if parameters.reference:
        from causal_tasks.methods.score_based.references import run_reference_boss

        optima = run_reference_boss(dataset, parameters, constraints, streams)
    else:
        climb = partial(_climb_from_random_order, get_shared_table(parameters, context), constraints)
        optima = iter(track("Searching from each start", context.services.workers.map(climb, streams), len(streams)))
    _, adjacency = max(optima, key=lambda optimum: round(optimum[0], _SCORE_DECIMALS))
    dag = Graph(dataset.names, constraints.name_edges(adjacency))
    return Result(constraints.find_equivalence_class(dag))


def _climb_from_random_order(
    table: FamilyTable, constraints: Constraints, rng: np.random.Generator
) -> tuple[float, np.ndarray]:
    """Return the score of a local optimum, and its adjacency matrix with causes in rows."""
    order = rng.permutation(len(constraints.names))
    if constraints:
        order = np.array(constraints.sort_columns(order.tolist()))
    # The third row only makes room for the families, which each pass computes afresh.
    state = np.array([order, np.argsort(order), order])
    required_families = table.find_families(constraints.required)
    rules = np.ascontiguousarray((constraints.required.astype(int) - constraints.forbidden).T, np.int8)
    has_moved = True
    while has_moved:
        has_moved = table.run(_reinsert_nodes, state, rules, required_families, rng.permutation(state[ORDER]))
    families = state[FAMILIES]
    return float(table.arrays.scores[families].sum()), table.build_graph(families)


@compile_in_place_kernel
def _grow_and_shrink(table: FamilyArrays, places: np.ndarray, rules: np.ndarray, family: int, prefix: Prefix) -> int:
    """Add the best parent in the prefix while one gains, then drop the worst while that gains, and return the family.

    Args:
        table: The table of families.
        places: Each node's place in the order.
        rules: The rule of the edge from each cause to this node.
        family: The node's family with just its required parents.
        prefix: The nodes that may be parents.
    """
    previous = to_index(-1)
    while family != previous:
        previous = family
        for column in get_candidates(table, family, STRONG):
            if is_in_prefix(places, column, prefix) and rules[column] == _FREE:
                family = toggle_parent(table, family, to_index(column))
                break
    previous = to_index(-1)
    while family != previous:
        previous = family
        for parent in get_parents(table, previous):
            smaller = toggle_parent(table, previous, to_index(parent))
            if rules[parent] == _FREE and get_score(table, smaller) > get_score(table, family):
                family = smaller
    return family


@compile_in_place_kernel
def _reinsert_nodes(
    table: FamilyArrays, state: np.ndarray, rules: np.ndarray, required_families: np.ndarray, nodes: np.ndarray
) -> bool:
    """Move each node to its best place that keeps the required edges, and return whether any node moved.

    Args:
        table: The table of families.
        state: The rows `ORDER`, `PLACES` and `FAMILIES`, which are updated.
        rules: The rule of each edge, with effects in rows.
        required_families: Each node's family with just its required parents.
        nodes: All the nodes, in the sequence in which they move.
    """
    order = state[ORDER]
    places = state[PLACES]
    families = state[FAMILIES]
    for node in nodes:
        prefix = Prefix(places[node], node, False)
        families[node] = _grow_and_shrink(table, places, rules[node], required_families[node], prefix)

    has_moved = False
    for node in nodes:
        start = places[node]
        best_place = start
        best_gain = 0.0
        for direction in range(1, -2, -2):
            stop = len(order) if direction > 0 else -1
            # This sums the gains of the passed nodes, less the moving node's old score.
            partial_gain = -get_score(table, families[node])
            for place in range(start + direction, stop, direction):
                other = order[place]
                if rules[other, node] == _REQUIRED or rules[node, other] == _REQUIRED:
                    break
                passed_prefix, moved_prefix = make_prefixes_after_move(node, place, direction)
                passed_family = _grow_and_shrink(table, places, rules[other], required_families[other], passed_prefix)
                moved_family = _grow_and_shrink(table, places, rules[node], required_families[node], moved_prefix)
                partial_gain += get_score(table, passed_family) - get_score(table, families[other])
                gain = partial_gain + get_score(table, moved_family)
                if gain > best_gain + MIN_GAIN:
                    best_place = place
                    best_gain = gain
        if is_full(table):
            break
        move_node(state, node, best_place)
        for place in range(min(start, best_place), max(start, best_place) + 1):
            other = order[place]
            prefix = Prefix(place, other, False)
            families[other] = _grow_and_shrink(table, places, rules[other], required_families[other], prefix)
        if best_place != start:
            has_moved = True
    return has_moved


def _load_compiled_code() -> None:
    dataset = Dataset(("a", "b"), np.eye(4, 2))
    run_boss(dataset, None, BossParameters(restarts=1), Context(dataset, 0))


def _tag_boss(parameters: BossParameters, dataset: Dataset) -> Tags:
    return replace(tag_score_based(parameters, dataset), is_parallel=not parameters.reference)


BOSS = Method(
    run_boss,
    BossParameters,
    tags=_tag_boss,
    version=2,
    warm_up=_load_compiled_code,
    handles=("constraints", "determined"),
)
