"""This module solves a ridge regression for many penalties at once, and chooses one for each target.

The features' Gram matrix is reduced to a tridiagonal one, on which each penalty costs almost nothing. That takes
a fraction of the time that its eigenvectors would.
"""

import numpy as np
from scipy.linalg import lapack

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

    # The systems of all penalties are the blocks of one long tridiagonal system.
    diagonals = (diagonal + penalties[:, None]).ravel()
    off_diagonals = np.tile(np.append(off_diagonal, 0), len(penalties))[:-1]
    pivots, multipliers, _ = lapack.dpttrf(diagonals, off_diagonals)
    solutions, _ = lapack.dpttrs(pivots, multipliers, np.tile(rotated, len(penalties)).T, overwrite_b=True)
    solutions = solutions.T.reshape(len(rotated), len(penalties), size)

    # The pivots from both ends give the diagonal of the inverse, and so the trace of the hat matrix.
    backward_pivots = lapack.dpttrf(diagonals[::-1], off_diagonals[::-1])[0][::-1]
    inverse_diagonals = 1 / (pivots + backward_pivots - diagonals)
    used_freedom = size - penalties * inverse_diagonals.reshape(-1, size).sum(axis=1)
    spare_freedom = np.maximum(spare_rows - _FREEDOM_INFLATION * used_freedom, _MIN_FREEDOM)

    explained = np.einsum("tpf,tf->tp", solutions, rotated) + penalties * np.einsum("tpf,tpf->tp", solutions, solutions)
    best_penalties = ((square_sums[:, None] - explained) / spare_freedom**2).argmin(axis=1)
    return _rotate(solutions[np.arange(len(rotated)), best_penalties], reflections, scales, "N")


def _rotate(vectors: np.ndarray, reflections: np.ndarray, scales: np.ndarray, direction: str) -> np.ndarray:
    """Turn each row into the coordinates in which the Gram matrix is tridiagonal ("T"), or back from them ("N")."""
    rotated = vectors.copy()
    # The reflections leave the first coordinate alone.
    rotated[:, 1:] = lapack.dormqr("L", direction, reflections, scales, vectors[:, 1:].T, len(vectors))[0].T
    return rotated
