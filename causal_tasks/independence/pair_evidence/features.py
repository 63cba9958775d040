"""This module turns a table or a series into features, allowing for its groups, experiments, gaps and row order."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from causal_tasks.data.dataset import Dataset
from causal_tasks.data.design.series import Series
from causal_tasks.data.preprocessing.groups import centre_within_groups
from causal_tasks.data.preprocessing.ranks import compute_normal_scores, find_discrete_columns, find_numeric_columns
from causal_tasks.data.preprocessing.row_order import settle_row_order
from causal_tasks.independence.pair_evidence.bases import make_column_basis
from causal_tasks.runtime.progress import track

# Beyond this many variables, lags included, each has fewer curves so that their covariance stays small.
_MAX_VARIABLES_WITH_CURVES = 300
_FULL_DEGREE = 4
_REDUCED_DEGREE = 2


class TableFeatures:
    """`TableFeatures` holds the features of every variable.

    A variable is a column at a lag, and has the number `lag * columns + column`. A table whose neighbouring rows are
    alike has one lag, so that tests can condition on the row before. A batch is a set of rows that share their group,
    their experiment and, in such a table, their run of rows with one mean.

    Args:
        data: A table, or a series without its trends and seasons.

    Attributes:
        is_series: Whether the data were declared to be a time series.
        is_serial: Whether the order of the rows matters, as it does in a series or where neighbouring rows are alike.
        group_means: The number of means that centring within groups takes out, beyond the overall one.
        batch_means: The number of means that centring within batches takes out, beyond the overall one.
        numeric: The positions of the numeric columns.
        within_groups: Each column's features in all rows, centred within groups.
    """

    def __init__(self, data: Dataset | Series) -> None:
        self.is_series = isinstance(data, Series)
        if isinstance(data, Series):
            table = data.dataset
            self.is_serial = True
            self.max_lag = data.max_lag
            self._window_ends = data.ends
            groups = np.zeros(table.rows, int)
            batches = groups
        else:
            table, self.is_serial, _ = settle_row_order(data)
            self.max_lag = int(self.is_serial)
            self._window_ends = np.arange(self.max_lag, table.rows)
            groups = _number_combinations(table.rows, [table.design.groups])
            centred = centre_within_groups(table, find_discrete_columns(table))
            table = Dataset(table.names, centred, table.levels, design=table.design)
            runs = _find_runs(table) if self.is_serial else None
            batches = _number_combinations(table.rows, [groups, table.design.intervened, runs])
        self.design = table.design
        self.columns = len(table.names)
        self.group_means = int(groups.max())
        self.batch_means = int(batches.max())
        self.numeric = find_numeric_columns(table)
        self._is_categorical = [name in table.levels for name in table.names]
        variable_count = self.columns * (self.max_lag + 1)
        degree = _FULL_DEGREE if variable_count <= _MAX_VARIABLES_WITH_CURVES else _REDUCED_DEGREE
        columns = track("Preparing the tests of pairs", range(self.columns))
        bases = [make_column_basis(table, column, degree) for column in columns]
        self.within_groups = [self._centre(basis, column, groups) for column, basis in enumerate(bases)]
        self._within_batches = [self._centre(basis, column, batches) for column, basis in enumerate(bases)]

    def get_basis(self, variable: int) -> np.ndarray:
        """Return the variable's features, centred within batches, for the rows that have all lags."""
        lag, column = divmod(variable, self.columns)
        basis = self._within_batches[column]
        if self.is_series:
            return np.asarray(np.take(basis.T, self._window_ends - lag, axis=1).T)
        # The windows of a table follow one another, so its rows need not be copied.
        return basis[self.max_lag - lag : len(basis) - lag]

    def count_linear(self, variable: int) -> int:
        """Return how many of the variable's first features are not curves."""
        column = variable % self.columns
        return self._within_batches[column].shape[1] if self._is_categorical[column] else 1

    def list_lags(self, column: int) -> list[int]:
        """Return the column's variables, from lag 0 on."""
        return [lag * self.columns + column for lag in range(self.max_lag + 1)]

    def mark_usable_rows(self, effect: int, variables: Sequence[int]) -> np.ndarray:
        """Mark the rows of `get_basis` in which no experiment set the effect, and none of the variables is missing."""
        is_usable = self.design.find_usable_rows(len(self.within_groups[effect]), (), [effect])[self._window_ends]
        if self.design.gaps is not None:
            for variable in variables:
                lag, column = divmod(variable, self.columns)
                is_usable &= ~self.design.gaps[self._window_ends - lag, column]
        return np.asarray(is_usable)

    def _centre(self, basis: np.ndarray, column: int, batches: np.ndarray) -> np.ndarray:
        """Return the column's features less their mean in each batch, with 0 in its gaps."""
        if not batches.any() or not basis.size:
            return basis
        is_present = self.design.find_usable_rows(len(basis), [column], ())
        present = pd.DataFrame(basis[is_present])
        centred = np.zeros_like(basis)
        centred[is_present] = present - present.groupby(batches[is_present]).transform("mean")
        return centred


def _number_combinations(rows: int, labels: Sequence[np.ndarray | None]) -> np.ndarray:
    """Return a number for each row, which is the same for rows that agree in all the labels that are not None."""
    columns = [np.zeros(rows), *(label for label in labels if label is not None)]
    _, numbers = np.unique(np.column_stack(columns), axis=0, return_inverse=True)
    return numbers.ravel()


def _find_runs(table: Dataset) -> np.ndarray | None:
    """Return each row's run, where runs of rows have different means."""
    # This import loads scikit-learn, which most tables do not need.
    from causal_tasks.data.preprocessing.row_dependence import fit_serial_model

    numeric = find_numeric_columns(table)
    if not numeric:
        return None
    return fit_serial_model(compute_normal_scores(table.values[:, numeric]))[0]
