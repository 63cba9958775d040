"""A kernel test whose cost is linear in the rows: RCoT (Strobl, Zhang and Visweswaran, 2019)."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.spatial import KDTree

from causal_tasks.data.dataset import standardised
from causal_tasks.independence.base import IndependenceTest, Query
from causal_tasks.independence.gamma_tail import log_gamma_tail
from causal_tasks.independence.kernels.byte_cache import ByteCache
from causal_tasks.randomness import stream

_CACHE_BYTES = 256 * 2**20
_TESTED_FREQUENCIES = 2
_FREQUENCIES_PER_COLUMN = 40
_MOST_FREQUENCIES = 160
_RIDGE_PER_ROW = 1e-10
_NEIGHBOURS, _ROUGHNESS, _JITTER = 2, 3, 1e-6
# The doubt of the estimated bias: its variance in units of its square, for each unit of distance between neighbours.
# The further apart they are, the less of the misfit they share.
_DOUBT, _MOST_DOUBT = 4, 3


class _Regression(NamedTuple):
    """`nearest` has each row's neighbours in the conditioning columns, at that mean `distance`."""

    basis: np.ndarray
    cholesky: tuple[np.ndarray, bool]
    nearest: np.ndarray
    distance: float


class RandomFeatures(IndependenceTest):
    """Tests the covariance of random Fourier features of x and y, after regression on those of the conditioning set.

    What the regression misses of both would count as dependence. So, unlike the original, it takes the features of x
    and y from their own residuals, and its conditioning frequencies span several scales. What is still missed is alike
    in rows with near conditioning values, whose noise is not: the covariance between neighbours estimates that bias.
    It is taken off, and widens the null, which is Hall, Buckley and Eagleson's three-moment gamma.
    """

    def __init__(self, values: np.ndarray, seed: int) -> None:
        super().__init__(*values.shape)
        self.seed: int = seed
        self._values = standardised(values).T
        self._residuals = ByteCache(_CACHE_BYTES)
        self._latest_regression: dict[tuple[int, ...], _Regression] = {}
        self._log_p: dict[Query, float] = {}

    def __getstate__(self) -> dict[str, object]:
        """The results, without the large residuals that only speed up new ones."""
        return vars(self) | {"_residuals": ByteCache(_CACHE_BYTES), "_latest_regression": {}}

    def log_p_values(self, queries: Sequence[Query], floor: float = -math.inf) -> list[float]:
        for x, y, given in queries:
            if (x, y, given) not in self._log_p:
                self._log_p[x, y, given] = self._compare(self._residual(x, given), self._residual(y, given), given)
        return [self._log_p[query] for query in queries]

    def _compare(self, a: np.ndarray, b: np.ndarray, given: tuple[int, ...]) -> float:
        means, covariance = _moments(a[0][:, None] * b[0])
        if given:
            covariance *= self.rows / max(self.rows - 2 * self._frequencies(given) - len(given), 1)
            bias, noise = _moments((a[0][:, None] * b[1] + a[1][:, None] * b[0]) / 2)
            # Shrunk where chance alone could give it, so that a regression that fits costs little power.
            share = max(1 - noise.trace() / 2 / max(self.rows * bias @ bias, 1e-300), 0)
            doubt = min(_DOUBT * self._regression(given).distance, _MOST_DOUBT)
            means -= math.sqrt(share) * bias
            covariance += share * (noise + doubt * self.rows * np.outer(bias, bias))
        spectrum = np.linalg.eigvalsh(covariance)
        first, second, third = (float((spectrum**power).sum()) for power in (1, 2, 3))
        if third <= 0:
            return 0.0
        freedom = second**3 / third**2
        chi_squared = freedom + (self.rows * float(means @ means) - first) * math.sqrt(freedom / second)
        return log_gamma_tail(freedom / 2, max(chi_squared, 0) / 2)

    def _residual(self, column: int, given: tuple[int, ...]) -> np.ndarray:
        """Of its features; then, given any columns, the mean of those over each row's neighbours."""

        def compute() -> np.ndarray:
            draws = stream(self.seed, "tested frequencies", str(column)).random((_TESTED_FREQUENCIES, 1))
            # One low and one high, so that no seed is blind to a smooth dependence.
            frequencies = 0.5 + 0.75 * (np.arange(_TESTED_FREQUENCIES)[:, None] + draws)
            noise = standardised(self._unexplained(self._values[[column]], given).T).T
            left = self._unexplained(_fourier(noise, frequencies), given)
            return np.array([left, left[:, self._regression(given).nearest].mean(axis=1)] if given else [left])

        return self._residuals.get((column, given), compute)

    def _unexplained(self, features: np.ndarray, given: tuple[int, ...]) -> np.ndarray:
        if not given:
            return features
        basis, cholesky, *_ = self._regression(given)
        return np.asarray(features - cho_solve(cholesky, basis @ features.T, check_finite=False).T @ basis)

    def _frequencies(self, given: tuple[int, ...]) -> int:
        return max(min(_FREQUENCIES_PER_COLUMN * len(given), _MOST_FREQUENCIES, self.rows // 15), 2)

    def _regression(self, given: tuple[int, ...]) -> _Regression:
        if given not in self._latest_regression:
            self._latest_regression.clear()
            count = self._frequencies(given)
            rng = stream(self.seed, "conditioning frequencies", *map(str, given))
            scales = np.geomspace(0.5, 6, count)[:, None] / len(given)
            basis = _fourier(self._values[list(given)], rng.normal(size=(count, len(given))) * scales)
            gram = basis @ basis.T + _RIDGE_PER_ROW * self.rows * np.eye(len(basis))
            nearest = _nearest(self._values[list(given)].T + rng.normal(0, _JITTER, (self.rows, len(given))))
            self._latest_regression[given] = _Regression(basis, cho_factor(gram, check_finite=False), *nearest)
        return self._latest_regression[given]


def _moments(products: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    products = products.reshape(-1, rows := products.shape[-1])
    means = products.mean(axis=1)
    return means, products @ products.T / rows - np.outer(means, means)


def _nearest(points: np.ndarray) -> tuple[np.ndarray, float]:
    """Rows near each of these distinct ones, and their mean distance. Near enough is many times faster to find."""
    tree, found = KDTree(points, balanced_tree=False, compact_nodes=False), np.empty((_NEIGHBOURS, len(points)), int)
    distances, rows = tree.query(points[tree.indices], _NEIGHBOURS + 1, eps=_ROUGHNESS)
    found[:, tree.indices] = rows[:, 1:].T
    return found, float(distances[:, 1:].mean())


def _fourier(columns: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    """Centred features by rows. Single-precision sines are several times faster, and exact enough."""
    angles = (frequencies @ columns).astype(np.float32)
    features = np.vstack([columns, np.cos(angles), np.sin(angles)])
    features -= features.mean(axis=1, keepdims=True)
    return features
