"""BOSS, compiled. The family table, which ranks each family's further parents, is its grow-shrink trees."""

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
from causal_tasks.methods.score_based.ranked_scores import shared_table
from causal_tasks.priors.constraints import Constraints
from causal_tasks.priors.prior import Prior
from causal_tasks.runtime.compilation import compiled_in_place, index
from causal_tasks.search.family_table import (
    PROMISING,
    Arrays,
    FamilyTable,
    candidates_of,
    evidence_of,
    is_full,
    parents_of,
    toggled,
)
from causal_tasks.search.order_search import FAMILIES, LEAST_GAIN, ORDER, PLACES, is_allowed, move_to


def boss(dataset: Dataset, prior: Prior | None, parameters: BossParameters, context: Context) -> Result:
    """Best order score search (Andrews et al., 2023)."""
    constraints = Constraints(prior, dataset.names)
    streams = [context.stream("boss", str(start)) for start in range(parameters.starts(len(dataset.names)))]
    if parameters.reference:
        from causal_tasks.methods.score_based.references import reference_boss

        found = reference_boss(dataset, parameters, constraints, streams)
    else:
        found = context.services.workers.map(partial(_climbed, shared_table(parameters, context), constraints), streams)
    # Rounded, so that the first of equivalent graphs wins.
    _, graph = max(found, key=lambda each: round(each[0], 5))
    return Result(constraints.class_of(Graph(dataset.names, constraints.pairs(graph))))


def _climbed(table: FamilyTable, constraints: Constraints, rng: np.random.Generator) -> tuple[float, np.ndarray]:
    """The score and the adjacency matrix of a local optimum, from a random order."""
    order = rng.permutation(len(constraints.names))
    order = np.array(constraints.ordered(order.tolist())) if constraints else order
    state, least = np.array([order, np.argsort(order), order]), table.numbers(constraints.required)
    rules = np.ascontiguousarray((constraints.required * 1 - constraints.forbidden).T, np.int8)
    while table.run(_reinsert_each, state, rules, least, rng.permutation(state[ORDER])):
        pass
    return float(table.arrays.evidence[state[FAMILIES]].sum()), table.graph(state[FAMILIES])


@compiled_in_place
def _grown_and_shrunk(
    table: Arrays, places: np.ndarray, rules: np.ndarray, family: int, prefix: tuple[int, int, bool]
) -> int:
    """From the required parents on. By cause, `rules` has 1 for those and -1 for forbidden ones."""
    before = index(-1)
    while family != before:
        before = family
        for other in candidates_of(table, family, PROMISING):
            if is_allowed(places, other, prefix) and not rules[other]:
                family = toggled(table, family, index(other))
                break
    before = index(-1)
    while family != before:
        before = family
        for parent in parents_of(table, before):
            fewer = toggled(table, before, index(parent))
            if not rules[parent] and evidence_of(table, fewer) > evidence_of(table, family):
                family = fewer
    return family


@compiled_in_place
def _reinsert_each(table: Arrays, state: np.ndarray, rules: np.ndarray, least: np.ndarray, nodes: np.ndarray) -> bool:
    """Move each node to its best place that keeps the required edges, and say whether any moved."""
    order, places, families, has_moved = state[ORDER], state[PLACES], state[FAMILIES], False
    for node in nodes:
        families[node] = _grown_and_shrunk(table, places, rules[node], least[node], (places[node], node, node < 0))
    for node in nodes:
        start = places[node]
        best, most = start, 0.0
        for step in range(1, -2, -2):
            gain = -evidence_of(table, families[node])
            for place in range(start + step, len(order) if step > 0 else -1, step):
                other = order[place]
                if rules[other, node] > 0 or rules[node, other] > 0:
                    break
                passed = _grown_and_shrunk(table, places, rules[other], least[other], (place, node, step < 0))
                own = _grown_and_shrunk(table, places, rules[node], least[node], (place + (step > 0), node, node < 0))
                gain += evidence_of(table, passed) - evidence_of(table, families[other])
                if gain + evidence_of(table, own) > most + LEAST_GAIN:
                    best, most = place, gain + evidence_of(table, own)
        if is_full(table):
            break
        move_to(state, node, best)
        for place in range(min(start, best), max(start, best) + 1):
            other = order[place]
            families[other] = _grown_and_shrunk(table, places, rules[other], least[other], (place, other, node < 0))
        has_moved |= best != start
    return has_moved


def _compile() -> None:
    dataset = Dataset(("a", "b"), np.eye(4, 2))
    boss(dataset, None, BossParameters(restarts=1), Context(dataset, 0))


def _tag(parameters: BossParameters, dataset: Dataset) -> Tags:
    return replace(tag_score_based(parameters, dataset), is_parallel=not parameters.reference)


BOSS = Method(boss, BossParameters, tags=_tag, version=2, warm_up=_compile, handles=("constraints", "determined"))
