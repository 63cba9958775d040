"""This module holds the compiled parts of a gradient step on a square matrix of weights.

DAGMA and GOLEM take some hundred thousand steps on small matrices, where a call of NumPy costs more than its work.
"""

import math

import numpy as np

from causal_tasks.runtime.compilation import compile_in_place_kernel, compile_kernel

_SQUARES_DECAY = 0.999
_ADAM_EPSILON = 1e-8
# At this norm, the series of this degree gives the exponential to about six digits.
_MAX_SERIES_NORM = 0.5
_SERIES_DEGREE = 6
# This ends the scaling of a matrix that has overflowed.
_MAX_SQUARINGS = 64


@compile_in_place_kernel
def invert_in_place(matrix: np.ndarray, pivots: np.ndarray, scratch: np.ndarray) -> None:
    """Invert a matrix by Gauss-Jordan elimination, and write the pivots, whose product is its determinant.

    No rows are exchanged. That is stable for an M-matrix, and for I - W near a DAG, where every pivot is near 1.

    Args:
        matrix: The matrix, which is replaced by its inverse.
        pivots: A vector that receives the pivots.
        scratch: A vector of the same length, which is overwritten.
    """
    size = len(matrix)
    for step in range(size):
        pivots[step] = matrix[step, step]
        reciprocal = 1 / matrix[step, step]
        matrix[step, step] = 1
        for column in range(size):
            scratch[column] = matrix[step, column] * reciprocal
        for row in range(size):
            factor = matrix[row, step]
            matrix[row, step] = 0
            for column in range(size):
                matrix[row, column] -= factor * scratch[column]
        for column in range(size):
            matrix[step, column] = scratch[column]


@compile_kernel
def exponentiate(matrix: np.ndarray) -> np.ndarray:
    """Return the exponential of a non-negative matrix, by scaling it, summing the series, and squaring."""
    size = len(matrix)
    norm = 0.0
    for row in range(size):
        norm = max(norm, matrix[row].sum())
    scale = 1.0
    squarings = 0
    while norm * scale > _MAX_SERIES_NORM and squarings < _MAX_SQUARINGS:
        scale /= 2
        squarings += 1

    result = matrix.copy()
    spare = np.empty_like(matrix)
    for degree in range(_SERIES_DEGREE, 0, -1):
        factor = scale / degree
        for row in range(size):
            for column in range(size):
                result[row, column] *= factor
            result[row, row] += 1
        if degree > 1:
            np.dot(matrix, result, spare)
            result, spare = spare, result
    for _ in range(squarings):
        np.dot(result, result, spare)
        result, spare = spare, result
    return result


@compile_in_place_kernel
def compute_adam_direction(
    gradient: np.ndarray, means: np.ndarray, squares: np.ndarray, step: int, momentum: float
) -> None:
    """Replace a gradient by Adam's direction (Kingma and Ba, 2015).

    Args:
        gradient: The gradient, which is replaced.
        means: The running mean of the gradients, which is updated.
        squares: The running mean of their squares, which is updated.
        step: The number of this step, from 1.
        momentum: The share of `means` that a step keeps.
    """
    means_correction = 1 / (1 - momentum ** float(step))
    squares_correction = 1 / (1 - _SQUARES_DECAY ** float(step))
    for row in range(len(gradient)):
        for column in range(len(gradient)):
            slope = gradient[row, column]
            mean = momentum * means[row, column] + (1 - momentum) * slope
            square = _SQUARES_DECAY * squares[row, column] + (1 - _SQUARES_DECAY) * slope * slope
            means[row, column] = mean
            squares[row, column] = square
            gradient[row, column] = mean * means_correction / (math.sqrt(square * squares_correction) + _ADAM_EPSILON)
