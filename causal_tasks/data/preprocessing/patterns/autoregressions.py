"""This module tests whether a block of terms explains something that a column's own past does not."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import sparse
from scipy.special import chdtri

from causal_tasks.data.preprocessing.patterns.terms import Residualiser

OWN_LAGS = 2
_SIGNIFICANCE_LEVEL = 1e-4
# This is added to each squared residual, so that a perfect fit does not divide by 0.
_ROUNDING = 1e-18

# A block has a row for each row of the data, and a column for each term.
Block: TypeAlias = sparse.csr_array | np.ndarray


class Fit(NamedTuple):
    """A `Fit` holds the result of each column's autoregression.

    Attributes:
        residuals: The residuals, as rows by columns.
        squares: Each column's sum of squared residuals.
        persistence: Each column's sum of coefficients on its own past. It is near 1 for a random walk.
    """

    residuals: np.ndarray
    squares: np.ndarray
    persistence: np.ndarray


class Autoregressions:
    """`Autoregressions` regresses each column on its own last two values and on some terms.

    Args:
        values: Rows by columns, standardised.
        ends: The rows that have two before them.
        blocks: Terms over all rows.
    """

    def __init__(self, values: np.ndarray, ends: np.ndarray, blocks: Sequence[Block]) -> None:
        self._ends = ends
        self.terms = Residualiser(len(ends), [block[ends] for block in blocks])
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
        degrees_of_freedom = len(self._ends) - self.terms.count
        return np.asarray(degrees_of_freedom * np.log(self.fit.squares[columns] / fit.squares))

    def measure_excess(self, fit: Fit, terms: int, columns: Sequence[int] | slice = slice(None)) -> float:
        """Return by how much the best column's gain passes what chance gives to so many more terms of a trend.

        A random walk seems to have trends, so a column that may be one must gain much more.
        """
        # A random walk passes this about once in a thousand times.
        walk_threshold = 14 + 7 * terms
        # Terms that are fitted to few rows each also take up some of the rows' own dependence (Nickell, 1981).
        stationary_threshold = (chdtri(terms, _SIGNIFICANCE_LEVEL) + 2) * (1 + 10 * terms / len(self._ends))
        is_stationary = len(self._ends) * (1 - fit.persistence) > 2 * walk_threshold
        thresholds = np.where(is_stationary, min(stationary_threshold, walk_threshold), walk_threshold)
        return float((self.measure_gain(fit, columns) - thresholds).max())


def _fit_own_past(lagged: np.ndarray) -> Fit:
    """Regress each column on its own lags. `lagged` has the shape rows x columns x lags, starting at lag 0."""
    grams = np.einsum("rca,rcb->cab", lagged, lagged, optimize=True)
    slopes = (np.linalg.pinv(grams[:, 1:, 1:], 1e-12, hermitian=True) @ grams[:, 1:, :1])[..., 0]
    residuals = lagged[..., 0] - (lagged[..., 1:] * slopes).sum(axis=2)
    return Fit(residuals, (residuals**2).sum(axis=0) + _ROUNDING * len(lagged), slopes.sum(axis=1))
