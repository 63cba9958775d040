"""This module holds the parameters and checks that the methods for time series share."""

from causal_tasks.data.dataset import Dataset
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


def check_enough_rows(windows: Dataset) -> None:
    """Raise `InputError` if a regression on all the window's columns would leave no residual."""
    if windows.rows < len(windows.names) + 2:
        raise InputError(
            f"{windows.rows} windows are too few for {len(windows.names)} lagged columns. Lower `max_lag`, "
            "leave columns out, or use 'calibrated'."
        )
