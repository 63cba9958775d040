"""This module tests for any dependence between two columns.

The test stays valid on rows that are autocorrelated, tied or heavy-tailed.
"""

from collections.abc import Sequence

import numpy as np
from scipy import fft
from scipy.ndimage import maximum_filter1d

# This many of a feature's earlier values are regressed out of it.
_OWN_LAGS = 3


def compute_shift_p_value(views: Sequence[tuple[np.ndarray, np.ndarray]], max_lag: int = 0, absorbed: int = 0) -> float:
    """Return the p-value of independence, by shifting one column against the other round a circle.

    A shift keeps each column's own distribution and autocorrelation, and breaks any link between the two. Each
    view gives two statistics: the correlation of the first features, and the sum of all squared correlations. The
    smallest of their p-values is compared with the smallest under every other shift (Westfall and Young, 1993).

    Args:
        views: Pairs of arrays, rows by features, that describe the same two columns.
        max_lag: The longest lag, in either direction, at which a dependence counts.
        absorbed: The number of group means that were taken out of the features.

    Returns:
        The p-value, which is at least one over the number of rows.
    """
    statistics = []
    for first, second in views:
        squares = _correlate_at_all_shifts(first, second) ** 2
        statistics += [squares[0, 0], squares.sum(axis=(0, 1))]
    # Rounding keeps ties that the Fourier transform's errors would break.
    by_shift = np.array(statistics).round(12)
    # Centring within groups leaves fewer independent rows, which only the unshifted columns have in common.
    by_shift[:, 0] *= 1 - absorbed / by_shift.shape[1]
    if max_lag:
        width = 2 * max_lag + 1
        by_shift = maximum_filter1d(by_shift, width, mode="wrap", axis=1)
        # A window that overlaps the unshifted one is no sample of independence.
        by_shift = np.column_stack([by_shift[:, 0], by_shift[:, width : 1 - width]])
    # A shift's rank in a statistic is the number of shifts that reach its value.
    best_rank = (by_shift >= by_shift[:, :1]).sum(axis=1).min()
    if best_rank == by_shift.shape[1]:
        return 1.0
    # So a shift ranks at least that well if it exceeds the value that comes next in descending order.
    next_values = -np.partition(-by_shift, best_rank, axis=1)[:, best_rank]
    return float(np.mean((by_shift > next_values[:, None]).any(axis=0)))


def remove_own_past(basis: np.ndarray) -> np.ndarray:
    """Return what each feature's last few values do not predict, which is far less autocorrelated."""
    innovations = np.empty_like(basis)
    for position, feature in enumerate(basis.T):
        past = np.column_stack([np.roll(feature, lag) for lag in range(1, _OWN_LAGS + 1)])[_OWN_LAGS:]
        present = feature[_OWN_LAGS:]
        residual = present - past @ np.linalg.lstsq(past, present)[0]
        spread = residual.std() or 1.0
        innovations[:, position] = np.pad(residual / spread, (_OWN_LAGS, 0))
    return innovations


def _correlate_at_all_shifts(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the correlations, indexed by a feature of `first`, a feature of `second` and the shift."""
    rows = len(first)
    spectra = fft.rfft(first.T).conj()[:, None] * fft.rfft(second.T)
    return np.asarray(fft.irfft(spectra, rows) / rows)
