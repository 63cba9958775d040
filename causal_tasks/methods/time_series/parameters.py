"""This module holds the parameters and checks that the methods for time series share."""

import numpy as np

from causal_tasks.data.dataset import Dataset
from causal_tasks.data.design.series import Series
from causal_tasks.discovery.shared_parameters import DeterministicParameters, TimeSeriesParameters
from causal_tasks.errors import InputError


class SeriesOnlyParameters(TimeSeriesParameters, DeterministicParameters):
    """This is the base of the parameters of a deterministic method that takes nothing but time series."""

    def check_data(self, dataset: Dataset) -> None:
        """Raise `InputError` unless the data are a time series that suits these settings."""
        if dataset.design.steps is None:
            raise InputError(
                "This method is for time series. Set `time` to the column of times, or to `rows` if the rows are in "
                "time order."
            )
        super().check_data(dataset)
        self.check_series(dataset)


def build_varying_windows(series: Series, lags: int, needed_by: str) -> Dataset:
    """Return the windows of so many lags, or raise `InputError` if one of their columns is constant."""
    windows = series.build_windows(lags)
    constant_columns = np.flatnonzero(np.ptp(windows.values, axis=0) == 0)
    if constant_columns.size:
        name = windows.names[constant_columns[0]]
        raise InputError(f"{name!r} is constant over the rows that {needed_by} can use. Leave it out, or use 'pc'.")
    return windows


def check_enough_rows(windows: Dataset) -> None:
    """Raise `InputError` if a regression on all the window's columns would leave no residual."""
    if windows.rows < len(windows.names) + 2:
        raise InputError(
            f"{windows.rows} windows are too few for {len(windows.names)} lagged columns. Lower `max_lag`, "
            "leave columns out, or use 'calibrated'."
        )
