"""This module tests whether a graph fits better than it does with its nodes shuffled (after Eulig et al., 2025)."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from causal_tasks.data.dataset import Dataset
from causal_tasks.data.preprocessing.groups import remove_group_effects
from causal_tasks.data.preprocessing.ranks import rank_dataset
from causal_tasks.independence.graph_claims.claims import Claim
from causal_tasks.independence.graph_claims.matrices import condition_on_first
from causal_tasks.runtime.compilation import compile_in_place_kernel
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
    terms, term_counts = _tabulate_terms(sampled_claims, names)
    workspace = np.empty((term_counts.max(), term_counts.max()))

    def compute_misfit(node_order: np.ndarray) -> float:
        # The columns of each lag follow those of the lag before.
        column_order = (np.arange(0, len(correlations), len(names))[:, None] + node_order).ravel()
        square_sum = _sum_squared_partial_correlations(correlations, column_order[terms], term_counts, workspace)
        return math.sqrt(square_sum / len(terms))

    misfit = compute_misfit(np.arange(len(names)))
    shuffled_misfits = np.empty(permutations)
    for number in range(permutations):
        shuffled_misfits[number] = compute_misfit(rng.permutation(len(names)))
        progress("Shuffling the graph", (number + 1) / permutations)
    as_good_count = (shuffled_misfits <= misfit + _TIE_TOLERANCE).sum()
    p_value = float((1 + as_good_count) / (1 + permutations))
    return PermutationResult(misfit, float(np.median(shuffled_misfits)), p_value)


def _tabulate_terms(claims: Sequence[Claim], names: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return a row for each claim, which starts with the columns of its conditions, x and y, and how many those are."""
    positions = {name: position for position, name in enumerate(names)}
    term_counts = np.array([len(claim.given) + 2 for claim in claims])
    columns = np.zeros((len(claims), term_counts.max()), int)
    for row, claim in zip(columns, claims, strict=True):
        terms = [*claim.given, (claim.x, claim.lag), (claim.y, 0)]
        row[: len(terms)] = [positions[name] + len(names) * lag for name, lag in terms]
    return columns, term_counts


@compile_in_place_kernel
def _sum_squared_partial_correlations(
    correlations: np.ndarray, terms: np.ndarray, term_counts: np.ndarray, workspace: np.ndarray
) -> float:
    """Return the sum, over all claims, of the squared correlation of the last two terms given the others."""
    square_sum = 0.0
    for claim, size in enumerate(term_counts):
        for row in range(size):
            for column in range(row + 1):
                workspace[row, column] = correlations[terms[claim, row], terms[claim, column]]
        x = size - 2
        y = size - 1
        condition_on_first(workspace, x, size)
        square_sum += workspace[y, x] ** 2 / (workspace[x, x] * workspace[y, y])
    return square_sum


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
