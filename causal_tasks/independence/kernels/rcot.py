"""This module holds RCoT (Strobl, Zhang and Visweswaran, 2019), a kernel test whose cost is linear in the rows.

Its arrays have a row for each feature and a column for each observation.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.spatial import KDTree

from causal_tasks.data.dataset import standardise
from causal_tasks.independence.base import IndependenceTest, Query
from causal_tasks.independence.gamma_tail import compute_log_gamma_tail
from causal_tasks.independence.kernels.byte_cache import ByteCache
from causal_tasks.randomness import derive_rng

_CACHE_BYTES = 256 * 2**20
_RIDGE_PER_ROW = 1e-10

# A tested column gets one frequency from a low band and one from a high band, so that no seed is blind to a smooth
# dependence.
_TESTED_FREQUENCIES = 2
_LOWEST_TESTED_FREQUENCY = 0.5
_BAND_WIDTH = 0.75

# A conditioning set gets more frequencies for more columns, as far as the rows can support them.
_FREQUENCIES_PER_COLUMN = 40
_MIN_FREQUENCIES = 2
_MAX_FREQUENCIES = 160
_ROWS_PER_FREQUENCY = 15
_MIN_FREQUENCY_SCALE = 0.5
_MAX_FREQUENCY_SCALE = 6

_NEIGHBOURS = 2
# A neighbour may be further than the true nearest by this many times its distance, which is many times faster to find.
_NEIGHBOUR_TOLERANCE = 3
# Noise of this size makes tied points distinct.
_JITTER = 1e-6
# The estimated bias is uncertain: the further apart neighbours are, the less of the misfit they share. This is its
# variance, in units of its square, for each unit of distance between neighbours.
_BIAS_VARIANCE_PER_DISTANCE = 4
_MAX_BIAS_VARIANCE = 3


class _Regression(NamedTuple):
    """A `_Regression` holds what all tests given one conditioning set share.

    Args:
        basis: The conditioning set's Fourier features.
        cholesky: The factor of their Gram matrix, as `cho_solve` takes it.
        neighbours: The observations that are near each one in the conditioning columns.
        mean_distance: The mean distance to those neighbours.
    """

    basis: np.ndarray
    cholesky: tuple[np.ndarray, bool]
    neighbours: np.ndarray
    mean_distance: float


class RandomFeatures(IndependenceTest):
    """RCoT tests the covariance of random Fourier features of x and y, after regression on the conditioning set's.

    What the regression misses of both would count as dependence. So, unlike the original, this test takes the features
    of x and y from their own residuals, and its conditioning frequencies span several scales. What is still missed is
    alike in rows with near conditioning values, whose noise is not, so the covariance between neighbours estimates that
    bias. The bias is taken off, and it widens the null, which is Hall, Buckley and Eagleson's three-moment gamma.
    """

    def __init__(self, values: np.ndarray, seed: int) -> None:
        super().__init__(*values.shape)
        self.seed: int = seed
        self._values = standardise(values).T
        self._residuals = ByteCache(_CACHE_BYTES)
        self._latest_regression: dict[tuple[int, ...], _Regression] = {}
        self._answers: dict[Query, float] = {}

    def __getstate__(self) -> dict[str, object]:
        """Return the state to pickle: the results, without the large residuals that only speed up new ones."""
        return vars(self) | {"_residuals": ByteCache(_CACHE_BYTES), "_latest_regression": {}}

    def log_p_values(self, queries: Sequence[Query], floor: float = -math.inf) -> list[float]:
        """Return the log p-value of each query, computing it only the first time."""
        for query in queries:
            if query not in self._answers:
                self._answers[query] = self._compute_log_p(*query)
        return [self._answers[query] for query in queries]

    def _compute_log_p(self, x: int, y: int, given: tuple[int, ...]) -> float:
        x_residuals = self._get_residuals(x, given)
        y_residuals = self._get_residuals(y, given)
        means, covariance = _compute_moments(x_residuals[0][:, None] * y_residuals[0])
        if given:
            spare_rows = max(self.rows - 2 * self._count_frequencies(given) - len(given), 1)
            covariance *= self.rows / spare_rows
            bias, bias_covariance = self._estimate_bias(x_residuals, y_residuals, given)
            means -= bias
            covariance += bias_covariance
        return _approximate_log_p(self.rows * float(means @ means), covariance)

    def _estimate_bias(
        self, x_residuals: np.ndarray, y_residuals: np.ndarray, given: tuple[int, ...]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the bias that the regression's misfit adds to the mean products, and the covariance of that."""
        x_own, x_nearby = x_residuals
        y_own, y_nearby = y_residuals
        bias, noise = _compute_moments((x_own[:, None] * y_nearby + x_nearby[:, None] * y_own) / 2)
        # The bias is shrunk where chance alone could give it, so that a regression that fits costs little power.
        share = max(1 - noise.trace() / 2 / max(self.rows * bias @ bias, 1e-300), 0)
        mean_distance = self._get_regression(given).mean_distance
        relative_variance = min(_BIAS_VARIANCE_PER_DISTANCE * mean_distance, _MAX_BIAS_VARIANCE)
        return math.sqrt(share) * bias, share * (noise + relative_variance * self.rows * np.outer(bias, bias))

    def _get_residuals(self, column: int, given: tuple[int, ...]) -> np.ndarray:
        return self._residuals.get((column, given), lambda: self._compute_residuals(column, given))

    def _compute_residuals(self, column: int, given: tuple[int, ...]) -> np.ndarray:
        """Return the residuals of the column's features and, if anything is given, their means over the neighbours.

        The two are stacked along the first axis.
        """
        draws = derive_rng(self.seed, "tested frequencies", str(column)).random((_TESTED_FREQUENCIES, 1))
        frequencies = _LOWEST_TESTED_FREQUENCY + _BAND_WIDTH * (np.arange(_TESTED_FREQUENCIES)[:, None] + draws)
        noise = standardise(self._regress_out(self._values[[column]], given).T).T
        residuals = self._regress_out(_make_fourier_features(noise, frequencies), given)
        if not given:
            return np.array([residuals])
        neighbour_means = residuals[:, self._get_regression(given).neighbours].mean(axis=1)
        return np.array([residuals, neighbour_means])

    def _regress_out(self, features: np.ndarray, given: tuple[int, ...]) -> np.ndarray:
        """Return what regression on the conditioning set leaves of the features."""
        if not given:
            return features
        regression = self._get_regression(given)
        weights = cho_solve(regression.cholesky, regression.basis @ features.T, check_finite=False)
        return np.asarray(features - weights.T @ regression.basis)

    def _count_frequencies(self, given: tuple[int, ...]) -> int:
        count = min(_FREQUENCIES_PER_COLUMN * len(given), _MAX_FREQUENCIES, self.rows // _ROWS_PER_FREQUENCY)
        return max(count, _MIN_FREQUENCIES)

    def _get_regression(self, given: tuple[int, ...]) -> _Regression:
        """Return the regression on the conditioning set. Only the latest is kept, because searches go set by set."""
        if given not in self._latest_regression:
            self._latest_regression.clear()
            self._latest_regression[given] = self._fit_regression(given)
        return self._latest_regression[given]

    def _fit_regression(self, given: tuple[int, ...]) -> _Regression:
        count = self._count_frequencies(given)
        rng = derive_rng(self.seed, "conditioning frequencies", *map(str, given))
        columns = self._values[list(given)]
        scales = np.geomspace(_MIN_FREQUENCY_SCALE, _MAX_FREQUENCY_SCALE, count)[:, None] / len(given)
        basis = _make_fourier_features(columns, rng.normal(size=(count, len(given))) * scales)
        gram = basis @ basis.T + _RIDGE_PER_ROW * self.rows * np.eye(len(basis))
        neighbours, mean_distance = _find_neighbours(columns.T + rng.normal(0, _JITTER, (self.rows, len(given))))
        return _Regression(basis, cho_factor(gram, check_finite=False), neighbours, mean_distance)


def _approximate_log_p(statistic: float, covariance: np.ndarray) -> float:
    """Return the log p-value of a normal vector's squared length, from a chi-squared with the same three moments."""
    spectrum = np.linalg.eigvalsh(covariance)
    first, second, third = (float((spectrum**power).sum()) for power in (1, 2, 3))
    if third <= 0:
        return 0.0
    freedom = second**3 / third**2
    chi_squared = freedom + (statistic - first) * math.sqrt(freedom / second)
    return compute_log_gamma_tail(freedom / 2, max(chi_squared, 0) / 2)


def _compute_moments(products: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean vector and the covariance matrix of the products, whose last axis is the observation."""
    observations = products.shape[-1]
    products = products.reshape(-1, observations)
    means = products.mean(axis=1)
    return means, products @ products.T / observations - np.outer(means, means)


def _find_neighbours(points: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the numbers of the points that are near each point, and their mean distance.

    The points, one to a row, must be distinct. The numbers have a row for each neighbour and a column for each point.
    """
    tree = KDTree(points, balanced_tree=False, compact_nodes=False)
    distances, nearest = tree.query(points[tree.indices], _NEIGHBOURS + 1, eps=_NEIGHBOUR_TOLERANCE)
    neighbours = np.empty((_NEIGHBOURS, len(points)), int)
    # The nearest of all is the point itself.
    neighbours[:, tree.indices] = nearest[:, 1:].T
    return neighbours, float(distances[:, 1:].mean())


def _make_fourier_features(columns: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    """Return the columns with their cosines and sines at those frequencies, all centred."""
    # Sines in single precision are several times faster, and exact enough.
    angles = (frequencies @ columns).astype(np.float32)
    features = np.vstack([columns, np.cos(angles), np.sin(angles)])
    features -= features.mean(axis=1, keepdims=True)
    return features
