"""This module measures properties of a series that need no graph, and that tell the classifier how far to trust one.

A row of `windows` holds the present of all variables, and then their values at each lag in turn.
"""

import math

import numpy as np

from causal_tasks.data.dataset import standardise
from causal_tasks.data.preprocessing.ranks import compute_normal_scores

# These keep a regression on a variable's own past solvable, and what it leaves positive.
_RIDGE = 1e-6
_MIN_VARIANCE = 1e-4
# Higher moments are taken of residuals that are clipped to this many standard deviations.
_MAX_RESIDUAL = 5
_NORMAL_KURTOSIS = 3
# Long memory is sought at lags below the longest one searched plus this number.
_EXTRA_LAGS = 6
# The noise's spread is compared between this many stretches of the series. The offset keeps its logarithm finite.
_STRETCHES = 4
_SPREAD_OFFSET = 0.05


def correlate_columns(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the correlation of each column of one array with the same column of another."""
    return np.asarray((standardise(first) * standardise(second)).mean(axis=0))


def fit_var_residuals(windows: np.ndarray, variables: int) -> np.ndarray:
    """Return the standardised residuals of a vector autoregression, with a ridge that matters only in short series."""
    present = windows[:, :variables]
    past = windows[:, variables:]
    rows, regressors = past.shape
    ridge = np.eye(regressors) * regressors**2 / rows
    coefficients = np.linalg.solve(past.T @ past + ridge, past.T @ present)
    return standardise(present - past @ coefficients)


def measure_steadiness(windows: np.ndarray, variables: int) -> np.ndarray:
    """Return how well a cause's best lag predicts the effect beyond its own past, in both halves of the series.

    This is the geometric mean of the two partial correlations, or 0 if their signs differ. Causes are in rows.
    """
    first, second = (_correlate_given_own_past(half, variables) for half in np.array_split(windows, 2))
    by_lag = np.sqrt(np.maximum(first * second, 0))
    return np.asarray(by_lag[1:].max(axis=0))


def _correlate_given_own_past(windows: np.ndarray, variables: int) -> np.ndarray:
    """Return the partial correlations given each effect's own past, indexed by lag, cause and effect."""
    covariance = np.cov(windows.T)
    correlations = np.zeros((len(covariance), variables))
    for effect in range(variables):
        own_past = np.arange(effect + variables, len(covariance), variables)
        past_covariance = covariance[np.ix_(own_past, own_past)] + _RIDGE * np.eye(len(own_past))
        slopes = np.linalg.solve(past_covariance, covariance[own_past])
        explained = (slopes * covariance[own_past]).sum(axis=0)
        variances = np.maximum(covariance.diagonal() - explained, _MIN_VARIANCE)
        partial_covariances = covariance[effect] - covariance[effect, own_past] @ slopes
        correlations[:, effect] = partial_covariances / np.sqrt(variances * variances[effect])
    return correlations.reshape(-1, variables, variables)


def measure_noise_directions(residuals: np.ndarray) -> dict[str, np.ndarray]:
    """Return what the residuals' tails and skew say of directions within a step (Hyvärinen and Smith, 2013).

    Each result is an antisymmetric matrix with causes in rows.
    """
    rows = len(residuals)
    clipped = residuals.clip(-_MAX_RESIDUAL, _MAX_RESIDUAL)
    correlations = residuals.T @ residuals / rows

    tails = np.tanh((clipped**4).mean(axis=0) - _NORMAL_KURTOSIS)
    tail_moments = residuals.T @ np.tanh(residuals) / rows
    by_tails = math.sqrt(rows) * correlations * (tail_moments - tail_moments.T) * np.add.outer(tails, tails)

    skews = np.tanh(2 * (clipped**3).mean(axis=0))
    skew_moments = (clipped**2 * skews).T @ residuals / rows * np.sign(correlations)
    by_skew = math.sqrt(rows) * np.abs(correlations) * (skew_moments - skew_moments.T) / 2
    return {"leads by tails": by_tails, "leads by skew": by_skew}


def measure_noise(residuals: np.ndarray, max_lag: int) -> dict[str, np.ndarray]:
    """Return how far each column's residuals are from independent draws of one normal distribution."""
    rows = len(residuals)
    normal_scores = compute_normal_scores(residuals)
    sizes = compute_normal_scores(np.abs(normal_scores))
    lags = range(1, min(max_lag + _EXTRA_LAGS, rows // 2))
    autocorrelations = [correlate_columns(normal_scores[lag:], normal_scores[:-lag]) for lag in lags]
    mean_square = np.mean([autocorrelation**2 for autocorrelation in autocorrelations], axis=0)
    spreads = [stretch.std(axis=0) + _SPREAD_OFFSET for stretch in np.array_split(residuals, _STRETCHES)]
    return {
        "non-normal noise": np.sqrt(((residuals - normal_scores) ** 2).mean(axis=0)),
        "bursts": correlate_columns(sizes[1:], sizes[:-1]),
        "long memory": np.sqrt(np.maximum(mean_square - 1 / rows, 0)),
        "changing spread": np.log(spreads).std(axis=0),
    }
