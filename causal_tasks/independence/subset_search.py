"""This module searches, in compiled code, for subsets of columns that leave a pair a small partial correlation.

Subsets come in lexicographic order, and each shares all but its last step of Cholesky elimination with the one before.
"""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from causal_tasks.independence.base import Candidates
from causal_tasks.runtime.compilation import compile_in_place_kernel, to_index

# These are the outcomes of the search for one pair.
DEPENDENT = 0
SEPARATED = 1
UNDECIDED = 2

# These index what is kept of each candidate column: its residual variance, its residual covariances with x and y,
# and its entry in the last row of the Cholesky factor.
_VARIANCE = 0
_WITH_X = 1
_WITH_Y = 2
_CHOLESKY = 3


class SubsetResults(NamedTuple):
    """`SubsetResults` have a result for each entry of the `Pools` that were searched, in their order.

    Args:
        outcomes: Each entry's outcome: `DEPENDENT`, `SEPARATED` or `UNDECIDED`.
        first_sets: Each separated entry's first separating subset, as a row.
        correlations: Each separated entry's partial correlation given that subset.
        union_members: A pair (entry, column) for each column in any of an entry's separating subsets. It is empty
            unless the union was asked for.
        tests: The number of tests that were made.
    """

    outcomes: np.ndarray
    first_sets: np.ndarray
    correlations: np.ndarray
    union_members: list[tuple[int, int]]
    tests: int


class Pools(NamedTuple):
    """`Pools` hold pairs, and the sorted columns to draw their subsets from, as arrays.

    Args:
        entries: A row for each search, which holds x, y and the number of a pool.
        columns: The columns of all pools, end to end.
        starts: The position in `columns` at which each pool starts, and then the length of `columns`.
    """

    entries: np.ndarray
    columns: np.ndarray
    starts: np.ndarray


def pack_candidates(pools: Sequence[Candidates]) -> Pools:
    """Return the pools as arrays, with an entry for each pair of each pool, in the order given."""
    pairs = chain.from_iterable(pool.pairs for pool in pools)
    ends = np.fromiter(chain.from_iterable(pairs), np.int64).reshape(-1, 2)
    pool_numbers = np.repeat(np.arange(len(pools)), [len(pool.pairs) for pool in pools])
    columns = np.fromiter(chain.from_iterable(pool.columns for pool in pools), np.int64)
    starts = np.cumsum([0, *(len(pool.columns) for pool in pools)])
    return Pools(np.column_stack([ends, pool_numbers]), columns, starts)


def pack_neighbours(is_adjacent: np.ndarray, x: np.ndarray, y: np.ndarray) -> Pools:
    """Return each node's neighbours as a pool. Every pair has an entry for its x, and after all those one for its y."""
    entries = np.empty((2, len(x), 3), np.int64)
    entries[:, :, 0] = x
    entries[:, :, 1] = y
    entries[:, :, 2] = x, y
    columns = np.flatnonzero(is_adjacent) % len(is_adjacent)
    starts = np.concatenate([[0], is_adjacent.sum(axis=1).cumsum()])
    return Pools(entries.reshape(-1, 3), columns, starts)


def search_subsets(
    correlation: np.ndarray,
    pools: Pools,
    size: int,
    *,
    max_squared_correlation: float,
    min_variance: float,
    union: bool,
) -> SubsetResults:
    """Search the subsets of each pool's columns for those that separate its pairs.

    Args:
        correlation: The correlation matrix of all columns.
        pools: The pairs to separate, and the sorted columns to draw their subsets from.
        size: The size of the subsets, which is 1 or more.
        max_squared_correlation: The squared partial correlation below which a subset separates a pair.
        min_variance: The residual variance below which rounding errors leave a pair undecided.
        union: Whether to go on after a pair's first separating subset.
    """
    entries, columns, starts = pools
    width = max(int(np.diff(starts).max()), size)

    # The compiled code makes no arrays, so it is handed both its outputs and its working memory.
    outcomes = np.zeros(len(entries), np.int64)
    first_sets = np.zeros((len(entries), size), np.int64)
    correlations = np.zeros(len(entries))
    is_in_union = np.zeros((len(entries), width if union else 0), np.bool_)
    tests = _search_entries(
        correlation,
        entries,
        starts,
        columns,
        max_squared_correlation,
        min_variance,
        outcomes,
        first_sets,
        correlations,
        is_in_union,
        indices=np.zeros((3, width), np.int64),
        residuals=np.zeros((size, 4, width)),
        pair_moments=np.zeros((size, 3)),
    )
    member_entries, places = np.nonzero(is_in_union)
    member_columns = columns[starts[entries[member_entries, 2]] + places]
    union_members = list(zip(member_entries.tolist(), member_columns.tolist(), strict=True))
    return SubsetResults(outcomes, first_sets, correlations, union_members, tests)


@compile_in_place_kernel
def _search_entries(
    correlation: np.ndarray,
    entries: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    max_squared_correlation: float,
    min_variance: float,
    outcomes: np.ndarray,
    first_sets: np.ndarray,
    correlations: np.ndarray,
    is_in_union: np.ndarray,
    indices: np.ndarray,
    residuals: np.ndarray,
    pair_moments: np.ndarray,
) -> int:
    """Walk each entry's subsets depth first, fill the output arrays, and return the number of tests.

    A row of `entries` holds x, y and the number of a pool. The pools lie end to end in `columns`, with their bounds
    in `starts`. Once `level` columns are eliminated, `residuals[level]` describes each later candidate, and
    `pair_moments[level]` holds the variance of x, the variance of y and their covariance.
    """
    # The candidates are the pool's columns other than x and y, and `places` has their positions in the pool.
    candidates = indices[0]
    places = indices[1]
    chosen = indices[2]
    size = first_sets.shape[1]
    tests = 0
    for entry in range(len(entries)):
        x = entries[entry, 0]
        y = entries[entry, 1]
        pool = entries[entry, 2]
        start = starts[pool]
        count = to_index(0)
        for place in range(starts[pool + 1] - start):
            column = columns[start + place]
            if column != x and column != y:
                candidates[count] = column
                places[count] = place
                residuals[0, _VARIANCE, count] = correlation[column, column]
                residuals[0, _WITH_X, count] = correlation[x, column]
                residuals[0, _WITH_Y, count] = correlation[y, column]
                count += 1
        pair_moments[0, 0] = correlation[x, x]
        pair_moments[0, 1] = correlation[y, y]
        pair_moments[0, 2] = correlation[x, y]

        chosen[0] = -1
        level = to_index(0)
        while level >= 0:
            pivot = chosen[level] + 1
            chosen[level] = pivot
            if pivot > count - size + level:
                # Too few candidates remain to complete a subset.
                level -= 1
                continue
            variance = residuals[level, _VARIANCE, pivot]
            with_x = residuals[level, _WITH_X, pivot]
            with_y = residuals[level, _WITH_Y, pivot]
            x_variance = pair_moments[level, 0] - with_x * with_x / variance
            y_variance = pair_moments[level, 1] - with_y * with_y / variance
            covariance = pair_moments[level, 2] - with_x * with_y / variance
            if not (variance > min_variance and x_variance > min_variance and y_variance > min_variance):
                outcomes[entry] = UNDECIDED
                break
            if level < size - 1:
                _eliminate(correlation[candidates[pivot]], candidates, count, residuals, level, pivot)
                level += 1
                pair_moments[level, 0] = x_variance
                pair_moments[level, 1] = y_variance
                pair_moments[level, 2] = covariance
                chosen[level] = pivot
                continue

            tests += 1
            if covariance * covariance < max_squared_correlation * x_variance * y_variance:
                if outcomes[entry] == DEPENDENT:
                    outcomes[entry] = SEPARATED
                    correlations[entry] = covariance / (x_variance * y_variance) ** 0.5
                    for member in range(size):
                        first_sets[entry, member] = candidates[chosen[member]]
                if not is_in_union.shape[1]:
                    break
                for member in range(size):
                    is_in_union[entry, places[chosen[member]]] = True
    return tests


@compile_in_place_kernel
def _eliminate(
    with_pivot: np.ndarray, candidates: np.ndarray, count: int, residuals: np.ndarray, level: int, pivot: int
) -> None:
    """Fill `residuals[level + 1]` by regressing the pivot out of every later candidate.

    `with_pivot` is the pivot's row of the correlation matrix.
    """
    scale = 1 / residuals[level, _VARIANCE, pivot] ** 0.5
    for later in range(pivot + 1, count):
        loading = with_pivot[candidates[later]]
        for earlier in range(1, level + 1):
            loading -= residuals[earlier, _CHOLESKY, pivot] * residuals[earlier, _CHOLESKY, later]
        loading *= scale
        residuals[level + 1, _CHOLESKY, later] = loading
        residuals[level + 1, _VARIANCE, later] = residuals[level, _VARIANCE, later] - loading * loading
        for end in range(_WITH_X, _WITH_Y + 1):
            covariance = residuals[level, end, later]
            residuals[level + 1, end, later] = covariance - loading * scale * residuals[level, end, pivot]
