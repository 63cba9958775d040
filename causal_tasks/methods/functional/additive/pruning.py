"""This module holds CAM's pruning, which keeps the parents whose terms in an additive regression are significant."""

from typing import ClassVar

import numpy as np

from causal_tasks.data.dataset import Dataset
from causal_tasks.discovery.results.result import Result
from causal_tasks.discovery.shared_fits import SharedFitParameters
from causal_tasks.discovery.shared_parameters import Alpha, DeterministicParameters
from causal_tasks.discovery.tags import Tags
from causal_tasks.graphs.graph import Graph
from causal_tasks.methods.functional.additive.regression import AdditiveRegressions
from causal_tasks.priors.constraints import Constraints


class PruningParameters(SharedFitParameters, DeterministicParameters):
    """These are the parameters of a method that ends with CAM's pruning."""

    cut_parameter: ClassVar[str] = "alpha"

    alpha: Alpha = 0.001


def compute_edge_p_values(regressions: AdditiveRegressions, edges: np.ndarray) -> np.ndarray:
    """Return the p-value of each edge of a DAG given its child's other parents, and 1 where there is no edge.

    Both matrices have causes in rows.
    """
    p_values = np.ones(edges.shape)
    for effect, is_parent in enumerate(edges.T):
        p_values[is_parent, effect] = regressions.fit(effect, np.flatnonzero(is_parent).tolist()).compute_p_values()
    return p_values


def prune_edges(p_values: np.ndarray, alpha: float, constraints: Constraints) -> Result:
    """Return the graph of the edges that are required, or significant at `alpha`."""
    is_kept = (p_values <= alpha) | constraints.required
    return Result(Graph(constraints.names, constraints.name_edges(is_kept)))


def tag_pruned(parameters: PruningParameters, dataset: Dataset) -> Tags:
    """Return the tags of such a method. Repeated rows would look like signal to its splines, so it resamples halves."""
    return parameters.make_tags(resampling="half")
