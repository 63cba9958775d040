"""This module tests the dependence between two variables given others, by regression on their features."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, chndtrinc

from causal_tasks.independence.pair_evidence.bases import orthonormalise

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
    design = np.column_stack([np.ones(len(given)), given])
    spare_rows = len(design) - design.shape[1] - absorbed
    if spare_rows < _MIN_SPARE_ROWS:
        return None
    both = np.hstack([first.features, second.features])
    slopes = np.linalg.lstsq(design.T @ design, design.T @ both, rcond=_SINGULAR_VALUE_CUTOFF)[0]
    residuals = both - design @ slopes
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
    products = left[:, left_positions] * right[:, right_positions]
    means = products.mean(axis=0)
    freedom = len(means)
    classical = spare_rows * float(means @ means)
    moments = products.T @ products / len(products) + _RIDGE * np.eye(freedom)
    sandwich = spare_rows * float(means @ np.linalg.solve(moments, means))
    size = np.sqrt(np.clip((classical - freedom) / spare_rows, 0, 1))
    # The bound is never below what a statistic at its expected value gives.
    bound = np.sqrt(chndtrinc(max(classical, freedom), freedom, 1 - _CONFIDENCE) / spare_rows)
    return Dependence(float(chdtrc(freedom, min(classical, sandwich))), float(size), float(min(bound, 1)))


def compute_interaction_p_value(first: np.ndarray, second: np.ndarray, others: np.ndarray) -> float:
    """Test the hypothesis that no third variable changes the sign of the link between two features.

    An exclusive or, or a product of two causes, leaves each cause uncorrelated with its effect.

    Args:
        first: One variable's feature, with mean 0.
        second: The other variable's feature, with mean 0.
        others: The features of the remaining variables, rows by features, with mean 0.
    """
    if not others.size:
        return 1.0
    product = first * second
    classical = np.mean(product**2) * (others**2).sum(axis=0)
    sandwich = product**2 @ others**2
    statistics = (product @ others) ** 2 / np.maximum(np.maximum(classical, sandwich), _MIN_VARIANCE)
    # Bonferroni's correction allows for the choice of the largest statistic.
    return min(float(chdtrc(1, statistics.max())) * others.shape[1], 1.0)
