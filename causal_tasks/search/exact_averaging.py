"""Exact averaging over all orders and parent sets, by dynamic programming (Koivisto and Sood, 2004)."""

import math

import numpy as np

from causal_tasks.runtime.compilation import compiled
from causal_tasks.scores.marginal_likelihood import FamilyScores


class AllGraphs:
    def __init__(self, scores: FamilyScores) -> None:
        nodes, sets = range(scores.columns), range(1 << scores.columns)
        self._scores = np.array([[-np.inf if each >> v & 1 else scores.of(v, each) for each in sets] for v in nodes])
        self._members = (np.array(sets)[:, None] >> np.array(nodes) & 1).astype(float)

    def explore(self, weights: np.ndarray, rng: np.random.Generator) -> None:
        """Every family is known from the start."""

    def step(self, weights: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Under these log weights of edges: a graph drawn from the posterior, and each edge's probability."""
        families = self._scores + weights.T @ self._members.T
        within = _sum_over_subsets(families, False)
        before, around = _sum_over_orders(within)
        chances = np.exp(families + _sum_over_subsets(around, True) - before[-1])
        return self._draw(families, within, before, rng), (chances @ self._members).T

    def _draw(
        self, families: np.ndarray, within: np.ndarray, before: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        sets = np.arange(len(before))
        graph, left = np.zeros((len(families), len(families)), bool), len(before) - 1
        while left:
            nodes = np.flatnonzero(self._members[left])
            rests = left ^ 1 << nodes
            node = nodes[np.argmax(before[rests] + within[nodes, rests] + rng.gumbel(size=len(nodes)))]
            left ^= 1 << node
            allowed = sets[sets & ~left == 0]
            graph[:, node] = self._members[allowed[np.argmax(families[node, allowed] + rng.gumbel(size=len(allowed)))]]
        return graph


@compiled
def log_add(first: float, second: float) -> float:
    high, low = max(first, second), min(first, second)
    return high + math.log(1 + math.exp(low - high)) if low > high - 25 else high


@compiled
def _sum_over_subsets(logs: np.ndarray, supersets: bool) -> np.ndarray:
    totals = logs.copy()
    for node in range(len(totals)):
        for column in range(len(totals)):
            for each in range(totals.shape[1]):
                if column != node and not each >> node & 1 and (each >> column & 1) != supersets:
                    totals[node, each] = log_add(totals[node, each], totals[node, each ^ 1 << column])
    return totals


@compiled
def _sum_over_orders(within: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weight of each set as the start of an order, and of all but a node's own family if it follows that set."""
    nodes, sets = within.shape
    before, after, around = np.full(sets, -np.inf), np.full(sets, -np.inf), np.full((nodes, sets), -np.inf)
    before[0] = after[sets - 1] = 0.0
    for each in range(sets):
        for node in range(nodes):
            if not each >> node & 1:
                before[each | 1 << node] = log_add(before[each | 1 << node], before[each] + within[node, each])
    for each in range(sets - 1, -1, -1):
        for node in range(nodes):
            if not each >> node & 1:
                after[each] = log_add(after[each], within[node, each] + after[each | 1 << node])
                around[node, each] = before[each] + after[each | 1 << node]
    return before, around
