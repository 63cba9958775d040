"""Chi-squared and G tests of independence between discrete columns."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import xlogy

from causal_tasks.errors import InputError
from causal_tasks.independence.base import IndependenceTest, Query
from causal_tasks.independence.gamma_tail import log_gamma_tail
from causal_tasks.independence.permutation_null import log_permutation_p

MAX_LEVELS = 50
# In standard deviations of the statistic. At this bias a test at 0.05 rejects 0.067 of the time.
_TOLERATED_BIAS = 0.15
_PLAIN_LOG_P, _NEGLIGIBLE_LOG_P = math.log(1e-6), math.log(1e-9)
# Sparse cells inflate G by less than this factor, and by twice that in a stratum of very few rows. So most tests of
# dependent columns need no draws.
_MOST_INFLATION, _TINY_STRATUM = 1.5, 8


class Contingency(IndependenceTest):
    """Every distinct value is a level. Only the strata, rows and columns that occur count as degrees of freedom.

    Where a table is too sparse for the chi-squared distribution, the null is that of permutations within strata.
    """

    def __init__(self, values: np.ndarray, likelihood_ratio: bool) -> None:
        super().__init__(*values.shape)
        self._likelihood_ratio = likelihood_ratio
        self._codes = [np.unique(column, return_inverse=True)[1] for column in values.T]
        self._levels = [int(codes.max()) + 1 for codes in self._codes]
        for column, levels in enumerate(self._levels):
            if levels > MAX_LEVELS:
                raise InputError(f"Column {column} has {levels} distinct values; a discrete test takes {MAX_LEVELS}.")
        self._latest: tuple[tuple[int, ...], np.ndarray] = ((), np.zeros(self.rows, np.int64))

    def log_p_values(self, queries: Sequence[Query], floor: float = -math.inf) -> list[float]:
        return [self._log_p(*query, floor) for query in queries]

    def _strata(self, given: tuple[int, ...]) -> np.ndarray:
        if self._latest[0] != given:
            strata: np.ndarray = np.zeros(self.rows, np.int64)
            for column in given:
                strata = strata * self._levels[column] + self._codes[column]
                if strata.max() > self.rows:
                    strata = np.unique(strata, return_inverse=True)[1]
            self._latest = given, strata
        return self._latest[1]

    def _log_p(self, x: int, y: int, given: tuple[int, ...], floor: float) -> float:
        strata, height, width = self._strata(given), self._levels[x], self._levels[y]
        cells = (strata * height + self._codes[x]) * width + self._codes[y]
        counts = np.bincount(cells, minlength=(int(strata.max()) + 1) * height * width).reshape(-1, height, width)
        by_x, by_y = counts.sum(axis=2), counts.sum(axis=1)
        varies = (np.count_nonzero(by_x, axis=1) > 1) & (np.count_nonzero(by_y, axis=1) > 1)
        if not varies.any():
            return 0.0
        observed, by_x, by_y = counts[varies], by_x[varies], by_y[varies]
        freedoms = (np.count_nonzero(by_x, axis=1) - 1) * (np.count_nonzero(by_y, axis=1) - 1)
        freedom = int(freedoms.sum())
        expected = by_x[:, :, None] * by_y[:, None, :] / by_x.sum(axis=1)[:, None, None]
        observed, expected = observed[expected > 0], expected[expected > 0]
        terms = _g_terms if self._likelihood_ratio else _pearson_terms
        statistic = max(float(terms(observed, expected).sum()), 0)
        is_unbiased = expected.min() >= 1 and _williams_bias(by_x, by_y) < _TOLERATED_BIAS * math.sqrt(2 * freedom)
        # Pearson's statistic has no such bias, and Cochran's rule suffices for it.
        if is_unbiased or (not self._likelihood_ratio and expected.min() >= 1 and np.mean(expected < 5) <= 0.2):
            return log_gamma_tail(freedom / 2, statistic / 2)
        g = max(float(_g_terms(observed, expected).sum()), 0)
        tiny = freedoms[by_x.sum(axis=1) < _TINY_STRATUM].sum()
        at_most = log_gamma_tail(freedom / 2, max(min(g, statistic) / _MOST_INFLATION - tiny, 0) / 2)
        if at_most < max(floor - 1, _NEGLIGIBLE_LOG_P):
            return at_most
        return log_permutation_p(statistic, by_x, by_y, terms, floor, log_gamma_tail(freedom / 2, g / 2) < _PLAIN_LOG_P)


def _g_terms(observed: np.ndarray, expected: np.ndarray) -> np.ndarray:
    return np.asarray(2 * xlogy(observed, observed / expected))


def _pearson_terms(observed: np.ndarray, expected: np.ndarray) -> np.ndarray:
    return np.asarray((observed - expected) ** 2 / expected)


def _williams_bias(by_x: np.ndarray, by_y: np.ndarray) -> float:
    """How far the mean of G exceeds its degrees of freedom (Williams, 1976)."""
    totals = by_x.sum(axis=1)
    first, second = (totals * ((each > 0) / np.maximum(each, 1)).sum(axis=1) - 1 for each in (by_x, by_y))
    return float((first * second / (6 * totals)).sum())
