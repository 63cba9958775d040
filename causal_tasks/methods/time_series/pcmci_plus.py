"""This module runs PCMCI+ through the andrey package. It is given our windows, so it takes gaps and several series."""

import numpy as np
from pydantic import Field

from causal_tasks.data.dataset import Dataset
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.method import Method
from causal_tasks.discovery.results.lagged_edges import summarise_lagged_edges
from causal_tasks.discovery.results.result import Result
from causal_tasks.errors import InputError
from causal_tasks.methods.adapters.andrey_internals import run_pcmci_plus
from causal_tasks.methods.time_series.parameters import SeriesOnlyParameters, build_varying_windows

_MIN_SPARE_ROWS = 4


class PcmciPlusParameters(SeriesOnlyParameters):
    """PCMCI+ takes the settings for series, and a significance level."""

    alpha: float = Field(default=0.01, gt=0, lt=1, description="an edge goes when a test gives a larger p-value")


def pcmci_plus(dataset: Dataset, prior: None, parameters: PcmciPlusParameters, context: Context) -> Result:
    """Run PCMCI+, which finds lagged and same-step edges in a time series by partial correlations.

    It first finds a superset of each variable's lagged parents. It then tests every link given the lagged parents of
    both ends and subsets of their neighbours within the step, and directs colliders by the majority rule.

    It assumes a stationary series with linear effects, no hidden confounders and no cycles within a step (Runge, 2020).
    """
    series = parameters.share_series(context)
    size = len(dataset.names)
    # A lagged cause is conditioned on its own lagged parents, so the windows reach twice as far back.
    reach = 2 * series.max_lag
    rows = int((series.preceding_rows >= reach).sum())
    if rows < size + reach + _MIN_SPARE_ROWS:
        raise InputError(
            f"Only {rows} rows have the {reach} before them that PCMCI+ needs. Lower `max_lag`, or use 'pc'."
        )
    windows = build_varying_windows(series, reach, "PCMCI+")

    is_linked, is_directed, conflicts = run_pcmci_plus(
        windows, size=size, max_lag=series.max_lag, alpha=parameters.alpha
    )
    arrows = [(a, b, lag) for lag, a, b in np.argwhere(is_linked).tolist() if lag > 0 or is_directed[a, b]]
    # A link that two colliders claim has no direction either.
    is_undirected = is_linked[0] & ~is_directed & ~is_directed.T
    graph, lags = summarise_lagged_edges(dataset.names, arrows, np.argwhere(np.triu(is_undirected)).tolist())
    return Result(graph, metrics={"conflicts": conflicts}, lags=lags)


PCMCI_PLUS = Method(pcmci_plus, PcmciPlusParameters, handles=("time",))
