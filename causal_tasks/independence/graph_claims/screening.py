"""This module runs a quick form of the residual test, which shows where the full test cannot come close to rejecting.

The quick form has the same rows and the same features. It saves time by working in single precision, and by taking one
small penalty where the full test compares many. Its statistic is therefore a little off, so a wide margin is added.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy.linalg import lapack
from scipy.special import chdtrc

from causal_tasks.independence.graph_claims.encoder import ColumnPair, Encoder, RowSet
from causal_tasks.independence.graph_claims.matrices import add_gram, allocate_aligned, compute_gram, condition_on_first
from causal_tasks.independence.graph_claims.products import TIED_VARIANCE_DIVISOR
from causal_tasks.independence.graph_claims.residual_test import LEVEL_SHARES
from causal_tasks.independence.graph_claims.smoother import Regressors
from causal_tasks.independence.graph_claims.variables import Category, Number, Variable
from causal_tasks.independence.kernels.thin_products import subtract_combinations
from causal_tasks.runtime.compilation import compile_kernel

# This penalty for each row is small, but well above the rounding errors of single precision.
_PENALTY = 2e-4
# A score is the root of a statistic. The full test's is taken to be at most this factor times the quick one, plus this
# margin.
_SCORE_FACTOR = 1.1
_SCORE_MARGIN = 1.75

# The margin holds only where the penalty and the precision matter little, which these limits ensure.
_MIN_ROWS = 50
_MIN_ROWS_PER_FEATURE = 5
# A condition must keep this share of its variance, given the other conditions.
_MIN_CONDITION_SHARE = 1e-3
# A number at an end must keep this share, which is far more than single precision adds to its squared errors.
_MIN_NUMBER_SHARE = 1e-5
# An indicator that keeps less than this is close to a step in the conditions, whose fit depends on the penalty.
_MIN_INDICATOR_SHARE = 0.2
# If the penalty's term is a larger share of the squared errors, then a smaller penalty could fit much better.
_MAX_PENALTY_SHARE = 0.1

# Where most rows have one value, or a level is rare, a few rows decide a test and the penalty matters more.
_MAX_TIED_SHARE = 0.5
_MIN_LEVEL_ROWS = 30
# The errors in the products of an end's indicators add up, so it may have this many levels at most.
_MAX_LEVELS = 6
# Each of those products must keep this share of its variance, given the others.
_MIN_PRODUCT_SHARE = 0.05


class Screen:
    """A `Screen` gives cautious lower limits for the p-values of `ResidualTest` on a table without groups.

    Its limit is 0 where it cannot judge. It ignores the imputations of gaps, which can only raise a p-value.

    Args:
        encoder: The encoder of that test.
    """

    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder

    def limit_p_values(self, pairs: Sequence[ColumnPair], given: Sequence[int]) -> list[float]:
        """Return a lower limit for the p-value of each pair of columns, given the same others."""
        limits = {}
        for row_set, sharing_pairs in self._encoder.group_by_rows(pairs, given).items():
            regressors = self._make_regressors(given, row_set)
            if regressors is not None:
                for batch, ends in self._encoder.split_into_batches(sharing_pairs, row_set):
                    limits.update(_limit_batch(batch, ends, regressors))
        return [limits.get(pair, 0.0) for pair in pairs]

    def _make_regressors(self, given: Sequence[int], row_set: RowSet) -> Regressors | None:
        """Return the features of the conditions on a set of rows, or None if the margin may fail with them."""
        rows = row_set.bit_count()
        if rows < _MIN_ROWS:
            return None
        conditions = [self._encoder.get_variable(column, row_set) for column in sorted(given)]
        if any(isinstance(variable, Number) and variable.tied_share > _MAX_TIED_SHARE for variable in conditions):
            return None
        regressors = Regressors(conditions, rows)
        feature_count = len(regressors.straight) + regressors.curved_count
        return regressors if feature_count * _MIN_ROWS_PER_FEATURE <= rows else None


def _limit_batch(pairs: list[ColumnPair], ends: dict[int, Variable], regressors: Regressors) -> dict[ColumnPair, float]:
    """Return the limits of those pairs that can be judged, from one regression of all their ends."""
    ends = {column: variable for column, variable in ends.items() if _can_judge_end(variable)}
    pairs = [(x, y) for x, y in pairs if x in ends and y in ends]
    if not pairs:
        return {}
    targets = []
    min_shares: list[float] = []
    # An end's straight part and its curve are each a range of the targets' rows.
    straight: dict[int, tuple[int, int]] = {}
    curve: dict[int, tuple[int, int]] = {}
    for column, variable in ends.items():
        min_share = _MIN_NUMBER_SHARE if isinstance(variable, Number) else _MIN_INDICATOR_SHARE
        for ranges, part in zip((straight, curve), variable.make_parts(), strict=True):
            targets.append(part)
            ranges[column] = (len(min_shares), len(min_shares) + len(part))
            min_shares += [min_share] * len(part)
    residuals = _compute_residuals(targets, min_shares, regressors)
    if residuals is None:
        return {}
    tests = [(*straight[x], *straight[y], *curve[x], *straight[y], *straight[x], *curve[y]) for x, y in pairs]
    scores, freedom = _score_tests(residuals, regressors.straight.shape[1], np.array(tests).reshape(-1, 4))
    p_values = chdtrc(freedom, (_SCORE_FACTOR * scores + _SCORE_MARGIN) ** 2)
    # A category has no curve to test.
    p_values[freedom == 0] = 1
    limits = (p_values.reshape(len(pairs), -1) / LEVEL_SHARES).min(axis=1)
    return dict(zip(pairs, limits.tolist(), strict=True))


def _can_judge_end(variable: Variable) -> bool:
    if isinstance(variable, Category):
        return 1 < variable.level_count <= _MAX_LEVELS and variable.rarest_count >= _MIN_LEVEL_ROWS
    return variable.tied_share <= _MAX_TIED_SHARE


def _compute_residuals(targets: list[np.ndarray], min_shares: list[float], regressors: Regressors) -> np.ndarray | None:
    """Return the residuals of the targets' rows, padded with zeros, or None if none can be trusted.

    A single row that cannot be trusted, as when it keeps less than its minimum share of variance, is all zeros.
    """
    straight_count, rows = regressors.straight.shape
    size = straight_count + regressors.curved_count
    # The targets follow the features, so that one product of matrices gives all that the regression needs.
    stacked = allocate_aligned(size + len(min_shares), rows, np.float32)
    stacked[:straight_count, :rows] = regressors.straight
    regressors.fill_curved(stacked[straight_count:size], slice(None))
    np.concatenate(targets, out=stacked[size:, :rows])
    gram = compute_gram(stacked)

    variations = gram.diagonal() - gram[0] ** 2 / rows
    # A penalty in proportion to each variance stands for standardising. A feature of zeros still needs some.
    penalties = _PENALTY * np.where(variations > 0, variations, rows)[:size]
    penalties[:straight_count] = 0
    system = gram[:size, :size].copy()
    system.flat[:: size + 1] += penalties
    factor, solution, failure = lapack.sposv(system.T, gram[:size, size:], lower=True, overwrite_a=True)
    if failure or factor.diagonal()[:straight_count].min() ** 2 < _MIN_CONDITION_SHARE * rows:
        return None

    residuals = subtract_combinations(stacked[size:], np.ascontiguousarray(solution.T), stacked[:size])
    squared_errors = np.einsum("tr,tr->t", residuals, residuals)
    is_noisy = squared_errors > variations[size:] * min_shares
    is_fitted = penalties @ solution**2 < _MAX_PENALTY_SHARE * squared_errors
    residuals[~(is_noisy & is_fitted)] = 0
    return residuals


@compile_kernel
def _score_tests(residuals: np.ndarray, rows: int, tests: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the score and the degrees of freedom of each test, which is the start and stop of two ranges of rows."""
    scores = np.empty(len(tests))
    freedom = np.empty(len(tests))
    for number in range(len(tests)):
        first = residuals[tests[number, 0] : tests[number, 1]]
        second = residuals[tests[number, 2] : tests[number, 3]]
        freedom[number] = len(first) * len(second)
        scores[number] = _score_products(first, second, rows)
    return scores, freedom


@compile_kernel
def _score_products(first: np.ndarray, second: np.ndarray, rows: int) -> float:
    """Return the root of the statistic of `score_products`, or a little more. It is infinite if it is unreliable."""
    width = len(second)
    count = len(first) * width
    # A last row of ones makes the Gram matrix hold the products' sums too.
    products = np.ones((count + 1, first.shape[1]), np.float32)
    for product in range(count):
        for row in range(first.shape[1]):
            products[product, row] = first[product // width, row] * second[product % width, row]
    covariance = _make_gram(products)
    first_gram = _make_gram(first)
    second_gram = _make_gram(second)
    variances = np.empty(count)
    for a in range(count):
        for b in range(a + 1):
            own = covariance[a, b]
            blend = own + first_gram[a // width, b // width] * second_gram[a % width, b % width] / rows
            # For a single product, the full test takes one of two variances.
            covariance[a, b] = min(own, blend / TIED_VARIANCE_DIVISOR) if count == 1 else blend / 2
        variances[a] = covariance[a, a]

    covariance[count, count] = 0
    condition_on_first(covariance, count, count + 1)
    for product in range(count):
        if not covariance[product, product] > _MIN_PRODUCT_SHARE * variances[product]:
            return math.inf
    return math.sqrt(-covariance[count, count])


@compile_kernel
def _make_gram(features: np.ndarray) -> np.ndarray:
    gram = np.zeros((len(features), len(features)), np.float32)
    add_gram(features, gram)
    return gram
