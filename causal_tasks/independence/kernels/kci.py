"""The kernel conditional independence test of Zhang et al. (2011), with causal-learn's default settings."""

import math
from collections.abc import Sequence

import numpy as np

from causal_tasks.data.dataset import standardised
from causal_tasks.independence.base import IndependenceTest, Query
from causal_tasks.independence.gamma_tail import log_gamma_tail
from causal_tasks.independence.kernels.byte_cache import ByteCache
from causal_tasks.independence.kernels.low_rank import (
    DenseRidgeRegression,
    Factor,
    RidgeRegression,
    gaussian_factor,
    squared_norm_of_hadamard_product,
)

RIDGE = 1e-3
CACHE_BYTES = 256 * 2**20

# Trace errors allowed per row. A conditioning kernel's error competes with the ridge, so it must be tiny.
_SINGLE_COLUMN_ERROR = 1e-11
_CONDITIONING_ERROR = 1e-9
# The joint kernel's error competes with what regression leaves of it, so these are shares of that.
_JOINT_ERROR = 1e-4
_ROUGH_JOINT_ERROR = 3e-2
_LEAST_FOR_SINGLE_PRECISION = 1e-3
_LEAST_DENSE_DEPTH, _MOST_DENSE_ROWS = 4, 3000
_Regression = RidgeRegression | DenseRidgeRegression


class Kci(IndependenceTest):
    """For residual kernel matrices A and B, the statistic tr(AB) is compared with a gamma distribution of mean
    tr(A∘B) and variance 2‖A∘B‖². Every matrix is held as a low-rank factor, and factors and results are kept.

    The test is asymmetric: the conditioning columns join the lower-numbered of the two columns tested.
    """

    def __init__(self, values: np.ndarray) -> None:
        super().__init__(*values.shape)
        self._values = standardised(values)
        self._factors = ByteCache(CACHE_BYTES)
        self._latest_regression: dict[tuple[int, ...], _Regression] = {}
        self._log_p: dict[Query, float] = {}
        self._ceilings: dict[tuple[Query, float], float] = {}

    def log_p_values(self, queries: Sequence[Query], floor: float = -math.inf) -> list[float]:
        return [self._answer(query, floor) for query in queries]

    def __getstate__(self) -> dict[str, object]:
        """The results, without the large factors that only speed up new ones."""
        return vars(self) | {"_factors": ByteCache(CACHE_BYTES), "_latest_regression": {}}

    def _answer(self, query: Query, floor: float) -> float:
        if query not in self._log_p:
            x, y, given = query
            for error in (_ROUGH_JOINT_ERROR, _JOINT_ERROR) if given and floor > -math.inf else ():
                if (query, error) not in self._ceilings:
                    self._ceilings[query, error] = self._ceiling(query, error)
                if self._ceilings[query, error] < floor:
                    return self._ceilings[query, error]
            self._log_p[query] = self._conditional(query) if given else self._marginal(x, y)
        return self._log_p[query]

    def _marginal(self, x: int, y: int) -> float:
        a, b = self._single(x, 0), self._single(y, 0)
        mean = a.diagonal.sum() * b.diagonal.sum() / self.rows
        variance = 2 * a.squared_norm * b.squared_norm / self.rows**2
        return _log_tail(_squared_norm(a.rows @ b.rows.T), float(mean), variance)

    def _conditional(self, query: Query) -> float:
        a, b = self._residuals(query, _JOINT_ERROR)
        mean = float(a.diagonal @ b.diagonal)
        variance = 2 * squared_norm_of_hadamard_product(a, b) if mean > 0 else 0.0
        return _log_tail(_squared_norm(a.rows @ b.rows.T), mean, variance)

    def _ceiling(self, query: Query, relative_error: float) -> float:
        """An upper bound on log p that needs no variance. Even from a rough factor it settles most of PC's tests.

        What the factor omits can only raise the statistic, and adds at most its trace times B's largest diagonal
        entry to the mean. The null's shape is at least 1/2, and past twice the mean that shape has the heaviest tail.
        """
        a, b = self._residuals(query, relative_error)
        weights = b.diagonal
        largest_mean = float(a.diagonal @ weights + a.error * weights.max())
        statistic = _squared_norm(a.rows @ b.rows.T)
        return log_gamma_tail(0.5, 0.5 * statistic / largest_mean) if statistic > 2 * largest_mean > 0 else 0.0

    def _residuals(self, query: Query, relative_error: float) -> tuple[Factor, Factor]:
        x, y, given = query

        def joint_residual() -> Factor:
            unexplained = float(self._single_residual(x, given).diagonal.sum())
            allowed_error = max(relative_error * unexplained, _SINGLE_COLUMN_ERROR * self.rows)
            points = np.column_stack([self._values[:, x], 0.5 * self._values[:, given]]) / self._width(len(given))
            roughly = relative_error == _ROUGH_JOINT_ERROR and unexplained > _LEAST_FOR_SINGLE_PRECISION * self.rows
            return self._regression(given).residual(gaussian_factor(points, allowed_error), roughly)

        a = self._factors.get(("joint residual", x, given, relative_error), joint_residual)
        if a.capped:
            self.approximated.add(query)
        return a, self._single_residual(y, given)

    def _single(self, column: int, depth: int) -> Factor:
        return self._factors.get(
            ("single", column, depth),
            lambda: gaussian_factor(self._values[:, [column]] / self._width(depth), _SINGLE_COLUMN_ERROR * self.rows),
        )

    def _single_residual(self, column: int, given: tuple[int, ...]) -> Factor:
        return self._factors.get(
            ("single residual", column, given),
            lambda: self._regression(given).residual(self._single(column, len(given))),
        )

    def _regression(self, given: tuple[int, ...]) -> _Regression:
        def fit() -> _Regression:
            points = self._values[:, given] / self._width(len(given))
            if len(given) >= _LEAST_DENSE_DEPTH and self.rows <= _MOST_DENSE_ROWS:
                return DenseRidgeRegression(points, RIDGE)
            return RidgeRegression(gaussian_factor(points, _CONDITIONING_ERROR * self.rows), RIDGE)

        # The set in use is held outside the cache, which it may outgrow; the one before it is freed first.
        if given not in self._latest_regression:
            self._latest_regression.clear()
            self._latest_regression[given] = self._factors.get(("regression", given), fit)
        return self._latest_regression[given]

    def _width(self, depth: int) -> float:
        size_class = (self.rows >= 200) + (self.rows >= 1200)
        return (1.2, 0.7, 0.4)[size_class] * math.sqrt(depth) if depth else (0.8, 0.5, 0.3)[size_class]


def _squared_norm(matrix: np.ndarray) -> float:
    flat = matrix.astype(np.float64, copy=False).ravel()
    return float(flat @ flat)


def _log_tail(statistic: float, mean: float, variance: float) -> float:
    # A constant column leaves nothing to depend on.
    if variance <= 0:
        return 0.0
    return log_gamma_tail(mean**2 / variance, statistic * mean / variance)
