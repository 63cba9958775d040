"""This module turns the columns of a data set into regressors."""

import numpy as np

from causal_tasks.data.dataset import Dataset
from causal_tasks.runtime.compilation import compile_in_place_kernel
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
        # Each hinge's knot, and the factor on it, are kept in the units of its column's standardised values.
        self._knots = np.zeros((len(dataset.names), len(_KNOT_QUANTILES)))
        hinge_factors: list[float] = []
        for column, name in enumerate(dataset.names):
            values = np.ascontiguousarray(dataset.values[:, column])
            levels, counts = np.unique(values, return_counts=True)
            self.has_density.append(bool(counts.max() <= _MAX_TIED_SHARE * dataset.rows))
            if name in dataset.levels or len(counts) == 2:
                codes = levels.searchsorted(values)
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
            if knots:
                spread = values[: self.rows].std() or 1.0
                self._knots[column, : len(knots)] = (knots - values[: self.rows].mean()) / spread
                hinge_factors += [spread / (hinge[: self.rows].std() or 1.0) for hinge in hinges]
        self._hinge_factors = np.array(hinge_factors)
        self._linear_numbers = np.array([feature for linear in self.linear for feature in linear], np.intp)
        self._hinge_numbers = np.array([feature for hinges in self.hinges for feature in hinges], np.intp)
        self._owners = np.repeat(np.arange(len(self.linear)), [len(linear) for linear in self.linear])
        hinge_counts = np.array([len(hinges) for hinges in self.hinges])
        self._has_hinge = np.arange(len(_KNOT_QUANTILES)) < hinge_counts[self._owners, None]
        self.values = np.array(features)
        self.fitted = np.ascontiguousarray(self.values[:, : self.rows])
        self.covariance = self.fitted @ self.fitted.T / self.rows

    def list_linear(self, columns: int) -> list[int]:
        """Return the linear features of a bit mask of columns."""
        return [feature for column in iterate_columns(columns) for feature in self.linear[column]]

    def list_hinges(self, columns: int) -> list[int]:
        """Return the hinges of a bit mask of columns."""
        return [feature for column in iterate_columns(columns) for feature in self.hinges[column]]

    def compute_covariances(self, target: np.ndarray) -> np.ndarray:
        """Return the covariance of every feature with a target, which has a value for each data row to fit.

        On a large table the time goes into reading memory. So hinges are not read, but made again from their column.
        """
        sums = np.empty((len(self._linear_numbers), 1 + len(_KNOT_QUANTILES)))
        # With a centred target, the constants in a hinge make no difference.
        _sum_products(self.fitted, self._linear_numbers, self._knots[self._owners], target - target.mean(), sums)
        covariances = np.empty(len(self.fitted))
        covariances[self._linear_numbers] = sums[:, 0]
        covariances[self._hinge_numbers] = sums[:, 1:][self._has_hinge] * self._hinge_factors
        return covariances / self.rows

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


@compile_in_place_kernel
def _sum_products(
    features: np.ndarray, used: np.ndarray, knots: np.ndarray, target: np.ndarray, sums: np.ndarray
) -> None:
    """Fill `sums` with the target's inner product with each used feature, and with `max(feature, knot)` at each knot.

    `knots` and `sums` have a row for each used feature. The five knots are written out, so that one pass serves all.
    """
    for position in range(len(used)):
        feature = features[used[position]]
        first_knot, second_knot, third_knot, fourth_knot, fifth_knot = knots[position]
        plain = first = second = third = fourth = fifth = 0.0
        for i in range(len(target)):
            plain += target[i] * feature[i]
            first += target[i] * max(feature[i], first_knot)
            second += target[i] * max(feature[i], second_knot)
            third += target[i] * max(feature[i], third_knot)
            fourth += target[i] * max(feature[i], fourth_knot)
            fifth += target[i] * max(feature[i], fifth_knot)
        for column, total in enumerate((plain, first, second, third, fourth, fifth)):
            sums[position, column] = total
