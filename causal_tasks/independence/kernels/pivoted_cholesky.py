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
        for i in range(size):
            mass_to_skip -= remainder[i]
            if remainder[i] >= min_relative_pivot * error / size:
                pivot = i
                if mass_to_skip <= 0:
                    break

        new_row = rows[rank]
        _fill_kernel_row(coordinates, pivot, new_row)
        # The earlier rows are taken off two at a time, which halves the passes over the new row.
        for earlier in range(0, rank - 1, 2):
            first = rows[earlier]
            second = rows[earlier + 1]
            first_weight = first[pivot]
            second_weight = second[pivot]
            for i in range(size):
                new_row[i] -= first_weight * first[i] + second_weight * second[i]
        # An odd rank leaves one earlier row over, which is taken off in the pass that scales the new row.
        scale = remainder[pivot] ** -0.5
        last = rows[max(rank - 1, 0)]
        last_weight = last[pivot] if rank % 2 else 0.0
        for i in range(size):
            new_row[i] = (new_row[i] - last_weight * last[i]) * scale
            remainder[i] = max(remainder[i] - new_row[i] * new_row[i], 0.0)
    return len(rows)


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
