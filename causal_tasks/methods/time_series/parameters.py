"""What the methods for time series alone share."""

from causal_tasks.data.dataset import Dataset
from causal_tasks.discovery.shared_parameters import Deterministic, OnSeries
from causal_tasks.errors import InputError


class OnlyOnSeries(OnSeries, Deterministic):
    def check_data(self, dataset: Dataset) -> None:
        if dataset.design.steps is None:
            raise InputError("This method is for time series. Give `time` its column, or `time: rows`.")
        super().check_data(dataset)
        self.check_series(dataset)


def check_enough_rows(windows: Dataset) -> None:
    """Raise `InputError` if a regression on all the window's columns would leave no residual."""
    if windows.rows < len(windows.names) + 2:
        raise InputError(
            f"{windows.rows} windows are too few for {len(windows.names)} lagged columns. Lower `max_lag`, "
            "leave columns out, or use 'calibrated'."
        )
