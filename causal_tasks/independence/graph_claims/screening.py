"""This module runs a quick form of the residual test, which shows where the full test cannot come close to rejecting.

The quick form has the same rows and the same features. It saves time by working in single precision, and by taking one
small penalty where the full test compares many. Its statistic is therefore a little off, so a wide margin is added.
"""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import lapack
from scipy.special import ndtr

from causal_tasks.data.dataset import Dataset
from causal_tasks.independence.graph_claims.products import TIED_VARIANCE_DIVISOR
from causal_tasks.independence.graph_claims.residual_test import LEVEL_SHARES, ColumnPair
from causal_tasks.independence.graph_claims.smoother import weigh_hinges
from causal_tasks.independence.graph_claims.variables import Number, encode_variable

# This penalty for each row is small, but well above the rounding errors of single precision.
_PENALTY = 2e-4
# The full test's z-score is taken to be at most this factor times the quick one, plus this margin.
_SCORE_FACTOR = 1.1
_SCORE_MARGIN = 1.75

# The margin holds only where the penalty and the precision matter little, which these limits ensure.
_MIN_ROWS_PER_FEATURE = 5
# A condition or an end must keep this share of its variance, given the other conditions.
_MIN_UNEXPLAINED_SHARE = 1e-3
# If the penalty's term is a larger share of the squared errors, then a smaller penalty could fit much better.
_MAX_PENALTY_SHARE = 0.1


class Screen:
    """A `Screen` gives cautious lower limits for the p-values of `ResidualTest` on a table without groups.

    It judges only numbers that have no gaps, were never set by an experiment, and are not mostly one value. Its limit
    is 0 where it cannot judge.

    Args:
        dataset: The table.
    """

    def __init__(self, dataset: Dataset) -> None:
        self._rows = dataset.rows
        self._knots: dict[int, np.ndarray] = {}
        self._values = np.zeros((len(dataset.names), dataset.rows), np.float32)
        self._curves = np.zeros_like(self._values)
        self._normal_scores = np.zeros_like(self._values)
        self._zeros = np.zeros(dataset.rows, np.float32)
        for column, name in enumerate(dataset.names):
            if not dataset.design.find_usable_rows(dataset.rows, [column], [column]).all():
                continue
            variable = encode_variable(dataset.values[:, column], name in dataset.levels)
            if isinstance(variable, Number) and not _is_mostly_tied(variable.values):
                self._knots[column] = variable.knots
                self._values[column] = variable.values
                self._curves[column] = variable.curve
                self._normal_scores[column] = variable.normal_scores

    def limit_p_values(self, pairs: Sequence[ColumnPair], given: Sequence[int]) -> np.ndarray:
        """Return a lower limit for the p-value of each pair of columns, given the same others."""
        limits = np.zeros(len(pairs))
        judged = [number for number, (x, y) in enumerate(pairs) if x in self._knots and y in self._knots]
        if not judged or not all(column in self._knots for column in given):
            return limits
        positions: dict[int, int] = {}
        ends = [[positions.setdefault(column, len(positions)) for column in pairs[number]] for number in judged]
        residuals = self._compute_residuals(list(positions), sorted(given))
        if residuals is not None:
            x, y = np.array(ends).T
            # The curves follow the straight parts.
            offset = len(positions)
            scores = _compute_z_scores(residuals, np.array([x, x + offset, x]), np.array([y, y, y + offset]))
            p_values = 2 * ndtr(-(_SCORE_FACTOR * scores + _SCORE_MARGIN))
            limits[judged] = (p_values.T / LEVEL_SHARES).min(axis=1)
        return limits

    def _compute_residuals(self, ends: list[int], conditions: list[int]) -> np.ndarray | None:
        """Return the residuals of the ends' values and then of their curves, or None if none can be trusted.

        A single row that cannot be trusted is all zeros.
        """
        rows = self._rows
        straight = np.concatenate([np.ones((1, rows), np.float32), self._values[conditions]])
        knots = [self._knots[column] for column in conditions]
        hinge_weights = weigh_hinges(knots, len(conditions), (straight @ straight.T).astype(float), rows)
        plain_count = len(straight) + len(conditions)
        size = plain_count + len(hinge_weights)
        if size * _MIN_ROWS_PER_FEATURE > rows:
            return None

        # The targets follow the features, so that one product of matrices gives all that the regression needs.
        stacked = np.empty((size + 2 * len(ends), rows), np.float32)
        np.concatenate([straight, self._normal_scores[conditions]], out=stacked[:plain_count])
        hinges = np.matmul(hinge_weights.astype(np.float32), straight, out=stacked[plain_count:size])
        np.maximum(hinges, self._zeros, out=hinges)
        targets = np.concatenate([self._values[ends], self._curves[ends]], out=stacked[size:])
        gram = stacked @ stacked.T

        # A penalty in proportion to each variance stands for standardising. A feature of zeros still needs some.
        variations = gram.diagonal()[:size] - gram[0, :size] ** 2 / rows
        penalties = _PENALTY * np.where(variations > 0, variations, rows)
        penalties[: len(straight)] = 0
        system = gram[:size, :size].copy()
        system.flat[:: size + 1] += penalties
        factor, solution, failure = lapack.sposv(system.T, gram[:size, size:], lower=True, overwrite_a=True)
        if failure or factor.diagonal()[: len(straight)].min() ** 2 < _MIN_UNEXPLAINED_SHARE * rows:
            return None

        residuals = targets - solution.T @ stacked[:size]
        squared_errors = np.einsum("tr,tr->t", residuals, residuals)
        is_noisy = squared_errors > _MIN_UNEXPLAINED_SHARE * rows
        is_fitted = penalties @ solution**2 < _MAX_PENALTY_SHARE * squared_errors
        residuals[~(is_noisy & is_fitted)] = 0
        return np.asarray(residuals)


def _is_mostly_tied(values: np.ndarray) -> bool:
    """Return whether most rows have one value. The few others then decide a test, and the penalty matters more."""
    return bool(np.mean(values == np.median(values)) > 0.5)


def _compute_z_scores(residuals: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the size of the z-score for each pair of rows of residuals. It is infinite if either is all zeros."""
    gram = residuals @ residuals.T
    squares = residuals**2
    own_variances = (squares @ squares.T)[first, second]
    independent_variances = gram[first, first] * gram[second, second] / residuals.shape[1]
    # The full test takes one of these two variances.
    variances = np.minimum(own_variances, (own_variances + independent_variances) / TIED_VARIANCE_DIVISOR)
    scores = np.full(first.shape, np.inf)
    return np.divide(np.abs(gram[first, second]), np.sqrt(variances), out=scores, where=variances > 0)
