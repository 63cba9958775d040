"""This module computes the pivoted Cholesky factor of a Gaussian kernel one row at a time.

At low rank that is faster than working in blocks, provided that it is compiled.
"""

import numpy as np

from causal_tasks.runtime.compilation import compile_in_place_kernel, to_index

# The multiples of the golden ratio, modulo 1, spread evenly however many of them are taken.
_GOLDEN_RATIO = 0.6180339887498949
_SQUARINGS = 8
_SERIES_TERMS = 9
# The exponential of anything lower is negligible, and the series would lose accuracy there.
_MIN_EXPONENT = -40.0


@compile_in_place_kernel
def add_single_pivots(
    coordinates: np.ndarray, rows: np.ndarray, remainder: np.ndarray, allowed_error: float, min_relative_pivot: float
) -> int:
    """Fill `rows` with the factor until they run out or the error is small enough, and return the rank.

    Args:
        coordinates: The points, with a row for each coordinate and a column for each observation.
        rows: The memory for the factor's rows.
        remainder: The kernel's diagonal that is still unexplained. It is updated in place, and pivots are spread
            over its mass.
        allowed_error: The sum of the remainder at which to stop.
        min_relative_pivot: The smallest pivot to accept, as a share of the remainder's mean.
    """
    size = len(remainder)
    for rank in range(len(rows)):
        error = 0.0
        for i in range(size):
            error += remainder[i]
        if error <= allowed_error:
            return rank

        pivot = to_index(0)
        mass_to_skip = (0.5 + rank * _GOLDEN_RATIO) % 1 * error
        min_pivot = min_relative_pivot * error / size
        for i in range(size):
            mass_to_skip -= remainder[i]
            if remainder[i] >= min_pivot:
                pivot = i
                if mass_to_skip <= 0:
                    break

        new_row = rows[rank]
        _fill_kernel_row(coordinates, pivot, new_row)
        # The earlier rows are taken off four at a time, which saves passes over the new row.
        blocked = rank - rank % 4
        for j in range(0, blocked, 4):
            weights = (rows[j, pivot], rows[j + 1, pivot], rows[j + 2, pivot], rows[j + 3, pivot])
            for i in range(size):
                early = weights[0] * rows[j, i] + weights[1] * rows[j + 1, i]
                new_row[i] -= early + weights[2] * rows[j + 2, i] + weights[3] * rows[j + 3, i]
        for j in range(blocked, rank):
            weight = rows[j, pivot]
            for i in range(size):
                new_row[i] -= weight * rows[j, i]
        scale = remainder[pivot] ** -0.5
        for i in range(size):
            new_row[i] *= scale
            remainder[i] = max(remainder[i] - new_row[i] * new_row[i], 0.0)
    return len(rows)


@compile_in_place_kernel
def centre_rows(rows: np.ndarray, centred: np.ndarray) -> None:
    """Fill `centred` with each row less its mean. It may have a lower precision, and start where `rows` does."""
    size = rows.shape[1]
    for j in range(len(rows)):
        total = 0.0
        for i in range(size):
            total += rows[j, i]
        mean = total / size
        for i in range(size):
            centred[j, i] = rows[j, i] - mean


@compile_in_place_kernel
def _fill_kernel_row(coordinates: np.ndarray, pivot: int, row: np.ndarray) -> None:
    """Fill `row` with the Gaussian kernel between the pivot and every point.

    The library's exp has no vector form here. So this sums the Taylor series of a small fraction of the exponent, and
    squares the result repeatedly. It carries exp - 1 throughout, so that no digit is lost.
    """
    for i in range(len(row)):
        row[i] = 0.0
    for axis in range(len(coordinates)):
        values = coordinates[axis]
        centre = coordinates[axis, pivot]
        for i in range(len(row)):
            row[i] += (values[i] - centre) ** 2
    for i in range(len(row)):
        fraction = max(-0.5 * row[i], _MIN_EXPONENT) / 2**_SQUARINGS
        series = 1.0
        for term in range(_SERIES_TERMS, 1, -1):
            series = 1 + series * fraction * (1 / term)
        exp_minus_one = series * fraction
        for _ in range(_SQUARINGS):
            exp_minus_one *= 2 + exp_minus_one
        row[i] = 1 + exp_minus_one
