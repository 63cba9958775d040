"""This module settles, from rough factors in single precision, the KCI tests whose dependence is obvious.

Importing it loads Numba.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import spotrf, strtri

from causal_tasks.independence.gamma_tail import compute_log_gamma_tail
from causal_tasks.independence.kernels.kci_kernels import JOINT_SCALE, RIDGE, KciKernels
from causal_tasks.independence.kernels.kci_null import MIN_SHAPE, bound_log_p, bound_mean, sum_squares
from causal_tasks.independence.kernels.low_rank import Factor, factorise_gaussian_kernel
from causal_tasks.independence.kernels.thin_products import multiply_rows, subtract_combinations

# The conditioning kernel's trace error competes with the ridge, so these are multiples of that. The error is spread
# over many directions, except with one conditioning column, whose rank is so low that it can be nearly exact.
_CONDITIONING_ERROR = 100
_ONE_CONDITION_ERROR = 0.01
# This is the trace error per row that a column's leading components may leave.
_COLUMN_ERROR = 1e-3
# The joint kernel's error is this share of what regression leaves of it.
_JOINT_ERROR = 0.04
# Single precision is accurate enough only if regression leaves more than this per row.
_MIN_RESIDUAL = 3e-3
# This share of a factor's rows, which come last, count as its finest directions.
_FINEST_SHARE = 0.25
# A finer regression is taken to remove at most this many times what the finest directions of the rough one did.
_MISFIT_MARGIN = 2.0
# The null's mean with x alone is multiplied by this, to allow for the conditioning columns that join x in the test.
_UNJOINED_MEAN_MARGIN = 1.25
# Past this many times the mean, the gamma null of the lowest shape has the heaviest tail.
_MIN_UNJOINED_RATIO = 2.0
# A test with a lower ratio than this is unlikely to be settled by the joint kernel either.
_MIN_PROMISING_RATIO = 0.5


class _Residual(NamedTuple):
    """A `_Residual` is what a rough regression leaves of a kernel.

    Args:
        factor: The factor of the residual.
        finest_fit: The target's coordinates along the finest directions that the regression fitted. They show how
            much a finer regression could still take out.
    """

    factor: Factor
    finest_fit: np.ndarray

    @property
    def nbytes(self) -> int:
        """This is the memory that the residual takes, in bytes."""
        return self.factor.nbytes + self.finest_fit.nbytes


class _Regression:
    """A `_Regression` works in single precision, on a short factor of the conditioning kernel."""

    def __init__(self, kernel: Factor, ridge: float) -> None:
        self._kernel = kernel
        self.is_capped = kernel.is_capped
        gram = kernel.rows @ kernel.rows.T
        gram.flat[:: len(gram) + 1] += ridge
        lower, failed_row = spotrf(gram.T, lower=1, overwrite_a=1)
        # Rounding can leave the matrix indefinite.
        self.is_usable = not failed_row
        self._inverse = np.ascontiguousarray(strtri(lower, lower=1, overwrite_c=1)[0])
        self.nbytes = kernel.nbytes + gram.nbytes

    def compute_residual(self, target: Factor) -> _Residual:
        """Return the residual of a target that is held in single precision."""
        basis = self._kernel.rows
        coordinates = multiply_rows(multiply_rows(target.rows, basis), self._inverse)
        residual = subtract_combinations(target.rows, coordinates @ self._inverse, basis)
        factor = Factor(residual, target.error, is_capped=target.is_capped or self._kernel.is_capped)
        return _Residual(factor, coordinates[:, int((1 - _FINEST_SHARE) * len(basis)) :].copy())


class KciScreen:
    """A `KciScreen` bounds the p-values of tests given one conditioning set, for a small part of their cost.

    What the short factors of x and y omit can only raise the statistic, and what it adds to the mean is allowed for.
    The rough regression may also miss a part of what the conditioning set explains, which would look like dependence.
    Its factor is so long that the ridge keeps the full regression from fitting much more, and a multiple of what its
    last rows fitted is taken off the statistic. That allowance is an estimate of the error, and not a proof.

    Args:
        kernels: The kernels of the array.
        given: The conditioning set.
    """

    def __init__(self, kernels: KciKernels, given: tuple[int, ...]) -> None:
        self._kernels = kernels
        self._given = given
        self._regression = kernels.set_cache.get(("rough regression", given), self._fit_regression)

    def bound_by_columns(self, x: int, y: int) -> float:
        """Return a loose upper bound on log p that needs no joint kernel. It is 0 where the screen cannot tell."""
        ratio = self._estimate_ratio(x, y)
        return compute_log_gamma_tail(MIN_SHAPE, MIN_SHAPE * ratio) if ratio > _MIN_UNJOINED_RATIO else 0.0

    def bound_by_joint_kernel(self, x: int, y: int) -> float:
        """Return a tighter upper bound on log p. It is 0 where the screen cannot tell."""
        if self._estimate_ratio(x, y) < _MIN_PROMISING_RATIO:
            return 0.0
        key = ("rough joint residual", x, self._given)
        joint = self._kernels.set_cache.get(key, lambda: self._compute_joint_residual(x))
        column = self._get_column_residual(y)
        a = joint.factor
        b = column.factor
        return bound_log_p(_bound_statistic(a.rows, joint.finest_fit, column), bound_mean(a, b), a, b)

    def is_capped(self) -> bool:
        """Return whether the memory bound cut the conditioning kernel's factor short."""
        return self._regression.is_capped

    def _estimate_ratio(self, x: int, y: int) -> float:
        """Return a low estimate of the statistic divided by its null mean, or 0 if the screen cannot tell.

        The joint kernel is x's kernel times a smooth kernel on the conditioning set. That one exceeds the outer square
        of any of its rows, so x's residual, weighted by the row of the centre, gives about two thirds of the statistic.
        """
        if not self._regression.is_usable:
            return 0.0
        first = self._get_column_residual(x)
        second = self._get_column_residual(y)
        a = first.factor
        b = second.factor
        if min(a.trace, b.trace) < _MIN_RESIDUAL * self._kernels.rows:
            return 0.0
        statistic = _bound_statistic(a.rows * self._nearness_to_centre, first.finest_fit, second)
        return statistic / (_UNJOINED_MEAN_MARGIN * bound_mean(a, b))

    @cached_property
    def _nearness_to_centre(self) -> np.ndarray:
        """This is the conditioning columns' part of the joint kernel, between each observation and their mean."""
        points = JOINT_SCALE * self._kernels.make_conditioning_points(self._given)
        return np.exp(-0.5 * np.square(points).sum(axis=1)).astype(np.float32)

    def _compute_joint_residual(self, x: int) -> _Residual:
        points = self._kernels.make_joint_points(x, self._given)
        allowed_error = _JOINT_ERROR * self._get_column_residual(x).factor.trace
        joint = factorise_gaussian_kernel(points, allowed_error, is_single_precision=True)
        return self._regression.compute_residual(joint)

    def _get_column_residual(self, column: int) -> _Residual:
        def compute() -> _Residual:
            key = ("short factor", column, len(self._given))
            short = self._kernels.column_cache.get(key, lambda: self._shorten(column))
            return self._regression.compute_residual(short)

        return self._kernels.set_cache.get(("rough column residual", column, self._given), compute)

    def _shorten(self, column: int) -> Factor:
        """Return the leading principal components of a column's kernel, in single precision."""
        whole = self._kernels.factorise_column(column, len(self._given))
        variances, axes = np.linalg.eigh(whole.rows @ whole.rows.T)
        is_kept = np.cumsum(variances) > _COLUMN_ERROR * self._kernels.rows
        rows = (axes[:, is_kept].T @ whole.rows).astype(np.float32)
        return Factor(rows, whole.error + float(np.abs(variances[~is_kept]).sum()), whole.is_capped)

    def _fit_regression(self) -> _Regression:
        relative_error = _ONE_CONDITION_ERROR if len(self._given) == 1 else _CONDITIONING_ERROR
        points = self._kernels.make_conditioning_points(self._given)
        kernel = factorise_gaussian_kernel(points, relative_error * RIDGE, is_single_precision=True)
        return _Regression(kernel, RIDGE)


def _bound_statistic(rows: np.ndarray, finest_fit: np.ndarray, column: _Residual) -> float:
    """Return the statistic of a residual's rows with a column's, less what a finer regression might take out."""
    root = math.sqrt(sum_squares(multiply_rows(column.factor.rows, rows)))
    misfit = math.sqrt(sum_squares(finest_fit @ column.finest_fit.T))
    return max(root - _MISFIT_MARGIN * misfit, 0) ** 2
