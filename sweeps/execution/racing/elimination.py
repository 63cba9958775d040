"""This module decides when a race compares its configurations, and which of them it then drops.

As in irace (López-Ibáñez and others, 2016), each configuration is compared with the leader by a t test that is paired
by seed. The test is about the means that the full sweep would show, over all its seeds.
"""

import math

import numpy as np
from scipy.special import stdtrit

# Each round has this many times the seeds of the one before. Finer rounds would keep a cluster waiting more often.
_GROWTH = 1.3
# A few seeds often show no spread by chance, above all between similar settings. So each pair's variance is shrunk
# towards the median over the pairs, which counts as this many degrees of freedom.
_PRIOR_DEGREES_OF_FREEDOM = 6
_ROUNDING_ERROR = 1e-12


def list_round_sizes(min_seeds: int, max_seeds: int) -> list[int]:
    """Return the number of seeds that have run at the end of each round. The last round ends with all of them."""
    sizes = [min(min_seeds, max_seeds)]
    while sizes[-1] < max_seeds:
        sizes.append(min(math.ceil(_GROWTH * sizes[-1]), max_seeds))
    return sizes


def find_losers(scores: np.ndarray, may_lead: np.ndarray, max_seeds: int, error_rate: float) -> np.ndarray:
    """Return whether each configuration should be dropped.

    One is dropped if the two-sided interval of its gap to the leader lies below zero, or if it has no score at all. The
    leader is the best of those that may lead and have the most scores, so none can lead by failing on the hard seeds.

    Args:
        scores: A row for each configuration and a column for each seed so far. Higher is better, and NaN is no score.
        may_lead: Whether each configuration may be the one that the others are compared with.
        max_seeds: The number of seeds of the full sweep.
        error_rate: The level of each test.
    """
    has_score = ~np.isnan(scores)
    score_counts = has_score.sum(axis=1)
    most_scores = score_counts[may_lead].max(initial=0)
    if most_scores < 2:
        return np.zeros(len(scores), dtype=bool)
    leader = _find_leader(scores, candidates=np.flatnonzero(may_lead & (score_counts == most_scores)))
    differences = scores - scores[leader]
    pair_counts = (~np.isnan(differences)).sum(axis=1)
    is_tested = (pair_counts >= 2) & (np.arange(len(scores)) != leader)
    is_loser = score_counts == 0
    if is_tested.any():
        means = np.nanmean(differences[is_tested], axis=1)
        upper_bounds = means + _compute_margins(differences[is_tested], max_seeds, error_rate)
        is_loser[is_tested] = upper_bounds < -_ROUNDING_ERROR
    return is_loser


def _find_leader(scores: np.ndarray, candidates: np.ndarray) -> int:
    """Return the candidate with the best mean, after taking out how hard each seed is. The first wins a tie."""
    candidate_scores = scores[candidates]
    candidate_scores = candidate_scores[:, ~np.isnan(candidate_scores).all(axis=0)]
    relative_scores = candidate_scores - np.nanmean(candidate_scores, axis=0)
    means = np.nanmean(relative_scores, axis=1)
    return int(candidates[np.argmax(means > means.max() - _ROUNDING_ERROR)])


def _compute_margins(differences: np.ndarray, max_seeds: int, error_rate: float) -> np.ndarray:
    """Return by how much the mean of each row of paired differences may still rise, at that error rate."""
    counts = (~np.isnan(differences)).sum(axis=1)
    variances = np.nanvar(differences, axis=1, ddof=1)
    degrees_of_freedom = counts - 1 + _PRIOR_DEGREES_OF_FREEDOM
    # A pair that varies more than the median keeps its own variance, or an erratic method would be dropped too soon.
    pooled_squares = (counts - 1) * variances + _PRIOR_DEGREES_OF_FREEDOM * np.median(variances)
    shrunk_variances = np.maximum(pooled_squares / degrees_of_freedom, variances)
    # The seeds that have run are part of the final mean, so only the others can move it.
    standard_errors = np.sqrt(shrunk_variances * (1 / counts - 1 / max_seeds))
    return np.asarray(stdtrit(degrees_of_freedom, 1 - error_rate / 2) * standard_errors)
