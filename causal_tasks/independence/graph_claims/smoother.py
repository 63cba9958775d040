"""This module regresses the ends of a test on its conditions. Its matrices have a row for each feature or target."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from causal_tasks.independence.graph_claims.matrices import allocate_aligned, compute_gram
from causal_tasks.independence.graph_claims.ridge_path import solve_ridge
from causal_tasks.independence.graph_claims.variables import Category, Number, Variable
from causal_tasks.independence.kernels.thin_products import multiply_rows, subtract_combinations
from causal_tasks.randomness import derive_rng
from causal_tasks.runtime.compilation import compile_in_place_kernel

_MAX_CELLS = 80
_ROWS_PER_RANDOM_FEATURE = 8
_MAX_RANDOM_FEATURES = 120
_RANDOM_KNOT_SPREAD = 0.7
# The curved features are made for this many rows at a time, so that their memory does not grow with the table.
_BLOCK_ROWS = 1024

# Smaller singular values, relative to the largest, and smaller shares of a mean square are rounding errors.
_RANK_TOLERANCE = 1e-10
_MIN_VARIANCE_SHARE = 1e-10
# If a Gram matrix has no smaller eigenvalue, relative to its largest, then it gives an accurate basis.
_MIN_ACCURATE_EIGENVALUE = 1e-4


class Regressors:
    """`Regressors` are the features of a test's conditions, of which some are straight and the others curved.

    The curves are each number's hinges and normal scores, the combinations of the categories' levels, and hinges of
    random weighted sums, which can follow interactions.

    Args:
        conditions: The variables to regress on.
        rows: The number of rows that each has.

    Attributes:
        straight: A constant, the numbers, and the categories' indicators.
        straight_gram: Their products with each other.
        curved_count: The number of curved features.
    """

    def __init__(self, conditions: Sequence[Variable], rows: int) -> None:
        self._numbers = [variable for variable in conditions if isinstance(variable, Number)]
        categories = [variable for variable in conditions if isinstance(variable, Category)]
        straight_parts = [number.values[None] for number in self._numbers]
        straight_parts += [category.make_indicators() for category in categories]
        self.straight = np.concatenate([np.ones((1, rows)), *straight_parts])
        self.straight_gram = compute_gram(self.straight)

        self._cells = _find_cells(categories)
        knots = [number.knots for number in self._numbers]
        self._hinge_weights = _weigh_hinges(knots, len(conditions), self.straight_gram, rows)
        self._hinge_start = len(self._numbers) + (self._cells.feature_count if self._cells else 0)
        self.curved_count = self._hinge_start + len(self._hinge_weights)

    def fill_curved(self, features: np.ndarray, block: slice) -> None:
        """Write the curved features of a block of rows at the start of an array's rows, in that array's precision."""
        straight = np.ascontiguousarray(self.straight[:, block], features.dtype)
        length = straight.shape[1]
        for position, number in enumerate(self._numbers):
            features[position, :length] = number.normal_scores[block]
        if self._cells:
            features[len(self._numbers) : self._hinge_start, :length] = self._cells.make_indicators(block)
        weights = np.ascontiguousarray(self._hinge_weights, features.dtype)
        _fill_hinges(weights, straight, features[self._hinge_start :])


class Smoother:
    """A `Smoother` fits least squares on the conditions' straight `Regressors`, and a ridge regression on the others.

    Args:
        conditions: The variables to regress on.
        rows: The number of rows that each has.

    Attributes:
        rank: The rank of the straight regression.
    """

    def __init__(self, conditions: Sequence[Variable], rows: int) -> None:
        self._rows = rows
        self._regressors = Regressors(conditions, rows)
        self._basis = _find_basis(self._regressors.straight, self._regressors.straight_gram)
        self.rank = len(self._basis)

    def compute_residuals(self, targets: np.ndarray) -> np.ndarray:
        """Return the residuals of each target, which chooses its own penalty by generalised cross-validation."""
        residuals = np.asarray(targets - targets @ self._basis.T @ self._basis)
        # Without conditions, or with one category or only constants, there is no curve to fit.
        if self.rank == 1 or not self._regressors.curved_count or not len(targets):
            return residuals
        blocks = [slice(start, min(start + _BLOCK_ROWS, self._rows)) for start in range(0, self._rows, _BLOCK_ROWS)]
        size = self.rank + self._regressors.curved_count
        gram = np.zeros((size, size))
        cross_products = np.zeros((len(targets), size))
        for block in blocks:
            features = self._make_features(block)
            gram += compute_gram(features)
            cross_products += multiply_rows(_pad(residuals[:, block]), features)

        coefficients = self._solve(gram, cross_products, np.einsum("tr,tr->t", residuals, residuals))
        for block in reversed(blocks):
            # The features of the last block are still at hand.
            if block != blocks[-1]:
                features = self._make_features(block)
            remainders = subtract_combinations(_pad(residuals[:, block]), coefficients, features)
            residuals[:, block] = remainders[:, : block.stop - block.start]
        return residuals

    def _make_features(self, block: slice) -> np.ndarray:
        """Return the straight basis and then the curved features, on a block of rows that is padded with zeros."""
        length = block.stop - block.start
        features = allocate_aligned(self.rank + self._regressors.curved_count, length, np.float64)
        features[: self.rank, :length] = self._basis[:, block]
        self._regressors.fill_curved(features[self.rank :], block)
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


@compile_in_place_kernel
def _fill_hinges(weights: np.ndarray, straight: np.ndarray, hinges: np.ndarray) -> None:
    """Start each row of `hinges` with the positive part of a weighted sum of the straight features."""
    zero = hinges.dtype.type(0)
    last = len(straight) - 1
    length = straight.shape[1]
    for hinge in range(len(weights)):
        # The first straight feature is the constant 1.
        offset = weights[hinge, 0]
        for row in range(length):
            hinges[hinge, row] = offset
        for feature in range(1, last):
            weight = weights[hinge, feature]
            for row in range(length):
                hinges[hinge, row] += weight * straight[feature, row]
        weight = weights[hinge, last]
        for row in range(length):
            hinges[hinge, row] = max(hinges[hinge, row] + weight * straight[last, row], zero)


def _pad(targets: np.ndarray) -> np.ndarray:
    """Return a copy of the targets that is padded like the features."""
    padded = allocate_aligned(len(targets), targets.shape[1], np.float64)
    padded[:, : targets.shape[1]] = targets
    return padded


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


def _weigh_hinges(
    knots: Sequence[np.ndarray], condition_count: int, straight_gram: np.ndarray, rows: int
) -> np.ndarray:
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
