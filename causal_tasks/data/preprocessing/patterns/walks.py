"""This module finds the columns that wander like random walks.

Only the changes of such columns tell anything, since their levels correlate by chance (Granger and Newbold, 1974).
"""

import numpy as np

from causal_tasks.data.dataset import standardise

_MIN_ROWS = 100
_ROWS_PER_TERM = 5
# This is the critical value of Dickey and Fuller's statistic n(1 - rho). A random walk passes it once in about 200.
_STATIONARITY_THRESHOLD = 26
# A level matters only above this t statistic, as regressions on random walks give large ones by chance.
_LEVEL_T_THRESHOLD = 4.5


def find_walks(values: np.ndarray, preceding_rows: np.ndarray) -> list[int]:
    """Return the columns to take by their changes.

    There are none if fewer than two columns wander, or if the level of one foretells another column, as it does when
    two are cointegrated. Changes would then lose that link.

    Args:
        values: Rows by columns of numbers, without gaps.
        preceding_rows: The number of rows that precede each row without a gap.
    """
    ends = np.flatnonzero(preceding_rows >= 2)
    if len(ends) < max(_MIN_ROWS, 2 * _ROWS_PER_TERM * values.shape[1]):
        return []
    values = standardise(values)
    levels = values[ends - 1] - values[ends - 1].mean(axis=0)
    changes = values[ends] - values[ends - 1]
    reversion = -(levels * changes).sum(axis=0) / np.maximum((levels**2).sum(axis=0), 1e-12)
    # A switch is as persistent as a walk, but seldom moves.
    moves_often = (changes != 0).mean(axis=0) > 0.5
    is_walk = (len(ends) * reversion < _STATIONARITY_THRESHOLD) & moves_often
    if is_walk.sum() < 2:
        return []
    # Each column's changes are regressed on all previous levels and changes, as in an error-correction model.
    inputs = np.column_stack([levels, values[ends - 1] - values[ends - 2], np.ones(len(ends))])
    inverse = np.linalg.pinv(inputs.T @ inputs, 1e-12, hermitian=True)
    slopes = inverse @ inputs.T @ changes
    standard_errors = np.sqrt(np.outer(inverse.diagonal(), (changes - inputs @ slopes).var(axis=0)))
    t_statistics = np.abs(slopes / np.maximum(standard_errors, 1e-300))[: values.shape[1]]
    np.fill_diagonal(t_statistics, 0)
    if (t_statistics[is_walk] > _LEVEL_T_THRESHOLD).any():
        return []
    return np.flatnonzero(is_walk).tolist()
