"""This module solves a ridge regression for many penalties at once, and chooses one for each target.

The features' Gram matrix is reduced to a tridiagonal one, on which each penalty costs almost nothing. That takes
a fraction of the time that its eigenvectors would.
"""

import numpy as np
from scipy.linalg import lapack

from causal_tasks.runtime.compilation import compile_kernel

# These are the penalties for each row.
_PENALTIES = np.geomspace(1e-6, 1e3, 19)
# Generalised cross-validation counts each degree of freedom this many times, which guards against overfitting.
_FREEDOM_INFLATION = 1.4
_MIN_FREEDOM = 1e-3
# LAPACK works on this many columns at a time, which is the fastest for a few hundred features.
_LAPACK_BLOCK = 8


def solve_ridge(
    gram: np.ndarray, cross_products: np.ndarray, square_sums: np.ndarray, rows: int, spare_rows: int
) -> np.ndarray:
    """Return the coefficients of each target under the penalty that generalised cross-validation chooses for it.

    Args:
        gram: The products of the standardised features with each other. There must be at least two features.
        cross_products: The products of the targets with the features, with a row for each target.
        square_sums: The sum of each target's squares.
        rows: The number of rows over which the products are summed.
        spare_rows: The degrees of freedom that the targets have.

    Returns:
        The coefficients, in the shape of `cross_products`.
    """
    size = len(gram)
    penalties = _PENALTIES * rows
    packed, diagonal, off_diagonal, scales, _ = lapack.dsytrd(gram.T, lower=True, lwork=_LAPACK_BLOCK * size)
    reflections = np.asfortranarray(packed[1:, :-1])
    rotated = _rotate(cross_products, reflections, scales, "T")

    pivots, used_freedom = _factorise(diagonal, off_diagonal, penalties)
    spare_freedom = np.maximum(spare_rows - _FREEDOM_INFLATION * used_freedom, _MIN_FREEDOM)
    solutions = _solve_tridiagonal(1 / pivots, off_diagonal, rotated)
    explained = np.einsum("tfp,tf->tp", solutions, rotated) + penalties * np.einsum("tfp,tfp->tp", solutions, solutions)
    best_penalties = ((square_sums[:, None] - explained) / spare_freedom**2).argmin(axis=1)
    return _rotate(solutions[np.arange(len(rotated)), :, best_penalties], reflections, scales, "N")


@compile_kernel
def _factorise(diagonal: np.ndarray, off_diagonal: np.ndarray, penalties: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the pivots of a tridiagonal matrix, with a column for each penalty, and the trace of each hat matrix."""
    size = len(diagonal)
    pivots = np.empty((size, len(penalties)))
    for row in range(size):
        for number in range(len(penalties)):
            from_above = off_diagonal[row - 1] ** 2 / pivots[row - 1, number] if row else 0.0
            pivots[row, number] = diagonal[row] + penalties[number] - from_above

    # The pivots from both ends give the diagonal of the inverse.
    traces = np.zeros(len(penalties))
    backward_pivots = np.empty(len(penalties))
    for row in range(size - 1, -1, -1):
        for number in range(len(penalties)):
            from_below = off_diagonal[row] ** 2 / backward_pivots[number] if row < size - 1 else 0.0
            backward_pivots[number] = diagonal[row] + penalties[number] - from_below
            traces[number] += 1 - penalties[number] / (pivots[row, number] - from_below)
    return pivots, traces


@compile_kernel
def _solve_tridiagonal(inverse_pivots: np.ndarray, off_diagonal: np.ndarray, right_sides: np.ndarray) -> np.ndarray:
    """Return the solution for each right side and penalty. The axes are the right side, the feature and the penalty."""
    size, penalty_count = inverse_pivots.shape
    solutions = np.empty((len(right_sides), size, penalty_count))
    for target in range(len(right_sides)):
        solution = solutions[target]
        for row in range(size):
            for number in range(penalty_count):
                from_above = off_diagonal[row - 1] * solution[row - 1, number] if row else 0.0
                solution[row, number] = (right_sides[target, row] - from_above) * inverse_pivots[row, number]
        for row in range(size - 2, -1, -1):
            for number in range(penalty_count):
                solution[row, number] -= off_diagonal[row] * inverse_pivots[row, number] * solution[row + 1, number]
    return solutions


def _rotate(vectors: np.ndarray, reflections: np.ndarray, scales: np.ndarray, direction: str) -> np.ndarray:
    """Turn each row into the coordinates in which the Gram matrix is tridiagonal ("T"), or back from them ("N")."""
    rotated = vectors.copy()
    # The reflections leave the first coordinate alone.
    rotated[:, 1:] = lapack.dormqr("L", direction, reflections, scales, vectors[:, 1:].T, len(vectors))[0].T
    return rotated
