"""This module finds the null distribution of a contingency statistic from random tables with the observed margins.

Margins are arrays with a row for each stratum and a column for each level of one variable.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from causal_tasks.independence.gamma_tail import compute_log_gamma_tail
from causal_tasks.randomness import derive_rng

# Such a function takes observed and expected counts, and returns each cell's term of the statistic.
TermFunction = Callable[[np.ndarray, np.ndarray], np.ndarray]


class _Round(NamedTuple):
    """A round draws more `tables`. It is the last if `stop_at` of all those drawn so far reach the statistic."""

    tables: int
    stop_at: int


_ROUNDS = (_Round(32, 8), _Round(96, 20), _Round(256, 40), _Round(640, 0))
# A statistic that lies this many standard deviations above the draws confirms an obvious dependence.
_FAR_OUT = 12
# Drawing also stops once the fitted tail puts the log p-value this far below the floor.
_FLOOR_MARGIN = 3
# Once this many draws reach the statistic, their share is a better estimate than a fitted tail.
_MIN_REACHED_TO_COUNT = 10
# Statistics that differ by less than this are tied.
_TIE_TOLERANCE = 1e-7
_MIN_SPREAD = 1e-6
_MAX_CELLS_AT_ONCE = 2_000_000
# With fewer rows to a cell, shuffling the rows is the quicker way to draw a table.
_ROWS_PER_CELL = 4


def compute_expected_counts(x_margins: np.ndarray, y_margins: np.ndarray) -> np.ndarray:
    """Return the counts that independence predicts, indexed by the stratum, the level of x and the level of y."""
    return np.asarray(x_margins[:, :, None] * y_margins[:, None, :] / x_margins.sum(axis=1)[:, None, None])


def compute_permutation_log_p(
    statistic: float,
    x_margins: np.ndarray,
    y_margins: np.ndarray,
    compute_terms: TermFunction,
    floor: float,
    *,
    is_obvious: bool,
) -> float:
    """Return the log of the mid-p-value, which counts a tie with the statistic as a half.

    Tables are drawn in rounds, until the answer is clear. Beyond the draws, the tail is that of a gamma distribution
    with their first three moments.

    Args:
        statistic: The sum of the terms over the observed tables.
        x_margins: Each stratum's counts of the levels of x.
        y_margins: Each stratum's counts of the levels of y.
        compute_terms: The function that gives each cell's term of the statistic.
        floor: The caller's threshold. A log p-value far below it need not be exact.
        is_obvious: Whether the dependence is obvious already, so that few draws will do.
    """
    x_margins, y_margins = _sort_margins(x_margins, y_margins)
    rng = derive_rng(0, "permutation null")
    cells = x_margins.size * y_margins.shape[1]
    tables_at_once = max(_MAX_CELLS_AT_ONCE // cells, 1)
    draw = _draw_by_rows if x_margins.sum() < _ROWS_PER_CELL * cells else _draw_by_cells

    draws = np.empty(0)
    for tables, stop_at in _ROUNDS:
        sizes = [min(tables_at_once, tables - start) for start in range(0, tables, tables_at_once)]
        new_draws = [draw(x_margins, y_margins, compute_terms, size, rng) for size in sizes]
        draws = np.concatenate([draws, *new_draws])
        is_first_round = len(draws) == _ROUNDS[0].tables
        reached = (np.sum(draws > statistic + _TIE_TOLERANCE) + np.sum(draws > statistic - _TIE_TOLERANCE)) / 2
        if reached >= stop_at:
            break
        if is_obvious and statistic > draws.mean() + _FAR_OUT * draws.std():
            break
        can_extrapolate = not reached and (is_obvious or not is_first_round)
        if can_extrapolate and _extrapolate_log_p(statistic, draws) < floor - _FLOOR_MARGIN:
            break

    if not reached:
        return _extrapolate_log_p(statistic, draws)
    counted_log_p = math.log(reached / len(draws))
    if reached >= _MIN_REACHED_TO_COUNT or is_first_round:
        return counted_log_p
    return max(_extrapolate_log_p(statistic, draws), counted_log_p)


def _sort_margins(x_margins: np.ndarray, y_margins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sort levels and strata by their counts, so that the draws do not depend on what the levels are called."""
    margins = np.hstack([-np.sort(-x_margins), -np.sort(-y_margins)])
    margins = margins[np.lexsort(margins.T)]
    x_sorted, y_sorted = np.hsplit(margins, [x_margins.shape[1]])
    return x_sorted[:, x_sorted.any(axis=0)], y_sorted[:, y_sorted.any(axis=0)]


def _draw_by_rows(
    x_margins: np.ndarray, y_margins: np.ndarray, compute_terms: TermFunction, size: int, rng: np.random.Generator
) -> np.ndarray:
    """Return the statistics of `size` random tables, which are drawn by shuffling y within each stratum."""
    strata, height = x_margins.shape
    width = y_margins.shape[1]
    # An observation's table row is `stratum * height + level of x`.
    table_rows = np.repeat(np.arange(x_margins.size), x_margins.ravel())
    y_levels = np.repeat(np.arange(y_margins.size) % width, y_margins.ravel())
    shuffles = np.argsort(table_rows // height + rng.random((size, len(y_levels))))
    cells = table_rows * width + y_levels[shuffles]

    cells_per_draw = strata * height * width
    offsets = cells_per_draw * np.arange(size)[:, None]
    counts = np.bincount((cells + offsets).ravel(), minlength=size * cells_per_draw).reshape(size, cells_per_draw)
    expected = compute_expected_counts(x_margins, y_margins).ravel()
    is_possible = expected > 0
    return np.asarray(compute_terms(counts[:, is_possible], expected[is_possible]).sum(axis=1))


def _draw_by_cells(
    x_margins: np.ndarray, y_margins: np.ndarray, compute_terms: TermFunction, size: int, rng: np.random.Generator
) -> np.ndarray:
    """Return the statistics of `size` random tables, which are drawn cell by cell.

    Each count is a hypergeometric draw from what its row and its column have left.
    """
    totals = x_margins.sum(axis=1)
    statistics = np.zeros(size)
    left_in_columns = np.repeat(y_margins.T[:, :, None], size, axis=2)
    for row_totals in x_margins.T:
        left_in_row = np.repeat(row_totals[:, None], size, axis=1)
        left_in_later_columns = left_in_columns.sum(axis=0)
        for column_totals, left_in_column in zip(y_margins.T, left_in_columns, strict=True):
            left_in_later_columns -= left_in_column
            strata = np.flatnonzero(row_totals * column_totals)
            counts = rng.hypergeometric(left_in_column[strata], left_in_later_columns[strata], left_in_row[strata])
            left_in_row[strata] -= counts
            left_in_column[strata] -= counts
            expected = (row_totals * column_totals / totals)[strata, None]
            statistics += compute_terms(counts, expected).sum(axis=0)
    return statistics


def _extrapolate_log_p(statistic: float, draws: np.ndarray) -> float:
    """Return the log tail probability under a gamma distribution with the draws' mean, spread and skew."""
    mean = float(draws.mean())
    spread = float(draws.std())
    if spread < _MIN_SPREAD:
        return -math.log(len(draws) + 1) - (statistic - mean) / 2
    # The skew is at least that of a scaled chi-squared, since few draws understate it.
    skew = max(float(np.mean(((draws - mean) / spread) ** 3)), 2 * spread / mean)
    shape = 4 / skew**2
    return compute_log_gamma_tail(shape, max(shape + (statistic - mean) / spread * math.sqrt(shape), 0))
