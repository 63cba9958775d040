"""This module builds thin plate regression splines of one column (Wood, 2003)."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import null_space

# More knots than this hardly change the few smoothest functions, which are all that a basis keeps.
_MAX_KNOTS = 200
# A function that is this much smaller than the largest is rounding error.
_RANK_TOLERANCE = 1e-10
# A penalty leaves the constant and the straight line free.
_FREE_FUNCTIONS = 2


class SplineBasis(NamedTuple):
    """A `SplineBasis` spans the smooth functions of one column, apart from the constant.

    Attributes:
        functions: The functions' values, rows by functions. They are centred and orthonormal. The first is the straight
            line, and each later one bends more.
        roughness: Each function's integrated squared second derivative, relative to that of the first curved one. The
            roughness of a weighted sum is the sum of these times the squared weights.
    """

    functions: np.ndarray
    roughness: np.ndarray


def build_spline_basis(column: np.ndarray, size: int) -> SplineBasis:
    """Return a basis of at most `size` functions, counting the constant, which is left out.

    A column with two distinct values gets only the straight line, and a constant one gets no function.

    Args:
        column: The standardised values.
        size: The largest number of functions.
    """
    knots = np.unique(column)
    if len(knots) == 1:
        return SplineBasis(np.empty((len(column), 0)), np.empty(0))
    centred = column - column.mean()
    line = centred[:, None] / np.linalg.norm(centred)
    size = min(size, len(knots))
    if size <= _FREE_FUNCTIONS:
        return SplineBasis(line, np.zeros(1))
    if len(knots) > _MAX_KNOTS:
        knots = knots[np.linspace(0, len(knots) - 1, _MAX_KNOTS).round().astype(int)]

    curves = _evaluate_radial_functions(column, knots) @ _find_smoothest_weights(knots, size)
    curves -= curves.mean(axis=0)
    curves -= line @ (line.T @ curves)
    # Every curve has roughness 1, so a direction in which they are small is rough once it is scaled to length 1.
    functions, lengths, _ = np.linalg.svd(curves, full_matrices=False)
    is_kept = lengths > _RANK_TOLERANCE * lengths.max(initial=0)
    roughness = (lengths.max(initial=0) / lengths[is_kept]) ** 2
    return SplineBasis(np.hstack([line, functions[:, is_kept]]), np.concatenate([[0.0], roughness]))


def _evaluate_radial_functions(points: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Return the cubed distance from each point to each knot."""
    distances = np.abs(points[:, None] - knots)
    return distances * distances * distances


def _find_smoothest_weights(knots: np.ndarray, size: int) -> np.ndarray:
    """Return the weights on the radial functions of the smoothest curves, each of roughness 1, knots by curves."""
    eigenvalues, eigenvectors = np.linalg.eigh(_evaluate_radial_functions(knots, knots))
    largest = np.argsort(-np.abs(eigenvalues))[:size]
    # Weights that are orthogonal to the straight lines give a curve that is straight beyond the knots.
    lines = np.vstack([np.ones(len(knots)), knots])
    natural = null_space(lines @ eigenvectors[:, largest])
    roughness, rotation = np.linalg.eigh(natural.T @ (eigenvalues[largest, None] * natural))
    is_kept = roughness > _RANK_TOLERANCE * np.abs(eigenvalues).max()
    return np.asarray(eigenvectors[:, largest] @ natural @ rotation[:, is_kept] / np.sqrt(roughness[is_kept]))
