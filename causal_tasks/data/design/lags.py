"""This module finds out how many steps back the effects in a time series reach."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from causal_tasks.data.dataset import standardise
from causal_tasks.data.preprocessing.ranks import compute_normal_scores

_MAX_SEARCHED_LAG = 60
_ROWS_PER_LAG = 6
_SIGNIFICANCE_LEVEL = 2e-3
# Long real series show tiny correlations at every lag.
_MIN_CORRELATION = 0.12


class LongLag(NamedTuple):
    """A `LongLag` says that the column `cause` predicts the column `effect`, `lag` steps later."""

    lag: int
    cause: int
    effect: int


def find_long_lags(values: np.ndarray, preceding_rows: np.ndarray, max_lag: int) -> list[LongLag]:
    """Find the pairs of columns that are dependent beyond `max_lag`, each with its strongest lag.

    The residuals of a vector autoregression that is long enough are uncorrelated at every lag (Haugh, 1976).

    Args:
        values: Rows by columns, without trends or seasons.
        preceding_rows: The number of rows that precede each row without a gap.
        max_lag: The longest lag that is allowed for already.
    """
    ends = np.flatnonzero(preceding_rows >= max_lag)
    columns = values.shape[1]
    last_lag = min(_MAX_SEARCHED_LAG, len(ends) // _ROWS_PER_LAG, preceding_rows.max() - max_lag)
    lags = range(max_lag + 1, last_lag + 1)
    if not lags or columns < 2:
        return []
    residuals = np.zeros(values.shape)
    residuals[ends] = compute_normal_scores(_compute_residuals(standardise(values), ends, max_lag))
    tests = len(lags) * columns * (columns - 1)
    threshold = -ndtri(_SIGNIFICANCE_LEVEL / (2 * tests))
    strongest = np.zeros((columns, columns))
    best_lags = np.zeros((columns, columns), int)
    for lag in lags:
        rows = np.flatnonzero(preceding_rows >= max_lag + lag)
        causes = residuals[rows - lag]
        products = np.abs(causes.T @ residuals[rows])
        # The products' own variance allows for bursts of noise that two columns share.
        variances = np.maximum((causes**2).T @ residuals[rows] ** 2, len(rows))
        statistics = products / np.sqrt(variances)
        statistics[products < _MIN_CORRELATION * len(rows)] = 0
        best_lags[statistics > strongest] = lag
        strongest = np.maximum(strongest, statistics)
    np.fill_diagonal(strongest, 0)
    return [LongLag(int(best_lags[a, b]), int(a), int(b)) for a, b in np.argwhere(strongest > threshold)]


def _compute_residuals(values: np.ndarray, ends: np.ndarray, max_lag: int) -> np.ndarray:
    """Regress on the past of all columns where the rows allow it, and otherwise on each column's own."""
    past = np.stack([values[ends - lag] for lag in range(1, max_lag + 1)], axis=2)
    past -= past.mean(axis=0)
    present = values[ends] - values[ends].mean(axis=0)
    if past[0].size * _ROWS_PER_LAG <= len(ends):
        inputs = past.reshape(len(ends), -1)
        return np.asarray(present - inputs @ np.linalg.lstsq(inputs, present)[0])
    slopes = np.linalg.pinv(past.transpose(1, 0, 2)) @ present.T[..., None]
    return np.asarray(present - (past * slopes[..., 0]).sum(axis=2))
