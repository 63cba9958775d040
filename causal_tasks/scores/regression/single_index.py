"""Fitting a piecewise linear curve of one weighted sum of features, the index.

A curve is an array: the index's coefficient, each knot's change of slope, and the intercept.
"""

import math

import numpy as np

from causal_tasks.runtime.compilation import compiled
from causal_tasks.scores.regression.features import ROWS_BEYOND_A_KNOT
from causal_tasks.scores.regression.least_squares import (
    LEAST_VARIANCE,
    add_multiple,
    evidence,
    mean_product,
    select,
    weighted_sum,
)

# In standard deviations of the index.
_KNOTS, _FIRST_KNOT, _KNOT_STEP = 21, -2.5, 0.25
_MOST_STEPS, _LEAST_GAIN = 8, 0.3


@compiled
def straight_line() -> np.ndarray:
    curve = np.zeros(_KNOTS + 2)
    curve[0] = 1.0
    return curve


@compiled
def fit_ridge(
    features: np.ndarray, inputs: np.ndarray, target: np.ndarray, start: np.ndarray, price: float
) -> tuple[np.ndarray, np.ndarray, float]:
    """Fit the curve and turn the weights by turns. Returns the best of both and their parameters, 0 if straight."""
    rows, weights = len(target), start.copy()
    most, best = -math.inf, (start, straight_line(), 0.0)
    for _ in range(_MOST_STEPS):
        index = weighted_sum(features, inputs, weights)
        spread = math.sqrt(max(mean_product(index, index), LEAST_VARIANCE))
        index *= 1 / spread
        weights *= 1 / spread
        curve, parameters = _fit_curve(index, target, float(len(inputs)), price)
        if parameters == len(inputs):
            break
        residual, slope = residual_and_slope(index, target, curve)
        found = evidence(mean_product(residual, residual), parameters, rows, price)
        gain = found - most
        if gain > 0:
            most, best = found, (weights.copy(), curve, parameters)
        if gain < _LEAST_GAIN or len(inputs) == 1:
            break
        _turn(weights, features, inputs, index, curve, residual, slope)
    return best


@compiled
def residual_and_slope(index: np.ndarray, target: np.ndarray, curve: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    slopes, intercepts = np.empty(_KNOTS + 1), np.empty(_KNOTS + 1)
    rise, intercept = 0.0, curve[-1]
    for number in range(_KNOTS + 1):
        rise += curve[number]
        intercept -= curve[number] * _knot(number)
        slopes[number], intercepts[number] = rise, intercept
    residual, slope = np.empty(len(index)), np.empty(len(index))
    for i in range(len(index)):
        passed = _knots_passed(index[i])
        slope[i] = slopes[passed]
        residual[i] = target[i] - intercepts[passed] - slope[i] * index[i]
    return residual, slope


@compiled
def _knot(number: int) -> float:
    """Number 0 stands for the index itself: a hinge at 0 that every row has passed."""
    return _FIRST_KNOT + (number - 1) * _KNOT_STEP if number else 0.0


@compiled
def _knots_passed(value: float) -> int:
    return int(min(max((value - _FIRST_KNOT) / _KNOT_STEP + 1, 0.0), _KNOTS))


@compiled
def _fit_curve(index: np.ndarray, target: np.ndarray, spent: float, price: float) -> tuple[np.ndarray, float]:
    """The covariance of all the hinges follows from five sums over the rows beyond each knot."""
    rows, sums = len(index), np.zeros((_KNOTS + 1, 5))
    for i in range(rows):
        u, y, passed = index[i], target[i], _knots_passed(index[i])
        sums[passed, 0] += 1
        sums[passed, 1] += u
        sums[passed, 2] += u * u
        sums[passed, 3] += y
        sums[passed, 4] += u * y
    for passed in range(_KNOTS - 1, -1, -1):
        add_multiple(sums[passed], 1.0, sums[passed + 1])
    matrix, means = np.zeros((_KNOTS + 2, _KNOTS + 2)), np.zeros(_KNOTS + 1)
    matrix[-1, -1] = 1.0
    for b in range(_KNOTS + 1):
        count, u, uu, y, uy = sums[b, 0], sums[b, 1], sums[b, 2], sums[b, 3], sums[b, 4]
        if b and min(count, rows - count) < ROWS_BEYOND_A_KNOT:
            continue
        means[b] = (u - _knot(b) * count) / rows
        matrix[b, -1] = matrix[-1, b] = (uy - _knot(b) * y) / rows
        for a in range(b + 1):
            if a == b or matrix[a, a]:
                product = uu - (_knot(a) + _knot(b)) * u + _knot(a) * _knot(b) * count
                matrix[a, b] = matrix[b, a] = product / rows - means[a] * means[b]
    coefficients, parameters = select(matrix, 1, spent, rows, price)
    curve = np.zeros(_KNOTS + 2)
    for number in range(_KNOTS + 1):
        curve[number] = coefficients[number]
        curve[-1] -= coefficients[number] * means[number]
    return curve, parameters


@compiled
def _turn(
    weights: np.ndarray,
    features: np.ndarray,
    inputs: np.ndarray,
    index: np.ndarray,
    curve: np.ndarray,
    residual: np.ndarray,
    slope: np.ndarray,
) -> None:
    """A Gauss-Newton step for the weights, with the curve's heights free to follow."""
    rows, size = len(index), 1
    design = np.empty((len(inputs) + len(curve), rows))
    design[0].fill(1.0)
    for number in range(_KNOTS + 1):
        if curve[number]:
            knot, floor = _knot(number), 0.0 if number else -math.inf
            for i in range(rows):
                design[size, i] = max(index[i] - knot, floor)
            size += 1
    first = size
    for feature in inputs:
        for i in range(rows):
            design[size, i] = slope[i] * features[feature, i]
        size += 1
    matrix = np.zeros((size + 1, size + 1))
    for a in range(size):
        matrix[a, size] = matrix[size, a] = mean_product(design[a], residual)
        for b in range(a + 1):
            matrix[a, b] = matrix[b, a] = mean_product(design[a], design[b])
        # Stretching the weights changes next to nothing, so the system is all but singular.
        matrix[a, a] *= 1 + 1e-7
    step = select(matrix, size, 0.0, rows, math.inf)[0]
    for position in range(len(inputs)):
        weights[position] += step[first + position]
