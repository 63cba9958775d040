"""This module keeps the sums of products of some features over the data rows beyond each knot of a curve.

Those rows are the knot's tail. A step of a fit moves few rows past a knot, so a tail's sums are found by correcting
known ones for the rows in which the two sets differ.
"""

from typing import NamedTuple

import numpy as np

from causal_tasks.independence.kernels.thin_products import fill_products
from causal_tasks.runtime.compilation import compile_in_place_kernel, compile_kernel
from causal_tasks.scores.regression.least_squares import add_multiple

# This many data rows are gathered at a time, so that they stay in the processor's cache.
_BLOCK_ROWS = 256
# A block is padded to a multiple of this, so that vector instructions cover all of it.
_VECTOR_ROWS = 32
# `fill_products` is quickest on this many features at a time.
_STRIP_FEATURES = 3
# The flags of this many data rows are read as one integer.
_FLAGS_PER_WORD = 8


class Tails(NamedTuple):
    """`Tails` has an entry for each knot. The first entry stands for all data rows, and an extra last one for none.

    Args:
        used: The numbers of the features. A constant 1 follows them in the sums.
        is_known: Whether each tail has been summed.
        members: For each known tail, a flag for each data row that was in it then.
        sums: For each known tail, the matrix of the sums of products over those rows.
    """

    used: np.ndarray
    is_known: np.ndarray
    members: np.ndarray
    sums: np.ndarray


@compile_kernel
def make_tails(covariance: np.ndarray, used: np.ndarray, rows: int, knot_count: int) -> Tails:
    """Return the tails of features that have mean 0 and this covariance matrix, with only the two outer ones known."""
    entries = knot_count + 2
    size = len(used) + 1
    tails = Tails(
        used, np.zeros(entries, np.bool_), np.empty((entries, rows), np.int8), np.empty((entries, size, size))
    )
    for entry in (0, entries - 1):
        tails.is_known[entry] = True
        tails.members[entry].fill(entry == 0)
        tails.sums[entry].fill(0.0)
    for row in range(len(used)):
        for column in range(len(used)):
            tails.sums[0, row, column] = rows * covariance[used[row], used[column]]
    tails.sums[0, -1, -1] = rows
    return tails


@compile_kernel
def update_tail(tails: Tails, features: np.ndarray, segments: np.ndarray, knot: int, count: float) -> None:
    """Bring one knot's tail up to date.

    Args:
        tails: The tails, which are changed in place.
        features: All features, one in each row.
        segments: The number of knots below each data row.
        knot: The number of the knot, from 1.
        count: The number of data rows beyond it. The known tail that is nearest in size gets corrected.
    """
    source = 0
    for entry in range(len(tails.sums)):
        if tails.is_known[entry] and abs(tails.sums[entry, -1, -1] - count) < abs(tails.sums[source, -1, -1] - count):
            source = entry
    # A row's sign is 1 if it joins the tail, and -1 if it leaves.
    signs = np.zeros(_round_up(len(segments), _FLAGS_PER_WORD), np.int8)
    old_members = tails.members[source]
    for i in range(len(segments)):
        signs[i] = (segments[i] >= knot) - old_members[i]
    members = tails.members[knot]
    for i in range(len(segments)):
        members[i] = segments[i] >= knot

    change = _sum_signed_products(features, tails.used, signs)
    for row in range(len(change)):
        for column in range(row + 1):
            total = tails.sums[source, row, column] + change[row, column]
            tails.sums[knot, row, column] = tails.sums[knot, column, row] = total
    tails.is_known[knot] = True


@compile_kernel
def _sum_signed_products(features: np.ndarray, used: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """Return the lower triangle of the sums of products of the used features and 1, with each data row's sign."""
    size = len(used) + 1
    changed = _list_nonzero(signs)
    sums = np.zeros((size, size))
    products = np.empty((_STRIP_FEATURES, size))
    for start in range(0, len(changed), _BLOCK_ROWS):
        rows = changed[start : start + _BLOCK_ROWS]
        block = np.empty((size, _round_up(len(rows), _VECTOR_ROWS)))
        signed = np.empty(block.shape)
        _gather(block, signed, features, used, signs, rows)
        for stop in range(size, 0, -_STRIP_FEATURES):
            first = max(stop - _STRIP_FEATURES, 0)
            fill_products(signed[first:stop], block[:stop], products)
            for row in range(first, stop):
                add_multiple(sums[row, :stop], 1.0, products[row - first])
    return sums


@compile_kernel
def _list_nonzero(signs: np.ndarray) -> np.ndarray:
    """Return the positions of the signs that are not 0, which are usually few."""
    positions = np.empty(len(signs), np.uint32)
    count = 0
    words = signs.view(np.int64)
    for word in range(len(words)):
        if words[word]:
            for offset in range(_FLAGS_PER_WORD):
                position = np.uint32(word * _FLAGS_PER_WORD + offset)
                # Writing every position is quicker than a branch that cannot be predicted.
                positions[np.uint32(count)] = position
                count += signs[position] != 0
    return positions[:count]


@compile_in_place_kernel
def _gather(
    block: np.ndarray, signed: np.ndarray, features: np.ndarray, used: np.ndarray, signs: np.ndarray, rows: np.ndarray
) -> None:
    """Fill `block` with the used features and 1 on some data rows, and `signed` with the same times their signs."""
    row_signs = signed[-1]
    row_signs[len(rows) :] = 0.0
    for i in range(len(rows)):
        row_signs[i] = signs[rows[i]]
    block[-1] = 1.0
    for position in range(len(used)):
        feature = features[used[position]]
        values = block[position]
        values[len(rows) :] = 0.0
        for i in range(len(rows)):
            values[i] = feature[rows[i]]
        for i in range(len(values)):
            signed[position, i] = values[i] * row_signs[i]


@compile_in_place_kernel
def _round_up(number: int, unit: int) -> int:
    return (number + unit - 1) // unit * unit
