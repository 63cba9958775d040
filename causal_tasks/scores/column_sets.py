"""This module converts sets of columns to and from bit masks, in which bit `i` stands for column `i`."""

from collections.abc import Iterable, Iterator


def make_mask(columns: Iterable[int]) -> int:
    """Return the bit mask of some columns."""
    mask = 0
    for column in columns:
        # A NumPy integer would overflow from column 63 on.
        mask |= 1 << int(column)
    return mask


def iterate_columns(columns: int) -> Iterator[int]:
    """Yield the columns of a bit mask in increasing order."""
    while columns:
        lowest_bit = columns & -columns
        yield lowest_bit.bit_length() - 1
        columns ^= lowest_bit
