"""The LiNGAM methods, through the lingam package. They need linear effects and non-Gaussian noise."""

from typing import Any

import numpy as np

from causal_tasks.data.dataset import Dataset
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.method import Method
from causal_tasks.discovery.results.coefficients import with_coefficients
from causal_tasks.discovery.results.result import Result
from causal_tasks.discovery.shared_parameters import ScaleSensitive
from causal_tasks.graphs.graph import Graph
from causal_tasks.methods.adapters.third_party import quietly
from causal_tasks.priors.constraints import Constraints, reachable
from causal_tasks.priors.prior import Prior

with quietly():
    import lingam


def ica_lingam(dataset: Dataset, prior: None, parameters: ScaleSensitive, context: Context) -> Result:
    """LiNGAM by independent component analysis (Shimizu et al., 2006)."""
    return _fit(lingam.ICALiNGAM(random_state=int(context.stream("ica").integers(2**32))), dataset, parameters)


def reference_direct_lingam(dataset: Dataset, prior: Prior | None, parameters: ScaleSensitive) -> Result:
    """The package's DirectLiNGAM."""
    if not (constraints := Constraints(prior, dataset.names)):
        return _fit(lingam.DirectLiNGAM(), dataset, parameters)
    values = parameters.values(dataset)
    edges = selected_causes(values, in_lingam_order(values, constraints)) | constraints.required
    return with_coefficients(Result(Graph(dataset.names, constraints.pairs(edges))), dataset)


def in_lingam_order(values: np.ndarray, constraints: Constraints) -> np.ndarray:
    """The allowed edges that run along DirectLiNGAM's causal order, which is searched under the constraints."""
    # The library's knowledge is of paths, with effects in rows: 1 for a path, 0 for none, -1 for unknown.
    paths = np.where(constraints.required & constraints.allowed, 1, np.where(reachable(constraints.allowed), -1, 0))
    with quietly():
        place = np.argsort(
            lingam.DirectLiNGAM(prior_knowledge=paths.T if constraints else None).fit(values).causal_order_
        )
    return np.asarray(np.less.outer(place, place) & constraints.allowed)


def selected_causes(values: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """Those of the candidate edges, causes by effects, that the library's adaptive lasso keeps."""
    kept = np.zeros_like(candidates)
    for effect, column in enumerate(candidates.T):
        if causes := np.flatnonzero(column).tolist():
            with quietly():
                kept[causes, effect] = lingam.utils.predict_adaptive_lasso(values, causes, effect) != 0
    return kept


def _fit(model: Any, dataset: Dataset, parameters: ScaleSensitive) -> Result:
    with quietly():
        model.fit(parameters.values(dataset))
    # Its rows are effects.
    arrows = [(dataset.names[cause], dataset.names[effect]) for effect, cause in np.argwhere(model.adjacency_matrix_)]
    return with_coefficients(Result(Graph(dataset.names, arrows)), dataset)


ICA_LINGAM = Method(ica_lingam, ScaleSensitive)
