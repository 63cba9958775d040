"""This module averages over all orders and parent sets exactly, by dynamic programming (Koivisto and Sood, 2004).

Sets of nodes are bit masks. Tables hold log weights, with a row for each node and a column for each set.
"""

import math

import numpy as np

from causal_tasks.runtime.compilation import compile_kernel
from causal_tasks.scores.local_score import LocalScore

# A term this many nats below another is left out of their sum.
_NEGLIGIBLE_GAP = 25


class ExactSampler:
    """An `ExactSampler` draws graphs from the exact posterior, in which a DAG counts once for each order that it fits.

    It has the same `explore` and `step` as an `OrderSampler`. It scores every family at the start, so its time and
    memory more than double with each further node.
    """

    def __init__(self, scores: LocalScore) -> None:
        nodes = range(scores.columns)
        sets = range(1 << scores.columns)
        self._scores = np.full((len(nodes), len(sets)), -np.inf)
        for node in nodes:
            for parents in sets:
                if not parents >> node & 1:
                    self._scores[node, parents] = scores.score_family(node, parents)
        # This matrix has a row for each set, with 1 in the columns of its members.
        self._membership = (np.array(sets)[:, None] >> np.array(nodes) & 1).astype(float)

    def explore(self, weights: np.ndarray, rng: np.random.Generator, work: str = "") -> None:
        """Do nothing, since every family is known from the start."""

    def step(self, weights: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Return a graph drawn from the posterior, and each edge's probability.

        `weights` holds the log prior weight of each edge. All three matrices have causes in rows.
        """
        families = self._scores + weights.T @ self._membership.T
        families_within = _sum_over_subsets(families, supersets=False)
        prefixes, other_nodes = _sum_over_orders(families_within)
        log_total = prefixes[-1]
        family_probabilities = np.exp(families + _sum_over_subsets(other_nodes, supersets=True) - log_total)
        graph = self._draw_graph(families, families_within, prefixes, rng)
        return graph, (family_probabilities @ self._membership).T

    def _draw_graph(
        self, families: np.ndarray, families_within: np.ndarray, prefixes: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Draw an order from its last node backwards, and each node's parents from the nodes that are left."""
        sets = np.arange(len(prefixes))
        graph = np.zeros((len(families), len(families)), bool)
        remaining = len(prefixes) - 1
        while remaining:
            nodes = np.flatnonzero(self._membership[remaining])
            predecessors = remaining ^ (1 << nodes)
            node = nodes[_draw_position(prefixes[predecessors] + families_within[nodes, predecessors], rng)]
            remaining ^= 1 << node
            allowed_sets = sets[(sets & ~remaining) == 0]
            parents = allowed_sets[_draw_position(families[node, allowed_sets], rng)]
            graph[:, node] = self._membership[parents]
        return graph


def _draw_position(log_weights: np.ndarray, rng: np.random.Generator) -> int:
    """Draw a position in proportion to its weight, by the Gumbel-max trick."""
    return int(np.argmax(log_weights + rng.gumbel(size=len(log_weights))))


@compile_kernel
def _add_logs(first: float, second: float) -> float:
    """Return `log(exp(first) + exp(second))`."""
    high = max(first, second)
    low = min(first, second)
    return high + math.log(1 + math.exp(low - high)) if low > high - _NEGLIGIBLE_GAP else high


@compile_kernel
def _sum_over_subsets(log_weights: np.ndarray, supersets: bool) -> np.ndarray:
    """Return, for each node and each set without it, the total over that set's subsets, or over its supersets."""
    totals = log_weights.copy()
    for node in range(len(totals)):
        for column in range(len(totals)):
            for mask in range(totals.shape[1]):
                if column != node and not mask >> node & 1 and (mask >> column & 1) != supersets:
                    totals[node, mask] = _add_logs(totals[node, mask], totals[node, mask ^ (1 << column)])
    return totals


@compile_kernel
def _sum_over_orders(families_within: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sum over all orders, forwards and then backwards.

    Args:
        families_within: The total weight of each node's families whose parents lie within each set.

    Returns:
        The weight of each set as the start of an order; and, for each node and set, the weight of all the other nodes'
        families in the orders in which exactly that set precedes the node.
    """
    nodes, sets = families_within.shape
    prefixes = np.full(sets, -np.inf)
    prefixes[0] = 0.0
    for mask in range(sets):
        for node in range(nodes):
            if not mask >> node & 1:
                extended = mask | 1 << node
                prefixes[extended] = _add_logs(prefixes[extended], prefixes[mask] + families_within[node, mask])

    # This holds the weight of all the ways to finish an order that starts with each set.
    suffixes = np.full(sets, -np.inf)
    suffixes[sets - 1] = 0.0
    other_nodes = np.full((nodes, sets), -np.inf)
    for mask in range(sets - 1, -1, -1):
        for node in range(nodes):
            if not mask >> node & 1:
                extended = mask | 1 << node
                suffixes[mask] = _add_logs(suffixes[mask], families_within[node, mask] + suffixes[extended])
                other_nodes[node, mask] = prefixes[mask] + suffixes[extended]
    return prefixes, other_nodes
