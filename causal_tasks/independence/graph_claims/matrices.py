"""This module holds the compiled matrix routines that a check calls thousands of times."""

import numpy as np

from causal_tasks.runtime.compilation import compile_in_place_kernel

# BLAS is faster on more features than this, which no longer fit into the processor's cache.
_MAX_COMPILED_FEATURES = 256
# Products are summed over this many values at a time, which also limits the rounding errors of single precision.
_BLOCK_VALUES = 1024
_CACHE_LINE_BYTES = 64

_Four = tuple[float, float, float, float]


def allocate_aligned(count: int, length: int, dtype: type) -> np.ndarray:
    """Return `count` empty rows that each start at a cache line, so that the processor reads them faster.

    After its first `length` values, each row is padded with zeros.
    """
    item_bytes = np.dtype(dtype).itemsize
    line_length = _CACHE_LINE_BYTES // item_bytes
    padded_length = length + -length % line_length
    memory: np.ndarray = np.empty(count * padded_length + line_length, dtype)
    start = -memory.ctypes.data % _CACHE_LINE_BYTES // item_bytes
    rows = memory[start : start + count * padded_length].reshape(count, padded_length)
    rows[:, length:] = 0
    return rows


def compute_gram(features: np.ndarray) -> np.ndarray:
    """Return `features @ features.T` for a contiguous array, without the copies that BLAS would make first."""
    if len(features) > _MAX_COMPILED_FEATURES:
        return np.asarray(features @ features.T)
    gram = np.zeros((len(features), len(features)), features.dtype)
    add_gram(features, gram)
    return gram


@compile_in_place_kernel
def add_gram(features: np.ndarray, gram: np.ndarray) -> None:
    """Add `features @ features.T` to a symmetric matrix."""
    count, length = features.shape
    for start in range(0, length, _BLOCK_VALUES):
        stop = min(start + _BLOCK_VALUES, length)
        for left in range(0, count, 4):
            for top in range(left, count, 3):
                _add_tile(features, start, stop, top, left, gram)
    for row in range(count):
        for column in range(row):
            gram[column, row] = gram[row, column]


@compile_in_place_kernel
def _add_tile(features: np.ndarray, start: int, stop: int, top: int, left: int, gram: np.ndarray) -> None:
    """Add the products of three features with four others, whose twelve sums all stay in registers."""
    # A feature past the end is replaced by the last one, and its sums are dropped.
    last = len(features) - 1
    rows = (top, min(top + 1, last), min(top + 2, last))
    columns = (left, min(left + 1, last), min(left + 2, last), min(left + 3, last))
    zero = gram.dtype.type(0)
    first = second = third = (zero, zero, zero, zero)
    # An index without a sign needs no test for counting from the end, which would prevent vector instructions.
    for k in range(np.uint64(start), np.uint64(stop)):
        values = (features[columns[0], k], features[columns[1], k], features[columns[2], k], features[columns[3], k])
        first = _add_multiple(first, features[rows[0], k], values)
        second = _add_multiple(second, features[rows[1], k], values)
        third = _add_multiple(third, features[rows[2], k], values)
    sums = (first, second, third)
    for down in range(min(3, len(features) - top)):
        for across in range(min(4, len(features) - left)):
            gram[top + down, left + across] += sums[down][across]


@compile_in_place_kernel
def _add_multiple(sums: _Four, factor: float, values: _Four) -> _Four:
    return (
        sums[0] + factor * values[0],
        sums[1] + factor * values[1],
        sums[2] + factor * values[2],
        sums[3] + factor * values[3],
    )


@compile_in_place_kernel
def condition_on_first(covariance: np.ndarray, count: int, size: int) -> None:
    """Condition the first `size` variables of a covariance matrix on the first `count`, in its lower triangle.

    Each of those `count` is left with its variance given the ones before it.
    """
    for given in range(count):
        for row in range(given + 1, size):
            slope = covariance[row, given] / covariance[given, given]
            for column in range(given + 1, row + 1):
                covariance[row, column] -= slope * covariance[column, given]
