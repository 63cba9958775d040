"""Which columns wander like random walks, so that only their changes tell anything (Granger and Newbold, 1974)."""

import numpy as np

from causal_tasks.data.dataset import standardised

_MIN_ROWS = 100
_ROWS_PER_TERM = 5
# Of Dickey and Fuller's statistic n(1 - rho). A random walk passes it about once in 200 times.
_STATIONARY = 26
# Regressions on random walks give large t statistics by chance.
_LEVEL_MATTERS = 4.5


def find_walks(values: np.ndarray, follows: np.ndarray) -> list[int]:
    """Return the columns to take by their changes.

    There are none if fewer than two columns wander, or if the level of one foretells another column, as it does when
    two are cointegrated. Changes would then lose that link.

    Args:
        values: Rows by columns of numbers, without gaps.
        follows: How many rows precede each row without a gap.
    """
    ends = np.flatnonzero(follows >= 2)
    if len(ends) < max(_MIN_ROWS, 2 * _ROWS_PER_TERM * values.shape[1]):
        return []
    values = standardised(values)
    levels = values[ends - 1] - values[ends - 1].mean(axis=0)
    changes = values[ends] - values[ends - 1]
    reversion = -(levels * changes).sum(axis=0) / np.maximum((levels**2).sum(axis=0), 1e-12)
    # A switch is as persistent as a walk, but seldom moves.
    is_walk = (len(ends) * reversion < _STATIONARY) & ((changes != 0).mean(axis=0) > 0.5)
    if is_walk.sum() < 2:
        return []
    inputs = np.column_stack([levels, values[ends - 1] - values[ends - 2], np.ones(len(ends))])
    inverse = np.linalg.pinv(inputs.T @ inputs, 1e-12, hermitian=True)
    slopes = inverse @ inputs.T @ changes
    errors = np.sqrt(np.outer(inverse.diagonal(), (changes - inputs @ slopes).var(axis=0)))
    statistics = np.abs(slopes / np.maximum(errors, 1e-300))[: values.shape[1]]
    np.fill_diagonal(statistics, 0)
    return [] if (statistics[is_walk] > _LEVEL_MATTERS).any() else np.flatnonzero(is_walk).tolist()
