"""This module turns a matrix of edge weights into a graph.

The matrix is a stack of square blocks, one for each lag, starting with lag 0. In each block, rows are causes and
columns are effects.
"""

import numpy as np

from causal_tasks.discovery.results.lagged_edges import LaggedArrow, summarise_lagged_edges
from causal_tasks.discovery.results.result import Result
from causal_tasks.graphs.algorithms.orientation import Orientation
from causal_tasks.priors.constraints import Constraints


def find_allowed_weights(constraints: Constraints, lags: int) -> np.ndarray:
    """Return a mask of the weights that may differ from 0, with a block for lag 0 and one for each of the `lags`."""
    lagged_blocks = [~constraints.forbidden] * lags
    return np.vstack([constraints.allowed, *lagged_blocks])


def threshold_weights(constraints: Constraints, weights: np.ndarray, threshold: float) -> Result:
    """Return the graph of the edges whose weight reaches `threshold` in magnitude, at any lag.

    A continuous constraint leaves lag 0 only nearly acyclic. Its edges are therefore added strongest first, and one
    that would close a cycle is dropped and counted in the metric `cycle_repairs`. A required edge stays at its
    strongest lag, however weak it is.

    Raises:
        FloatingPointError: If a weight is not finite.
    """
    if not np.isfinite(weights).all():
        raise FloatingPointError("The weights diverged.")
    names = constraints.names
    magnitudes = np.abs(weights).reshape(-1, len(names), len(names))
    for cause, effect in np.argwhere(constraints.required):
        first_lag = 0 if constraints.allowed[cause, effect] else 1
        strongest_lag = first_lag + magnitudes[first_lag:, cause, effect].argmax()
        magnitudes[strongest_lag, cause, effect] = np.inf

    instantaneous = magnitudes[0].copy()
    np.fill_diagonal(instantaneous, 0)
    candidates = [(cause, effect) for cause, effect in np.argwhere(instantaneous >= threshold).tolist()]
    candidates.sort(key=lambda arrow: -instantaneous[arrow])
    orientation = Orientation(len(names), candidates)
    arrows: list[LaggedArrow] = []
    for cause, effect in candidates:
        if orientation.direct(cause, effect):
            arrows.append((cause, effect, 0))
    metrics = {"cycle_repairs": len(candidates) - len(arrows)}

    for block, cause, effect in np.argwhere(magnitudes[1:] >= threshold).tolist():
        arrows.append((cause, effect, block + 1))
    graph, lags = summarise_lagged_edges(names, arrows)
    return Result(graph, metrics=metrics, lags=lags if len(magnitudes) > 1 else ())
