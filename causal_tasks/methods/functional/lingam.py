"""This module runs ICA-LiNGAM, and the parts of DirectLiNGAM, through the lingam package.

Its functions take and return boolean matrices of edges, with causes in rows and effects in columns.
"""

from typing import Any

import numpy as np

from causal_tasks.data.dataset import Dataset
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.method import Method
from causal_tasks.discovery.results.coefficients import add_coefficients
from causal_tasks.discovery.results.result import Result
from causal_tasks.discovery.shared_parameters import ScalingParameters
from causal_tasks.graphs.graph import Graph
from causal_tasks.methods.adapters.third_party import HAS_LINGAM, check_has_lingam, silence_output
from causal_tasks.priors.constraints import Constraints, find_reachable

if HAS_LINGAM:
    with silence_output():
        import lingam

# These are the library's codes for its prior knowledge, which is about directed paths.
_PATH = 1
_NO_PATH = 0
_UNKNOWN = -1


class IcaLingamParameters(ScalingParameters):
    """ICA-LiNGAM takes only `standardise`."""

    def check_data(self, dataset: Dataset) -> None:
        """Raise `InputError` for data that the method cannot take, or if it needs a package that is missing."""
        super().check_data(dataset)
        check_has_lingam()


def ica_lingam(dataset: Dataset, prior: None, parameters: IcaLingamParameters, context: Context) -> Result:
    """Run ICA-LiNGAM, which finds a linear non-Gaussian DAG by independent component analysis.

    The noise terms are the independent components of the data. So the unmixing matrix, once it is permuted and scaled,
    gives a causal order, and each variable's causes are selected among those before it.

    It assumes a DAG with linear effects, non-Gaussian noise and no hidden confounders (Shimizu et al., 2006).
    """
    model = lingam.ICALiNGAM(random_state=int(context.stream("ica").integers(2**32)))
    edges = _fit_edges(model, parameters.scale_values(dataset))
    arrows = [(dataset.names[cause], dataset.names[effect]) for cause, effect in np.argwhere(edges)]
    return add_coefficients(Result(Graph(dataset.names, arrows)), dataset)


def run_reference_direct_lingam(values: np.ndarray, constraints: Constraints) -> np.ndarray:
    """Return the edges that the lingam package's DirectLiNGAM selects among the allowed ones."""
    if not constraints:
        return _fit_edges(lingam.DirectLiNGAM(), values)
    return select_edges(values, find_forward_edges(values, constraints))


def find_forward_edges(values: np.ndarray, constraints: Constraints) -> np.ndarray:
    """Return the allowed edges that run along DirectLiNGAM's causal order, which is searched under the constraints."""
    prior_knowledge = None
    if constraints:
        paths = np.where(find_reachable(constraints.allowed), _UNKNOWN, _NO_PATH)
        paths[constraints.required & constraints.allowed] = _PATH
        # The library has effects in rows.
        prior_knowledge = paths.T
    with silence_output():
        model = lingam.DirectLiNGAM(prior_knowledge=prior_knowledge).fit(values)
    ranks = np.argsort(model.causal_order_)
    return np.asarray(np.less.outer(ranks, ranks) & constraints.allowed)


def select_edges(values: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """Return those of the candidate edges that the library's adaptive lasso keeps."""
    is_selected = np.zeros_like(candidates)
    for effect, is_candidate in enumerate(candidates.T):
        if causes := np.flatnonzero(is_candidate).tolist():
            with silence_output():
                is_selected[causes, effect] = lingam.utils.predict_adaptive_lasso(values, causes, effect) != 0
    return is_selected


def _fit_edges(model: Any, values: np.ndarray) -> np.ndarray:
    """Fit one of the library's models, and return its edges."""
    with silence_output():
        model.fit(values)
    # The library has effects in rows.
    return np.asarray(model.adjacency_matrix_.T != 0)


ICA_LINGAM = Method(ica_lingam, IcaLingamParameters)
