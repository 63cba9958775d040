"""PCMCI+, through the andrey package. It is given our windows, so that it takes gaps and several series."""

import numpy as np
from andrey.core import ARROW, TAIL
from andrey.temporal.pcmci import INDEP_TESTS, DesignTest
from andrey.temporal.pcmciplus import run_phases
from pydantic import Field

from causal_tasks.data.dataset import Dataset
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.method import Method
from causal_tasks.discovery.results.lagged_edges import summarised
from causal_tasks.discovery.results.result import Result
from causal_tasks.errors import InputError, quoted
from causal_tasks.methods.adapters.andrey import fix_andrey_settings
from causal_tasks.methods.time_series.parameters import OnlyOnSeries


class PcmciPlusParameters(OnlyOnSeries):
    alpha: float = Field(default=0.01, gt=0, lt=1, description="an edge goes when a test gives a larger p-value")


@fix_andrey_settings()
def pcmci_plus(dataset: Dataset, prior: None, parameters: PcmciPlusParameters, context: Context) -> Result:
    """PCMCI+ (Runge, 2020), with partial correlations and the majority rule."""
    series, size = parameters.series(context), len(dataset.names)
    if (rows := int((series.follows >= 2 * series.max_lag).sum())) < size + 2 * series.max_lag + 4:
        raise InputError(
            f"Only {rows} rows have the {2 * series.max_lag} before them that it needs. Lower `max_lag`, or use 'pc'."
        )
    windows = series.windows(2 * series.max_lag)
    values = np.ascontiguousarray(windows.values)
    for at in np.flatnonzero(np.ptp(values, axis=0) == 0):
        raise InputError(
            f"{windows.names[at]!r} is constant over the rows that PCMCI+ can use. Leave it out, or use 'pc'."
        )
    partial_correlations = INDEP_TESTS["student_t"](values)
    for copies in partial_correlations.copies():
        raise InputError(
            f"PCMCI+ cannot tell {quoted(windows.names[at] for at in copies)} apart. Leave one out, or use 'pc'."
        )
    test = DesignTest(partial_correlations, values)
    found = run_phases(test, size, series.max_lag, parameters.alpha, "majority", range(size))
    points = (found.marks == TAIL) & (found.marks.T == ARROW)
    arrows = [(a, b, lag) for lag, a, b in np.argwhere(found.adjacency).tolist() if lag or points[a, b]]
    # A link that two colliders claim has no direction either.
    undirected = np.argwhere(np.triu(found.adjacency[0] & ~points & ~points.T)).tolist()
    graph, lags = summarised(dataset.names, arrows, undirected)
    return Result(graph, metrics={"conflicts": len(found.conflicts)}, lags=lags)


PCMCI_PLUS = Method(pcmci_plus, PcmciPlusParameters, handles=("time",))
