"""This module holds the kernel conditional independence test (KCI) of Zhang et al. (2011).

Its settings are causal-learn's defaults.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from causal_tasks.independence.base import IndependenceTest, Query
from causal_tasks.independence.kernels.kci_kernels import RIDGE, SINGLE_COLUMN_ERROR, KciKernels
from causal_tasks.independence.kernels.kci_null import (
    bound_log_p,
    bound_mean,
    compute_log_p,
    compute_squared_hadamard_norm,
    compute_statistic,
)
from causal_tasks.independence.kernels.low_rank import Factor, factorise_gaussian_kernel
from causal_tasks.independence.kernels.ridge import DenseRidgeRegression, RidgeRegression

if TYPE_CHECKING:
    from causal_tasks.independence.kernels.kci_screen import KciScreen

# This is the trace error allowed per row. A conditioning kernel's error competes with the ridge, so it must be tiny.
_CONDITIONING_ERROR = 1e-9
# The joint kernel's error competes with what regression leaves of it, so this is a share of that.
_JOINT_ERROR = 1e-4
# The joint kernel may be regressed in single precision if that leaves more than this per row. The rounding errors are
# smooth in the conditioning columns, so they are nearly orthogonal to y's residual, which is always found in double.
_MIN_RESIDUAL_FOR_SINGLE_PRECISION = 0.05
# A kernel on this many columns has nearly full rank, so with few rows it is faster to form it whole.
_MIN_DENSE_DEPTH = 4
_MAX_DENSE_ROWS = 3000

_Regression = RidgeRegression | DenseRidgeRegression


class Kci(IndependenceTest):
    """KCI tests whether the kernel matrices of two columns are related after regression on the conditioning set's.

    For residual kernel matrices A and B, the statistic tr(AB) is compared with a gamma distribution of mean tr(A∘B)
    and variance 2‖A∘B‖². Every matrix is held as a low-rank factor, and results are cached. A caller that only
    compares p with a threshold gets an upper bound instead, wherever a cheap one is already below the threshold.

    The test is asymmetric: the conditioning columns join the lower-numbered of the two columns tested, in a joint
    kernel.
    """

    def __init__(self, values: np.ndarray) -> None:
        super().__init__(*values.shape)
        self._kernels = KciKernels(values)
        # The screen, regression and joint residual in use are held outside the cache, which they may outgrow.
        self._latest_given: tuple[int, ...] = ()
        self._screen: KciScreen | None = None
        self._regression: _Regression | None = None
        self._latest_joint: dict[int, Factor] = {}
        self._answers: dict[Query, float] = {}
        self._upper_bounds: dict[Query, list[float]] = {}

    def log_p_values(self, queries: Sequence[Query], floor: float = -math.inf) -> list[float]:
        """Return the log p-value of each query, or a cheaper upper bound on it where that is below `floor`."""
        return [self._answer(query, floor) for query in queries]

    def __getstate__(self) -> dict[str, object]:
        """Return the state to pickle: the results, without the large factors that only speed up new ones."""
        return vars(self) | {"_screen": None, "_regression": None, "_latest_joint": {}}

    def _answer(self, query: Query, floor: float) -> float:
        """Return the first of ever dearer answers that suffices. None depends on the floor, so all are kept."""
        if query in self._answers:
            return self._answers[query]
        x, y, given = query
        if given != self._latest_given:
            self._latest_given = given
            self._screen = None
            self._regression = None
            self._latest_joint.clear()
            self._kernels.set_cache.release()
        if given and floor > -math.inf:
            bounds = self._upper_bounds.setdefault(query, [])
            for stage, compute_bound in enumerate((self._bound_by_columns, self._bound_roughly, self._bound_finely)):
                if stage == len(bounds):
                    bounds.append(compute_bound(query))
                if bounds[stage] < floor:
                    return bounds[stage]
        self._answers[query] = self._test_conditionally(query) if given else self._test_marginally(x, y)
        return self._answers[query]

    def _test_marginally(self, x: int, y: int) -> float:
        a = self._kernels.factorise_column(x, depth=0)
        b = self._kernels.factorise_column(y, depth=0)
        mean = a.trace * b.trace / self.rows
        variance = 2 * a.squared_norm * b.squared_norm / self.rows**2
        return compute_log_p(compute_statistic(a, b), mean, variance)

    def _test_conditionally(self, query: Query) -> float:
        a, b = self._compute_residuals(query)
        mean = float(a.diagonal @ b.diagonal)
        variance = 2 * compute_squared_hadamard_norm(a, b) if mean > 0 else 0.0
        return compute_log_p(compute_statistic(a, b), mean, variance)

    def _bound_by_columns(self, query: Query) -> float:
        x, y, given = query
        screen = self._get_screen(given)
        if screen.is_capped():
            self.approximated.add(query)
        return screen.bound_by_columns(x, y)

    def _bound_roughly(self, query: Query) -> float:
        x, y, given = query
        return self._get_screen(given).bound_by_joint_kernel(x, y)

    def _bound_finely(self, query: Query) -> float:
        """Return an upper bound on log p from the full factors, which saves computing the variance."""
        a, b = self._compute_residuals(query)
        return bound_log_p(compute_statistic(a, b), bound_mean(a, b), a, b)

    def _get_screen(self, given: tuple[int, ...]) -> "KciScreen":
        if self._screen is None:
            # This import loads Numba.
            from causal_tasks.independence.kernels.kci_screen import KciScreen

            self._screen = KciScreen(self._kernels, given)
        return self._screen

    def _compute_residuals(self, query: Query) -> tuple[Factor, Factor]:
        """Return the factors of the residual matrices: A of x joined with the conditioning set, and B of y."""
        x, y, given = query
        if x not in self._latest_joint:
            self._latest_joint.clear()
            key = ("joint residual", x, given)
            self._latest_joint[x] = self._kernels.set_cache.get(key, lambda: self._compute_joint_residual(x, given))
        joint = self._latest_joint[x]
        if joint.is_capped:
            self.approximated.add(query)
        return joint, self._compute_column_residual(y, given)

    def _compute_joint_residual(self, x: int, given: tuple[int, ...]) -> Factor:
        unexplained = self._compute_column_residual(x, given).trace
        allowed_error = max(_JOINT_ERROR * unexplained, SINGLE_COLUMN_ERROR * self.rows)
        is_large = unexplained > _MIN_RESIDUAL_FOR_SINGLE_PRECISION * self.rows
        points = self._kernels.make_joint_points(x, given)
        joint = factorise_gaussian_kernel(points, allowed_error, is_single_precision=is_large)
        return self._get_regression(given).compute_residual(joint)

    def _compute_column_residual(self, column: int, given: tuple[int, ...]) -> Factor:
        return self._kernels.set_cache.get(
            ("column residual", column, given),
            lambda: self._get_regression(given).compute_residual(self._kernels.factorise_column(column, len(given))),
        )

    def _get_regression(self, given: tuple[int, ...]) -> _Regression:
        """Return the regression on the conditioning set, fitting it if it is not cached."""
        if self._regression is None:
            self._regression = self._kernels.set_cache.get(("regression", given), lambda: self._fit_regression(given))
        return self._regression

    def _fit_regression(self, given: tuple[int, ...]) -> _Regression:
        points = self._kernels.make_conditioning_points(given)
        if len(given) >= _MIN_DENSE_DEPTH and self.rows <= _MAX_DENSE_ROWS:
            return DenseRidgeRegression(points, RIDGE)
        return RidgeRegression(factorise_gaussian_kernel(points, _CONDITIONING_ERROR * self.rows), RIDGE)


@cache
def load_kci_code() -> None:
    """Load all the compiled code that KCI uses, by taking one test on a tiny table through every stage."""
    values = np.random.default_rng(0).normal(size=(20, 3))
    Kci(values).log_p_values([(0, 1, (2,))], floor=-1e9)
