"""This module holds compiled stepwise regression on a covariance matrix."""

import math

import numpy as np

from causal_tasks.runtime.compilation import compile_kernel
from causal_tasks.scores.regression.least_squares import compute_evidence

# Forward selection accepts a loss of this many nats, in the hope of a later gain.
_MAX_LOSS = 1.5
# It adds at most this many features, and at most one for each few rows.
_MAX_FEATURES = 40
_MIN_ROWS_PER_FEATURE = 4
# A feature with less residual variance than this is determined by the others.
_MIN_VARIANCE = 1e-9


@compile_kernel
def select_features(
    covariance: np.ndarray,
    target: int,
    forced: np.ndarray,
    handicaps: np.ndarray,
    owners: np.ndarray,
    entry_costs: np.ndarray,
    rows: int,
    price: float,
) -> tuple[float, np.ndarray, np.ndarray]:
    """Choose a target's regressors by forward and then backward selection. All costs are in nats.

    Args:
        covariance: The covariance matrix of the standardised features, of which the target is one.
        target: The feature to predict.
        forced: The features that are always in the model.
        handicaps: The extra cost of each feature. An infinite one keeps the feature from being chosen.
        owners: The column that each feature belongs to.
        entry_costs: The cost of using any of a column's features, which is paid once.
        rows: The number of rows that the evidence counts.
        price: The cost of each feature in the model.

    Returns:
        The evidence, the chosen features, and the nats that each feature gains, or would gain, given the rest.
    """
    chosen, owner_counts = _select_forwards(covariance, target, forced, handicaps, owners, entry_costs, rows, price)
    count = len(chosen)
    chosen_gains = _compute_chosen_gains(covariance, chosen, target, rows)
    while count > len(forced):
        kept = chosen[:count]
        # Dropping the only feature of a column saves the column's entry cost too.
        entry_savings = np.where(owner_counts[owners[kept]] == 1, entry_costs[owners[kept]], 0.0)
        net_gains = chosen_gains - price - handicaps[kept] - entry_savings
        worst = len(forced) + np.argmin(net_gains[len(forced) :])
        if net_gains[worst] >= 0:
            break
        owner_counts[owners[chosen[worst]]] -= 1
        count -= 1
        chosen[worst] = chosen[count]
        chosen_gains = _compute_chosen_gains(covariance, chosen[:count], target, rows)
    chosen = chosen[:count]

    variances = np.diag(covariance).copy()
    target_covariances = covariance[target].copy()
    factor = np.empty((count, len(covariance)))
    for step in range(count):
        _regress_out(covariance, factor, step, chosen[step], target, variances, target_covariances)
    gains = np.empty(len(covariance))
    for feature in range(len(covariance)):
        gains[feature] = _compute_gain(target_covariances[feature], variances[feature], variances[target], rows)
    gains[chosen] = chosen_gains

    bic = compute_evidence(max(variances[target], _MIN_VARIANCE), float(count), rows, price)
    extra_costs = handicaps[chosen].sum() + entry_costs[owner_counts > 0].sum()
    return bic - extra_costs, chosen, gains


@compile_kernel
def _select_forwards(
    covariance: np.ndarray,
    target: int,
    forced: np.ndarray,
    handicaps: np.ndarray,
    owners: np.ndarray,
    entry_costs: np.ndarray,
    rows: int,
    price: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the forced features followed by those added greedily, and how many of them each column owns."""
    max_count = len(forced) + min(_MAX_FEATURES, rows // _MIN_ROWS_PER_FEATURE)
    chosen = np.empty(max_count, np.int64)
    owner_counts = np.zeros(len(entry_costs))
    factor = np.empty((max_count, len(covariance)))
    variances = np.diag(covariance).copy()
    target_covariances = covariance[target].copy()
    net_gains = np.full(len(covariance), -np.inf)
    for count in range(max_count):
        if count < len(forced):
            chosen[count] = forced[count]
        else:
            for feature in np.flatnonzero(handicaps < np.inf):
                cost = price + handicaps[feature]
                if owner_counts[owners[feature]] == 0:
                    cost += entry_costs[owners[feature]]
                gain = _compute_gain(target_covariances[feature], variances[feature], variances[target], rows)
                net_gains[feature] = gain - cost
            net_gains[chosen[:count]] = -np.inf
            if net_gains.max() < -_MAX_LOSS:
                return chosen[:count], owner_counts
            chosen[count] = np.argmax(net_gains)
        owner_counts[owners[chosen[count]]] += 1
        _regress_out(covariance, factor, count, chosen[count], target, variances, target_covariances)
    return chosen, owner_counts


@compile_kernel
def _compute_chosen_gains(covariance: np.ndarray, chosen: np.ndarray, target: int, rows: int) -> np.ndarray:
    """Return the nats that each chosen feature gains, given the others."""
    used = np.append(chosen, target)
    precision = np.linalg.inv(covariance[used][:, used] + _MIN_VARIANCE * np.eye(len(used)))
    gains = np.empty(len(chosen))
    for position in range(len(chosen)):
        gains[position] = _compute_gain(precision[position, -1], precision[position, position], precision[-1, -1], rows)
    return gains


@compile_kernel
def _compute_gain(covariance: float, first_variance: float, second_variance: float, rows: int) -> float:
    """Return the log-likelihood that the correlation r of two variables is worth: -rows / 2 * log(1 - r²)."""
    if min(first_variance, second_variance) < 10 * _MIN_VARIANCE:
        return 0.0
    unexplained = 1 - covariance**2 / (first_variance * second_variance)
    return -0.5 * rows * math.log(max(unexplained, _MIN_VARIANCE))


@compile_kernel
def _regress_out(
    covariance: np.ndarray,
    factor: np.ndarray,
    step: int,
    feature: int,
    target: int,
    variances: np.ndarray,
    target_covariances: np.ndarray,
) -> None:
    """Fill row `step` of a Cholesky factor with one more feature.

    Every feature's residual variance, and its residual covariance with the target, is updated in place.
    """
    factor[step] = covariance[feature]
    for earlier in range(step):
        for other in range(len(covariance)):
            factor[step, other] -= factor[earlier, feature] * factor[earlier, other]
    factor[step] *= variances[feature] ** -0.5 if variances[feature] > _MIN_VARIANCE else 0.0
    for other in range(len(covariance)):
        variances[other] -= factor[step, other] ** 2
        target_covariances[other] -= factor[step, other] * factor[step, target]
