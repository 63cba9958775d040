"""Which columns grow by ratios, so that their noise grows with them."""

import numpy as np

from causal_tasks.data.preprocessing.patterns.terms import Terms

# The noise in the top third of a column's levels must be this many times that in the bottom third.
_MIN_NOISE_RATIO = 2.0
_MIN_ROWS = 30


def grows_by_ratios(column: np.ndarray, levels: Terms, ends: np.ndarray) -> bool:
    """Return whether a column's noise rises with its level, and is much more even in its logarithm.

    Args:
        column: Its values.
        levels: Terms that follow the slow changes in its level.
        ends: The rows that have two before them.
    """
    if column.min() <= 0 or len(ends) < _MIN_ROWS:
        return False
    logs = np.log(column)
    level = logs - levels.remove(logs)
    low, _, high = np.array_split(ends[np.argsort(level[ends], kind="stable")], 3)

    def compare_noise(values: np.ndarray) -> float:
        # Second differences leave out the growth itself.
        sizes = [np.abs(values[rows] - 2 * values[rows - 1] + values[rows - 2]).mean() for rows in (low, high)]
        return float(np.log(sizes[1] / sizes[0])) if min(sizes) > 0 else 0.0

    unevenness = compare_noise(column)
    return unevenness > np.log(_MIN_NOISE_RATIO) and abs(compare_noise(logs)) < unevenness / 2
