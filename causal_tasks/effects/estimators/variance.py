"""This module gives the sandwich variance of a weighted sum of residuals, for independent rows, clusters and series."""

import numpy as np

from causal_tasks.data.preprocessing.patterns.terms import make_indicators
from causal_tasks.effects.estimators.outcome_model import OutcomeModel
from causal_tasks.effects.estimators.sample import Sample
from causal_tasks.effects.estimators.terms.selection import TINY

# A row with more leverage is fitted almost exactly, so its own residual says nothing of its noise.
_MAX_LEVERAGE = 0.9
# Residuals with a higher kurtosis count as long-tailed. A normal distribution has 3.
_MAX_PLAIN_KURTOSIS = 4
# Where each row is its own cluster, the effective count is raised by this factor. The weights of a normal cause, whose
# kurtosis is 3, then count as all rows.
_NORMAL_KURTOSIS = 3


def estimate_variance(
    model: OutcomeModel, weights: np.ndarray, sampling_influence: np.ndarray | float = 0
) -> tuple[float, float]:
    """Return the variance of a weighted sum of the model's residuals, and its degrees of freedom.

    Rows get HC2 errors (MacKinnon and White, 1985), and clusters the same correction for their leverage, as in CR2
    (Bell and McCaffrey, 2002). A series gets Newey and West's (1987), and a panel of few series Driscoll and Kraay's.

    Args:
        model: The fitted model of the outcome.
        weights: The weight of each row's residual.
        sampling_influence: Each row's further influence on the estimate.
    """
    sample = model.sample
    clusters = np.arange(sample.rows) if sample.clusters is None else sample.clusters
    scaled_weights = weights * model.root_weights
    cluster_weights = np.bincount(clusters, scaled_weights**2)
    leverage = _compute_leverage(model, scaled_weights, clusters, cluster_weights)

    scores = np.bincount(clusters, weights * model.residuals) / np.sqrt(1 - np.minimum(leverage, _MAX_LEVERAGE))
    scores += np.bincount(clusters, np.broadcast_to(sampling_influence, sample.rows))
    variance = scores @ scores + _sum_autocovariances(sample, scores)

    # A cluster that is fitted almost exactly is given the mean noise of all rows.
    is_fitted_exactly = leverage > _MAX_LEVERAGE
    residual_freedom = max(sample.rows - model.basis.shape[1] - sample.fixed_terms.count, 1)
    variance += cluster_weights[is_fitted_exactly].sum() * (model.pearson_residuals**2).sum() / residual_freedom
    variance += _compute_unseen_event_variance(weights, model.residuals)

    effective_clusters = _count_effective_clusters(sample, cluster_weights, is_fitted_exactly)
    return float(variance), float(min(residual_freedom, max(effective_clusters - 1, 1)))


def _sum_autocovariances(sample: Sample, scores: np.ndarray) -> float:
    """Return what the correlation of neighbouring steps adds to the variance, under Bartlett's weights."""
    if not sample.clusters_are_steps:
        return 0.0
    width = 2 * sample.serial_lags + 1
    total = 2 * sum((1 - lag / width) * scores[lag:] @ scores[:-lag] for lag in range(1, width))
    # Given the past, the scores should be uncorrelated (Montiel Olea and Plagborg-Møller, 2021), so a negative sum is
    # noise.
    return float(max(total, 0))


def _count_effective_clusters(sample: Sample, cluster_weights: np.ndarray, is_fitted_exactly: np.ndarray) -> float:
    """Return how many rows or clusters carry the estimate.

    They are few if the cause is rare or heavy-tailed, and the standard error is then uncertain.
    """
    squared_total = cluster_weights.sum() ** 2
    total_of_squares = (cluster_weights[~is_fitted_exactly] ** 2).sum()
    count = squared_total / max(total_of_squares, np.finfo(float).tiny * squared_total, TINY)
    if len(cluster_weights) == sample.rows:
        count *= _NORMAL_KURTOSIS
    return float(count)


def _compute_leverage(
    model: OutcomeModel, scaled_weights: np.ndarray, clusters: np.ndarray, cluster_weights: np.ndarray
) -> np.ndarray:
    """Return the share of each cluster's noise, in the direction of its weights, that the fit takes up."""
    sample = model.sample
    divisors = np.maximum(cluster_weights, TINY)
    if sample.clusters is None:
        leverage = (model.basis**2).sum(axis=1)
    else:
        projections = make_indicators(clusters, scaled_weights).T @ model.basis
        leverage = (projections**2).sum(axis=1) / divisors
    if model.link != "identity":
        return np.asarray(leverage)

    # Under the identity link the basis lacks the constant and the fixed blocks, so their leverage is added.
    if sample.clusters is not None and not sample.fixed_blocks:
        return np.asarray(leverage + np.bincount(clusters, scaled_weights) ** 2 / divisors / sample.rows)
    fixed_count = sample.fixed_terms.count
    if sample.groups is not None and np.array_equal(sample.groups, clusters):
        # The mean of a cluster takes nothing from a sum whose weights add up to 0 in that cluster.
        fixed_count -= len(cluster_weights)
    return np.asarray(leverage + fixed_count / sample.rows)


def _compute_unseen_event_variance(weights: np.ndarray, residuals: np.ndarray) -> float:
    """Return the variance of one more rare event on each side of the comparison, as in Agresti and Caffo (2000).

    A small arm may have had no event at all, and then looks free of noise. Residuals without a long tail add nothing.
    """
    squares = residuals**2
    if not squares.any():
        return 0.0
    squared_event_size = max(squares @ squares / squares.sum() - _MAX_PLAIN_KURTOSIS * squares.mean(), 0)
    sides = (weights[weights > 0], weights[weights < 0])
    typical_weights = [side @ side / side.sum() for side in sides if side.size]
    return float(squared_event_size * sum(weight**2 for weight in typical_weights))
