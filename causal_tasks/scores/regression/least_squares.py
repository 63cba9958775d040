"""Compiled pieces of regression. Features lie in rows, and evidence is in nats above a standard normal."""

import math

import numpy as np

from causal_tasks.runtime.compilation import compiled

LEAST_VARIANCE = 1e-13
_MOST_KNOTS = 12
_BIN_WIDTH = 0.35
# About the degrees of freedom that a smoothed histogram with such bins adds to a normal density.
_SHAPE_PARAMETERS = 4


@compiled
def evidence(variance: float, parameters: float, rows: int, price: float) -> float:
    """BIC at `price` nats a parameter, with AICc's factor so that few rows cannot be fitted exactly."""
    crowding = rows / max(rows - parameters - 2.0, 0.1)
    return -0.5 * rows * math.log(max(variance, LEAST_VARIANCE)) - price * parameters * crowding


@compiled
def sweep(matrix: np.ndarray, pivot: int) -> None:
    """Regress everything else in a covariance matrix on one more feature, unless that adds nothing.

    In the last column, the rows swept so far then hold the target's coefficients, and the last its variance.
    """
    variance = matrix[pivot, pivot]
    if variance > LEAST_VARIANCE:
        for row in range(len(matrix)):
            if row != pivot:
                factor = matrix[row, pivot] / variance
                for column in range(len(matrix)):
                    matrix[row, column] -= factor * matrix[pivot, column]
    for column in range(len(matrix)):
        matrix[pivot, column] = matrix[pivot, column] / variance if variance > LEAST_VARIANCE else 0.0


@compiled
def select(matrix: np.ndarray, forced: int, spent: float, rows: int, price: float) -> tuple[np.ndarray, float]:
    """Regress the last feature on the first `forced`, and on each other that raises the evidence, best first.

    Returns the coefficients and the parameters counted, from `spent` on. The choice of a feature counts as well.
    """
    target = len(matrix) - 1
    chosen = np.zeros(target, np.bool_)
    for feature in range(forced):
        sweep(matrix, feature)
        chosen[feature] = True
    cost = 1 + math.log(max(target - forced, 1)) / math.log(rows)
    for _ in range(_MOST_KNOTS):
        best, most = -1, 0.0
        for feature in range(forced, target):
            if not chosen[feature] and matrix[feature, feature] > 1e-9:
                explained = matrix[feature, target] ** 2 / matrix[feature, feature]
                if explained > most:
                    best, most = feature, explained
        left = matrix[target, target]
        if best < 0 or evidence(left - most, spent + cost, rows, price) <= evidence(left, spent, rows, price):
            break
        sweep(matrix, best)
        chosen[best] = True
        spent += cost
    coefficients = np.zeros(target)
    for feature in range(target):
        if chosen[feature]:
            coefficients[feature] = matrix[feature, target]
    return coefficients, spent


@compiled
def mean_product(first: np.ndarray, second: np.ndarray) -> float:
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total / len(first)


@compiled
def add_multiple(total: np.ndarray, factor: float, feature: np.ndarray) -> None:
    for i in range(len(total)):
        total[i] += factor * feature[i]


@compiled
def weighted_sum(features: np.ndarray, used: np.ndarray, weights: np.ndarray) -> np.ndarray:
    total = np.zeros(features.shape[1])
    for position in range(min(len(used), len(weights))):
        if weights[position]:
            add_multiple(total, weights[position], features[used[position]])
    return total


@compiled
def shape_evidence(residual: np.ndarray, price: float) -> float:
    """What a free noise density gains over a normal one, by the entropy of a linearly binned histogram.

    Without it, linear effects with non-Gaussian noise come out backwards, where their regression is curved.
    """
    rows = len(residual)
    scale = 1 / (_BIN_WIDTH * math.sqrt(max(mean_product(residual, residual), LEAST_VARIANCE)))
    middle = int(math.sqrt(rows) / _BIN_WIDTH) + 2
    counts = np.zeros(2 * middle + 2)
    for value in residual:
        place = value * scale + middle
        below = int(place)
        counts[below] += below + 1 - place
        counts[below + 1] += place - below
    gain = 0.5 * rows * math.log(2 * math.pi * math.e * (1 + _BIN_WIDTH**2 / 6))
    for count in counts:
        if count > 0:
            gain += count * math.log(count / (rows * _BIN_WIDTH))
    return max(gain - _SHAPE_PARAMETERS * price, 0.0)
