"""This module encodes a column for the residual test, both as an end of a test and as one of its conditions."""

from dataclasses import dataclass

import numpy as np

from causal_tasks.data.dataset import standardise
from causal_tasks.data.preprocessing.ranks import rank_to_normal

_KNOT_QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)


@dataclass(frozen=True, eq=False)
class Number:
    """A `Number` is a column with more than two values that are not levels.

    Attributes:
        values: The standardised values.
        normal_scores: The normal quantile of each value's rank.
        curve: The standardised distance of each normal score from the middle.
        knots: The values at which a regression on this column may bend.
    """

    values: np.ndarray
    normal_scores: np.ndarray
    curve: np.ndarray
    knots: np.ndarray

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


def encode_variable(values: np.ndarray, has_levels: bool) -> Variable:
    """Return a column as a `Category` if it has levels or at most two values, and otherwise as a `Number`."""
    if has_levels or len(np.unique(values)) <= 2:
        return _encode_category(values)
    standardised = standardise(values)
    normal_scores = rank_to_normal(values)
    curve = standardise(np.abs(normal_scores))
    return Number(standardised, normal_scores, curve, np.quantile(standardised, _KNOT_QUANTILES))


def _encode_category(values: np.ndarray) -> Category:
    levels = np.unique(values)
    return Category(np.searchsorted(levels, values), len(levels))
