"""Pivoted Cholesky of a Gaussian kernel, one row at a time. At low rank that beats blocks, if it is compiled."""

import numpy as np

from causal_tasks.runtime.compilation import compiled_in_place, index

_GOLDEN = 0.6180339887498949
_SQUARINGS = 8


@compiled_in_place
def first_pivots(points: np.ndarray, rows: np.ndarray, remainder: np.ndarray, allowed: float, smallest: float) -> int:
    """Fill `rows` until they run out or `remainder`, the diagonal that is left, sums to `allowed`. Returns the rank.

    `points` has coordinates in rows. Pivots are spread over the remainder's mass, and have `smallest` times its mean.
    """
    size = len(remainder)
    for rank in range(len(rows)):
        error = 0.0
        for at in range(size):
            error += remainder[at]
        if error <= allowed:
            return rank
        pivot, left = index(0), (0.5 + rank * _GOLDEN) % 1 * error
        for at in range(size):
            left -= remainder[at]
            if remainder[at] >= smallest * error / size:
                pivot = at
                if left <= 0:
                    break
        new = rows[rank]
        _kernel_row(points, pivot, new)
        for earlier in range(0, rank - 1, 2):
            first, second = rows[earlier], rows[earlier + 1]
            one, other = first[pivot], second[pivot]
            for at in range(size):
                new[at] -= one * first[at] + other * second[at]
        scale, last = remainder[pivot] ** -0.5, rows[max(rank - 1, 0)]
        one = last[pivot] * (rank % 2)
        for at in range(size):
            new[at] = (new[at] - one * last[at]) * scale
            remainder[at] = max(remainder[at] - new[at] * new[at], 0.0)
    return len(rows)


@compiled_in_place
def _kernel_row(points: np.ndarray, pivot: int, into: np.ndarray) -> None:
    """The library's exp has no vector form here. This squares a series, less 1 so that no digit is lost."""
    for at in range(len(into)):
        into[at] = 0.0
    for axis in range(len(points)):
        values, centre = points[axis], points[axis, pivot]
        for at in range(len(into)):
            into[at] += (values[at] - centre) ** 2
    for at in range(len(into)):
        small, series = max(-0.5 * into[at], -40.0) / 2**_SQUARINGS, 1.0
        for term in range(9, 1, -1):
            series = 1 + series * small * (1 / term)
        less_one = series * small
        for _ in range(_SQUARINGS):
            less_one *= 2 + less_one
        into[at] = 1 + less_one
