"""This module holds the estimate that `calibrated` arrives at, and the rules that say which edges to keep."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from causal_tasks.graphs.graph import Graph, LaggedEdge
from causal_tasks.methods.calibrated.expert_noise import MIN_STATED_PROBABILITY, ExpertNoiseModel
from causal_tasks.priors.constraints import find_reachable

# An edge or a pair is likely if it is at least as likely as not.
LIKELY = 0.5
# The prior leaves a pair out if it gives both directions less than this probability.
_LEFT_OUT_PROBABILITY = 0.25
# Without a floor, pure noise, whose best F1 is near 0, would get its likeliest edges however unlikely they are.
_MIN_THRESHOLD = 1 / 3
# The floor is lower in a series, where one direction must reach the threshold by itself, and not a pair.
_MIN_SERIES_THRESHOLD = 0.2


class GraphEstimate(NamedTuple):
    """A `GraphEstimate` holds what `calibrated` finds in a table or a series. Its matrices have causes in rows.

    Attributes:
        graph: The chosen graph.
        edge_probabilities: The probability of each edge.
        threshold: The probability from which an edge was kept.
        metrics: The figures on the data that the result reports.
        notes: The sentences for the user.
        lags: The lagged edges, in a series.
        feedback: A mask of the edges that may close cycles, in a table.
        is_asymmetric: A mask of the edges that fit clearly better than their reversals, in a table.
        caution_weights: The weight of the cautious estimate in each pair. It is None with `robust: false`.
    """

    graph: Graph
    edge_probabilities: np.ndarray
    threshold: float
    metrics: dict[str, float]
    notes: list[str]
    lags: Sequence[LaggedEdge] = ()
    feedback: np.ndarray | None = None
    is_asymmetric: np.ndarray = np.zeros((0, 0), bool)
    caution_weights: np.ndarray | None = None


# An updater takes the likelihood ratio that an expert's answers give each edge. It returns the new estimate, and the
# adjacency matrices that were drawn under the answers, if any were.
EstimateUpdater = Callable[[np.ndarray], tuple[GraphEstimate, np.ndarray | None]]


def mark_likely_edges(edge_probabilities: np.ndarray) -> np.ndarray:
    """Return a mask of the likelier direction of each pair that is likely to be joined."""
    is_joined = edge_probabilities + edge_probabilities.T >= LIKELY
    return np.asarray(is_joined & (edge_probabilities > edge_probabilities.T))


def mark_stated_feedback(noise_model: ExpertNoiseModel) -> np.ndarray:
    """Return a mask of the edges that lie on a cycle of stated edges, and run against no path of required ones."""
    is_stated = noise_model.stated_edges >= MIN_STATED_PROBABILITY
    _, components = connected_components(is_stated, connection="strong")
    is_on_cycle = is_stated & np.equal.outer(components, components)
    return np.asarray(is_on_cycle & ~find_reachable(noise_model.constraints.required).T)


def compute_f1_threshold(edge_probabilities: np.ndarray, is_series: bool = False) -> float:
    """Return half the best F1 that these probabilities expect, or a floor if that is higher.

    An edge raises the expected F1 if it is likelier than that half. In a table, only the likelier direction of each
    pair is a candidate.
    """
    candidates = edge_probabilities
    if not is_series:
        candidates = np.where(edge_probabilities >= edge_probabilities.T, edge_probabilities, 0)
    ranked = np.sort(candidates, axis=None)[::-1]
    graph_sizes = np.arange(1, len(ranked) + 1)
    expected_f1 = 2 * ranked.cumsum() / (graph_sizes + edge_probabilities.sum())
    floor = _MIN_SERIES_THRESHOLD if is_series else _MIN_THRESHOLD
    return max(round(float(expected_f1.max()) / 2, 3), floor)


def drop_unlikely_additions(
    edge_probabilities: np.ndarray, noise_model: ExpertNoiseModel, two_way: np.ndarray | float = 0
) -> np.ndarray:
    """Return the probabilities with 0 for each pair that the prior leaves out and that is less likely than not.

    Args:
        edge_probabilities: The probability of each edge.
        noise_model: The model of the prior. A pair on which the prior has no view is left as it is.
        two_way: Each pair's probability of an edge each way.
    """
    stated_edges = noise_model.stated_edges
    is_left_out = noise_model.is_covered & (np.maximum(stated_edges, stated_edges.T) < _LEFT_OUT_PROBABILITY)
    is_unlikely = edge_probabilities + edge_probabilities.T - two_way < LIKELY
    return np.where(is_left_out & is_unlikely, 0, edge_probabilities)
