"""This module holds CAM, the search for a causal additive model. Its matrices have causes in rows."""

import math

import numpy as np
from pydantic import Field

from causal_tasks.data.dataset import Dataset
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.method import Method
from causal_tasks.discovery.results.result import Result
from causal_tasks.methods.functional.additive.neighbourhoods import select_neighbourhoods
from causal_tasks.methods.functional.additive.pruning import (
    PruningParameters,
    compute_edge_p_values,
    prune_edges,
    tag_pruned,
)
from causal_tasks.methods.functional.additive.regression import AdditiveRegressions
from causal_tasks.priors.constraints import Constraints, find_reachable
from causal_tasks.priors.prior import Prior

# As published, a node gets at most one parent for this many rows.
_ROWS_PER_PARENT = 20


class CamParameters(PruningParameters):
    """CAM takes the level of its pruning, and the size of its preliminary neighbourhoods."""

    max_neighbours: int | None = Field(
        default=10, ge=1, description="the most candidate parents that boosting selects; null skips that selection"
    )


def cam(dataset: Dataset, prior: Prior | None, parameters: CamParameters, context: Context) -> Result:
    """Run CAM, which adds the edges that most improve additive spline regressions, and then prunes them.

    Boosting first selects each node's candidate parents. The candidate edge that most raises the Gaussian likelihood
    is then added, until every other would close a cycle. Last, edges whose terms are not significant are dropped.

    It assumes that each variable is a sum of nonlinear functions of single parents plus Gaussian noise, with no hidden
    confounders (Bühlmann, Peters and Ernest, 2014). Every edge gets a direction, even in linear Gaussian data.
    """
    constraints = Constraints(prior, dataset.names)

    def fit() -> np.ndarray:
        candidates = constraints.allowed
        if parameters.max_neighbours:
            candidates = select_neighbourhoods(dataset.values, candidates, parameters.max_neighbours)
        regressions = AdditiveRegressions(dataset.values)
        max_parents = max(round(dataset.rows / _ROWS_PER_PARENT), 1)
        edges = _add_edges_greedily(regressions, constraints.required, candidates, max_parents)
        return compute_edge_p_values(regressions, edges)

    return prune_edges(parameters.share_fit(context, fit, constraints), parameters.alpha, constraints)


def _add_edges_greedily(
    regressions: AdditiveRegressions, required: np.ndarray, candidates: np.ndarray, max_parents: int
) -> np.ndarray:
    """Return the DAG that grows from the required edges by adding the best candidate for as long as one is left."""
    edges = required.copy()
    is_reachable = find_reachable(edges)
    gains = np.zeros(edges.shape)
    changed_nodes = list(range(len(edges)))
    while True:
        has_room = edges.sum(axis=0) < max_parents
        is_open = candidates & ~edges & ~is_reachable.T & has_room
        if not is_open.any():
            return edges
        for node in changed_nodes:
            gains[is_open[:, node], node] = _compute_gains(regressions, node, edges[:, node], is_open[:, node])
        cause, effect = divmod(int(np.where(is_open, gains, -np.inf).argmax()), len(edges))
        edges[cause, effect] = True
        is_reachable |= np.outer(is_reachable[:, cause], is_reachable[effect])
        changed_nodes = [effect]


def _compute_gains(
    regressions: AdditiveRegressions, node: int, is_parent: np.ndarray, is_candidate: np.ndarray
) -> list[float]:
    """Return the fall in the log of the node's residual variance that each candidate gives as one more parent."""
    if not is_candidate.any():
        return []
    parents = np.flatnonzero(is_parent).tolist()
    unexplained = regressions.fit(node, parents).unexplained
    fits = (regressions.fit(node, sorted([*parents, cause])) for cause in np.flatnonzero(is_candidate).tolist())
    return [math.log(unexplained / fit.unexplained) for fit in fits]


CAM = Method(cam, CamParameters, tags=tag_pruned, handles=("constraints",))
