"""A data set's columns as regressors."""

from collections.abc import Iterator

import numpy as np

from causal_tasks.data.dataset import Dataset

_KNOT_QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)
ROWS_BEYOND_A_KNOT = 15
# Where more rows share one value, a fitted noise density would reward the spike, which any parent smears.
_MOST_TIED = 0.1


def members(columns: int) -> Iterator[int]:
    """The columns in a set. Sets of columns are bit masks throughout this package."""
    while columns:
        lowest = columns & -columns
        yield lowest.bit_length() - 1
        columns ^= lowest


class Features:
    """A number is itself and some hinges; a category, or a number with two values, is its indicators.

    Each feature is a standardised row. Only the first `rows` of the data, by default all, are for fitting:
    `fitted` has those, and `values` all.
    """

    def __init__(self, dataset: Dataset, with_hinges: bool, rows: int | None = None) -> None:
        self.rows = rows or dataset.rows
        self.codes: dict[int, np.ndarray] = {}
        self.has_density: list[bool] = []
        self.linear: list[list[int]] = []
        self.hinges: list[list[int]] = []
        features: list[np.ndarray] = []
        for column, (name, values) in enumerate(zip(dataset.names, dataset.values.T, strict=True)):
            _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
            self.has_density.append(bool(counts.max() <= _MOST_TIED * dataset.rows))
            if name in dataset.levels or len(counts) == 2:
                self.codes[column] = codes
                straight, bent = [codes == level for level in range(1, max(codes.max(), 1) + 1)], []
            else:
                knots = _knots(values[: self.rows]) if with_hinges else []
                straight, bent = [values], [np.maximum(values - knot, 0) for knot in knots]
            for numbers, found in ((self.linear, straight), (self.hinges, bent)):
                numbers.append(list(range(len(features), len(features) + len(found))))
                features += [(each - each[: self.rows].mean()) / (each[: self.rows].std() or 1.0) for each in found]
        self.values = np.array(features)
        self.fitted = np.ascontiguousarray(self.values[:, : self.rows])
        self.covariance = self.fitted @ self.fitted.T / self.rows

    def straight(self, columns: int) -> list[int]:
        return [feature for column in members(columns) for feature in self.linear[column]]

    def bent(self, columns: int) -> list[int]:
        return [feature for column in members(columns) for feature in self.hinges[column]]

    def levels(self, column: int) -> int:
        return len(self.linear[column]) + 1


def _knots(values: np.ndarray) -> list[float]:
    knots = np.unique(np.quantile(values, _KNOT_QUANTILES))
    return [knot for knot in knots if min((values < knot).sum(), (values > knot).sum()) >= ROWS_BEYOND_A_KNOT]
