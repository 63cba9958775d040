"""This module runs causal-learn's own GES and BOSS, for `reference: true`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from types import SimpleNamespace

import numpy as np
from causallearn.score.LocalScoreFunction import local_score_BIC_from_cov
from causallearn.search.PermutationBased.BOSS import better_mutation
from causallearn.search.PermutationBased.gst import GST
from causallearn.search.ScoreBased.GES import ges as causal_learn_ges

from causal_tasks.data.dataset import Dataset, standardise
from causal_tasks.graphs.algorithms.fci_rules import convert_endpoint_matrix
from causal_tasks.graphs.graph import UNDIRECTED, Graph
from causal_tasks.methods.adapters.third_party import silence_output
from causal_tasks.methods.score_based.parameters import ScoreParameters
from causal_tasks.priors.constraints import Constraints
from causal_tasks.scores.bdeu import BdeuScore
from causal_tasks.scores.bic import BicScore

# A constraint has this log weight for each row, which is more than any edge can gain or lose.
_CONSTRAINT_WEIGHT = 100

# causal-learn's trees call such a function with a node and a list of its parents. Higher is better.
_ScoreFunction = Callable[[int, Sequence[int]], float]


def run_reference_ges(dataset: Dataset, parameters: ScoreParameters) -> Graph:
    """Return the equivalence class that causal-learn's GES finds. That search takes no constraints."""
    if parameters.score == "bdeu" and len(dataset.names) == 2:
        # With two columns causal-learn's score takes the log of 0, and there are only two classes to compare.
        score = BdeuScore(dataset.values)
        edges = [(*dataset.names, UNDIRECTED)] if score(0, [1]) > score(0, []) else []
        return Graph(dataset.names, edges)
    with silence_output():
        if parameters.score == "bdeu":
            output = causal_learn_ges(np.array(dataset.values), "local_score_BDeu")
        else:
            values = standardise(dataset.values)
            output = causal_learn_ges(values, "local_score_BIC_from_cov", parameters=_make_bic_settings(parameters))
    return convert_endpoint_matrix(dataset.names, output["G"].graph)


def run_reference_boss(
    dataset: Dataset, parameters: ScoreParameters, constraints: Constraints, streams: Iterable[np.random.Generator]
) -> Iterator[tuple[float, np.ndarray]]:
    """Return the score and the adjacency matrix that causal-learn's BOSS reaches from each stream's random order.

    causal-learn's own loop always starts from the order of the columns, so only its trees and its moves are used.
    """
    score = _make_score_function(dataset, parameters)
    if constraints:
        score = partial(_score_with_constraints, score, constraints, _CONSTRAINT_WEIGHT * dataset.rows)
    scorer = SimpleNamespace(data=dataset.values, score_nocache=score)
    # The grow-shrink trees keep their scores between starts.
    trees = [GST(node, scorer) for node in range(len(dataset.names))]
    return (_climb_from_random_order(trees, constraints, rng) for rng in streams)


def _make_bic_settings(parameters: ScoreParameters) -> dict[str, float]:
    """Return the settings of causal-learn's score, which is half of BIC."""
    return {"lambda_value": parameters.penalty / 2}


def _make_score_function(dataset: Dataset, parameters: ScoreParameters) -> _ScoreFunction:
    if parameters.score == "bdeu":
        bdeu = BdeuScore(dataset.values)
        return lambda node, parents: bdeu.fit_family(node, parents).log_likelihood
    statistics = (BicScore(dataset).covariance, dataset.rows)
    settings = _make_bic_settings(parameters)
    return lambda node, parents: float(local_score_BIC_from_cov(statistics, node, parents, settings))


def _score_with_constraints(
    score: _ScoreFunction, constraints: Constraints, weight: float, node: int, parents: Sequence[int]
) -> float:
    """Return a family's score, plus `weight` for each required parent and less it for each forbidden one."""
    required_count = int(constraints.required[parents, node].sum())
    forbidden_count = int(constraints.forbidden[parents, node].sum())
    return score(node, parents) + weight * (required_count - forbidden_count)


def _climb_from_random_order(
    trees: Sequence[GST], constraints: Constraints, rng: np.random.Generator
) -> tuple[float, np.ndarray]:
    """Return the score of a local optimum, and its adjacency matrix with causes in rows."""
    order = rng.permutation(len(trees)).tolist()
    if constraints:
        order = constraints.sort_columns(order)
    previous_score = -np.inf
    while True:
        score, adjacency = _score_order(trees, order)
        has_improved = score > previous_score
        if not has_improved:
            return score, adjacency
        # Each call moves one node within `order`, and says whether it did.
        moves = [better_mutation(node, order, trees) for node in rng.permutation(order).tolist()]
        if not any(moves):
            return score, adjacency
        previous_score = score


def _score_order(trees: Sequence[GST], order: list[int]) -> tuple[float, np.ndarray]:
    """Return the score of the DAG that the trees choose for an order, and its adjacency matrix."""
    score = 0.0
    adjacency = np.zeros((len(order), len(order)), bool)
    for place, node in enumerate(order):
        parents: list[int] = []
        score += trees[node].trace(order[:place], parents)
        adjacency[parents, node] = True
    return score, adjacency
