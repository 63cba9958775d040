"""This module holds what `calibrated` finds, and the rules by which it chooses its threshold."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components, shortest_path

from causal_tasks.graphs.graph import Graph, LaggedEdge
from causal_tasks.methods.calibrated.expert_noise import Witness

_STATED = 0.5


_LEFT_OUT = 0.25


_LIKELY = 0.5


# Or noise, whose best F1 is near 0, would get its likeliest edges however unlikely they are.
_LEAST_THRESHOLD = 1 / 3


# There it is one direction that must reach the threshold, and not a pair.
_LEAST_IN_A_SERIES = 0.2


class Found(NamedTuple):
    """What `calibrated` finds in a table or a series. Matrices have causes in rows.

    `feedback` marks the edges that may close cycles, and `is_asymmetric` those that fit clearly better than their
    reversals. `doubt` is the weight of the cautious estimate in each pair.
    """

    graph: Graph
    chances: np.ndarray
    threshold: float
    metrics: dict[str, float]
    notes: list[str]
    lags: Sequence[LaggedEdge] = ()
    feedback: np.ndarray | None = None
    is_asymmetric: np.ndarray = np.zeros((0, 0), bool)
    doubt: np.ndarray | None = None


# From the likelihood ratios of further evidence on each edge to what is then found, and graphs drawn under it.
Revision = Callable[[np.ndarray], tuple[Found, np.ndarray | None]]


def stated_feedback(witness: Witness) -> np.ndarray:
    """Which edges lie on a cycle of the prior's own, hard constraints aside."""
    stated = witness.said >= _STATED
    _, components = connected_components(stated, connection="strong")
    after_required = np.isfinite(shortest_path(witness.constraints.required * 1.0, unweighted=True))
    return np.asarray(stated & np.equal.outer(components, components) & ~after_required.T)


def f1_threshold(chances: np.ndarray, is_series: bool = False) -> float:
    """Half the best F1 that these probabilities expect: an edge raises the expected F1 if it is likelier than that."""
    ranked = np.sort(chances * (is_series | (chances >= chances.T)), axis=None)[::-1]
    expected = 2 * ranked.cumsum() / (np.arange(1, len(ranked) + 1) + chances.sum())
    return max(round(float(expected.max()) / 2, 3), _LEAST_IN_A_SERIES if is_series else _LEAST_THRESHOLD)


def drop_unlikely_additions(chances: np.ndarray, witness: Witness, two_way: np.ndarray | float = 0) -> np.ndarray:
    """Return the probabilities with 0 for each pair that the prior leaves out and that is less likely than not.

    Args:
        chances: Each edge's probability.
        witness: The prior. A pair that it says nothing about is left as it is.
        two_way: Each pair's probability of an edge each way.
    """
    is_left_out = witness.heard & (np.maximum(witness.said, witness.said.T) < _LEFT_OUT)
    return np.where(is_left_out & (chances + chances.T - two_way < _LIKELY), 0, chances)
