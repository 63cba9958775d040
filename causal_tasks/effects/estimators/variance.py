"""The sandwich variance of a weighted sum of residuals, for independent rows, clusters and series."""

import numpy as np

from causal_tasks.data.preprocessing.patterns.terms import make_indicators
from causal_tasks.effects.estimators.outcome_model import OutcomeModel

# A row with more leverage is fitted almost exactly, so its own residual says nothing of its noise.
_MAX_LEVERAGE = 0.9
# A normal distribution has 3.
_PLAIN_KURTOSIS = 4


def estimate_variance(
    model: OutcomeModel, weights: np.ndarray, sampling: np.ndarray | float = 0
) -> tuple[float, float]:
    """Return the variance and its degrees of freedom.

    Rows get HC2 errors (MacKinnon and White, 1985), and clusters the same correction for their leverage, as in CR2
    (Bell and McCaffrey, 2002). A series gets Newey and West's (1987), and a panel of few series Driscoll and Kraay's.

    Args:
        model: It has the residuals.
        weights: Of each row's residual.
        sampling: Each row's further influence on the estimate.
    """
    sample = model.sample
    clusters = np.arange(sample.rows) if sample.clusters is None else sample.clusters
    scaled = weights * model.roots
    sizes = np.bincount(clusters, scaled**2)
    leverage = _find_leverage(model, scaled, clusters, sizes)
    is_exact = leverage > _MAX_LEVERAGE
    scores = np.bincount(clusters, weights * model.residuals) / np.sqrt(1 - np.minimum(leverage, _MAX_LEVERAGE))
    scores += np.bincount(clusters, np.broadcast_to(sampling, sample.rows))
    width = 2 * sample.serial_lags + 1 if sample.clusters_are_steps else 1
    serial = 2 * sum((1 - lag / width) * scores[lag:] @ scores[:-lag] for lag in range(1, width))
    # Given the past, the scores should be uncorrelated (Montiel Olea and Plagborg-Møller, 2021),
    # so a negative sum is noise.
    variance = scores @ scores + max(serial, 0)
    freedom = max(sample.rows - model.basis.shape[1] - sample.fixed_terms.count, 1)
    variance += sizes[is_exact].sum() * ((model.residuals / model.roots) ** 2).sum() / freedom
    variance += _allow_for_unseen_events(weights, model.residuals)
    # Few rows or clusters carry the estimate if the cause is rare or heavy-tailed, and its error is then uncertain.
    effective = sizes.sum() ** 2 / max((sizes[~is_exact] ** 2).sum(), np.finfo(float).tiny * sizes.sum() ** 2, 1e-300)
    if len(sizes) == sample.rows:
        effective *= 3
    return float(variance), float(min(freedom, max(effective - 1, 1)))


def _find_leverage(model: OutcomeModel, scaled: np.ndarray, clusters: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return the share of each cluster's noise, in the direction of its weights, that the fit takes up."""
    sample = model.sample
    if sample.clusters is None:
        leverage = (model.basis**2).sum(axis=1)
    else:
        overlap = make_indicators(clusters, scaled).T @ model.basis
        leverage = (overlap**2).sum(axis=1) / np.maximum(sizes, 1e-300)
    if model.link != "identity":
        return np.asarray(leverage)
    if sample.clusters is not None and not sample.fixed:
        return np.asarray(leverage + np.bincount(clusters, scaled) ** 2 / np.maximum(sizes, 1e-300) / sample.rows)
    # The mean of a cluster takes nothing from a sum whose weights add up to 0 in that cluster.
    nested = len(sizes) if sample.groups is not None and np.array_equal(sample.groups, clusters) else 0
    return np.asarray(leverage + (sample.fixed_terms.count - nested) / sample.rows)


def _allow_for_unseen_events(weights: np.ndarray, residuals: np.ndarray) -> float:
    """Return the variance of one more rare event on each side of the comparison, as in Agresti and Caffo (2000).

    A small arm may have had no event at all, and then looks free of noise. Residuals without a long tail add nothing.
    """
    squares = residuals**2
    if not squares.any():
        return 0.0
    event = max(squares @ squares / squares.sum() - _PLAIN_KURTOSIS * squares.mean(), 0)
    sides = (side for side in (weights[weights > 0], weights[weights < 0]) if side.size)
    return float(event * sum((side @ side / side.sum()) ** 2 for side in sides))
