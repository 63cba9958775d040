"""Averaging over large graphs: Gibbs sampling of orders, over the families that a search has met."""

import math
from collections.abc import Sequence
from copy import copy
from typing import NamedTuple

import networkx as nx
import numpy as np

from causal_tasks.runtime.compilation import compiled_in_place, index, inlined
from causal_tasks.scores.marginal_likelihood import LocalScores
from causal_tasks.search.family_table import KEY, NODE, FamilyTable
from causal_tasks.search.order_search import ORDER, PLACES, OrderSearch, move_to

# On larger graphs a few kicks mend too small a part to matter, and a step that moves half the nodes mixes as well.
_KICKS, _SMALL = 2, 40
# A family this many nats below its node's total counts for nothing.
_NEGLIGIBLE, _STEPS_A_NAT = 16, 256
# log(1 + exp(-gap)), which interpolation gives to 1e-6, several times faster than the two functions.
_SOFTPLUS = np.append(np.log1p(np.exp(-np.arange(_NEGLIGIBLE * _STEPS_A_NAT) / _STEPS_A_NAT)), (0, 0))


class _Pool(NamedTuple):
    """Families in order of node. Each list lies end to end with the others of its kind, from its place in `*starts`.

    `causes` has each family's parents, and `uses` the families that have each edge, by cause and then effect.
    """

    evidence: np.ndarray
    nodes: np.ndarray
    starts: np.ndarray
    causes: np.ndarray
    cause_starts: np.ndarray
    uses: np.ndarray
    use_starts: np.ndarray


class LikelyGraphs:
    """`order` must respect the required edges."""

    def __init__(self, scores: LocalScores, order: Sequence[int]) -> None:
        self._table, self._order = FamilyTable(scores), np.array(order)
        self._graph, self._met = np.zeros((len(order), len(order)), bool), np.arange(0)

    def continued(self, required: np.ndarray | None = None, scores: LocalScores | None = None) -> "LikelyGraphs":
        """A sampler that goes on from here, leaving this one as it is. It must `explore` first.

        Its order respects the `required` edges. Under other `scores` it keeps the graph, but not the families met.
        """
        other = copy(self)
        if required is not None and required.any():
            places = np.argsort(self._order).tolist()
            other._order = np.array([*nx.lexicographical_topological_sort(nx.DiGraph(required), places.__getitem__)])
        if scores is not None:
            other._table, other._met = FamilyTable(scores), np.arange(0)
        return other

    def explore(self, weights: np.ndarray, rng: np.random.Generator) -> None:
        """Search on from the last graph drawn, and add the families met to those sampled."""
        table, size = self._table, len(self._order)
        search = OrderSearch(table, weights, self._order, self._graph)
        search.climb(rng, np.arange(size))
        for node in rng.integers(size, size=_KICKS if size <= _SMALL else 0).tolist():
            search.kick(rng, node)
        search.score_neighbours()
        self._order, met = search.order, np.flatnonzero(np.bincount(np.r_[:size, self._met, search.met()]))
        # A family's number depends on what the table served before, and its key does not.
        self._met = met = met[np.lexsort(table.arrays.families[met][:, [KEY, NODE]].T)]
        nodes, (causes, owners), ends = table.arrays.families[met, NODE], table.parents(met), np.arange(size + 1)
        by_cause = np.argsort(causes.astype(np.int16), kind="stable")
        of_causes = causes, owners.searchsorted(np.arange(len(met) + 1))
        of_uses = owners[by_cause], np.bincount(causes * size + nodes[owners] + 1, minlength=size * size + 1).cumsum()
        # Numba checks a signed index for counting from the end.
        lists = (each.astype(np.uint32) for each in (nodes, nodes.searchsorted(ends), *of_causes, *of_uses))
        self._pool = _Pool(table.arrays.evidence[met], *lists)

    def step(self, weights: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Redraw the nodes' places. Returns a graph drawn given the order, and each edge's probability given it."""
        size, pool = len(self._order), self._pool
        state, turns, uniforms = (
            np.array([self._order, np.argsort(self._order)]),
            rng.permutation(size),
            rng.random(size),
        )
        values, late, by_node = np.empty(len(pool.nodes)), np.empty(len(pool.nodes), np.int32), np.empty((5, size))
        _weigh(pool, np.ascontiguousarray(weights, float), state[PLACES], values, late)
        _redraw_places(pool, state, values, late, turns[: size if size <= _SMALL else size // 2], uniforms, by_node)
        self._order, self._graph, chances = state[ORDER], np.zeros((size, size), bool), np.zeros((size, size))
        _draw_families(pool, values, late, rng.uniform(1e-9, 1 - 1e-9, size), self._graph, chances)
        return self._graph, chances


@compiled_in_place
def _log_add(first: float, second: float) -> float:
    gap = abs(first - second)
    place = (gap if gap < _NEGLIGIBLE else _NEGLIGIBLE) * _STEPS_A_NAT
    below = np.uint32(place)
    return float(max(first, second) + _SOFTPLUS[below] + (place - below) * (_SOFTPLUS[below + 1] - _SOFTPLUS[below]))


@compiled_in_place
def _weigh(pool: _Pool, weights: np.ndarray, places: np.ndarray, values: np.ndarray, late: np.ndarray) -> None:
    """`late` counts each family's parents that follow its node."""
    for family in range(len(values)):
        node, value, count = pool.nodes[family], pool.evidence[family], index(0)
        for parent in pool.causes[pool.cause_starts[family] : pool.cause_starts[family + 1]]:
            value += weights[parent, node]
            count += places[parent] > places[node]
        values[family], late[family] = value, count


@compiled_in_place
def _log_total(pool: _Pool, values: np.ndarray, late: np.ndarray, node: int) -> float:
    """Of the node's families that the order allows."""
    total = -np.inf
    for family in range(pool.starts[node], pool.starts[node + 1]):
        if not late[family]:
            total = _log_add(total, values[family])
    return total


@compiled_in_place
def _redraw_places(
    pool: _Pool,
    state: np.ndarray,
    values: np.ndarray,
    late: np.ndarray,
    turns: np.ndarray,
    uniforms: np.ndarray,
    by_node: np.ndarray,
) -> None:
    """`totals` follows `_log_total`. By place among the others, `gains` is what a node adds to a total `without` it."""
    order, places, size = state[ORDER], state[PLACES], state.shape[1]
    totals, without, gains, logs = by_node[0], by_node[1], by_node[2], by_node[3]
    for node in range(size):
        totals[node] = _log_total(pool, values, late, node)
    for node in turns:
        old = places[node]
        for place in range(size - 1):
            other = order[place + (place >= old)]
            without[place], with_it, logs[place] = totals[other], -np.inf, -np.inf
            for family in _uses(pool, node, other):
                if late[family] == (place < old):
                    with_it = _log_add(with_it, values[family])
            if place >= old and with_it > totals[other] - 0.1:
                # Taking most of a sum away would leave only its errors.
                _count(pool, late, node, other, 1)
                without[place] = _log_total(pool, values, late, other)
                _count(pool, late, node, other, -1)
            elif place >= old and with_it > totals[other] - _NEGLIGIBLE:
                without[place] += math.log(1 - math.exp(with_it - totals[other]))
            gains[place] = _log_add(without[place], with_it) - without[place]
        logs[size - 1] = -np.inf
        for family in range(pool.starts[node], pool.starts[node + 1]):
            last = index(-1)
            for parent in pool.causes[pool.cause_starts[family] : pool.cause_starts[family + 1]]:
                last = max(last, places[parent])
            first = np.uint32(last + (last < old))
            logs[first] = _log_add(logs[first], values[family])
        new = _drawn_place(logs, gains, uniforms[node], by_node[4])
        for place in range(min(old, new), max(old, new)):
            other = order[place + (place >= old)]
            totals[other] = without[place] + (gains[place] if new < old else 0.0)
            _count(pool, late, node, other, 1 if new > old else -1)
            _count(pool, late, other, node, -1 if new > old else 1)
        totals[node] = logs[new]
        move_to(state, node, new)


@inlined
def _uses(pool: _Pool, cause: int, effect: int) -> np.ndarray:
    edge = cause * (len(pool.starts) - 1) + effect
    return pool.uses[pool.use_starts[edge] : pool.use_starts[edge + 1]]


@inlined
def _count(pool: _Pool, late: np.ndarray, cause: int, effect: int, change: int) -> None:
    for family in _uses(pool, cause, effect):
        late[family] += change


@compiled_in_place
def _drawn_place(logs: np.ndarray, gains: np.ndarray, uniform: float, sums: np.ndarray) -> int:
    """`logs` weighs the node's families by the first place that allows them, and is left with their running total."""
    own, lost, total = -np.inf, 0.0, -np.inf
    for place in range(len(logs)):
        own = _log_add(own, logs[place])
        total = _log_add(total, own - lost)
        logs[place], sums[place] = own, total
        lost += gains[place]
    least = total + math.log(uniform)
    for place in range(len(logs)):
        if sums[place] >= least:
            return place
    return len(logs) - 1


@compiled_in_place
def _draw_families(
    pool: _Pool, values: np.ndarray, late: np.ndarray, uniforms: np.ndarray, graph: np.ndarray, chances: np.ndarray
) -> None:
    for node in range(len(graph)):
        near, total, left, drawn = _log_total(pool, values, late, node), 0.0, uniforms[node], index(0)
        for family in range(pool.starts[node], pool.starts[node + 1]):
            counts = not late[family] and values[family] > near - _NEGLIGIBLE
            values[family] = math.exp(values[family] - near) if counts else 0.0
            total += values[family]
        for family in range(pool.starts[node], pool.starts[node + 1]):
            if values[family]:
                chance = values[family] / total
                drawn = index(family) if left > 0 else drawn
                left -= chance
                for parent in pool.causes[pool.cause_starts[family] : pool.cause_starts[family + 1]]:
                    chances[parent, node] += chance
        for parent in pool.causes[pool.cause_starts[drawn] : pool.cause_starts[drawn + 1]]:
            graph[parent, node] = True
