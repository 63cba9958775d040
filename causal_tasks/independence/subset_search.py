"""Searching subsets for one that leaves a small partial correlation, compiled.

Subsets come in lexicographic order, and each shares all but its last step of Cholesky elimination with the one before.
"""

import numpy as np

from causal_tasks.runtime.compilation import compiled_in_place, index

DEPENDENT, SEPARATED, UNDECIDED = 0, 1, 2


def search_subsets(
    correlation: np.ndarray,
    entries: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    size: int,
    limits: tuple[float, float],
    union: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, int]:
    """Search one list of columns for each entry.

    Args:
        correlation: Of all columns.
        entries: Rows of x, y and the number of a list.
        starts: Where each list begins in `columns`, and where the last ends.
        columns: The sorted lists, end to end.
        size: Of the subsets, 1 or more.
        limits: The squared partial correlation below which a subset separates, and the variance below which
            rounding leaves an entry undecided.
        union: Whether to go on after the first separating subset.

    Returns:
        By entry: its outcome; its first separating subset; the partial correlation given that; and, by place in its
        list, the columns in any separating subset met. Then the number of tests.
    """
    width = int(np.diff(starts).max())
    outcomes, first = np.zeros(len(entries), np.int64), np.zeros((len(entries), size), np.int64)
    partial, used = np.zeros(len(entries)), np.zeros((len(entries), width if union else 0), np.bool_)
    scratch = np.zeros((3, width), np.int64), np.zeros((size, 4, width)), np.zeros((size, 3))
    tests = _search_all(correlation, entries, starts, columns, limits, outcomes, first, partial, used, *scratch)
    return outcomes, first, partial, used, tests


@compiled_in_place
def _search_all(
    correlation: np.ndarray,
    entries: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    limits: tuple[float, float],
    outcomes: np.ndarray,
    first: np.ndarray,
    partial: np.ndarray,
    used: np.ndarray,
    lists: np.ndarray,
    left: np.ndarray,
    ends: np.ndarray,
) -> int:
    """After eliminating `level` columns, `left[level]` has each later one's variance, its covariances with x and y,
    and its entry in the last Cholesky row; and `ends[level]` the variances and covariance of x and y.
    """
    pool, places, chosen, size, tests = lists[0], lists[1], lists[2], first.shape[1], 0
    for entry in range(len(entries)):
        x, y, start = entries[entry, 0], entries[entry, 1], starts[entries[entry, 2]]
        count = index(0)
        for place in range(starts[entries[entry, 2] + 1] - start):
            column = columns[start + place]
            if column != x and column != y:
                pool[count], places[count], left[0, 0, count] = column, place, correlation[column, column]
                left[0, 1, count], left[0, 2, count] = correlation[x, column], correlation[y, column]
                count += 1
        ends[0, 0], ends[0, 1], ends[0, 2] = correlation[x, x], correlation[y, y], correlation[x, y]
        chosen[0] = -1
        level = index(0)
        while level >= 0:
            at = chosen[level] + 1
            chosen[level] = at
            if at > count - size + level:
                level -= 1
                continue
            variance, with_x, with_y = left[level, 0, at], left[level, 1, at], left[level, 2, at]
            of_x, of_y = ends[level, 0] - with_x * with_x / variance, ends[level, 1] - with_y * with_y / variance
            crossed = ends[level, 2] - with_x * with_y / variance
            if not (variance > limits[1] and of_x > limits[1] and of_y > limits[1]):
                outcomes[entry] = UNDECIDED
                break
            if level < size - 1:
                _eliminate(correlation[pool[at]], pool, count, left, level, at)
                level += 1
                ends[level, 0], ends[level, 1], ends[level, 2], chosen[level] = of_x, of_y, crossed, at
                continue
            tests += 1
            if crossed * crossed < limits[0] * of_x * of_y:
                if outcomes[entry] == DEPENDENT:
                    outcomes[entry], partial[entry] = SEPARATED, crossed / (of_x * of_y) ** 0.5
                    for member in range(size):
                        first[entry, member] = pool[chosen[member]]
                if not used.shape[1]:
                    break
                for member in range(size):
                    used[entry, places[chosen[member]]] = True
    return tests


@compiled_in_place
def _eliminate(with_pivot: np.ndarray, pool: np.ndarray, count: int, left: np.ndarray, level: int, at: int) -> None:
    scale = 1 / left[level, 0, at] ** 0.5
    for later in range(at + 1, count):
        shared = with_pivot[pool[later]]
        for earlier in range(1, level + 1):
            shared -= left[earlier, 3, at] * left[earlier, 3, later]
        shared *= scale
        left[level + 1, 3, later] = shared
        left[level + 1, 0, later] = left[level, 0, later] - shared * shared
        for end in range(1, 3):
            left[level + 1, end, later] = left[level, end, later] - shared * scale * left[level, end, at]
