"""This module tests whether a graph fits better than it does with its nodes shuffled (after Eulig et al., 2025)."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from causal_tasks.data.dataset import Dataset
from causal_tasks.data.preprocessing.groups import remove_group_effects
from causal_tasks.data.preprocessing.ranks import rank_dataset
from causal_tasks.independence.graph_claims.claims import Claim
from causal_tasks.runtime.progress import Progress
from causal_tasks.scores.regression.features import Features
from causal_tasks.scores.usable_rows import fill_gaps

_MAX_CLAIMS = 500
# Misfits that differ by less than this are tied.
_TIE_TOLERANCE = 1e-9
# These keep the correlations of a constant column finite, and their matrix invertible.
_MIN_VARIANCE = 1e-12
_RIDGE = 1e-9


class PermutationResult(NamedTuple):
    """A `PermutationResult` compares a graph with its shuffled copies.

    Args:
        misfit: The graph's own misfit.
        shuffled_misfit: The median misfit of the shuffled graphs.
        p_value: The share of all graphs, including the original, that fit at least as well as it does.
    """

    misfit: float
    shuffled_misfit: float
    p_value: float


def compare_with_shuffled(
    dataset: Dataset,
    names: Sequence[str],
    claims: Sequence[Claim],
    permutations: int,
    rng: np.random.Generator,
    progress: Progress,
) -> PermutationResult:
    """Compare a graph's misfit with that of graphs whose nodes are shuffled.

    The misfit is the root mean square of the partial rank correlations that the graph says are 0.

    Args:
        dataset: The table, or the windows of a series.
        names: The names of the variables, without lags.
        claims: The graph's independences. If they are many, a sample is used.
        permutations: The number of shuffled graphs.
        rng: The generator of the shuffles and of that sample.
        progress: The function to which the share of finished shuffles is reported.
    """
    correlations = _compute_rank_correlations(dataset, rng)
    sampled_claims = [claims[position] for position in rng.permutation(len(claims))[:_MAX_CLAIMS]]
    stacks = _stack_claims(sampled_claims, names)

    def compute_misfit(node_order: np.ndarray) -> float:
        squared_correlations = []
        for terms in stacks:
            columns = node_order[terms[..., 0]] + len(names) * terms[..., 1]
            # The last row of a Cholesky factor splits what the conditions leave of y into x's part and the rest.
            factors = np.linalg.cholesky(correlations[columns[:, :, None], columns[:, None]])
            explained, unexplained = factors[:, -1, -2:].T ** 2
            squared_correlations.append(explained / (explained + unexplained))
        return float(np.sqrt(np.concatenate(squared_correlations).mean()))

    misfit = compute_misfit(np.arange(len(names)))
    shuffled_misfits = np.empty(permutations)
    for number in range(permutations):
        shuffled_misfits[number] = compute_misfit(rng.permutation(len(names)))
        progress("Shuffling the graph", (number + 1) / permutations)
    as_good_count = (shuffled_misfits <= misfit + _TIE_TOLERANCE).sum()
    p_value = float((1 + as_good_count) / (1 + permutations))
    return PermutationResult(misfit, float(np.median(shuffled_misfits)), p_value)


def _stack_claims(claims: Sequence[Claim], names: Sequence[str]) -> list[np.ndarray]:
    """Return an array for each size of conditioning set, so that the claims of one size are computed together.

    An array's axes are the claim, the term (the conditions, x and then y), and the term's variable and lag.
    """
    positions = {name: position for position, name in enumerate(names)}
    by_size = defaultdict(list)
    for claim in claims:
        terms = [*claim.given, (claim.x, claim.lag), (claim.y, 0)]
        by_size[len(claim.given)].append([(positions[name], lag) for name, lag in terms])
    return [np.array(stack) for stack in by_size.values()]


def _compute_rank_correlations(dataset: Dataset, rng: np.random.Generator) -> np.ndarray:
    """Return the rank correlations of the columns within groups.

    A categorical column counts by the weighted sum of its indicators that correlates most with the other columns.
    """
    dataset = remove_group_effects(dataset)
    features = Features(rank_dataset(dataset), with_hinges=False)
    if dataset.design.gaps is not None:
        fill_gaps(features, dataset.design.gaps, rng)
    feature_covariance = features.covariance
    weights = np.zeros((len(features.values), len(dataset.names)))
    for column, own_features in enumerate(features.linear):
        own_precision = np.linalg.pinv(feature_covariance[np.ix_(own_features, own_features)], hermitian=True)
        cross_covariance = np.delete(feature_covariance[own_features], own_features, axis=1)
        eigenvalues, eigenvectors = np.linalg.eig(own_precision @ cross_covariance @ cross_covariance.T)
        weights[own_features, column] = eigenvectors[:, eigenvalues.real.argmax()].real
    covariance = weights.T @ feature_covariance @ weights
    spreads = np.sqrt(np.maximum(covariance.diagonal(), _MIN_VARIANCE))
    return np.asarray(covariance / np.outer(spreads, spreads) + _RIDGE * np.eye(len(spreads)))
