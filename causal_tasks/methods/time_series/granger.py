"""This module tests for Granger causality in a vector autoregression (VAR)."""

import numpy as np
from pydantic import Field
from scipy.special import fdtrc

from causal_tasks.data.dataset import Dataset, standardise
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.method import Method
from causal_tasks.discovery.results.coefficients import add_coefficients
from causal_tasks.discovery.results.lagged_edges import summarise_lagged_edges
from causal_tasks.discovery.results.result import Result
from causal_tasks.methods.time_series.parameters import SeriesOnlyParameters, check_enough_rows
from causal_tasks.priors.constraints import Constraints
from causal_tasks.priors.prior import Prior

# These keep the statistics finite where lags are collinear, or fit the effect exactly.
_SINGULAR_VALUE_CUTOFF = 1e-12
_MIN_NOISE_VARIANCE = 1e-20
_MIN_WEIGHT_VARIANCE = 1e-300


class GrangerParameters(SeriesOnlyParameters):
    """The Granger test takes the settings for series, and a significance level."""

    alpha: float = Field(default=0.05, gt=0, lt=1, description="an edge needs a smaller p-value")


def granger(dataset: Dataset, prior: Prior | None, parameters: GrangerParameters, context: Context) -> Result:
    """Test whether each variable's past helps to predict each other variable, in a vector autoregression.

    Each variable is regressed on the lags of all its allowed causes, and an F-test of one cause's lags decides the
    edge. An edge gets its most significant lag, and any other that is significant by itself.

    It assumes linear effects and no hidden confounders, and it sees no effect within one step (Granger, 1969).
    """
    windows = parameters.share_series(context).build_windows()
    check_enough_rows(windows)
    constraints = Constraints(prior, dataset.names)
    size = len(dataset.names)
    arrows = []
    for effect in range(size):
        causes = np.flatnonzero(~constraints.forbidden[:, effect])
        joint_p_values, lag_p_values = compute_p_values(windows.values, size, effect, causes)
        for cause, joint_p, p_by_lag in zip(causes, joint_p_values, lag_p_values, strict=True):
            if joint_p < parameters.alpha or constraints.required[cause, effect]:
                is_kept = (p_by_lag < parameters.alpha) | (p_by_lag == p_by_lag.min())
                arrows += [(cause, effect, lag) for lag in np.flatnonzero(is_kept) + 1]
    graph, lags = summarise_lagged_edges(dataset.names, arrows)
    return add_coefficients(Result(graph, lags=lags), windows)


def compute_p_values(windows: np.ndarray, size: int, effect: int, causes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Regress the effect on the past of the causes, and return the p-values of F-tests of their weights.

    Args:
        windows: An array with a row for each window, in which column `lag * size + variable` is that lagged variable.
        size: The number of variables.
        effect: The variable to predict.
        causes: The variables whose lags predict it.

    Returns:
        The p-value of all of each cause's lags together, and a matrix of causes by lags with that of each lag alone.
    """
    values = standardise(windows)
    columns = causes[:, None] + np.arange(size, windows.shape[1], size)
    inputs = values[:, columns.ravel()]
    target = values[:, effect]
    inverse = np.linalg.pinv(inputs.T @ inputs, _SINGULAR_VALUE_CUTOFF, hermitian=True)
    weights = inverse @ inputs.T @ target
    freedom = len(target) - inputs.shape[1] - 1
    noise_variance = max(((target - inputs @ weights) ** 2).sum() / freedom, _MIN_NOISE_VARIANCE)

    # A cause's block holds the positions of its lags among the weights.
    blocks = np.arange(columns.size).reshape(columns.shape)
    lag_count = columns.shape[1]
    joint_gains = [weights[block] @ np.linalg.pinv(inverse[np.ix_(block, block)]) @ weights[block] for block in blocks]
    single_gains = weights**2 / np.maximum(inverse.diagonal(), _MIN_WEIGHT_VARIANCE)
    joint_p_values = fdtrc(lag_count, freedom, np.array(joint_gains) / noise_variance / lag_count)
    lag_p_values = fdtrc(1, freedom, single_gains[blocks] / noise_variance)
    return joint_p_values, lag_p_values


GRANGER = Method(granger, GrangerParameters, handles=("time", "constraints"))
