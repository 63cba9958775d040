"""This module runs RCD through the andrey package."""

import numpy as np
from pydantic import Field

from causal_tasks.data.dataset import Dataset, standardise
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.method import Method
from causal_tasks.discovery.results.result import Result
from causal_tasks.discovery.shared_parameters import DeterministicParameters, load_kernel_code
from causal_tasks.discovery.tags import Tags
from causal_tasks.graphs.graph import BIDIRECTED, DIRECTED, Graph
from causal_tasks.methods.adapters.andrey_internals import run_rcd


class RcdParameters(DeterministicParameters):
    """These are the parameters of RCD, with the defaults of the lingam package."""

    alpha: float = Field(default=0.01, gt=0, lt=1, description="an edge needs a correlation with a smaller p-value")
    independence_alpha: float = Field(
        default=0.01, gt=0, lt=1, description="a direction needs residuals whose HSIC has a larger p-value"
    )
    normality_alpha: float = Field(
        default=0.01, gt=0, le=1, description="a direction needs Shapiro-Wilk p-values below this; 1 skips that check"
    )
    max_explanatory: int = Field(default=2, ge=1, le=100, description="the most causes to regress on at once")


def rcd(dataset: Dataset, prior: None, parameters: RcdParameters, context: Context) -> Result:
    """Run repetitive causal discovery (RCD), which finds linear effects and hidden confounders from non-Gaussian noise.

    It repeatedly looks for a small set of variables in which just one has a residual that is independent of the
    others, once their known common ancestors are regressed out. The others are ancestors of that one. Ancestors that
    stay correlated with a variable are its parents. Any other pair whose residuals are correlated gets `<->`.

    It assumes linear effects, no cycles and non-Gaussian noise (Maeda and Shimizu, 2020).
    """
    is_cause, is_confounded = run_rcd(
        standardise(dataset.values),
        max_explanatory=parameters.max_explanatory,
        correlation_alpha=parameters.alpha,
        independence_alpha=parameters.independence_alpha,
        normality_alpha=parameters.normality_alpha,
    )
    names = dataset.names
    edges = [(names[cause], names[effect], DIRECTED) for cause, effect in np.argwhere(is_cause)]
    edges += [(names[a], names[b], BIDIRECTED) for a, b in np.argwhere(is_confounded)]
    notes = []
    if is_confounded.any() and not is_cause.any():
        notes.append(
            "RCD directed no edge, so every correlated pair has `<->`. Gaussian noise or nonlinear effects give that "
            "result too, without any hidden cause."
        )
    return Result(Graph(names, edges), notes=notes)


def _tag_rcd(parameters: RcdParameters, dataset: Dataset) -> Tags:
    return Tags(resampling="half")


RCD = Method(rcd, RcdParameters, tags=_tag_rcd, warm_up=load_kernel_code)
