"""Whether a block of terms explains something that a column's own past does not."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import sparse
from scipy.special import chdtri

from causal_tasks.data.preprocessing.patterns.terms import Terms

OWN_LAGS = 2
_FALSE_ALARMS = 1e-4
_ROUNDING = 1e-18

Block: TypeAlias = sparse.csr_array | np.ndarray


class Fit(NamedTuple):
    """By column: the residuals, their sum of squares, and the sum of the coefficients on the column's own past."""

    residuals: np.ndarray
    squares: np.ndarray
    persistence: np.ndarray


class Autoregressions:
    """Each column regressed on its own last two values and on some terms.

    Args:
        values: Rows by columns, standardised.
        ends: The rows that have two before them.
        blocks: Terms over all rows.
    """

    def __init__(self, values: np.ndarray, ends: np.ndarray, blocks: Sequence[Block]) -> None:
        self._ends = ends
        self.terms = Terms(len(ends), [block[ends] for block in blocks])
        lagged = np.stack([values[ends - lag] for lag in range(OWN_LAGS + 1)], axis=2)
        self._lagged = self.terms.remove(lagged.reshape(len(ends), -1)).reshape(lagged.shape)
        self.fit = _fit_own_past(self._lagged)

    def fit_with(self, block: np.ndarray, columns: Sequence[int] | slice = slice(None)) -> Fit:
        """Return the fit of those columns with a few more terms."""
        added = self.terms.remove(block[self._ends])
        lagged = self._lagged[:, columns]
        flat = lagged.reshape(len(added), -1)
        residuals = flat - added @ np.linalg.lstsq(added, flat, rcond=1e-6)[0]
        return _fit_own_past(residuals.reshape(lagged.shape))

    def measure_gain(self, fit: Fit, columns: Sequence[int] | slice = slice(None)) -> np.ndarray:
        """Return twice the log-likelihood ratio of that larger fit to this one, for each of its columns."""
        return np.asarray((len(self._ends) - self.terms.count) * np.log(self.fit.squares[columns] / fit.squares))

    def measure_excess(self, fit: Fit, terms: int, columns: Sequence[int] | slice = slice(None)) -> float:
        """Return by how much the best column's gain passes what chance gives to so many more terms of a trend.

        A random walk seems to have trends, so a column that may be one must gain much more.
        """
        # A random walk passes this about once in a thousand times.
        of_walk = 14 + 7 * terms
        # Terms that are fitted to few rows each also take up some of the rows' own dependence (Nickell, 1981).
        of_stationary = (chdtri(terms, _FALSE_ALARMS) + 2) * (1 + 10 * terms / len(self._ends))
        is_stationary = len(self._ends) * (1 - fit.persistence) > 2 * of_walk
        needed = np.where(is_stationary, min(of_stationary, of_walk), of_walk)
        return float((self.measure_gain(fit, columns) - needed).max())


def _fit_own_past(lagged: np.ndarray) -> Fit:
    grams = np.einsum("rca,rcb->cab", lagged, lagged, optimize=True)
    slopes = (np.linalg.pinv(grams[:, 1:, 1:], 1e-12, hermitian=True) @ grams[:, 1:, :1])[..., 0]
    residuals = lagged[..., 0] - (lagged[..., 1:] * slopes).sum(axis=2)
    return Fit(residuals, (residuals**2).sum(axis=0) + _ROUNDING * len(lagged), slopes.sum(axis=1))
