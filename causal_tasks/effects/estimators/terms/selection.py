"""This module selects regression terms one at a time, and holds the projections that least squares needs."""

import numpy as np
from scipy.special import chdtri

# This floor keeps a divisor, or the argument of a logarithm, above 0.
TINY = 1e-300
ROUNDING_ERROR = 1e-10
# A candidate with less than this share of its length outside the model would only magnify noise.
_MIN_NEW_LENGTH = 1e-3
# Only this many of the best candidates get the robust test in each step.
_SHORTLIST_SIZE = 12
# HC3 divides each residual by 1 - leverage, which must stay above 0.
_MIN_RESIDUAL_SHARE = 0.01


def orthonormalise(columns: np.ndarray) -> np.ndarray:
    """Return an orthonormal basis of the columns' span.

    The tolerance for rank assumes that the columns had about unit variance before anything was regressed out of them.
    """
    basis, lengths, _ = np.linalg.svd(columns, full_matrices=False)
    return np.asarray(basis[:, lengths > ROUNDING_ERROR * np.sqrt(len(columns))])


def project_out(basis: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the residuals of a regression of the values on an orthonormal basis."""
    return np.asarray(values - basis @ (basis.T @ values))


def compute_threshold(candidate_count: int, false_alarm_rate: float) -> float:
    """Return Bonferroni's threshold for the squared t statistics of several candidates.

    If all candidates are useless, the probability that any passes is at most the `false_alarm_rate`.
    """
    return float(chdtri(1, false_alarm_rate / max(candidate_count, 1)))


def select_terms(
    basis: np.ndarray,
    targets: np.ndarray,
    candidates: np.ndarray,
    thresholds: np.ndarray | float,
    max_terms: int,
    handicaps: np.ndarray | float = 0,
) -> list[int]:
    """Select terms forwards: add the candidate that explains most of some target, as long as one is significant.

    Args:
        basis: An orthonormal basis of the terms that are in the model already.
        targets: The columns to explain.
        candidates: A column for each term that may be added.
        thresholds: The squared t statistic that each term needs, both with plain and with robust standard errors.
        max_terms: The largest number of terms to add.
        handicaps: The margin by which each candidate's statistic must pass that of a simpler one to be preferred.

    Returns:
        The positions of the chosen candidates.
    """
    min_squared_lengths = _MIN_NEW_LENGTH**2 * np.einsum("rc,rc->c", candidates, candidates) + ROUNDING_ERROR
    candidates = project_out(basis, candidates)
    min_squares = ROUNDING_ERROR**2 * (targets**2).sum(axis=0) + np.finfo(float).tiny
    targets = project_out(basis, targets)
    leverage = (basis**2).sum(axis=1)
    thresholds = np.broadcast_to(thresholds, candidates.shape[1])
    chosen: list[int] = []
    while len(chosen) < max_terms:
        squared_lengths = np.einsum("rc,rc->c", candidates, candidates)
        squared_lengths[squared_lengths < min_squared_lengths] = np.inf

        # These matrices have a row for each candidate and a column for each target.
        explained = (candidates.T @ targets) ** 2 / squared_lengths[:, None]
        unexplained = np.maximum((targets**2).sum(axis=0) - explained, min_squares)
        degrees_of_freedom = len(targets) - basis.shape[1] - len(chosen) - 1
        statistics = degrees_of_freedom * np.log1p(explained / unexplained)
        statistics[explained < min_squares] = 0
        merits = np.where(statistics < thresholds[:, None], -np.inf, statistics - np.reshape(handicaps, (-1, 1)))

        for flat_index in np.argsort(-merits, axis=None, kind="stable")[:_SHORTLIST_SIZE]:
            position, target = divmod(int(flat_index), targets.shape[1])
            if statistics[position, target] < thresholds[position]:
                return chosen
            direction = candidates[:, position] / np.sqrt(squared_lengths[position])
            if _is_robustly_significant(direction, targets[:, target], leverage, thresholds[position]):
                break
        else:
            return chosen

        chosen.append(position)
        candidates -= np.outer(direction, direction @ candidates)
        targets = project_out(direction[:, None], targets)
        leverage += direction**2
    return chosen


def _is_robustly_significant(direction: np.ndarray, target: np.ndarray, leverage: np.ndarray, threshold: float) -> bool:
    """Test a term of unit length with HC3 errors, so that a few noisy rows cannot carry it."""
    slope = direction @ target
    residuals = (target - slope * direction) / np.maximum(1 - leverage - direction**2, _MIN_RESIDUAL_SHARE)
    return bool(slope**2 > threshold * ((direction * residuals) ** 2).sum())
