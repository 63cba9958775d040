"""This module holds the chi-squared test and the G-test of independence between discrete columns."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import xlogy

from causal_tasks.errors import InputError
from causal_tasks.independence.base import IndependenceTest, Query
from causal_tasks.independence.gamma_tail import compute_log_gamma_tail
from causal_tasks.independence.permutation_null import compute_expected_counts, compute_permutation_log_p

MAX_LEVELS = 50
# This bias is in standard deviations of the statistic. With it, a test at 0.05 rejects 0.067 of the time.
_MAX_BIAS = 0.15
# By Cochran's rule, at most a fifth of the cells may have an expected count below 5.
_SMALL_COUNT = 5
_MAX_SMALL_SHARE = 0.2
# Below the first of these, few permutations are drawn. Below the second, none are.
_OBVIOUS_LOG_P = math.log(1e-6)
_NEGLIGIBLE_LOG_P = math.log(1e-9)
# Sparse cells inflate G by less than this factor, and by twice that in a stratum of very few rows. So most tests of
# dependent columns need no permutations.
_MAX_INFLATION = 1.5
_TINY_STRATUM_ROWS = 8


class Contingency(IndependenceTest):
    """This test sums Pearson's statistic, or G, over one contingency table for each stratum of the conditioning set.

    Every distinct value is a level. Only the strata and levels that occur count as degrees of freedom. Where the
    tables are too sparse for the chi-squared distribution, the null is that of permutations within strata.

    Args:
        values: The data, rows by columns.
        likelihood_ratio: Whether to use the G statistic in place of Pearson's.
    """

    def __init__(self, values: np.ndarray, likelihood_ratio: bool) -> None:
        super().__init__(*values.shape)
        self._likelihood_ratio = likelihood_ratio
        self._codes = [np.unique(column, return_inverse=True)[1] for column in values.T]
        self._levels = [int(codes.max()) + 1 for codes in self._codes]
        for column, levels in enumerate(self._levels):
            if levels > MAX_LEVELS:
                raise InputError(
                    f"Column {column} has {levels} distinct values, but a discrete test takes at most {MAX_LEVELS}."
                )
        self._latest_given: tuple[int, ...] = ()
        self._latest_strata: np.ndarray = np.zeros(self.rows, np.int64)

    def log_p_values(self, queries: Sequence[Query], floor: float = -math.inf) -> list[float]:
        """Return the log p-value of each query. One that is far below `floor` need not be exact."""
        return [self._compute_log_p(self._count_cells(x, y, given), floor) for x, y, given in queries]

    def _number_strata(self, given: tuple[int, ...]) -> np.ndarray:
        """Return each row's stratum. The latest result is kept, because searches go set by set."""
        if self._latest_given != given:
            strata: np.ndarray = np.zeros(self.rows, np.int64)
            for column in given:
                strata = strata * self._levels[column] + self._codes[column]
                if strata.max() > self.rows:
                    strata = np.unique(strata, return_inverse=True)[1]
            self._latest_given = given
            self._latest_strata = strata
        return self._latest_strata

    def _count_cells(self, x: int, y: int, given: tuple[int, ...]) -> np.ndarray:
        """Return the counts, indexed by the stratum, the level of x and the level of y."""
        strata = self._number_strata(given)
        height = self._levels[x]
        width = self._levels[y]
        cells = (strata * height + self._codes[x]) * width + self._codes[y]
        cell_count = (int(strata.max()) + 1) * height * width
        return np.bincount(cells, minlength=cell_count).reshape(-1, height, width)

    def _compute_log_p(self, counts: np.ndarray, floor: float) -> float:
        x_margins = counts.sum(axis=2)
        y_margins = counts.sum(axis=1)
        both_vary = (np.count_nonzero(x_margins, axis=1) > 1) & (np.count_nonzero(y_margins, axis=1) > 1)
        if not both_vary.any():
            return 0.0
        x_margins = x_margins[both_vary]
        y_margins = y_margins[both_vary]
        stratum_freedoms = (np.count_nonzero(x_margins, axis=1) - 1) * (np.count_nonzero(y_margins, axis=1) - 1)
        freedom = int(stratum_freedoms.sum())

        expected = compute_expected_counts(x_margins, y_margins)
        is_possible = expected > 0
        observed = counts[both_vary][is_possible]
        expected = expected[is_possible]
        compute_terms = _compute_g_terms if self._likelihood_ratio else _compute_pearson_terms
        statistic = max(float(compute_terms(observed, expected).sum()), 0)
        if self._is_chi_squared_accurate(expected, x_margins, y_margins, freedom):
            return compute_log_gamma_tail(freedom / 2, statistic / 2)

        g_statistic = max(float(_compute_g_terms(observed, expected).sum()), 0)
        tiny_freedom = stratum_freedoms[x_margins.sum(axis=1) < _TINY_STRATUM_ROWS].sum()
        deflated_statistic = max(min(g_statistic, statistic) / _MAX_INFLATION - tiny_freedom, 0)
        upper_bound = compute_log_gamma_tail(freedom / 2, deflated_statistic / 2)
        if upper_bound < max(floor - 1, _NEGLIGIBLE_LOG_P):
            return upper_bound
        is_obvious = compute_log_gamma_tail(freedom / 2, g_statistic / 2) < _OBVIOUS_LOG_P
        return compute_permutation_log_p(statistic, x_margins, y_margins, compute_terms, floor, is_obvious=is_obvious)

    def _is_chi_squared_accurate(
        self, expected: np.ndarray, x_margins: np.ndarray, y_margins: np.ndarray, freedom: int
    ) -> bool:
        """Return whether the tables are full enough for the statistic to follow the chi-squared distribution."""
        if expected.min() < 1:
            return False
        if _compute_williams_bias(x_margins, y_margins) < _MAX_BIAS * math.sqrt(2 * freedom):
            return True
        # Pearson's statistic has no such bias, and Cochran's rule suffices for it.
        return not self._likelihood_ratio and bool(np.mean(expected < _SMALL_COUNT) <= _MAX_SMALL_SHARE)


def _compute_g_terms(observed: np.ndarray, expected: np.ndarray) -> np.ndarray:
    return np.asarray(2 * xlogy(observed, observed / expected))


def _compute_pearson_terms(observed: np.ndarray, expected: np.ndarray) -> np.ndarray:
    return np.asarray((observed - expected) ** 2 / expected)


def _compute_williams_bias(x_margins: np.ndarray, y_margins: np.ndarray) -> float:
    """Return how far the mean of G exceeds its degrees of freedom (Williams, 1976)."""
    totals = x_margins.sum(axis=1)
    x_factor = totals * _sum_reciprocals(x_margins) - 1
    y_factor = totals * _sum_reciprocals(y_margins) - 1
    return float((x_factor * y_factor / (6 * totals)).sum())


def _sum_reciprocals(margins: np.ndarray) -> np.ndarray:
    """Return each stratum's sum of 1 / count over the levels that occur in it."""
    return np.asarray(((margins > 0) / np.maximum(margins, 1)).sum(axis=1))
