"""Granger causality in a vector autoregression."""

import numpy as np
from pydantic import Field
from scipy.special import fdtrc

from causal_tasks.data.dataset import Dataset, standardised
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.method import Method
from causal_tasks.discovery.results.coefficients import with_coefficients
from causal_tasks.discovery.results.lagged_edges import summarised
from causal_tasks.discovery.results.result import Result
from causal_tasks.methods.time_series.parameters import OnlyOnSeries, check_enough_rows
from causal_tasks.priors.constraints import Constraints
from causal_tasks.priors.prior import Prior


class GrangerParameters(OnlyOnSeries):
    alpha: float = Field(default=0.05, gt=0, lt=1, description="an edge needs a smaller p-value")


def granger(dataset: Dataset, prior: Prior | None, parameters: GrangerParameters, context: Context) -> Result:
    """An F-test of each variable's lags in a VAR of all (Granger, 1969). It sees no effect within one step."""
    windows, constraints = parameters.series(context).windows(), Constraints(prior, dataset.names)
    check_enough_rows(windows)
    arrows = []
    for effect, forbidden in enumerate(constraints.forbidden.T):
        causes = np.flatnonzero(~forbidden)
        for cause, together, each in zip(
            causes, *p_values(windows.values, len(forbidden), effect, causes), strict=True
        ):
            if together < parameters.alpha or constraints.required[cause, effect]:
                lags = np.flatnonzero((each < parameters.alpha) | (each == each.min())) + 1
                arrows += [(cause, effect, lag) for lag in lags]
    graph, found = summarised(dataset.names, arrows)
    return with_coefficients(Result(graph, lags=found), windows)


def p_values(windows: np.ndarray, size: int, effect: int, causes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """In the regression of `effect` on the past of `causes`: each cause's p-value, and that of each of its lags."""
    values, columns = standardised(windows), causes[:, None] + np.arange(size, windows.shape[1], size)
    inputs, target = values[:, columns.ravel()], values[:, effect]
    inverse = np.linalg.pinv(inputs.T @ inputs, 1e-12, hermitian=True)
    weights, freedom = inverse @ inputs.T @ target, len(target) - inputs.shape[1] - 1
    variance = max(((target - inputs @ weights) ** 2).sum() / freedom, 1e-20)
    blocks, lags = np.arange(columns.size).reshape(columns.shape), columns.shape[1]
    walds = np.array([weights[at] @ np.linalg.pinv(inverse[np.ix_(at, at)]) @ weights[at] for at in blocks])
    singles = weights**2 / np.maximum(inverse.diagonal(), 1e-300)
    return fdtrc(lags, freedom, walds / variance / lags), fdtrc(1, freedom, singles[blocks] / variance)


GRANGER = Method(granger, GrangerParameters, handles=("time", "constraints"))
