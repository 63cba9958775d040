"""This module fits a single-index model, which is a piecewise linear curve of one weighted sum of features.

That sum is the index. A curve is an array that holds the index's coefficient, then the change of slope at each knot,
and last the intercept. Knots are numbered from 1, and number 0 stands for the index itself.
"""

import math

import numpy as np

from causal_tasks.runtime.compilation import compile_in_place_kernel, compile_kernel
from causal_tasks.scores.regression.features import MIN_ROWS_BEYOND_KNOT
from causal_tasks.scores.regression.least_squares import (
    MIN_VARIANCE,
    add_multiple,
    add_products,
    compute_evidence,
    compute_mean_product,
    compute_weighted_sum,
    select_features,
)

# The knots lie on a fixed grid, in standard deviations of the index.
_KNOT_COUNT = 21
_FIRST_KNOT = -2.5
_KNOT_SPACING = 0.25
# The fit stops after this many steps, or once a step gains fewer nats than this.
_MAX_STEPS = 8
_MIN_GAIN = 0.3
# Stretching all the weights changes next to nothing, so a Gauss-Newton system is all but singular without damping.
_DAMPING = 1e-7
# These are the sums over rows that `_fit_curve` needs.
_SUM_COUNT = 5
_ROWS, _INDEX, _INDEX_SQUARED, _TARGET, _PRODUCT = range(_SUM_COUNT)
# A Gauss-Newton step takes this many data rows at a time, so that its regressors stay in the processor's cache.
_BLOCK_ROWS = 512


@compile_kernel
def make_straight_line() -> np.ndarray:
    """Return the curve that equals the index."""
    curve = np.zeros(_KNOT_COUNT + 2)
    curve[0] = 1.0
    return curve


@compile_in_place_kernel
def is_straight(curve: np.ndarray) -> bool:
    """Return whether a curve equals the index."""
    for position in range(1, len(curve)):
        if curve[position]:
            return False
    return bool(curve[0] == 1)


@compile_kernel
def fit_single_index(
    features: np.ndarray, inputs: np.ndarray, target: np.ndarray, first_weights: np.ndarray, price: float
) -> tuple[np.ndarray, np.ndarray, float]:
    """Fit the curve and the weights of the index by turns.

    Args:
        features: All features, one in each row.
        inputs: The numbers of the features in the index.
        target: The standardised values to explain.
        first_weights: The weights to start from.
        price: The cost of a parameter, in nats.

    Returns:
        The best weights, their curve, and the number of parameters. That number is 0 if no bend pays its price.
    """
    rows = len(target)
    weights = first_weights.copy()
    best_evidence = -math.inf
    best_fit = (first_weights, make_straight_line(), 0.0)
    for step in range(1, _MAX_STEPS + 1):
        index = compute_weighted_sum(features, inputs, weights)
        deviation = math.sqrt(max(compute_mean_product(index, index), MIN_VARIANCE))
        index *= 1 / deviation
        weights *= 1 / deviation
        sums = _sum_beyond_knots(index, target)
        curve, parameters = _fit_curve(sums, rows, float(len(inputs)), price)
        if parameters == len(inputs):
            break
        residual, slope = compute_residual_and_slope(index, target, curve)
        log_evidence = compute_evidence(compute_mean_product(residual, residual), parameters, rows, price)
        gain = log_evidence - best_evidence
        if gain > 0:
            best_evidence = log_evidence
            best_fit = (weights.copy(), curve, parameters)
        if gain < _MIN_GAIN or len(inputs) == 1 or step == _MAX_STEPS:
            break
        _update_weights(weights, features, inputs, index, sums, curve, residual, slope)
    return best_fit


@compile_kernel
def compute_residual_and_slope(
    index: np.ndarray, target: np.ndarray, curve: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each data row, the target less the curve of the index, and the curve's slope there."""
    segment_slopes = np.empty(_KNOT_COUNT + 1)
    segment_intercepts = np.empty(_KNOT_COUNT + 1)
    running_slope = 0.0
    running_intercept = curve[-1]
    for knot in range(_KNOT_COUNT + 1):
        running_slope += curve[knot]
        running_intercept -= curve[knot] * _locate_knot(knot)
        segment_slopes[knot] = running_slope
        segment_intercepts[knot] = running_intercept
    residual = np.empty(len(index))
    slope = np.empty(len(index))
    segments = _count_knots_below(index)
    for i in range(len(index)):
        slope[i] = segment_slopes[segments[i]]
        residual[i] = target[i] - segment_intercepts[segments[i]] - slope[i] * index[i]
    return residual, slope


@compile_in_place_kernel
def _locate_knot(knot: int) -> float:
    """Return the position of a knot. Number 0, the index itself, acts as a hinge at 0 that every row has passed."""
    return _FIRST_KNOT + (knot - 1) * _KNOT_SPACING if knot else 0.0


@compile_kernel
def _count_knots_below(index: np.ndarray) -> np.ndarray:
    """Return the number of knots below each value, which is the number of its segment of the curve."""
    counts = np.empty(len(index), np.uint32)
    for i in range(len(index)):
        counts[i] = np.int32(min(max((index[i] - _FIRST_KNOT) / _KNOT_SPACING + 1, 0.0), _KNOT_COUNT))
    return counts


@compile_kernel
def _fit_curve(sums: np.ndarray, rows: int, parameters: float, price: float) -> tuple[np.ndarray, float]:
    """Choose knots by forward selection. Return the curve, and `parameters` plus those of its knots.

    The covariance matrix of all the hinges follows from the result of `_sum_beyond_knots`.
    """
    # The matrix covers the index, each hinge, and last the target.
    matrix = np.zeros((_KNOT_COUNT + 2, _KNOT_COUNT + 2))
    matrix[-1, -1] = 1.0
    means = np.zeros(_KNOT_COUNT + 1)
    for knot in range(_KNOT_COUNT + 1):
        count = sums[knot, _ROWS]
        if knot and min(count, rows - count) < MIN_ROWS_BEYOND_KNOT:
            continue
        means[knot] = _sum_hinge(sums, knot) / rows
        matrix[knot, -1] = matrix[-1, knot] = (sums[knot, _PRODUCT] - _locate_knot(knot) * sums[knot, _TARGET]) / rows
        for earlier in range(knot + 1):
            # A knot with too few rows was skipped, and has a variance of 0.
            if earlier == knot or matrix[earlier, earlier]:
                product = _sum_hinge_product(sums, earlier, knot)
                matrix[earlier, knot] = matrix[knot, earlier] = product / rows - means[earlier] * means[knot]
    coefficients, total_parameters = select_features(matrix, 1, parameters, rows, price)
    curve = np.zeros(_KNOT_COUNT + 2)
    for knot in range(_KNOT_COUNT + 1):
        curve[knot] = coefficients[knot]
        curve[-1] -= coefficients[knot] * means[knot]
    return curve, total_parameters


@compile_kernel
def _sum_beyond_knots(index: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return the five sums over the data rows beyond each knot, with a row for each knot."""
    sums = np.zeros((_KNOT_COUNT + 1, _SUM_COUNT))
    segments = _count_knots_below(index)
    for i in range(len(index)):
        index_value = index[i]
        target_value = target[i]
        segment = segments[i]
        sums[segment, _ROWS] += 1
        sums[segment, _INDEX] += index_value
        sums[segment, _INDEX_SQUARED] += index_value * index_value
        sums[segment, _TARGET] += target_value
        sums[segment, _PRODUCT] += index_value * target_value
    for segment in range(_KNOT_COUNT - 1, -1, -1):
        add_multiple(sums[segment], 1.0, sums[segment + 1])
    return sums


@compile_in_place_kernel
def _sum_hinge(sums: np.ndarray, knot: int) -> float:
    """Return the sum of a hinge over all data rows."""
    return float(sums[knot, _INDEX] - _locate_knot(knot) * sums[knot, _ROWS])


@compile_in_place_kernel
def _sum_hinge_product(sums: np.ndarray, earlier: int, knot: int) -> float:
    """Return the sum over all data rows of the product of two hinges. The first knot must not follow the second."""
    hinge_by_index = sums[knot, _INDEX_SQUARED] - _locate_knot(knot) * sums[knot, _INDEX]
    return float(hinge_by_index - _locate_knot(earlier) * _sum_hinge(sums, knot))


@compile_kernel
def _update_weights(
    weights: np.ndarray,
    features: np.ndarray,
    inputs: np.ndarray,
    index: np.ndarray,
    sums: np.ndarray,
    curve: np.ndarray,
    residual: np.ndarray,
    slope: np.ndarray,
) -> None:
    """Take a Gauss-Newton step for the weights, in place, with the curve's heights free to follow."""
    rows = len(index)
    knots = np.empty(_KNOT_COUNT + 1, np.int64)
    knot_count = 0
    for knot in range(_KNOT_COUNT + 1):
        if curve[knot]:
            knots[knot_count] = knot
            knot_count += 1
    # The regressors are a constant, the hinges in use, and the curve's derivative by each weight. The residual follows.
    first_derivative = 1 + knot_count
    size = first_derivative + len(inputs)

    # Only the lower triangle is summed. The part without derivatives needs no pass over the data.
    matrix = np.zeros((size + 1, size + 1))
    matrix[0, 0] = rows
    for later in range(knot_count):
        matrix[1 + later, 0] = _sum_hinge(sums, knots[later])
        for earlier in range(later + 1):
            matrix[1 + later, 1 + earlier] = _sum_hinge_product(sums, knots[earlier], knots[later])
    block = np.empty((size, _BLOCK_ROWS))
    block[0].fill(1.0)
    for start in range(0, rows, _BLOCK_ROWS):
        stop = min(start + _BLOCK_ROWS, rows)
        for offset in range(knot_count):
            _write_hinge(block[1 + offset], index[start:stop], knots[offset])
        for offset in range(len(inputs)):
            row = first_derivative + offset
            _write_product(block[row], slope[start:stop], features[inputs[offset], start:stop])
            add_products(matrix[row], block[row, : stop - start], block, row + 1)
        add_products(matrix[size], residual[start:stop], block, size)

    for row in range(size + 1):
        for column in range(row + 1):
            matrix[row, column] = matrix[column, row] = matrix[row, column] / rows
        matrix[row, row] *= 1 + _DAMPING
    step = select_features(matrix, size, 0.0, rows, math.inf)[0]
    for offset in range(len(inputs)):
        weights[offset] += step[first_derivative + offset]


@compile_in_place_kernel
def _write_hinge(hinge: np.ndarray, index: np.ndarray, knot: int) -> None:
    position = _locate_knot(knot)
    floor = 0.0 if knot else -math.inf
    for i in range(len(index)):
        hinge[i] = max(index[i] - position, floor)


@compile_in_place_kernel
def _write_product(product: np.ndarray, first: np.ndarray, second: np.ndarray) -> None:
    for i in range(len(first)):
        product[i] = first[i] * second[i]
