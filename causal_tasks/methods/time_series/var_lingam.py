"""This module builds VAR-LiNGAM from the lingam package's parts.

The package's own class takes only one unbroken series, and no constraints.
"""

import numpy as np

from causal_tasks.data.dataset import Dataset, standardise
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.method import Method
from causal_tasks.discovery.results.coefficients import add_coefficients
from causal_tasks.discovery.results.lagged_edges import summarise_lagged_edges
from causal_tasks.discovery.results.result import Result
from causal_tasks.methods.adapters.third_party import check_has_lingam
from causal_tasks.methods.functional.lingam import find_forward_edges, select_edges
from causal_tasks.methods.time_series.parameters import SeriesOnlyParameters, check_enough_rows
from causal_tasks.priors.constraints import Constraints
from causal_tasks.priors.prior import Prior


class VarLingamParameters(SeriesOnlyParameters):
    """VAR-LiNGAM takes only the parameters that all methods for series share."""

    def check_data(self, dataset: Dataset) -> None:
        """Raise `InputError` for data that the method cannot take, or if it needs a package that is missing."""
        super().check_data(dataset)
        check_has_lingam()


def var_lingam(dataset: Dataset, prior: Prior | None, parameters: VarLingamParameters, context: Context) -> Result:
    """Run VAR-LiNGAM, which finds lagged and same-step edges in a linear series with non-Gaussian noise.

    DirectLiNGAM orders the residuals of a vector autoregression. An adaptive lasso then selects each variable's causes
    among the lagged columns and the variables before it. A required edge that the lasso drops keeps its strongest lag.

    It assumes linear effects, non-Gaussian noise, no hidden confounders and no cycles within a step (Hyvärinen et al.,
    2010).
    """
    series = parameters.share_series(context)
    windows = series.build_windows()
    check_enough_rows(windows)
    constraints = Constraints(prior, dataset.names)
    size = len(dataset.names)
    values = standardise(windows.values)
    present = values[:, :size]
    past = values[:, size:]
    residuals = present - past @ np.linalg.lstsq(past, present)[0]

    # These matrices have a row for each column of the windows, and a column for each effect.
    lagged_candidates = [~constraints.forbidden] * series.max_lag
    is_candidate = np.vstack([find_forward_edges(residuals, constraints), *lagged_candidates])
    is_selected = select_edges(values, is_candidate)

    has_any_lag = is_selected.reshape(-1, size, size).any(axis=0)
    for cause, effect in np.argwhere(constraints.required & ~has_any_lag):
        columns = np.flatnonzero(is_candidate[:, effect])
        strengths = np.abs(np.linalg.lstsq(values[:, columns], present[:, effect])[0])
        strongest = np.where(columns % size == cause, strengths, -1).argmax()
        is_selected[columns[strongest], effect] = True

    arrows = [(column % size, effect, column // size) for column, effect in np.argwhere(is_selected).tolist()]
    graph, lags = summarise_lagged_edges(dataset.names, arrows)
    return add_coefficients(Result(graph, lags=lags), windows)


VAR_LINGAM = Method(var_lingam, VarLingamParameters, handles=("time", "constraints"))
