"""This module tests the dependence between two variables given others, by regression on their features."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, chndtrinc

from causal_tasks.independence.pair_evidence.bases import orthonormalise, stack_features

# A feature that keeps less of its variance than this is determined by the conditioning variables.
_MIN_VARIANCE = 1e-10
_MIN_SPARE_ROWS = 20
_CONFIDENCE = 0.95
# These keep the normal equations and the sandwich's moments solvable where features are collinear.
_SINGULAR_VALUE_CUTOFF = 1e-13
_RIDGE = 1e-9


class Dependence(NamedTuple):
    """A `Dependence` is the outcome of a test.

    Its `size`, and the upper confidence `bound` of that, are on the scale of a partial correlation.
    """

    p_value: float
    size: float
    bound: float


class Side(NamedTuple):
    """A `Side` is one of the two variables in a test.

    Args:
        features: The variable's features, rows by features.
        linear: The number of leading features that are not curves. They are tested against all of the other side's.
    """

    features: np.ndarray
    linear: int


def compute_dependence(first: Side, second: Side, given: np.ndarray, absorbed: int = 0) -> Dependence | None:
    """Test whether two variables are correlated once the conditioning features are regressed out of both.

    There are two statistics, for the linear features alone and for curves too, and the p-value allows for both.

    Args:
        first: The first variable.
        second: The second variable.
        given: The conditioning variables' features, rows by features.
        absorbed: The number of further means that were already taken out of all features.

    Returns:
        The outcome, or None if there are too few rows or the conditioning variables determine either variable.
    """
    design = stack_features([np.ones((len(given), 1)), given])
    spare_rows = len(design) - design.shape[1] - absorbed
    if spare_rows < _MIN_SPARE_ROWS:
        return None
    both = stack_features([first.features, second.features])
    slopes = np.linalg.lstsq(design.T @ design, design.T @ both, rcond=_SINGULAR_VALUE_CUTOFF)[0]
    residuals = both - (slopes.T @ design.T).T
    split = first.features.shape[1]
    left = _whiten(residuals[:, :split], first.linear)
    right = _whiten(residuals[:, split:], second.linear)
    if not left.linear or not right.linear:
        return None

    is_left_linear = np.arange(left.features.shape[1])[:, None] < left.linear
    is_right_linear = np.arange(right.features.shape[1]) < right.linear
    straight = _test_products(left.features, right.features, is_left_linear & is_right_linear, spare_rows)
    if is_left_linear.all() and is_right_linear.all():
        return straight
    curved = _test_products(left.features, right.features, is_left_linear | is_right_linear, spare_rows)
    p_value = min(2 * straight.p_value, 2 * curved.p_value, 1.0)
    return Dependence(p_value, max(straight.size, curved.size), max(straight.bound, curved.bound))


def _whiten(residuals: np.ndarray, linear: int) -> Side:
    """Return uncorrelated features of variance 1 with the same span, and how many of them span the `linear` ones."""
    features, positions = orthonormalise(residuals, _MIN_VARIANCE)
    return Side(features, sum(position < linear for position in positions))


def _test_products(left: np.ndarray, right: np.ndarray, is_tested: np.ndarray, spare_rows: int) -> Dependence:
    """Test that the chosen products of two sets of whitened features have mean 0.

    The classical statistic is too large where both variances follow the conditioning variables, and the sandwich
    statistic where values are rare. The smaller of the two is safe in both cases.
    """
    left_positions, right_positions = np.nonzero(is_tested)
    products = (left.T[left_positions] * right.T[right_positions]).T
    means = products.mean(axis=0)
    freedom = len(means)
    classical = spare_rows * float(means @ means)
    moments = products.T @ products / len(products) + _RIDGE * np.eye(freedom)
    sandwich = spare_rows * float(means @ np.linalg.solve(moments, means))
    size = np.sqrt(np.clip((classical - freedom) / spare_rows, 0, 1))
    # The bound is never below what a statistic at its expected value gives.
    bound = np.sqrt(chndtrinc(max(classical, freedom), freedom, 1 - _CONFIDENCE) / spare_rows)
    return Dependence(float(chdtrc(freedom, min(classical, sandwich))), float(size), float(min(bound, 1)))


class InteractionTest:
    """An `InteractionTest` tests the hypothesis that no third variable changes the sign of the link between two others.

    An exclusive or, or a product of two causes, leaves each cause uncorrelated with its effect.

    Args:
        features: One feature of each variable, rows by variables, with mean 0.
    """

    def __init__(self, features: np.ndarray) -> None:
        self._features = features
        self._squares = features**2
        self._sums_of_squares = self._squares.sum(axis=0)

    def compute_p_value(self, first: int, second: int) -> float:
        """Return the p-value for the two variables at these positions."""
        other_count = self._features.shape[1] - 2
        if not other_count:
            return 1.0
        product = self._features[:, first] * self._features[:, second]
        classical = np.mean(product**2) * self._sums_of_squares
        sandwich = product**2 @ self._squares
        statistics = (product @ self._features) ** 2 / np.maximum(np.maximum(classical, sandwich), _MIN_VARIANCE)
        statistics[[first, second]] = 0
        # Bonferroni's correction allows for the choice of the largest statistic.
        return min(float(chdtrc(1, statistics.max())) * other_count, 1.0)
