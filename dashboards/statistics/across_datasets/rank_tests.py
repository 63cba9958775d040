"""This module holds the rank tests for comparing methods over several data sets (Demšar, JMLR 2006)."""

import math

import numpy as np
from scipy import stats

from dashboards.statistics.differences import SIGNIFICANCE_LEVEL

# With more differences than this, the normal approximation to the signed-rank test is close, and much quicker.
_MAX_EXACT_DIFFERENCES = 100
_MIN_FRIEDMAN_METHODS = 3


def compute_friedman_p(ranks: np.ndarray) -> float | None:
    """Return the p-value of Friedman's test, with its correction for ties, or None for fewer than three methods.

    Args:
        ranks: The ranks, with a row for each data set and a column for each method.
    """
    if ranks.shape[1] < _MIN_FRIEDMAN_METHODS:
        return None
    if np.ptp(ranks) == 0:
        return 1.0
    return float(stats.friedmanchisquare(*ranks.T).pvalue)


def compute_signed_rank_p(differences: np.ndarray) -> float:
    """Return the two-sided p-value of Wilcoxon's signed-rank test. Zeros are left out, and infinities rank highest.

    Scores such as F1 often tie. SciPy then approximates or enumerates, depending on its version, and its approximation
    gives five equal gaps a p-value of 0.025 where the true one is 0.0625. The exact distribution is therefore built
    here, one rank at a time.
    """
    nonzero = differences[differences != 0]
    ranks = stats.rankdata(np.abs(nonzero))
    if len(nonzero) > _MAX_EXACT_DIFFERENCES:
        return float(stats.wilcoxon(np.sign(nonzero) * ranks).pvalue)
    # Tied ranks may end in a half, so their doubles are whole numbers.
    doubled_ranks = (2 * ranks).astype(int)
    sum_probabilities = np.zeros(doubled_ranks.sum() + 1)
    sum_probabilities[0] = 1
    for rank in doubled_ranks:
        sum_probabilities[rank:] = sum_probabilities[rank:] + sum_probabilities[:-rank]
        sum_probabilities /= 2
    smaller_sum = min(doubled_ranks[nonzero > 0].sum(), doubled_ranks[nonzero < 0].sum())
    return min(2 * float(sum_probabilities[: smaller_sum + 1].sum()), 1.0)


def count_datasets_for_signed_ranks(method_count: int) -> int:
    """Return the fewest data sets on which winning every one is significant, after Holm's correction for all pairs."""
    # Winning all of n data sets has a two-sided p-value of 2 / 2^n.
    return math.floor(math.log2(2 * math.comb(method_count, 2) / SIGNIFICANCE_LEVEL)) + 1


def compute_critical_difference(method_count: int, dataset_count: int) -> float:
    """Return Nemenyi's critical difference: the gap between two mean ranks beyond which the methods differ."""
    studentised_range = stats.studentized_range.ppf(1 - SIGNIFICANCE_LEVEL, method_count, np.inf)
    return float(studentised_range) * math.sqrt(method_count * (method_count + 1) / (12 * dataset_count))


def count_datasets_for_nemenyi(method_count: int) -> int:
    """Return the fewest data sets on which the critical difference is less than the gap from the first to the last."""
    return math.floor((compute_critical_difference(method_count, 1) / (method_count - 1)) ** 2) + 1
