"""A test of dependence between two variables given others, by regression on their features."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, chndtrinc

# A feature that keeps less of its variance than this is determined by the conditioning variables.
_LEAST_VARIANCE = 1e-10
_LEAST_SPARE_ROWS = 20
_CONFIDENCE = 0.95


class Dependence(NamedTuple):
    """The outcome of a test. `size` and its upper confidence `bound` are on the scale of a partial correlation."""

    p_value: float
    size: float
    bound: float


class Side(NamedTuple):
    """One variable's `features`, rows by features. The first `linear` of them are tested against all of the other's."""

    features: np.ndarray
    linear: int


def conditional_test(first: Side, second: Side, given: np.ndarray, absorbed: int = 0) -> Dependence | None:
    """Test whether two variables are correlated once the conditioning features are regressed out of both.

    There are two statistics, for the linear features alone and for curves too, and the p-value allows for both.

    Args:
        first: One variable.
        second: The other.
        given: The conditioning variables' features, rows by features.
        absorbed: How many further means were already taken out of all features.

    Returns:
        The outcome, or None if there are too few rows or the conditioning variables determine either variable.
    """
    design = np.column_stack([np.ones(len(given)), given])
    spare_rows = len(design) - design.shape[1] - absorbed
    if spare_rows < _LEAST_SPARE_ROWS:
        return None
    both = np.hstack([first.features, second.features])
    residuals = both - design @ np.linalg.lstsq(design.T @ design, design.T @ both, rcond=1e-13)[0]
    left, left_linear = _whiten(residuals[:, : first.features.shape[1]], first.linear)
    right, right_linear = _whiten(residuals[:, first.features.shape[1] :], second.linear)
    if not left_linear or not right_linear:
        return None
    is_left_linear = np.arange(left.shape[1])[:, None] < left_linear
    is_right_linear = np.arange(right.shape[1]) < right_linear
    straight = _test_products(left, right, is_left_linear & is_right_linear, spare_rows)
    if left_linear == left.shape[1] and right_linear == right.shape[1]:
        return straight
    curved = _test_products(left, right, is_left_linear | is_right_linear, spare_rows)
    p_value = min(2 * straight.p_value, 2 * curved.p_value, 1.0)
    return Dependence(p_value, max(straight.size, curved.size), max(straight.bound, curved.bound))


def _whiten(residuals: np.ndarray, linear: int) -> tuple[np.ndarray, int]:
    """Return uncorrelated features of variance 1 with the same span, and how many of them span the `linear` ones."""
    kept = np.zeros((len(residuals), 0))
    kept_linear = 0
    for position, feature in enumerate(residuals.T):
        rest = feature - kept @ (kept.T @ feature) / len(feature)
        if (variance := np.mean(rest**2)) > _LEAST_VARIANCE:
            kept = np.column_stack([kept, rest / np.sqrt(variance)])
            kept_linear += position < linear
    return kept, kept_linear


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
    moments = products.T @ products / len(products) + 1e-9 * np.eye(freedom)
    sandwich = spare_rows * float(means @ np.linalg.solve(moments, means))
    size = np.sqrt(np.clip((classical - freedom) / spare_rows, 0, 1))
    # The bound is never below what a statistic at its expected value gives.
    bound = np.sqrt(chndtrinc(max(classical, freedom), freedom, 1 - _CONFIDENCE) / spare_rows)
    return Dependence(float(chdtrc(freedom, min(classical, sandwich))), float(size), float(min(bound, 1)))


def interaction_test(first: np.ndarray, second: np.ndarray, others: np.ndarray) -> float:
    """Return the p-value that no third variable changes the sign of the link between two features.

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
    statistics = (product @ others) ** 2 / np.maximum(np.maximum(classical, sandwich), _LEAST_VARIANCE)
    return min(float(chdtrc(1, statistics.max())) * others.shape[1], 1.0)
