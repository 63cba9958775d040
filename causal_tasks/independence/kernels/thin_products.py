"""This module multiplies matrices of a few long rows, in compiled code.

BLAS first copies both matrices into a layout of its own, which for such shapes takes longer than the arithmetic. These
loops instead work on several rows at once, so that each value that they load is used several times.
"""

import numpy as np

from causal_tasks.runtime.compilation import compile_in_place_kernel, inline_kernel

# With more rows than this on the left, BLAS is as fast.
_MAX_THIN_ROWS = 40

_Four = tuple[float, float, float, float]


def multiply_rows(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return `left @ right.T`, for contiguous arrays of one type."""
    if len(left) > _MAX_THIN_ROWS:
        return np.asarray(left @ right.T)
    products = np.empty((len(left), len(right)), left.dtype)
    fill_products(left, right, products)
    return products


def subtract_combinations(rows: np.ndarray, weights: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Return `rows - weights @ basis`, for contiguous arrays of one type."""
    if len(rows) > _MAX_THIN_ROWS:
        fit: np.ndarray = weights @ basis
        return np.subtract(rows, fit, out=fit)
    remainder = rows.copy()
    _subtract_in_place(remainder, weights, basis)
    return remainder


@compile_in_place_kernel
def fill_products(left: np.ndarray, right: np.ndarray, products: np.ndarray) -> None:
    """Set the top left corner of `products` to `left @ right.T`, three rows by four at a time."""
    zero = products.dtype.type(0)
    # A row past the end is replaced by the last one, whose products are then written more than once.
    last_left = len(left) - 1
    last_right = len(right) - 1
    for j in range(0, len(right), 4):
        places = (j, min(j + 1, last_right), min(j + 2, last_right), min(j + 3, last_right))
        for first in range(0, len(left), 3):
            second = min(first + 1, last_left)
            third = min(first + 2, last_left)
            first_sums = second_sums = third_sums = (zero, zero, zero, zero)
            for k in range(left.shape[1]):
                values = (right[places[0], k], right[places[1], k], right[places[2], k], right[places[3], k])
                first_sums = _add_multiple(first_sums, left[first, k], values)
                second_sums = _add_multiple(second_sums, left[second, k], values)
                third_sums = _add_multiple(third_sums, left[third, k], values)
            for offset in range(4):
                products[first, places[offset]] = first_sums[offset]
                products[second, places[offset]] = second_sums[offset]
                products[third, places[offset]] = third_sums[offset]


@compile_in_place_kernel
def _subtract_in_place(rows: np.ndarray, weights: np.ndarray, basis: np.ndarray) -> None:
    """Take `weights @ basis` off `rows`, eight rows of the basis at a time."""
    blocked = len(basis) - len(basis) % 8
    for j in range(0, blocked, 8):
        for i in range(len(rows)):
            row = rows[i]
            early = (weights[i, j], weights[i, j + 1], weights[i, j + 2], weights[i, j + 3])
            late = (weights[i, j + 4], weights[i, j + 5], weights[i, j + 6], weights[i, j + 7])
            for k in range(len(row)):
                row[k] -= _combine(early, basis, j, k) + _combine(late, basis, j + 4, k)
    for j in range(blocked, len(basis)):
        for i in range(len(rows)):
            weight = weights[i, j]
            for k in range(rows.shape[1]):
                rows[i, k] -= weight * basis[j, k]


@inline_kernel
def _add_multiple(sums: _Four, weight: float, values: _Four) -> _Four:
    return (
        sums[0] + weight * values[0],
        sums[1] + weight * values[1],
        sums[2] + weight * values[2],
        sums[3] + weight * values[3],
    )


@inline_kernel
def _combine(weights: _Four, basis: np.ndarray, row: int, column: int) -> float:
    """Return the weighted sum of four entries of a column, from `row` down."""
    total: float = weights[0] * basis[row, column] + weights[1] * basis[row + 1, column]
    total += weights[2] * basis[row + 2, column] + weights[3] * basis[row + 3, column]
    return total
