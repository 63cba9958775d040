"""This module turns the columns of a data set into regressors."""

import numpy as np

from causal_tasks.data.dataset import Dataset
from causal_tasks.scores.column_sets import iterate_columns

_KNOT_QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)
# A knot needs this many rows on each side.
MIN_ROWS_BEYOND_KNOT = 15
# If a larger share of rows has one value, a fitted noise density would reward the spike, which any parent smears.
_MAX_TIED_SHARE = 0.1


class Features:
    """A `Features` holds the standardised regressors of all columns, with a row for each feature.

    A numeric column gives itself and some hinges, `max(value - knot, 0)`. A category, or a number with two values,
    gives an indicator for each level but the first. A column's features are numbered consecutively.

    Args:
        dataset: The data.
        with_hinges: Whether numeric columns get hinges.
        rows: The number of data rows to fit, by default all. The later ones are held out.

    Attributes:
        rows: The number of data rows to fit.
        codes: The level of each data row, for each categorical column.
        has_density: Whether each column has few enough ties for a fitted noise density.
        linear: The numbers of each column's linear features, which are the column itself or its indicators.
        hinges: The numbers of each column's hinges.
        values: The features on all data rows.
        fitted: The features on the data rows to fit.
        covariance: The covariance matrix of the features on the data rows to fit.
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
            self.has_density.append(bool(counts.max() <= _MAX_TIED_SHARE * dataset.rows))
            if name in dataset.levels or len(counts) == 2:
                self.codes[column] = codes
                # Even a category with one level gets a feature, so that every column has a first one.
                linear = [codes == level for level in range(1, max(codes.max(), 1) + 1)]
                knots = []
            else:
                linear = [values]
                knots = _choose_knots(values[: self.rows]) if with_hinges else []
            hinges = [np.maximum(values - knot, 0) for knot in knots]
            self.linear.append(self._append_standardised(features, linear))
            self.hinges.append(self._append_standardised(features, hinges))
        self.values = np.array(features)
        self.fitted = np.ascontiguousarray(self.values[:, : self.rows])
        self.covariance = self.fitted @ self.fitted.T / self.rows

    def list_linear(self, columns: int) -> list[int]:
        """Return the linear features of a bit mask of columns."""
        return [feature for column in iterate_columns(columns) for feature in self.linear[column]]

    def list_hinges(self, columns: int) -> list[int]:
        """Return the hinges of a bit mask of columns."""
        return [feature for column in iterate_columns(columns) for feature in self.hinges[column]]

    def count_levels(self, column: int) -> int:
        """Return the number of levels of a categorical column, which is taken to be at least 2."""
        return len(self.linear[column]) + 1

    def _append_standardised(self, features: list[np.ndarray], additions: list[np.ndarray]) -> list[int]:
        """Standardise `additions` by the rows to fit, append them to `features`, and return their numbers."""
        start = len(features)
        for feature in additions:
            fitted_part = feature[: self.rows]
            features.append((feature - fitted_part.mean()) / (fitted_part.std() or 1.0))
        return list(range(start, len(features)))


def _choose_knots(values: np.ndarray) -> list[float]:
    """Return the distinct quantiles that have enough rows on both sides."""
    knots = np.unique(np.quantile(values, _KNOT_QUANTILES))
    return [knot for knot in knots if min((values < knot).sum(), (values > knot).sum()) >= MIN_ROWS_BEYOND_KNOT]
