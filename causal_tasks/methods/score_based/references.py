"""causal-learn's GES and BOSS."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from types import SimpleNamespace

import numpy as np
from causallearn.score.LocalScoreFunction import local_score_BIC_from_cov
from causallearn.search.PermutationBased.BOSS import better_mutation
from causallearn.search.PermutationBased.gst import GST
from causallearn.search.ScoreBased.GES import ges as causal_learn_ges

from causal_tasks.data.dataset import Dataset, standardised
from causal_tasks.graphs.algorithms.fci_rules import from_endpoints
from causal_tasks.graphs.graph import UNDIRECTED, Graph
from causal_tasks.methods.adapters.third_party import quietly
from causal_tasks.methods.score_based.parameters import ScoreParameters
from causal_tasks.priors.constraints import Constraints
from causal_tasks.scores.bdeu import Bdeu

_CERTAINTY = 100


def reference_ges(dataset: Dataset, parameters: ScoreParameters) -> Graph:
    """It takes no constraints."""
    if parameters.score == "bdeu" and len(dataset.names) == 2:
        # There causal-learn's score takes log 0, and there are only two classes to compare.
        score = Bdeu(dataset.values)
        return Graph(dataset.names, [(*dataset.names, UNDIRECTED)] * (score(0, [1]) > score(0, [])))
    with quietly():
        if parameters.score == "bdeu":
            found = causal_learn_ges(np.array(dataset.values), "local_score_BDeu")
        else:
            found = causal_learn_ges(
                standardised(dataset.values), "local_score_BIC_from_cov", parameters=_bic_settings(parameters)
            )
    return from_endpoints(dataset.names, found["G"].graph)


def reference_boss(
    dataset: Dataset, parameters: ScoreParameters, constraints: Constraints, streams: Iterable[np.random.Generator]
) -> Iterator[tuple[float, np.ndarray]]:
    """The score and the adjacency matrix that each stream's start leads to."""
    names, score = dataset.names, _local_score(dataset, parameters)
    if constraints:
        score = partial(_constrained_score, score, constraints, _CERTAINTY * dataset.rows)
    # causal-learn's own loop always starts from the columns' order. Its trees keep their scores between starts.
    trees = [GST(node, SimpleNamespace(data=dataset.values, score_nocache=score)) for node in range(len(names))]
    return (_climbed(trees, constraints, rng) for rng in streams)


def _bic_settings(parameters: ScoreParameters) -> dict[str, float]:
    """Its score is half of BIC."""
    return {"lambda_value": parameters.penalty / 2}


def _constrained_score(
    score: Callable[[int, Sequence[int]], float],
    constraints: Constraints,
    weight: float,
    child: int,
    parents: Sequence[int],
) -> float:
    """`weight` is more than any evidence, so the search neither drops a required edge nor adds a forbidden one."""
    required, forbidden = (int(each[parents, child].sum()) for each in (constraints.required, constraints.forbidden))
    return score(child, parents) + weight * (required - forbidden)


def _local_score(dataset: Dataset, parameters: ScoreParameters) -> Callable[[int, Sequence[int]], float]:
    if parameters.score == "bdeu":
        return Bdeu(dataset.values)
    # The ridge keeps the score finite where a resample has left a column constant.
    covariance = np.cov(standardised(dataset.values).T, ddof=0) + 1e-14 * np.eye(len(dataset.names))
    data, settings = (covariance, dataset.rows), _bic_settings(parameters)
    return lambda child, parents: float(local_score_BIC_from_cov(data, child, parents, settings))


def _climbed(trees: Sequence[GST], constraints: Constraints, rng: np.random.Generator) -> tuple[float, np.ndarray]:
    """The score and the adjacency matrix of a local optimum, from a random order."""
    order, before = rng.permutation(len(trees)).tolist(), -np.inf
    order = constraints.ordered(order) if constraints else order
    while True:
        parents: dict[int, list[int]] = {node: [] for node in order}
        total = sum(trees[node].trace(order[:at], parents[node]) for at, node in enumerate(order))
        moved = total > before and sum(better_mutation(node, order, trees) for node in rng.permutation(order).tolist())
        if not moved:
            return total, np.array([np.isin(range(len(trees)), parents[node]) for node in range(len(trees))]).T
        before = total
