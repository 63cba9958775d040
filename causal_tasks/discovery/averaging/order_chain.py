"""Averaging over large graphs: Gibbs sampling of orders, over the families that a search has met."""

import math
from collections.abc import Sequence

import networkx as nx
import numpy as np

from causal_tasks.discovery.averaging.exact import log_add
from causal_tasks.discovery.averaging.features import members
from causal_tasks.discovery.averaging.least_squares import compiled
from causal_tasks.discovery.averaging.scores import LocalScores
from causal_tasks.discovery.averaging.search import OrderSearch

# On larger graphs a few kicks cost much, and mend too small a part to matter.
_KICKS, _MOST_KICKED = 2, 40


class _Pool:
    """Families in order of node, as flat arrays. An entry is one parent in one family."""

    def __init__(self, scores: LocalScores, met: Sequence[set[int]]) -> None:
        families = [(node, parents) for node, found in enumerate(met) for parents in sorted(found)]
        self.sets = [parents for _, parents in families]
        self.evidence = np.array([scores.of(*family) for family in families])
        self.nodes = np.array([node for node, _ in families])
        self.starts = np.searchsorted(self.nodes, np.arange(len(met) + 1))
        sizes = [parents.bit_count() for parents in self.sets]
        self.causes = np.array([parent for parents in self.sets for parent in members(parents)], int)
        self.family_of = np.repeat(np.arange(len(families)), sizes)
        self.effects = self.nodes[self.family_of]
        self.edges = self.causes * len(met) + self.effects
        by_cause = np.argsort(self.causes, kind="stable")
        use_starts = np.searchsorted(self.causes[by_cause], np.arange(len(met) + 1))
        self.lists = np.cumsum([0, *sizes]), self.causes, use_starts, self.family_of[by_cause]


class LikelyGraphs:
    """`order` must respect the required edges."""

    def __init__(self, scores: LocalScores, order: Sequence[int]) -> None:
        self._scores, self._order = scores, np.array(order)
        self._parents = [0] * len(order)
        self._met: list[set[int]] = [{0} for _ in order]

    def continued(self, required: np.ndarray | None = None, scores: LocalScores | None = None) -> "LikelyGraphs":
        """A sampler that goes on from here, leaving this one as it is. It must `explore` first.

        Its order respects the `required` edges. Under other `scores` it keeps the graph, but not the families met.
        """
        order = self._order.tolist()
        if required is not None and required.any():
            order = list(nx.lexicographical_topological_sort(nx.DiGraph(required), key=order.index))
        other = LikelyGraphs(scores or self._scores, order)
        other._parents = list(self._parents)
        if scores is None:
            other._met = [set(met) for met in self._met]
        return other

    def explore(self, weights: np.ndarray, rng: np.random.Generator) -> None:
        """Search on from the last graph drawn, and add the families met to those sampled."""
        search = OrderSearch(self._scores, weights, self._order.tolist(), self._parents)
        size = len(self._order)
        search.climb(rng, range(size))
        for node in rng.integers(size, size=_KICKS if size <= _MOST_KICKED else 0).tolist():
            search.kick(rng, node)
        search.score_neighbours()
        self._order = np.array(search.order)
        for met, values in zip(self._met, search.values, strict=True):
            met.update(values)
        self._pool = _Pool(self._scores, self._met)

    def step(self, weights: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Redraw each node's place. Returns a graph drawn given the order, and each edge's probability given it."""
        size, pool, places = len(self._order), self._pool, np.argsort(self._order)
        values = pool.evidence + np.bincount(pool.family_of, weights.ravel()[pool.edges], len(pool.sets))
        late = np.bincount(pool.family_of[places[pool.causes] > places[pool.effects]], minlength=len(values))
        turns, uniforms = rng.permutation(size), rng.random(size)
        _redraw_places(places, late, values, pool.nodes, pool.starts, pool.lists, turns, uniforms)
        self._order = np.argsort(places)
        values[late > 0] = -np.inf
        chances = np.exp(values - np.maximum.reduceat(values, pool.starts[:-1])[pool.nodes])
        chances /= np.add.reduceat(chances, pool.starts[:-1])[pool.nodes]
        drawn = np.searchsorted(np.cumsum(chances), np.arange(size) + rng.uniform(1e-9, 1 - 1e-9, size))
        self._parents = [pool.sets[family] for family in drawn]
        graph = np.zeros((size, size), bool)
        for node, parents in enumerate(self._parents):
            graph[list(members(parents)), node] = True
        return graph, np.bincount(pool.edges, chances[pool.family_of], size * size).reshape(size, size)


@compiled
def _redraw_places(
    places: np.ndarray,
    late: np.ndarray,
    values: np.ndarray,
    nodes: np.ndarray,
    starts: np.ndarray,
    lists: tuple[np.ndarray, ...],
    turns: np.ndarray,
    uniforms: np.ndarray,
) -> None:
    """`late` counts each family's parents that follow its node; `uses` has the families that a node is a parent in."""
    size, (cause_starts, causes, use_starts, uses) = len(places), lists
    for node in turns:
        used = uses[use_starts[node] : use_starts[node + 1]]
        # Move it to the end, where it is no one's parent.
        for family in used:
            late[family] += places[node] < places[nodes[family]]
        _move(places, node, size - 1)
        with_it = np.full(size, -np.inf)
        for family in used:
            if late[family] == 1:
                with_it[nodes[family]] = log_add(with_it[nodes[family]], values[family])
        gains = np.zeros(size)
        for other in range(size):
            if with_it[other] > -np.inf:
                without = -np.inf
                for family in range(starts[other], starts[other + 1]):
                    if not late[family]:
                        without = log_add(without, values[family])
                gains[places[other]] = log_add(without, with_it[other]) - without
        logs = np.full(size, -np.inf)
        for family in range(starts[node], starts[node + 1]):
            first = 0
            for parent in causes[cause_starts[family] : cause_starts[family + 1]]:
                first = max(first, places[parent] + 1)
            logs[first] = log_add(logs[first], values[family])
        _move(places, node, _drawn_place(logs, gains, uniforms[node]))
        for family in used:
            late[family] -= places[node] < places[nodes[family]]
        for family in range(starts[node], starts[node + 1]):
            late[family] = 0
            for parent in causes[cause_starts[family] : cause_starts[family + 1]]:
                late[family] += places[parent] > places[node]


@compiled
def _drawn_place(logs: np.ndarray, gains: np.ndarray, uniform: float) -> int:
    """`logs` weighs the node's families by the first place that allows them; `gains` is its worth to each other."""
    own, lost, total = -np.inf, 0.0, -np.inf
    for place in range(len(logs)):
        own = log_add(own, logs[place])
        logs[place] = total = log_add(total, own - lost)
        lost += gains[place]
    place = 0
    while math.exp(logs[place] - total) < uniform:
        place += 1
    return place


@compiled
def _move(places: np.ndarray, node: int, new: int) -> None:
    old = places[node]
    for other in range(len(places)):
        rest = places[other] - (places[other] > old)
        places[other] = rest + (rest >= new)
    places[node] = new
