"""Forward selection of regression terms."""

import numpy as np
from scipy.special import chdtri

_ROUNDING = 1e-10
# A candidate with less than this share of its length outside the model would only magnify noise.
_MIN_NEW_LENGTH = 1e-3
_SHORTLIST = 12


def orthonormalise(columns: np.ndarray) -> np.ndarray:
    """Return an orthonormal basis of the span of columns that had about unit variance before any was regressed out."""
    basis, lengths, _ = np.linalg.svd(columns, full_matrices=False)
    return np.asarray(basis[:, lengths > _ROUNDING * np.sqrt(len(columns))])


def project_out(basis: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return what an orthonormal basis leaves of the values."""
    return np.asarray(values - basis @ (basis.T @ values))


def find_threshold(candidates: int, false_alarms: float) -> float:
    """Return the squared t statistic that any of so many useless candidates passes only that often."""
    return float(chdtri(1, false_alarms / max(candidates, 1)))


def select_terms(
    basis: np.ndarray,
    targets: np.ndarray,
    candidates: np.ndarray,
    thresholds: np.ndarray | float,
    most: int,
    handicaps: np.ndarray | float = 0,
) -> list[int]:
    """Add the candidate that explains most of some target, while one is significant.

    Args:
        basis: An orthonormal basis of the terms that are in the model already.
        targets: Rows by the columns to explain.
        candidates: Rows by terms.
        thresholds: The squared t statistic that each term needs, both with plain and with robust standard errors.
        most: How many to add at most.
        handicaps: By how much each candidate's statistic must pass that of a simpler one, to be preferred.

    Returns:
        The positions of the chosen candidates.
    """
    least = _MIN_NEW_LENGTH**2 * np.einsum("rc,rc->c", candidates, candidates) + _ROUNDING
    candidates = project_out(basis, candidates)
    floor = _ROUNDING**2 * (targets**2).sum(axis=0) + np.finfo(float).tiny
    targets = project_out(basis, targets)
    leverage = (basis**2).sum(axis=1)
    needed = np.broadcast_to(thresholds, candidates.shape[1])
    chosen: list[int] = []
    while len(chosen) < most:
        lengths = np.einsum("rc,rc->c", candidates, candidates)
        lengths[lengths < least] = np.inf
        explained = (candidates.T @ targets) ** 2 / lengths[:, None]
        freedom = len(targets) - basis.shape[1] - len(chosen) - 1
        statistics = freedom * np.log1p(explained / np.maximum((targets**2).sum(axis=0) - explained, floor))
        statistics[explained < floor] = 0
        merits = np.where(statistics < needed[:, None], -np.inf, statistics - np.reshape(handicaps, (-1, 1)))
        for flat in np.argsort(-merits, axis=None, kind="stable")[:_SHORTLIST]:
            position, target = divmod(int(flat), targets.shape[1])
            if statistics[position, target] < needed[position]:
                return chosen
            direction = candidates[:, position] / np.sqrt(lengths[position])
            if _is_robust(direction, targets[:, target], leverage, needed[position]):
                break
        else:
            return chosen
        chosen.append(position)
        candidates -= np.outer(direction, direction @ candidates)
        targets = project_out(direction[:, None], targets)
        leverage += direction**2
    return chosen


def _is_robust(direction: np.ndarray, target: np.ndarray, leverage: np.ndarray, threshold: float) -> bool:
    """Test with HC3 errors, so that a few noisy rows cannot carry a term."""
    slope = direction @ target
    residuals = (target - slope * direction) / np.maximum(1 - leverage - direction**2, 0.01)
    return bool(slope**2 > threshold * ((direction * residuals) ** 2).sum())
