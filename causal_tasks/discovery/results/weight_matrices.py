"""From a matrix of edge weights to a graph."""

import numpy as np

from causal_tasks.discovery.results.lagged_edges import summarised
from causal_tasks.discovery.results.result import Result
from causal_tasks.graphs.algorithms.orientation import Orientation
from causal_tasks.priors.constraints import Constraints


def allowed_weights(constraints: Constraints, lags: int) -> np.ndarray:
    """Which weights may differ from 0, in the blocks that `thresholded` takes."""
    return np.vstack([constraints.allowed, *[~constraints.forbidden] * lags])


def thresholded(constraints: Constraints, weights: np.ndarray, threshold: float) -> Result:
    """`weights` has a block of causes by effects per lag, starting with lag 0; any of them can make an edge.

    A continuous constraint leaves lag 0 only nearly acyclic, so its edges go in strongest first, and one that would
    close a cycle is dropped. A required edge stays at its strongest lag, however weak.
    """
    if not np.isfinite(weights).all():
        raise FloatingPointError("The weights diverged.")
    names = constraints.names
    sizes = np.abs(weights).reshape(-1, len(names), len(names))
    for a, b in np.argwhere(constraints.required):
        first = 0 if constraints.allowed[a, b] else 1
        sizes[first + sizes[first:, a, b].argmax(), a, b] = np.inf
    present = sizes[0] * (1 - np.eye(len(names)) > 0)
    candidates = sorted(map(tuple, np.argwhere(present >= threshold).tolist()), key=lambda arrow: -present[arrow])
    orientation = Orientation(len(names), candidates)
    arrows = [(a, b, 0) for a, b in candidates if orientation.direct(a, b)]
    metrics = {"cycle_repairs": len(candidates) - len(arrows)}
    arrows += [(a, b, lag + 1) for lag, a, b in np.argwhere(sizes[1:] >= threshold).tolist()]
    graph, lags = summarised(names, arrows)
    return Result(graph, metrics=metrics, lags=lags if len(sizes) > 1 else ())
