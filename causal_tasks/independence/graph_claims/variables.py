"""This module encodes a column for the residual test, both as an end of a test and as one of its conditions."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy.special import ndtri

from causal_tasks.runtime.compilation import compile_in_place_kernel

_KNOT_QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)


@dataclass(frozen=True, eq=False)
class Number:
    """A `Number` is a column with more than two values that are not levels.

    Attributes:
        values: The standardised values.
        normal_scores: The normal quantile of each value's rank.
        curve: The standardised distance of each normal score from the middle.
        knots: The values at which a regression on this column may bend.
        tied_share: The share of the rows that have the most frequent value.
    """

    values: np.ndarray
    normal_scores: np.ndarray
    curve: np.ndarray
    knots: np.ndarray
    tied_share: float

    @property
    def feature_count(self) -> int:
        """A number has two features, which are its values and its curve."""
        return 2

    def make_parts(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the straight part and the curve, each with a row for its one feature."""
        return self.values[None], self.curve[None]


@dataclass(frozen=True, eq=False)
class Category:
    """A `Category` is a column of levels, or one with at most two values.

    Attributes:
        codes: The level of each row, counting from 0 among the levels that occur.
        level_count: The number of those levels.
    """

    codes: np.ndarray
    level_count: int

    @property
    def feature_count(self) -> int:
        """A category has an indicator for each level but the first."""
        return self.level_count - 1

    @cached_property
    def rarest_count(self) -> int:
        """This is the number of rows that have the least frequent level."""
        return int(np.bincount(self.codes).min())

    def make_indicators(self, rows: slice = slice(None)) -> np.ndarray:
        """Return the indicators on these rows of the table, with a row for each indicator."""
        return np.asarray(self.codes[rows] == np.arange(1, self.level_count)[:, None], float)

    def make_parts(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the straight part, which is the indicators, and an empty curve."""
        return self.make_indicators(), np.empty((0, len(self.codes)))

    def cross(self, other: "Category") -> "Category":
        """Return the category whose levels are the combinations of this one's and another's that occur."""
        return _encode_category(self.codes * other.level_count + other.codes)


Variable = Number | Category


class Column:
    """A `Column` is sorted once, after which it is encoded on any of its rows in linear time.

    Args:
        values: The value in each row of the table.
        has_levels: Whether the values stand for levels.
    """

    def __init__(self, values: np.ndarray, has_levels: bool) -> None:
        self._values = values
        self._has_levels = has_levels
        self._order = np.argsort(values)

    def encode(self, is_usable: np.ndarray) -> Variable:
        """Return some rows as a `Category` if they have levels or at most two values, and otherwise as a `Number`."""
        values = np.asarray(self._values[is_usable], float)
        rows = len(values)
        order = np.empty(rows, np.int64)
        _restrict_order(self._order, is_usable, np.empty_like(self._order), order)
        codes = np.empty(rows, np.int64)
        normal_scores = np.empty(rows)
        distinct_count, tied_count = _rank(values, order, _compute_normal_quantiles(rows), codes, normal_scores)
        if self._has_levels or distinct_count <= 2:
            return Category(codes, distinct_count)
        curve = np.abs(normal_scores)
        _standardise(curve)
        _standardise(values)
        knots = np.empty(len(_KNOT_QUANTILES))
        _find_knots(values, order, knots)
        return Number(values, normal_scores, curve, knots, tied_count / rows)


def _encode_category(values: np.ndarray) -> Category:
    """Return a category of small whole numbers."""
    occurs = np.bincount(values) > 0
    return Category((occurs.cumsum() - 1)[values], int(occurs.sum()))


@lru_cache(2)
def _compute_normal_quantiles(rows: int) -> np.ndarray:
    """Return the standard normal quantiles of the ranks 1, 1.5, 2 and so on up to `rows`."""
    return np.asarray(ndtri(np.arange(1, 2 * rows) / (2 * rows)))


@compile_in_place_kernel
def _restrict_order(full_order: np.ndarray, is_usable: np.ndarray, positions: np.ndarray, order: np.ndarray) -> None:
    """Fill `positions` with each row's position among the usable rows, and `order` with the order that sorts those."""
    count = 0
    for row in range(len(is_usable)):
        positions[row] = count
        count += is_usable[row]
    count = 0
    for row in full_order:
        if is_usable[row]:
            order[count] = positions[row]
            count += 1


@compile_in_place_kernel
def _rank(
    values: np.ndarray, order: np.ndarray, quantiles: np.ndarray, codes: np.ndarray, normal_scores: np.ndarray
) -> tuple[int, int]:
    """Fill `codes` with the number of smaller distinct values, and `normal_scores` with the quantile of the mean rank.

    Returns:
        The number of distinct values, and the number of rows that have the most frequent one.
    """
    distinct_count = 0
    tied_count = 0
    start = 0
    for stop in range(1, len(order) + 1):
        if stop < len(order) and values[order[stop]] == values[order[start]]:
            continue
        for place in range(start, stop):
            codes[order[place]] = distinct_count
            normal_scores[order[place]] = quantiles[start + stop - 1]
        distinct_count += 1
        tied_count = max(tied_count, stop - start)
        start = stop
    return distinct_count, tied_count


@compile_in_place_kernel
def _standardise(values: np.ndarray) -> None:
    """Scale the values to mean 0 and sample standard deviation 1."""
    rows = len(values)
    total = 0.0
    for row in range(rows):
        total += values[row]
    square_sum = 0.0
    for row in range(rows):
        values[row] -= total / rows
        square_sum += values[row] ** 2
    if square_sum > 0:
        spread = math.sqrt(square_sum / (rows - 1))
        for row in range(rows):
            values[row] /= spread


@compile_in_place_kernel
def _find_knots(values: np.ndarray, order: np.ndarray, knots: np.ndarray) -> None:
    """Fill `knots` with quantiles of the values, which are interpolated as NumPy's are."""
    for number, quantile in enumerate(_KNOT_QUANTILES):
        place = quantile * (len(order) - 1)
        below = int(place)
        lower = values[order[below]]
        upper = values[order[below + 1]]
        knots[number] = lower + (place - below) * (upper - lower)
