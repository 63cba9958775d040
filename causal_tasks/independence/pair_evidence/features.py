"""A table or a series as features, with all that its design asks a test to allow for."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from causal_tasks.data.dataset import Dataset
from causal_tasks.data.design.series import Series
from causal_tasks.data.preprocessing.groups import centred_in_groups
from causal_tasks.data.preprocessing.ranks import discrete_columns, normal_scores, numeric_columns
from causal_tasks.data.preprocessing.row_order import settle_row_order
from causal_tasks.independence.pair_evidence.bases import column_basis

# Beyond this many variables, lags included, each has fewer curves so that their covariance stays small.
_MAX_VARIABLES_WITH_CURVES = 300


class TableFeatures:
    """The features of every variable. A variable is a column at a lag, and has the number `lag * columns + column`.

    A table whose neighbouring rows are alike has one lag, so that tests can condition on the row before.

    Args:
        data: A table, or a series without its trends and seasons.
    """

    def __init__(self, data: Dataset | Series) -> None:
        self.is_series = isinstance(data, Series)
        if isinstance(data, Series):
            table = data.dataset
            self.is_serial = True
            self.max_lag = data.max_lag
            self._ends = data.ends
            groups = np.zeros(table.rows, int)
            batches = groups
        else:
            table, self.is_serial, _ = settle_row_order(data)
            self.max_lag = int(self.is_serial)
            self._ends = np.arange(self.max_lag, table.rows)
            groups = _number_combinations(table.rows, [table.design.groups])
            table = Dataset(
                table.names, centred_in_groups(table, discrete_columns(table)), table.levels, design=table.design
            )
            found = _find_batches(table) if self.is_serial else None
            batches = _number_combinations(table.rows, [groups, table.design.intervened, found])
        self.design = table.design
        self.columns = len(table.names)
        self.group_means = int(groups.max())
        self.batch_means = int(batches.max())
        self.numeric = numeric_columns(table)
        self._is_categorical = [name in table.levels for name in table.names]
        degree = 4 if self.columns * (self.max_lag + 1) <= _MAX_VARIABLES_WITH_CURVES else 2
        bases = [column_basis(table, column, degree) for column in range(self.columns)]
        self.within_groups = [self._centre(basis, column, groups) for column, basis in enumerate(bases)]
        self._within_batches = [self._centre(basis, column, batches) for column, basis in enumerate(bases)]

    def of(self, variable: int) -> np.ndarray:
        """Return the variable's features, centred within batches, for the rows that have all lags."""
        lag, column = divmod(variable, self.columns)
        return self._within_batches[column][self._ends - lag]

    def count_linear(self, variable: int) -> int:
        """Return how many of the variable's first features are not curves."""
        column = variable % self.columns
        return self._within_batches[column].shape[1] if self._is_categorical[column] else 1

    def lags_of(self, column: int) -> list[int]:
        """Return the column's variables, from lag 0 on."""
        return [lag * self.columns + column for lag in range(self.max_lag + 1)]

    def usable_rows(self, effect: int, variables: Sequence[int]) -> np.ndarray:
        """Mark the rows of `of` in which no experiment set the effect, and none of the variables is missing."""
        is_usable = self.design.usable(len(self.within_groups[effect]), (), [effect])[self._ends]
        if self.design.gaps is not None:
            for variable in variables:
                lag, column = divmod(variable, self.columns)
                is_usable &= ~self.design.gaps[self._ends - lag, column]
        return np.asarray(is_usable)

    def _centre(self, basis: np.ndarray, column: int, batches: np.ndarray) -> np.ndarray:
        if not batches.any() or not basis.size:
            return basis
        is_present = self.design.usable(len(basis), [column], ())
        present = pd.DataFrame(basis[is_present])
        centred = np.zeros_like(basis)
        centred[is_present] = present - present.groupby(batches[is_present]).transform("mean")
        return centred


def _number_combinations(rows: int, labels: Sequence[np.ndarray | None]) -> np.ndarray:
    known = [np.zeros(rows), *(each for each in labels if each is not None)]
    return np.unique(np.column_stack(known), axis=0, return_inverse=True)[1].ravel()


def _find_batches(table: Dataset) -> np.ndarray | None:
    """Return each row's run, where runs of rows have different means."""
    # It loads scikit-learn, which most tables do not need.
    from causal_tasks.data.preprocessing.row_dependence import fit_serial_model

    numeric = numeric_columns(table)
    return fit_serial_model(normal_scores(table.values[:, numeric]))[0] if numeric else None
