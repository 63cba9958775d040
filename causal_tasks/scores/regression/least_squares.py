"""This module holds the compiled pieces of regression.

Features lie in the rows of an array. Evidence is an approximate log marginal likelihood, in nats above that of a
standard normal variable. The price of a parameter is in nats too.
"""

import math

import numpy as np

from causal_tasks.runtime.compilation import compile_in_place_kernel, compile_kernel

# A smaller variance of a standardised feature is only rounding error.
MIN_VARIANCE = 1e-13
# A feature with less variance left, given others, has no partial correlation.
MIN_PARTIAL_VARIANCE = 1e-12
# This floor on the denominator of AICc's factor keeps the factor finite and positive.
MIN_SPARE_ROWS = 0.1
# Forward selection takes at most this many features, and only those with this much variance left.
_MAX_SELECTED = 12
_MIN_SELECTABLE_VARIANCE = 1e-9
# The bins of the noise's histogram are this many standard deviations wide.
_BIN_WIDTH = 0.35
# A smoothed histogram with such bins adds about this many degrees of freedom to a normal density.
_SHAPE_PARAMETERS = 4


@compile_kernel
def compute_evidence(variance: float, parameters: float, rows: int, price: float) -> float:
    """Return the BIC, in nats, of a fit with this residual variance.

    Each parameter costs `price`, times AICc's factor so that few rows cannot be fitted exactly.
    """
    aicc_factor = rows / max(rows - parameters - 2.0, MIN_SPARE_ROWS)
    return -0.5 * rows * math.log(max(variance, MIN_VARIANCE)) - price * parameters * aicc_factor


@compile_kernel
def select_features(
    covariance: np.ndarray, used: np.ndarray, forced: int, parameters: float, rows: int, price: float
) -> tuple[np.ndarray, float, float]:
    """Regress a target on its first few features, and on each other one that raises the evidence, best first.

    This is Gaussian elimination that reads only the covariances of the features that it chooses.

    Args:
        covariance: The covariance matrix of all features.
        used: The numbers of the features to choose from, and last that of the target.
        forced: The number of leading features that are always used.
        parameters: The number of parameters counted so far, including those of the forced features.
        rows: The number of data rows.
        price: The cost of a parameter.

    Returns:
        Each feature's coefficient, the new count of parameters, and the residual variance. A selected feature counts as
        more than one parameter, since it was chosen from among several.
    """
    target = len(used) - 1
    # These hold each feature's variance, and its covariance with the target, given the features chosen so far.
    variances = np.empty(len(used))
    with_target = np.empty(len(used))
    for feature in range(len(used)):
        variances[feature] = covariance[used[feature], used[feature]]
        with_target[feature] = covariance[used[target], used[feature]]
    # Row k holds each feature's covariance with the k-th chosen one, given those chosen before it.
    partials = np.empty((forced + _MAX_SELECTED, len(used)))
    chosen = np.empty(len(partials), np.int64)
    count = 0
    parameters_per_choice = 1 + math.log(max(target - forced, 1)) / math.log(rows)
    for step in range(len(partials)):
        pivot = step
        if step >= forced:
            pivot, explained = _find_best_feature(variances, with_target, forced)
            variance = variances[target]
            evidence_with = compute_evidence(variance - explained, parameters + parameters_per_choice, rows, price)
            if pivot < 0 or evidence_with <= compute_evidence(variance, parameters, rows, price):
                break
            parameters += parameters_per_choice
        if variances[pivot] > MIN_VARIANCE:
            chosen[count] = pivot
            count += 1
            _eliminate(covariance[used[pivot]], used, chosen[:count], partials, variances, with_target)

    coefficients = np.zeros(target)
    for step in range(count - 1, -1, -1):
        remainder = partials[step, target]
        for later in chosen[step + 1 : count]:
            remainder -= partials[step, later] * coefficients[later]
        coefficients[chosen[step]] = remainder / partials[step, chosen[step]]
    return coefficients, parameters, variances[target]


@compile_in_place_kernel
def _find_best_feature(variances: np.ndarray, with_target: np.ndarray, start: int) -> tuple[int, float]:
    """Return the feature from `start` on that explains most of the target, or -1 if none can, and how much that is."""
    best_feature = -1
    best_explained = 0.0
    for feature in range(start, len(variances) - 1):
        if variances[feature] > _MIN_SELECTABLE_VARIANCE:
            explained = with_target[feature] ** 2 / variances[feature]
            if explained > best_explained:
                best_feature = feature
                best_explained = explained
    return best_feature, best_explained


@compile_in_place_kernel
def _eliminate(
    covariances: np.ndarray,
    used: np.ndarray,
    chosen: np.ndarray,
    partials: np.ndarray,
    variances: np.ndarray,
    with_target: np.ndarray,
) -> None:
    """Bring the arrays of `select_features` up to date with the last chosen feature, which has these covariances."""
    pivot = chosen[-1]
    partial = partials[len(chosen) - 1]
    for feature in range(len(used)):
        partial[feature] = covariances[used[feature]]
    for step in range(len(chosen) - 1):
        add_multiple(partial, -partials[step, pivot] / partials[step, chosen[step]], partials[step])
    partial[pivot] = variances[pivot]
    add_multiple(with_target, -partial[-1] / partial[pivot], partial)
    for feature in range(len(used)):
        variances[feature] -= partial[feature] ** 2 / partial[pivot]
    variances[pivot] = 0.0


@compile_in_place_kernel
def compute_mean_product(first: np.ndarray, second: np.ndarray) -> float:
    """Return the mean of the elementwise product of two vectors."""
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total / len(first)


@compile_in_place_kernel
def add_multiple(total: np.ndarray, factor: float, feature: np.ndarray) -> None:
    """Add `factor * feature` to `total`, in place."""
    for i in range(len(total)):
        total[i] += factor * feature[i]


@compile_kernel
def compute_weighted_sum(features: np.ndarray, used: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the weighted sum of the features that `used` numbers. Those beyond the last weight are left out."""
    total = np.zeros(features.shape[1])
    # Four features are added at once, so that the total is written less often.
    group = np.empty(4, np.int64)
    count = 0
    for position in range(min(len(used), len(weights))):
        if weights[position]:
            group[count] = position
            count += 1
        if count == len(group):
            _add_four_features(total, features, used, weights, group)
            count = 0
    for position in group[:count]:
        add_multiple(total, weights[position], features[used[position]])
    return total


@compile_in_place_kernel
def _add_four_features(
    total: np.ndarray, features: np.ndarray, used: np.ndarray, weights: np.ndarray, positions: np.ndarray
) -> None:
    """Add to `total` the terms of `compute_weighted_sum` at four positions."""
    a, b, c, d = positions
    factors = (weights[a], weights[b], weights[c], weights[d])
    terms = (features[used[a]], features[used[b]], features[used[c]], features[used[d]])
    for i in range(len(total)):
        first_half = factors[0] * terms[0][i] + factors[1] * terms[1][i]
        second_half = factors[2] * terms[2][i] + factors[3] * terms[3][i]
        total[i] += first_half + second_half


@compile_kernel
def compute_shape_evidence(residual: np.ndarray, price: float) -> float:
    """Return what a free noise density gains over a normal one after paying its price, or 0 if it loses.

    The gain comes from the entropy of a linearly binned histogram. Without it, linear effects with non-Gaussian noise
    come out backwards, since their regression is curved in that direction.
    """
    rows = len(residual)
    scale = 1 / (_BIN_WIDTH * math.sqrt(max(compute_mean_product(residual, residual), MIN_VARIANCE)))
    # No value lies further from 0 than the root of the sum of all squares.
    middle_bin = int(math.sqrt(rows) / _BIN_WIDTH) + 2
    # Finding the bins in a loop of its own lets that loop use vector instructions.
    lower_bins = np.empty(rows, np.uint32)
    upper_shares = np.empty(rows)
    for i in range(rows):
        position = residual[i] * scale + middle_bin
        lower_bin = np.int32(position)
        lower_bins[i] = lower_bin
        upper_shares[i] = position - lower_bin
    # Each value counts for its lower bin, which then passes a share of it on to the next.
    counts = np.zeros(2 * middle_bin + 2)
    passed_on = np.zeros(len(counts))
    for i in range(rows):
        counts[lower_bins[i]] += 1
        passed_on[lower_bins[i]] += upper_shares[i]
    for lower in range(len(counts) - 1):
        counts[lower] -= passed_on[lower]
        counts[lower + 1] += passed_on[lower]
    # Linear binning adds a sixth of a bin's squared width to the variance.
    gain = 0.5 * rows * math.log(2 * math.pi * math.e * (1 + _BIN_WIDTH**2 / 6))
    for count in counts:
        if count > 0:
            gain += count * math.log(count / (rows * _BIN_WIDTH))
    return max(gain - _SHAPE_PARAMETERS * price, 0.0)
