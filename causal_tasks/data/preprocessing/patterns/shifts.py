"""This module proposes times at which the level of a column may shift."""

from typing import NamedTuple

import numpy as np

from causal_tasks.data.dataset import standardise
from causal_tasks.data.preprocessing.patterns.autoregressions import OWN_LAGS

_MIN_ROWS_BESIDE_SHIFT = 5


class Shift(NamedTuple):
    """A `Shift` is a proposed jump in a column's level.

    Attributes:
        explained: The sum of squares that the shift explains. It is 0 if there was no room for a shift.
        terms: A column that is 1 from the shift on, and its lags, which take up the jump in an autoregression.
    """

    explained: float
    terms: np.ndarray


def propose_shared_shifts(values: np.ndarray, steps: np.ndarray, max_count: int) -> list[list[Shift]]:
    """Return sets of shifts that happen in all series at once.

    Binary segmentation gives a set of one shift, then of two, and so on, because one shift alone gains little beside
    others. The last set is the best single shift beside a linear trend.

    Args:
        values: One column, without the patterns that were found so far.
        steps: Each row's step in time.
        max_count: The largest number of shifts to find by segmentation.
    """
    all_rows = np.arange(len(values))
    segments = [all_rows]
    shifts: list[Shift] = []
    proposals = []
    while len(shifts) < max_count:
        fits = [_fit_shift(values[rows], steps[rows], beside_line=False) for rows in segments]
        best = fits.index(max(fits))
        explained, start = fits[best]
        if not explained:
            break
        rows = segments.pop(best)
        segments += [rows[steps[rows] < start], rows[steps[rows] >= start]]
        shifts.append(Shift(explained, _make_shift_terms(steps, all_rows, start)))
        proposals.append(list(shifts))
    proposals.append([_find_best_shift(values, steps, all_rows)])
    return proposals


def propose_own_shifts(values: np.ndarray, steps: np.ndarray, lengths: np.ndarray) -> list[list[Shift]]:
    """Return two sets of shifts within the series of a panel: the best one in any series, and the best in each.

    Args:
        values: One column, without the patterns that were found so far.
        steps: Each row's step in time.
        lengths: The number of rows in each series. The series follow one another in `values`.
    """
    rows_by_series = np.split(np.arange(len(steps)), lengths.cumsum()[:-1])
    shifts = [_find_best_shift(values, steps, rows) for rows in rows_by_series]
    return [[max(shifts, key=lambda shift: shift.explained)], shifts]


def _find_best_shift(values: np.ndarray, steps: np.ndarray, rows: np.ndarray) -> Shift:
    explained, start = _fit_shift(values[rows], steps[rows], beside_line=True)
    return Shift(explained, _make_shift_terms(steps, rows, start))


def _make_shift_terms(steps: np.ndarray, rows: np.ndarray, start: int) -> np.ndarray:
    terms = np.zeros((len(steps), OWN_LAGS + 1))
    terms[rows] = steps[rows, None] >= start + np.arange(OWN_LAGS + 1)
    return terms


def _fit_shift(values: np.ndarray, steps: np.ndarray, beside_line: bool) -> tuple[float, int]:
    """Return the sum of squares that the best shift explains, and the time at which it starts.

    With `beside_line`, only what a linear trend leaves unexplained counts. Cumulative sums fit all starts at once.
    """
    order = np.argsort(steps, kind="stable")
    steps = steps[order]
    rows = len(steps)
    starts = np.flatnonzero(np.diff(steps)) + 1
    starts = starts[(starts >= _MIN_ROWS_BESIDE_SHIFT) & (starts <= rows - _MIN_ROWS_BESIDE_SHIFT)]
    if len(starts) < 2:
        return 0.0, 0
    line = standardise(steps.astype(float)) / np.sqrt(rows - 1) if beside_line else np.zeros(rows)
    residuals = values[order] - values.mean()
    residuals -= line * (line @ residuals)
    # These are the squared norms of the step functions, once the constant and the line are regressed out of them.
    squared_norms = starts * (1 - starts / rows) - line.cumsum()[starts - 1] ** 2
    explained = residuals.cumsum()[starts - 1] ** 2 / np.maximum(squared_norms, 1e-9)
    return float(explained.max()), int(steps[starts[explained.argmax()]])
