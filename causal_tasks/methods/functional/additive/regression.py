"""This module regresses one column on a sum of penalised splines of others, as R's mgcv does for CAM's authors.

All products of the columns' bases are computed once, so that the cost of a regression does not depend on the rows.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import minimize
from scipy.special import fdtrc

from causal_tasks.data.dataset import standardise
from causal_tasks.methods.functional.additive.splines import build_spline_basis

# As in CAM, a spline has this many basis functions, or fewer if that would leave too few rows for each.
BASIS_SIZE = 10
_MIN_ROWS_PER_FUNCTION = 3
# The weight of a term's roughness is searched on a log scale, between no smoothing and a straight line.
_LOG_SMOOTHING_BOUNDS = (-20.0, 10.0)
_FIRST_LOG_SMOOTHING = -4.0
# The search ends at this slope of its criterion, which is on the scale of a deviance.
_SLOPE_TOLERANCE = 0.02
# These keep a regression defined when columns are nearly collinear, or the fit is exact.
_RIDGE = 1e-11
_MIN_UNEXPLAINED = 1e-12
# A test's rank is its term's degrees of freedom rounded up, unless they exceed a whole number by less than this.
_RANK_SLACK = 0.05


class _Products(NamedTuple):
    """`_Products` holds the inner products of all columns' bases of one size, which are numbered side by side."""

    with_bases: np.ndarray
    with_columns: np.ndarray
    roughness: np.ndarray
    positions: list[np.ndarray]


class AdditiveRegressions:
    """`AdditiveRegressions` fits additive models among the columns of one table.

    Args:
        values: The table, rows by columns. Its scales do not matter.
    """

    def __init__(self, values: np.ndarray) -> None:
        self._values = standardise(values)
        self._products_by_size: dict[int, _Products] = {}

    def fit(self, effect: int, causes: Sequence[int]) -> "AdditiveFit":
        """Return the regression of one column on splines of the others that are given."""
        rows = len(self._values)
        size = min(BASIS_SIZE, math.ceil(rows / (_MIN_ROWS_PER_FUNCTION * max(len(causes), 1))))
        if size not in self._products_by_size:
            self._products_by_size[size] = self._compute_products(size)
        products = self._products_by_size[size]
        positions = [products.positions[cause] for cause in causes]
        chosen = np.concatenate([np.empty(0, int), *positions])
        return AdditiveFit(
            products.with_bases[np.ix_(chosen, chosen)],
            products.with_columns[chosen, effect],
            products.roughness[chosen],
            [len(term) for term in positions],
            rows,
        )

    def _compute_products(self, size: int) -> _Products:
        bases = [build_spline_basis(column, size) for column in self._values.T]
        functions = np.hstack([basis.functions for basis in bases])
        ends = np.cumsum([len(basis.roughness) for basis in bases])
        unit_columns = self._values / math.sqrt(len(self._values) - 1)
        return _Products(
            with_bases=functions.T @ functions,
            with_columns=functions.T @ unit_columns,
            roughness=np.concatenate([basis.roughness for basis in bases]),
            positions=np.split(np.arange(ends[-1]), ends[:-1]),
        )


class _Solution(NamedTuple):
    """A `_Solution` is a penalised regression at one choice of smoothing."""

    penalties: np.ndarray
    inverse: np.ndarray
    coefficients: np.ndarray
    unexplained: float
    residual_freedom: float


class AdditiveFit:
    """An `AdditiveFit` is one regression, in which generalised cross-validation (GCV) chooses each term's smoothing.

    Args:
        gram: The inner products of the terms' basis functions.
        moments: Their inner products with the effect, which is centred and has length 1.
        roughness: The roughness of each basis function.
        term_sizes: The number of basis functions in each term.
        rows: The number of rows.

    Attributes:
        unexplained: The share of the effect's variance that is left in the residuals.
    """

    def __init__(
        self, gram: np.ndarray, moments: np.ndarray, roughness: np.ndarray, term_sizes: Sequence[int], rows: int
    ) -> None:
        self._gram = gram
        self._moments = moments
        self._roughness = roughness
        self._term_count = len(term_sizes)
        self._terms = np.repeat(np.arange(len(term_sizes)), term_sizes)
        self._rows = rows
        self._solution = self._solve(self._choose_smoothing())
        self.unexplained = self._solution.unexplained

    def compute_p_values(self) -> np.ndarray:
        """Return, for each term, the p-value of the hypothesis that it is 0.

        This is the test of Wood (2013) with a whole rank: a Wald test on as many of the term's directions as it has
        degrees of freedom, under the Bayesian covariance of the coefficients.
        """
        solution = self._solution
        noise_variance = solution.unexplained / solution.residual_freedom
        shrinkage = solution.inverse * solution.penalties
        # This is the diagonal of 2F - F², for the matrix F that maps unpenalised coefficients to penalised ones.
        freedoms = 1 - (shrinkage * shrinkage.T).sum(axis=1)
        p_values = np.ones(self._term_count)
        for term in np.unique(self._terms):
            own = np.flatnonzero(self._terms == term)
            rank = min(max(math.ceil(freedoms[own].sum() - _RANK_SLACK), 1), len(own))
            variances, directions = np.linalg.eigh(solution.inverse[np.ix_(own, own)])
            projections = solution.coefficients[own] @ directions[:, -rank:]
            statistic = (projections**2 / variances[-rank:]).sum() / noise_variance
            p_values[term] = fdtrc(rank, solution.residual_freedom, statistic / rank)
        return p_values

    def _choose_smoothing(self) -> np.ndarray:
        """Return the log weight of each term's roughness that minimises GCV."""
        start = np.full(self._term_count, _FIRST_LOG_SMOOTHING)
        if not self._roughness.any():
            return start
        bounds = [_LOG_SMOOTHING_BOUNDS] * self._term_count
        options = {"gtol": _SLOPE_TOLERANCE}
        return minimize(self._compute_criterion, start, method="L-BFGS-B", jac=True, bounds=bounds, options=options).x

    def _solve(self, log_smoothing: np.ndarray) -> _Solution:
        penalties = np.exp(log_smoothing)[self._terms] * self._roughness + _RIDGE
        inverse = _invert_positive_definite(self._gram + np.diag(penalties))
        coefficients = inverse @ self._moments
        unexplained = 1 + coefficients @ (self._gram @ coefficients - 2 * self._moments)
        # The constant takes one degree of freedom.
        used_freedom = 1 + len(penalties) - inverse.diagonal() @ penalties
        residual_freedom = max(self._rows - used_freedom, 1)
        return _Solution(penalties, inverse, coefficients, max(unexplained, _MIN_UNEXPLAINED), residual_freedom)

    def _compute_criterion(self, log_smoothing: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the rows times the log of GCV, and its gradient."""
        penalties, inverse, coefficients, unexplained, residual_freedom = self._solve(log_smoothing)
        value = math.log(unexplained) - 2 * math.log(residual_freedom / self._rows)
        # These are the derivatives by the log of each basis function's penalty.
        pulls = penalties * coefficients
        unexplained_slopes = 2 * pulls * (inverse @ pulls)
        freedom_slopes = penalties * (inverse.diagonal() - inverse**2 @ penalties)
        slopes = unexplained_slopes / unexplained - 2 * freedom_slopes / residual_freedom
        gradient = np.bincount(self._terms, slopes * (self._roughness > 0), self._term_count)
        return self._rows * value, self._rows * gradient


def _invert_positive_definite(matrix: np.ndarray) -> np.ndarray:
    if not matrix.size:
        return matrix
    factor, failure = lapack.dpotrf(matrix, lower=True)
    if failure:
        raise FloatingPointError("The columns are too nearly collinear for an additive regression. Remove one of them.")
    inverse_factor, _ = lapack.dtrtri(factor, lower=True)
    return np.asarray(inverse_factor.T @ inverse_factor)
