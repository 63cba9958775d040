"""This module holds the control that exploits the variances that a simulator gives its columns."""

import numpy as np
from sklearn.linear_model import LassoLarsIC

from causal_tasks.data.dataset import Dataset
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.method import Method
from causal_tasks.discovery.results.coefficients import add_coefficients
from causal_tasks.discovery.results.result import Result
from causal_tasks.discovery.shared_parameters import DeterministicParameters
from causal_tasks.graphs.graph import Graph
from causal_tasks.methods.adapters.third_party import silence_output
from causal_tasks.priors.constraints import Constraints
from causal_tasks.priors.prior import Prior

# Standardised columns differ in the last digits of their variances, which must not pass for an order.
_LOG_VARIANCE_DECIMALS = 9


def var_sort(dataset: Dataset, prior: Prior | None, parameters: DeterministicParameters, context: Context) -> Result:
    """Order the columns by raw variance, and regress each on those before it by adaptive lasso.

    It assumes that variance grows along the causal order, as it does in many simulators (Reisach, Seiler and Weichwald,
    2021). A method that does not beat this control may only be reading variances.
    """
    values = dataset.values - dataset.values.mean(axis=0)
    log_variances = np.log(np.maximum(values.var(axis=0), np.finfo(float).tiny))
    order = np.argsort(np.round(log_variances, _LOG_VARIANCE_DECIMALS), kind="stable")
    constraints = Constraints(prior, dataset.names)
    if constraints:
        order = np.array(constraints.sort_columns(order.tolist()))

    arrows = constraints.name_edges(constraints.required)
    for position, effect in enumerate(order):
        earlier = order[:position]
        candidates = earlier[constraints.allowed[earlier, effect]]
        if len(candidates):
            causes = candidates[_select_regressors(values[:, candidates], values[:, effect])]
            arrows += [(dataset.names[cause], dataset.names[effect]) for cause in causes]
    return add_coefficients(Result(Graph(dataset.names, arrows)), dataset)


def _select_regressors(regressors: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return the positions of the regressors that an adaptive lasso keeps, with its penalty chosen by BIC."""
    importance = np.abs(np.linalg.lstsq(regressors, target)[0])
    with silence_output():
        lasso = LassoLarsIC(criterion="bic").fit(regressors * importance, target)
    return np.flatnonzero(lasso.coef_)


VAR_SORT = Method(var_sort, DeterministicParameters, role="variance_control", handles=("constraints",))
