"""VAR-LiNGAM, from the lingam package's parts: its own class takes one unbroken series and no constraints."""

import numpy as np

from causal_tasks.data.dataset import Dataset, standardised
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.method import Method
from causal_tasks.discovery.results.coefficients import with_coefficients
from causal_tasks.discovery.results.lagged_edges import summarised
from causal_tasks.discovery.results.result import Result
from causal_tasks.methods.functional.lingam import in_lingam_order, selected_causes
from causal_tasks.methods.time_series.parameters import OnlyOnSeries, check_enough_rows
from causal_tasks.priors.constraints import Constraints
from causal_tasks.priors.prior import Prior


def var_lingam(dataset: Dataset, prior: Prior | None, parameters: OnlyOnSeries, context: Context) -> Result:
    """VAR-LiNGAM (Hyvärinen et al., 2010): DirectLiNGAM orders a VAR's residuals, and an adaptive lasso prunes."""
    series, size, constraints = parameters.series(context), len(dataset.names), Constraints(prior, dataset.names)
    check_enough_rows(windows := series.windows())
    values = standardised(windows.values)
    now, past = values[:, :size], values[:, size:]
    within = in_lingam_order(now - past @ np.linalg.lstsq(past, now)[0], constraints)
    candidates = np.vstack([within, *[~constraints.forbidden] * series.max_lag])
    kept = selected_causes(values, candidates)
    for cause, effect in np.argwhere(constraints.required & ~kept.reshape(-1, size, size).any(axis=0)):
        inputs = np.flatnonzero(candidates[:, effect])
        sizes = np.abs(np.linalg.lstsq(values[:, inputs], now[:, effect])[0])
        kept[inputs[np.where(inputs % size == cause, sizes, -1).argmax()], effect] = True
    graph, lags = summarised(dataset.names, [(a % size, b, a // size) for a, b in np.argwhere(kept).tolist()])
    return with_coefficients(Result(graph, lags=lags), windows)


VAR_LINGAM = Method(var_lingam, OnlyOnSeries, handles=("time", "constraints"))
