"""The control that exploits a simulator's variances (Reisach, Seiler and Weichwald, 2021)."""

import numpy as np
from sklearn.linear_model import LassoLarsIC

from causal_tasks.data.dataset import Dataset
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.method import Method
from causal_tasks.discovery.results.coefficients import with_coefficients
from causal_tasks.discovery.results.result import Result
from causal_tasks.discovery.shared_parameters import Deterministic
from causal_tasks.graphs.graph import Graph
from causal_tasks.methods.adapters.third_party import quietly
from causal_tasks.priors.constraints import Constraints
from causal_tasks.priors.prior import Prior


def var_sort(dataset: Dataset, prior: Prior | None, parameters: Deterministic, context: Context) -> Result:
    """Orders the columns by raw variance, and regresses each on those before it by adaptive lasso."""
    values = dataset.values - dataset.values.mean(axis=0)
    # Standardised columns differ in their last digits only, which must not pass for an order.
    order = np.argsort(np.round(np.log(np.maximum(values.var(axis=0), np.finfo(float).tiny)), 9), kind="stable")
    if constraints := Constraints(prior, dataset.names):
        order = np.array(constraints.ordered(order.tolist()))
    arrows = constraints.pairs(constraints.required)
    for position in range(1, len(order)):
        causes = order[:position][constraints.allowed[order[:position], order[position]]]
        if not len(causes):
            continue
        earlier, target = values[:, causes], values[:, order[position]]
        importance = np.abs(np.linalg.lstsq(earlier, target)[0])
        with quietly():
            kept = np.flatnonzero(LassoLarsIC(criterion="bic").fit(earlier * importance, target).coef_)
        arrows += [(dataset.names[causes[parent]], dataset.names[order[position]]) for parent in kept]
    return with_coefficients(Result(Graph(dataset.names, arrows)), dataset)


VAR_SORT = Method(var_sort, Deterministic, role="variance_control", handles=("constraints",))
