"""This module finds the columns that grow by ratios, so that their noise grows with them."""

import numpy as np

from causal_tasks.data.preprocessing.patterns.terms import Residualiser

# The noise in the top third of a column's levels must be this many times that in the bottom third.
_MIN_NOISE_RATIO = 2.0
_MIN_ROWS = 30


def is_multiplicative(column: np.ndarray, levels: Residualiser, ends: np.ndarray) -> bool:
    """Return whether a column's noise rises with its level, and is much more even in its logarithm.

    Args:
        column: The column's values.
        levels: Terms that follow the slow changes in its level.
        ends: The rows that have two before them.
    """
    if column.min() <= 0 or len(ends) < _MIN_ROWS:
        return False
    logs = np.log(column)
    level = logs - levels.remove(logs)
    low, _, high = np.array_split(ends[np.argsort(level[ends], kind="stable")], 3)

    def compare_noise(values: np.ndarray) -> float:
        """Return the log ratio of the noise at high levels to that at low levels."""
        low_noise = _measure_noise(values, low)
        high_noise = _measure_noise(values, high)
        return float(np.log(high_noise / low_noise)) if min(low_noise, high_noise) > 0 else 0.0

    unevenness = compare_noise(column)
    return unevenness > np.log(_MIN_NOISE_RATIO) and abs(compare_noise(logs)) < unevenness / 2


def _measure_noise(values: np.ndarray, rows: np.ndarray) -> float:
    """Return the mean size of the second differences at some rows, which leave out the growth itself."""
    return float(np.abs(values[rows] - 2 * values[rows - 1] + values[rows - 2]).mean())
