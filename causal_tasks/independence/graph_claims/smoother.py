"""This module regresses the ends of a test on its conditions. Its matrices have a row for each feature or target."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from causal_tasks.independence.graph_claims.ridge_path import solve_ridge
from causal_tasks.independence.graph_claims.variables import Category, Number, Variable
from causal_tasks.randomness import derive_rng

_MAX_CELLS = 80
_ROWS_PER_RANDOM_FEATURE = 8
_MAX_RANDOM_FEATURES = 120
_RANDOM_KNOT_SPREAD = 0.7
# The curved features are made for this many rows at a time, so that their memory does not grow with the table.
_BLOCK_ROWS = 2048

# Smaller singular values, relative to the largest, and smaller shares of a mean square are rounding errors.
_RANK_TOLERANCE = 1e-10
_MIN_VARIANCE_SHARE = 1e-10
# If a Gram matrix has no smaller eigenvalue, relative to its largest, then it gives an accurate basis.
_MIN_ACCURATE_EIGENVALUE = 1e-4


class Smoother:
    """A `Smoother` fits least squares on the conditions' straight parts, and a ridge regression on curves of them.

    The curves are each number's hinges and normal scores, the combinations of the categories' levels, and hinges of
    random weighted sums, which can follow interactions.

    Args:
        conditions: The variables to regress on.
        rows: The number of rows that each has.

    Attributes:
        rank: The rank of the straight regression.
    """

    def __init__(self, conditions: Sequence[Variable], rows: int) -> None:
        self._rows = rows
        self._numbers = [variable for variable in conditions if isinstance(variable, Number)]
        categories = [variable for variable in conditions if isinstance(variable, Category)]
        straight_parts = [number.values[None] for number in self._numbers]
        straight_parts += [category.make_indicators() for category in categories]
        self._straight = np.concatenate([np.ones((1, rows)), *straight_parts])
        straight_gram = self._straight @ self._straight.T
        self._basis = _find_basis(self._straight, straight_gram)
        self.rank = len(self._basis)

        self._cells = _find_cells(categories)
        knots = [number.knots for number in self._numbers]
        self._hinge_weights = weigh_hinges(knots, len(conditions), straight_gram, rows)

    def compute_residuals(self, targets: np.ndarray) -> np.ndarray:
        """Return the residuals of each target, which chooses its own penalty by generalised cross-validation."""
        residuals = np.asarray(targets - targets @ self._basis.T @ self._basis)
        # Without conditions, or with one category or only constants, there is no curve to fit.
        if self.rank == 1 or not len(self._hinge_weights) or not len(targets):
            return residuals
        blocks = [slice(start, start + _BLOCK_ROWS) for start in range(0, self._rows, _BLOCK_ROWS)]
        features = self._make_features(blocks[0])
        gram = features @ features.T
        cross_products = residuals[:, blocks[0]] @ features.T
        for block in blocks[1:]:
            features = self._make_features(block)
            gram += features @ features.T
            cross_products += residuals[:, block] @ features.T

        coefficients = self._solve(gram, cross_products, np.einsum("tr,tr->t", residuals, residuals))
        # The features of the last block are still at hand.
        residuals[:, blocks[-1]] -= coefficients @ features
        for block in blocks[:-1]:
            residuals[:, block] -= coefficients @ self._make_features(block)
        return residuals

    def _make_features(self, block: slice) -> np.ndarray:
        """Return the straight basis and then the curved features, on a block of rows."""
        straight = self._straight[:, block]
        plain = [self._basis[:, block], *(number.normal_scores[None, block] for number in self._numbers)]
        if self._cells is not None:
            plain.append(self._cells.make_indicators(block))
        plain_count = sum(map(len, plain))
        features = np.empty((plain_count + len(self._hinge_weights), straight.shape[1]))
        np.concatenate(plain, out=features[:plain_count])
        hinges = np.matmul(self._hinge_weights, straight, out=features[plain_count:])
        # NumPy compares with a row of zeros faster than with a single zero.
        np.maximum(hinges, np.zeros(straight.shape[1]), out=hinges)
        return features

    def _solve(self, gram: np.ndarray, cross_products: np.ndarray, square_sums: np.ndarray) -> np.ndarray:
        """Return each target's coefficients of the features.

        The ridge regression is on the curved features once they are standardised and their straight parts are removed.
        Doing both to their products, and not to the features themselves, saves several passes over the rows.
        """
        rank = self.rank
        straight_parts = gram[:rank, rank:]
        curved_gram = gram[rank:, rank:]
        sums = self._basis.sum(axis=1) @ straight_parts
        scales = _invert_spreads(sums, curved_gram.diagonal(), self._rows)
        reduced_gram = curved_gram - straight_parts.T.copy() @ straight_parts
        reduced_gram *= scales
        reduced_gram *= scales[:, None]
        scaled_products = cross_products[:, rank:] * scales
        coefficients = scales * solve_ridge(reduced_gram, scaled_products, square_sums, self._rows, self._rows - rank)
        return np.concatenate([-coefficients @ straight_parts.T, coefficients], axis=1)


def _find_basis(features: np.ndarray, gram: np.ndarray) -> np.ndarray:
    """Return orthonormal rows that span the features."""
    eigenvalues, eigenvectors = np.linalg.eigh(gram)
    if eigenvalues[0] > _MIN_ACCURATE_EIGENVALUE * eigenvalues[-1]:
        return np.asarray((eigenvectors / np.sqrt(eigenvalues)).T @ features)
    basis, singular_values, _ = np.linalg.svd(features.T, full_matrices=False)
    return np.asarray(basis.T[singular_values > _RANK_TOLERANCE * singular_values[0]])


def _find_cells(categories: Sequence[Category]) -> Category | None:
    """Return the combinations of several categories' levels as one category, unless there are too many."""
    if len(categories) < 2:
        return None
    cells = categories[0]
    for category in categories[1:]:
        cells = cells.cross(category)
        if cells.level_count > _MAX_CELLS:
            return None
    return cells


def weigh_hinges(knots: Sequence[np.ndarray], condition_count: int, straight_gram: np.ndarray, rows: int) -> np.ndarray:
    """Return a row of weights for each hinge, which is the positive part of that weighted sum of straight features.

    Args:
        knots: The knots of each number among the conditions.
        condition_count: The number of conditions. Several conditions also get random hinges.
        straight_gram: The products of the straight features, which are a constant, the numbers and the indicators.
        rows: The number of rows over which those products are summed.
    """
    weights = np.zeros((sum(map(len, knots)), len(straight_gram)))
    start = 0
    for position, own_knots in enumerate(knots, start=1):
        own_weights = weights[start : start + len(own_knots)]
        own_weights[:, 0] = -own_knots
        own_weights[:, position] = 1
        start += len(own_knots)
    if condition_count < 2:
        return weights
    return np.concatenate([weights, _weigh_random_hinges(straight_gram, rows)])


def _weigh_random_hinges(straight_gram: np.ndarray, rows: int) -> np.ndarray:
    """Return the weights that give standardised random sums of the straight features, each with a random offset."""
    count = min(rows // _ROWS_PER_RANDOM_FEATURE, _MAX_RANDOM_FEATURES)
    directions, offsets = _draw_random_hinges(len(straight_gram) - 1, count)
    products = straight_gram[:, 1:] @ directions
    sums = products[0]
    scales = _invert_spreads(sums, (directions * products[1:]).sum(axis=0), rows)
    return np.concatenate([[offsets - scales * sums / rows], scales * directions]).T


@lru_cache(256)
def _draw_random_hinges(width: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the directions and the offsets of the random hinges, which are the same in every test of that size."""
    rng = derive_rng(0, "residual test")
    directions = rng.normal(size=(width, count))
    return directions, rng.normal(0, _RANDOM_KNOT_SPREAD, count)


def _invert_spreads(sums: np.ndarray, square_sums: np.ndarray, rows: int) -> np.ndarray:
    """Return the factor that gives each feature a sample standard deviation of 1, or 0 if the feature is constant."""
    variations = square_sums - sums**2 / rows
    varies = variations > _MIN_VARIANCE_SHARE * square_sums
    return np.asarray(np.sqrt((rows - 1) / np.where(varies, variations, np.inf)))
