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
    compute_evidence,
    compute_mean_product,
    compute_weighted_sum,
    select_features,
)
from causal_tasks.scores.regression.tails import make_tails, update_tail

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
    features: np.ndarray, covariance: np.ndarray, used: np.ndarray, first_weights: np.ndarray, price: float
) -> tuple[np.ndarray, np.ndarray, float]:
    """Fit the curve and the weights of the index by turns.

    Args:
        features: All features, one in each row.
        covariance: The covariance matrix of all features.
        used: The numbers of the features in the index, and last that of the standardised target.
        first_weights: The weights to start from.
        price: The cost of a parameter, in nats.

    Returns:
        The best weights, their curve, and the number of parameters. That number is 0 if no bend pays its price.
    """
    inputs = used[:-1]
    target = features[used[-1]]
    rows = len(target)
    tails = make_tails(covariance, used, rows, _KNOT_COUNT)
    weights = first_weights.copy()
    best_evidence = -math.inf
    best_fit = (first_weights, make_straight_line(), 0.0)
    for step in range(1, _MAX_STEPS + 1):
        index = compute_weighted_sum(features, inputs, weights)
        deviation = math.sqrt(max(compute_mean_product(index, index), MIN_VARIANCE))
        index *= 1 / deviation
        weights *= 1 / deviation
        segments = _count_knots_below(index)
        sums = _sum_beyond_knots(index, target, segments)
        curve, parameters, variance = _fit_curve(sums, rows, float(len(inputs)), price)
        if parameters == len(inputs):
            break
        log_evidence = compute_evidence(variance, parameters, rows, price)
        gain = log_evidence - best_evidence
        if gain > 0:
            best_evidence = log_evidence
            best_fit = (weights.copy(), curve, parameters)
        if gain < _MIN_GAIN or len(inputs) == 1 or step == _MAX_STEPS:
            break
        for knot in range(1, _KNOT_COUNT + 1):
            if curve[knot]:
                update_tail(tails, features, segments, knot, sums[knot, _ROWS])
        _update_weights(weights, tails.sums, sums, curve)
    return best_fit


@compile_kernel
def subtract_curve(target: np.ndarray, index: np.ndarray, curve: np.ndarray) -> np.ndarray:
    """Return, for each data row, the target less the curve of the index."""
    residual = np.empty(len(index))
    for i in range(len(index)):
        residual[i] = target[i] - curve[-1] - curve[0] * index[i]
    for knot in range(1, _KNOT_COUNT + 1):
        change = curve[knot]
        if change:
            position = _locate_knot(knot)
            for i in range(len(index)):
                residual[i] -= change * max(index[i] - position, 0.0)
    return residual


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
def _fit_curve(sums: np.ndarray, rows: int, parameters: float, price: float) -> tuple[np.ndarray, float, float]:
    """Choose knots by forward selection. Return the curve, the new count of parameters, and the residual variance.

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
    coefficients, total_parameters, variance = select_features(
        matrix, np.arange(len(matrix)), 1, parameters, rows, price
    )
    curve = np.zeros(_KNOT_COUNT + 2)
    for knot in range(_KNOT_COUNT + 1):
        curve[knot] = coefficients[knot]
        curve[-1] -= coefficients[knot] * means[knot]
    return curve, total_parameters, variance


@compile_kernel
def _sum_beyond_knots(index: np.ndarray, target: np.ndarray, segments: np.ndarray) -> np.ndarray:
    """Return the five sums over the data rows beyond each knot, with a row for each knot."""
    sums = np.zeros((_KNOT_COUNT + 1, _SUM_COUNT))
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
def _update_weights(weights: np.ndarray, tail_sums: np.ndarray, sums: np.ndarray, curve: np.ndarray) -> None:
    """Take a Gauss-Newton step for the weights, in place, with the curve's heights free to follow.

    The curve's derivative by a weight is its slope times that input. The slope changes only at the knots, so all that
    the step needs follows from the sums over their tails, which must be up to date.
    """
    rows = int(sums[0, _ROWS])
    knots = np.empty(_KNOT_COUNT + 1, np.int64)
    knot_count = 0
    for knot in range(_KNOT_COUNT + 1):
        if curve[knot]:
            knots[knot_count] = knot
            knot_count += 1
    # The regressors are a constant, the hinges in use, and the curve's derivative by each weight. The residual follows.
    first_derivative = 1 + knot_count
    size = first_derivative + len(weights)

    # Only the lower triangle is summed. The residual is already orthogonal to the constant and the hinges.
    matrix = np.zeros((size + 1, size + 1))
    matrix[0, 0] = rows
    for later in range(knot_count):
        matrix[1 + later, 0] = _sum_hinge(sums, knots[later])
        for earlier in range(later + 1):
            matrix[1 + later, 1 + earlier] = _sum_hinge_product(sums, knots[earlier], knots[later])
    used_knots = knots[:knot_count]
    for feature in range(len(weights)):
        row = first_derivative + feature
        matrix[size, row] = _sum_derivative_products(matrix[row], feature, weights, tail_sums, curve, used_knots)

    for row in range(size + 1):
        for column in range(row + 1):
            matrix[row, column] = matrix[column, row] = matrix[row, column] / rows
        matrix[row, row] *= 1 + _DAMPING
    step = select_features(matrix, np.arange(size + 1), size, 0.0, rows, math.inf)[0]
    for offset in range(len(weights)):
        weights[offset] += step[first_derivative + offset]


@compile_in_place_kernel
def _sum_derivative_products(
    products: np.ndarray, feature: int, weights: np.ndarray, tail_sums: np.ndarray, curve: np.ndarray, knots: np.ndarray
) -> float:
    """Add to `products` the inner products of one weight's derivative with each regressor of `_update_weights`.

    Args:
        products: The derivative's row of the lower triangle.
        feature: The position of its weight.
        weights: The weights of the index.
        tail_sums: For each knot, the sums of products of the inputs, the target and 1 over the data rows beyond it.
        curve: The curve.
        knots: The knots that the curve uses, in increasing order.

    Returns:
        The derivative's inner product with the residual.
    """
    first_derivative = 1 + len(knots)
    with_residual = 0.0
    slope = 0.0
    for later in range(len(knots)):
        tail = tail_sums[knots[later], feature]
        with_target = tail[-2]
        with_constant = tail[-1]
        with_index = compute_mean_product(weights, tail) * len(weights)
        change = curve[knots[later]]
        products[0] += change * with_constant
        with_residual += change * with_target
        change_in_square = change * (2 * slope + change)
        add_multiple(products[first_derivative : first_derivative + feature + 1], change_in_square, tail)
        slope += change
        # In this tail the knot's own hinge meets the whole slope so far, and each earlier hinge meets the change in it.
        for earlier in range(later + 1):
            factor = slope if earlier == later else change
            products[1 + earlier] += factor * (with_index - _locate_knot(knots[earlier]) * with_constant)
    with_residual -= curve[-1] * products[0]
    for offset in range(len(knots)):
        with_residual -= curve[knots[offset]] * products[1 + offset]
    return with_residual
