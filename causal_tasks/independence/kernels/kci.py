"""This module holds the kernel conditional independence test (KCI) of Zhang et al. (2011).

Its settings are causal-learn's defaults.
"""

import math
from bisect import bisect_right
from collections.abc import Sequence

import numpy as np

from causal_tasks.data.dataset import standardise
from causal_tasks.independence.base import IndependenceTest, Query
from causal_tasks.independence.gamma_tail import compute_log_gamma_tail
from causal_tasks.independence.kernels.byte_cache import ByteCache
from causal_tasks.independence.kernels.low_rank import Factor, compute_squared_hadamard_norm, factorise_gaussian_kernel
from causal_tasks.independence.kernels.ridge import DenseRidgeRegression, RidgeRegression

_RIDGE = 1e-3
_CACHE_BYTES = 256 * 2**20

# These are the trace errors allowed per row. A conditioning kernel's error competes with the ridge, so it must be tiny.
_SINGLE_COLUMN_ERROR = 1e-11
_CONDITIONING_ERROR = 1e-9
# The joint kernel's error competes with what regression leaves of it, so these are shares of that.
_JOINT_ERROR = 1e-4
_ROUGH_JOINT_ERROR = 3e-2
# Regression in single precision is accurate enough only if it leaves more than this per row.
_MIN_RESIDUAL_FOR_SINGLE_PRECISION = 1e-3
# A kernel on this many columns has nearly full rank, so with few rows it is faster to form it whole.
_MIN_DENSE_DEPTH = 4
_MAX_DENSE_ROWS = 3000
# The kernel widths are for fewer than 200 rows, for fewer than 1,200, and for more.
_ROW_THRESHOLDS = (200, 1200)
_MARGINAL_WIDTHS = (0.8, 0.5, 0.3)
_CONDITIONAL_WIDTHS = (1.2, 0.7, 0.4)

_Regression = RidgeRegression | DenseRidgeRegression


class Kci(IndependenceTest):
    """KCI tests whether the kernel matrices of two columns are related after regression on the conditioning set's.

    For residual kernel matrices A and B, the statistic tr(AB) is compared with a gamma distribution of mean tr(A∘B)
    and variance 2‖A∘B‖². Every matrix is held as a low-rank factor, and factors and results are cached.

    The test is asymmetric: the conditioning columns join the lower-numbered of the two columns tested, in a joint
    kernel.
    """

    def __init__(self, values: np.ndarray) -> None:
        super().__init__(*values.shape)
        self._values = standardise(values)
        self._factors = ByteCache(_CACHE_BYTES)
        self._latest_regression: dict[tuple[int, ...], _Regression] = {}
        self._answers: dict[Query, float] = {}
        self._upper_bounds: dict[tuple[Query, float], float] = {}

    def log_p_values(self, queries: Sequence[Query], floor: float = -math.inf) -> list[float]:
        """Return the log p-value of each query, or a cheaper upper bound on it where that is below `floor`."""
        return [self._answer(query, floor) for query in queries]

    def __getstate__(self) -> dict[str, object]:
        """Return the state to pickle: the results, without the large factors that only speed up new ones."""
        return vars(self) | {"_factors": ByteCache(_CACHE_BYTES), "_latest_regression": {}}

    def _answer(self, query: Query, floor: float) -> float:
        if query in self._answers:
            return self._answers[query]
        x, y, given = query
        if given and floor > -math.inf:
            for error in (_ROUGH_JOINT_ERROR, _JOINT_ERROR):
                if (query, error) not in self._upper_bounds:
                    self._upper_bounds[query, error] = self._bound_log_p(query, error)
                if self._upper_bounds[query, error] < floor:
                    return self._upper_bounds[query, error]
        self._answers[query] = self._test_conditionally(query) if given else self._test_marginally(x, y)
        return self._answers[query]

    def _test_marginally(self, x: int, y: int) -> float:
        a = self._factorise_column(x, depth=0)
        b = self._factorise_column(y, depth=0)
        mean = a.diagonal.sum() * b.diagonal.sum() / self.rows
        variance = 2 * a.squared_norm * b.squared_norm / self.rows**2
        return _compute_log_p(_compute_statistic(a, b), float(mean), variance)

    def _test_conditionally(self, query: Query) -> float:
        a, b = self._compute_residuals(query, _JOINT_ERROR)
        mean = float(a.diagonal @ b.diagonal)
        variance = 2 * compute_squared_hadamard_norm(a, b) if mean > 0 else 0.0
        return _compute_log_p(_compute_statistic(a, b), mean, variance)

    def _bound_log_p(self, query: Query, relative_error: float) -> float:
        """Return an upper bound on log p that needs no variance. Even from a rough factor it settles most PC tests.

        What the factor omits can only raise the statistic, and adds at most its trace times B's largest diagonal
        entry to the mean. The null's shape is at least 1/2, and past twice the mean that shape has the heaviest tail.
        """
        a, b = self._compute_residuals(query, relative_error)
        max_mean = float(a.diagonal @ b.diagonal + a.error * b.diagonal.max())
        statistic = _compute_statistic(a, b)
        if statistic > 2 * max_mean > 0:
            return compute_log_gamma_tail(0.5, 0.5 * statistic / max_mean)
        return 0.0

    def _compute_residuals(self, query: Query, relative_error: float) -> tuple[Factor, Factor]:
        """Return the factors of the residual matrices: A of x joined with the conditioning set, and B of y."""
        x, y, given = query
        joint = self._factors.get(
            ("joint residual", x, given, relative_error),
            lambda: self._compute_joint_residual(x, given, relative_error),
        )
        if joint.is_capped:
            self.approximated.add(query)
        return joint, self._compute_column_residual(y, given)

    def _compute_joint_residual(self, x: int, given: tuple[int, ...], relative_error: float) -> Factor:
        unexplained = float(self._compute_column_residual(x, given).diagonal.sum())
        allowed_error = max(relative_error * unexplained, _SINGLE_COLUMN_ERROR * self.rows)
        points = np.column_stack([self._values[:, x], 0.5 * self._values[:, given]]) / self._choose_width(len(given))
        is_rough = relative_error == _ROUGH_JOINT_ERROR and unexplained > _MIN_RESIDUAL_FOR_SINGLE_PRECISION * self.rows
        regression = self._get_regression(given)
        return regression.compute_residual(factorise_gaussian_kernel(points, allowed_error), is_rough=is_rough)

    def _compute_column_residual(self, column: int, given: tuple[int, ...]) -> Factor:
        return self._factors.get(
            ("single residual", column, given),
            lambda: self._get_regression(given).compute_residual(self._factorise_column(column, len(given))),
        )

    def _factorise_column(self, column: int, depth: int) -> Factor:
        """Return the factor of one column's kernel, at the width for a test given `depth` columns."""

        def factorise() -> Factor:
            points = self._values[:, [column]] / self._choose_width(depth)
            return factorise_gaussian_kernel(points, _SINGLE_COLUMN_ERROR * self.rows)

        return self._factors.get(("single", column, depth), factorise)

    def _get_regression(self, given: tuple[int, ...]) -> _Regression:
        """Return the regression on the conditioning set, fitting it if it is not cached."""
        # The set in use is held outside the cache, which it may outgrow. The one before it is freed first.
        if given not in self._latest_regression:
            self._latest_regression.clear()
            regression = self._factors.get(("regression", given), lambda: self._fit_regression(given))
            self._latest_regression[given] = regression
        return self._latest_regression[given]

    def _fit_regression(self, given: tuple[int, ...]) -> _Regression:
        points = self._values[:, given] / self._choose_width(len(given))
        if len(given) >= _MIN_DENSE_DEPTH and self.rows <= _MAX_DENSE_ROWS:
            return DenseRidgeRegression(points, _RIDGE)
        return RidgeRegression(factorise_gaussian_kernel(points, _CONDITIONING_ERROR * self.rows), _RIDGE)

    def _choose_width(self, depth: int) -> float:
        """Return the kernel width for a test given `depth` columns."""
        size_class = bisect_right(_ROW_THRESHOLDS, self.rows)
        if depth:
            return _CONDITIONAL_WIDTHS[size_class] * math.sqrt(depth)
        return _MARGINAL_WIDTHS[size_class]


def _compute_statistic(a: Factor, b: Factor) -> float:
    """Return tr(AB) for the matrices that the two factors stand for."""
    products = (a.rows @ b.rows.T).astype(np.float64, copy=False).ravel()
    return float(products @ products)


def _compute_log_p(statistic: float, mean: float, variance: float) -> float:
    """Return the statistic's log p-value under the gamma distribution with that mean and variance."""
    # A constant column leaves nothing to depend on.
    if variance <= 0:
        return 0.0
    return compute_log_gamma_tail(mean**2 / variance, statistic * mean / variance)
