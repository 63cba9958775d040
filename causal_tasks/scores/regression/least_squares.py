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
def _sweep(matrix: np.ndarray, pivot: int) -> None:
    """Regress everything else in a covariance matrix on one more feature, in place, unless that adds nothing.

    In the last column, the rows swept so far then hold the target's coefficients, and the last row its variance.
    """
    variance = matrix[pivot, pivot]
    if variance > MIN_VARIANCE:
        for row in range(len(matrix)):
            if row != pivot:
                factor = matrix[row, pivot] / variance
                for column in range(len(matrix)):
                    matrix[row, column] -= factor * matrix[pivot, column]
    for column in range(len(matrix)):
        matrix[pivot, column] = matrix[pivot, column] / variance if variance > MIN_VARIANCE else 0.0


@compile_kernel
def select_features(
    matrix: np.ndarray, forced: int, parameters: float, rows: int, price: float
) -> tuple[np.ndarray, float]:
    """Regress the last feature on the first few, and on each other one that raises the evidence, best first.

    Args:
        matrix: The covariance matrix of the features and then the target. It is overwritten.
        forced: The number of leading features that are always used.
        parameters: The number of parameters counted so far, including those of the forced features.
        rows: The number of data rows.
        price: The cost of a parameter. At infinity only the forced features are used.

    Returns:
        Each feature's coefficient, and the new count of parameters. A selected feature counts as more than one
        parameter, since it was chosen from among several.
    """
    target = len(matrix) - 1
    is_chosen = np.zeros(target, np.bool_)
    for feature in range(forced):
        _sweep(matrix, feature)
        is_chosen[feature] = True
    parameters_per_choice = 1 + math.log(max(target - forced, 1)) / math.log(rows)
    for _ in range(_MAX_SELECTED):
        best_feature = -1
        best_explained = 0.0
        for feature in range(forced, target):
            if not is_chosen[feature] and matrix[feature, feature] > _MIN_SELECTABLE_VARIANCE:
                explained = matrix[feature, target] ** 2 / matrix[feature, feature]
                if explained > best_explained:
                    best_feature = feature
                    best_explained = explained
        if best_feature < 0:
            break
        variance = matrix[target, target]
        evidence_with = compute_evidence(variance - best_explained, parameters + parameters_per_choice, rows, price)
        if evidence_with <= compute_evidence(variance, parameters, rows, price):
            break
        _sweep(matrix, best_feature)
        is_chosen[best_feature] = True
        parameters += parameters_per_choice
    coefficients = np.zeros(target)
    for feature in range(target):
        if is_chosen[feature]:
            coefficients[feature] = matrix[feature, target]
    return coefficients, parameters


@compile_kernel
def compute_mean_product(first: np.ndarray, second: np.ndarray) -> float:
    """Return the mean of the elementwise product of two vectors."""
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total / len(first)


@compile_in_place_kernel
def add_products(totals: np.ndarray, vector: np.ndarray, others: np.ndarray, count: int) -> None:
    """Add to each of the first `count` totals the inner product of a vector with that row of `others`."""
    # Four products are made at once, so that the vector is read less often.
    grouped_count = count - count % 4
    for row in range(0, grouped_count, 4):
        first = second = third = fourth = 0.0
        for i in range(len(vector)):
            first += vector[i] * others[row, i]
            second += vector[i] * others[row + 1, i]
            third += vector[i] * others[row + 2, i]
            fourth += vector[i] * others[row + 3, i]
        totals[row] += first
        totals[row + 1] += second
        totals[row + 2] += third
        totals[row + 3] += fourth
    for row in range(grouped_count, count):
        total = 0.0
        for i in range(len(vector)):
            total += vector[i] * others[row, i]
        totals[row] += total


@compile_kernel
def add_multiple(total: np.ndarray, factor: float, feature: np.ndarray) -> None:
    """Add `factor * feature` to `total`, in place."""
    for i in range(len(total)):
        total[i] += factor * feature[i]


@compile_kernel
def compute_weighted_sum(features: np.ndarray, used: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the weighted sum of the features that `used` numbers. Those beyond the last weight are left out."""
    total = np.zeros(features.shape[1])
    for position in range(min(len(used), len(weights))):
        if weights[position]:
            add_multiple(total, weights[position], features[used[position]])
    return total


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
