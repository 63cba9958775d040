"""The null distribution of a contingency statistic, from random tables with the observed margins."""

import math
from collections.abc import Callable

import numpy as np

from causal_tasks.independence.gamma_tail import log_gamma_tail
from causal_tasks.randomness import stream

# From observed and expected counts to each cell's part of the statistic.
Terms = Callable[[np.ndarray, np.ndarray], np.ndarray]
# Tables drawn in each round, and how many of all so far must reach the statistic to show that it is ordinary.
_ROUNDS = (32, 8), (96, 20), (256, 40), (640, 0)
_FAR_OUT, _ENOUGH_TO_COUNT, _MOST_NUMBERS = 12, 10, 2_000_000
# With fewer, shuffling the rows is the quicker way to draw a table.
_ROWS_PER_CELL = 4


def log_permutation_p(
    statistic: float, by_x: np.ndarray, by_y: np.ndarray, terms: Terms, floor: float, is_plain: bool
) -> float:
    """The mid-p-value. Beyond the draws, the tail is that of a gamma distribution with their three moments.

    Args:
        statistic: The sum of `terms` over the observed tables.
        by_x: Each stratum's counts of the levels of x.
        by_y: And of y.
        terms: Gives the statistic.
        floor: A log p-value far below this need not be exact.
        is_plain: Whether the dependence is plain already, so that few draws will do.
    """
    # Sorted, so that the draws do not depend on what the levels are called.
    margins = np.hstack([-np.sort(-each) for each in (by_x, by_y)])
    by_x, by_y = (each[:, each.any(axis=0)] for each in np.hsplit(margins[np.lexsort(margins.T)], [by_x.shape[1]]))
    rng, drawn, at_once = (
        stream(0, "permutation null"),
        np.empty(0),
        max(_MOST_NUMBERS // (by_x.size * by_y.shape[1]), 1),
    )
    draw = _by_rows if by_x.sum() < _ROWS_PER_CELL * by_x.size * by_y.shape[1] else _by_cells
    for count, ordinary in _ROUNDS:
        sizes = [min(at_once, count - start) for start in range(0, count, at_once)]
        drawn = np.concatenate([drawn, *(draw(by_x, by_y, terms, size, rng) for size in sizes)])
        reached = (np.sum(drawn > statistic + 1e-7) + np.sum(drawn > statistic - 1e-7)) / 2
        if reached >= ordinary or (is_plain and statistic > drawn.mean() + _FAR_OUT * drawn.std()):
            break
        if not reached and (is_plain or len(drawn) > _ROUNDS[0][0]) and _log_tail(statistic, drawn) < floor - 3:
            break
    if reached >= _ENOUGH_TO_COUNT or (reached and len(drawn) == _ROUNDS[0][0]):
        return math.log(reached / len(drawn))
    return max(_log_tail(statistic, drawn), math.log(reached / len(drawn)) if reached else -math.inf)


def _by_rows(by_x: np.ndarray, by_y: np.ndarray, terms: Terms, size: int, rng: np.random.Generator) -> np.ndarray:
    """The statistics of that many tables, by shuffling y within each stratum."""
    (strata, height), width = by_x.shape, by_y.shape[1]
    lines, y = np.repeat(np.arange(by_x.size), by_x.ravel()), np.repeat(np.arange(by_y.size) % width, by_y.ravel())
    cells = lines * width + y[np.argsort(lines // height + rng.random((size, len(y))))]
    each = strata * height * width
    counts = np.bincount((cells + each * np.arange(size)[:, None]).ravel(), minlength=size * each).reshape(size, each)
    expected = (by_x[:, :, None] * by_y[:, None, :] / by_x.sum(axis=1)[:, None, None]).ravel()
    return np.asarray(terms(counts[:, expected > 0], expected[expected > 0]).sum(axis=1))


def _by_cells(by_x: np.ndarray, by_y: np.ndarray, terms: Terms, size: int, rng: np.random.Generator) -> np.ndarray:
    """The same, cell by cell: each is a hypergeometric draw from what its row and column have left."""
    totals, found = by_x.sum(axis=1), np.zeros(size)
    left = np.repeat(by_y.T[:, :, None], size, axis=2)
    for row in by_x.T:
        for_row, in_later = np.repeat(row[:, None], size, axis=1), left.sum(axis=0)
        for column, in_column in zip(by_y.T, left, strict=True):
            in_later -= in_column
            at = np.flatnonzero(row * column)
            cell = rng.hypergeometric(in_column[at], in_later[at], for_row[at])
            for_row[at] -= cell
            in_column[at] -= cell
            found += terms(cell, (row * column / totals)[at, None]).sum(axis=0)
    return found


def _log_tail(statistic: float, drawn: np.ndarray) -> float:
    mean, spread = float(drawn.mean()), float(drawn.std())
    if spread < 1e-6:
        return -math.log(len(drawn) + 1) - (statistic - mean) / 2
    # No less skewed than a scaled chi-squared, since few draws understate it.
    skew = max(float(np.mean(((drawn - mean) / spread) ** 3)), 2 * spread / mean)
    shape = 4 / skew**2
    return log_gamma_tail(shape, max(shape + (statistic - mean) / spread * math.sqrt(shape), 0))
