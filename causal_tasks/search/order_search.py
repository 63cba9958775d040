"""Finding a good order by moving one node at a time, and so the families worth averaging over.

As in FLOP (Wienöbst, Henckel and Weichwald, 2025), a move mends the parents that nodes already have.
"""

from typing import NamedTuple

import numpy as np

from causal_tasks.runtime.compilation import compiled_in_place, index, inlined
from causal_tasks.search.family_table import (
    NODE,
    POSSIBLE,
    PROMISING,
    Arrays,
    FamilyTable,
    candidates_of,
    evidence_of,
    is_among,
    is_full,
    parents_of,
    toggled,
)

_TRIED_AT_ONCE, _EXCHANGES = 2, 6
LEAST_GAIN = 1e-6
_MOST_PASSES = 30
# An edge whose log weight is this far above the usual one is tried whatever the data suggest.
_FAVOURED = 1.5
# A log weight below this is a hard constraint.
_RULED_OUT = -1e3
# The rows of a search's state: by place, the node; by node, its place and family; and by place, the families that the
# node there and the one that is moving would have if it went there.
ORDER, PLACES, FAMILIES, _PASSED, _MOVING = range(5)


class _Edges(NamedTuple):
    """With effects in rows. Each node's favoured causes lie in `favoured`, from its place in `starts`."""

    weights: np.ndarray
    starts: np.ndarray
    favoured: np.ndarray


class OrderSearch:
    """A table serves one search at a time.

    Args:
        table: Has the scores.
        weights: The edges' log weights, with causes in rows.
        order: To start from.
        graph: To start from, as far as that order allows it.
    """

    def __init__(self, table: FamilyTable, weights: np.ndarray, order: np.ndarray, graph: np.ndarray) -> None:
        self._table, size = table, len(order)
        is_open = (np.abs(weights) < -_RULED_OUT) & ~np.eye(size, dtype=bool)
        usual = np.median(weights[is_open]) if is_open.any() else 0
        is_favoured = (weights - usual > _FAVOURED) & ~np.eye(size, dtype=bool)
        effects, causes = is_favoured.T.nonzero()
        starts = effects.searchsorted(np.arange(size + 1))
        self._edges = _Edges(np.ascontiguousarray(weights.T, float), starts, causes.astype(np.int32))
        self.state = np.zeros((5, size), np.int64)
        self.state[FAMILIES], table.arrays.values[:] = table.numbers(graph), np.nan
        self.reorder(order, 0, size)

    @property
    def order(self) -> np.ndarray:
        return self.state[ORDER].copy()

    @property
    def graph(self) -> np.ndarray:
        """With causes in rows."""
        return self._table.graph(self.state[FAMILIES])

    @property
    def total(self) -> float:
        return float(self._table.arrays.values[self.state[FAMILIES]].sum())

    def met(self) -> np.ndarray:
        """Every family that it has scored."""
        return np.flatnonzero(~np.isnan(self._table.arrays.values))

    def reorder(self, order: np.ndarray, start: int, stop: int) -> None:
        """Take an order that differs from the present one only between those places."""
        self.state[ORDER], self.state[PLACES] = order, np.argsort(order)
        self._table.run(_refit, self.state, self._edges, int(start), int(stop))

    def move(self, nodes: np.ndarray) -> float:
        """Move each in turn to its best place. Returns the gain."""
        return float(self._table.run(_reinsert_each, self.state, self._edges, nodes))

    def climb(self, rng: np.random.Generator, nodes: np.ndarray) -> None:
        """Move these nodes, and then those whose families that changes, until little is gained."""
        for _ in range(_MOST_PASSES):
            before = self.graph
            if self.move(rng.permutation(nodes)) < 1:
                break
            nodes = self._touched_since(before)

    def kick(self, rng: np.random.Generator, node: int) -> None:
        """Turn round a node and its neighbours, which no single move could, and keep what follows if it is better."""
        total, state, graph, order = self.total, self.state.copy(), self.graph, self.order
        places = np.flatnonzero((graph[node] | graph[:, node])[order] | (order == node))
        order[places] = order[places[::-1] if rng.random() < 0.5 else rng.permutation(places)]
        self.reorder(order, places[0], places[-1] + 1)
        self.climb(rng, self._touched_since(graph))
        if self.total < total - LEAST_GAIN:
            self.state = state

    def score_neighbours(self) -> None:
        """Each family with one more parent, with one fewer, or with one exchanged."""
        self._table.run(_score_neighbours, self.state, self._edges)

    def _touched_since(self, before: np.ndarray) -> np.ndarray:
        changed = before != self.graph
        return np.flatnonzero(changed.any(axis=0) | changed.any(axis=1))


@compiled_in_place
def is_allowed(places: np.ndarray, column: int, prefix: tuple[int, int, bool]) -> bool:
    """A prefix has the nodes before a place, but for one node, of which it says itself whether that is in it."""
    return prefix[2] if column == prefix[1] else bool(places[column] < prefix[0])


@compiled_in_place
def move_to(state: np.ndarray, node: int, new: int) -> None:
    order, places = state[ORDER], state[PLACES]
    step = 1 if new > places[node] else -1
    for place in range(places[node], new, step):
        order[place] = order[place + step]
        places[order[place]] = place
    order[new], places[node] = node, new


@compiled_in_place
def _value(table: Arrays, edges: _Edges, family: int) -> float:
    value: float = table.values[family]
    if np.isnan(value):
        value = evidence_of(table, family)
        for parent in parents_of(table, family):
            value += edges.weights[table.families[family, NODE], parent]
        if not is_full(table):
            table.values[family] = value
    return value


@inlined
def _favoured(table: Arrays, edges: _Edges, family: int) -> np.ndarray:
    node = table.families[family, NODE]
    return edges.favoured[edges.starts[node] : edges.starts[node + 1]]


@compiled_in_place
def _settled(table: Arrays, edges: _Edges, places: np.ndarray, family: int, prefix: tuple[int, int, bool]) -> int:
    """Add promising parents while they gain, and otherwise drop one or add a favoured one, until none gains."""
    weights = edges.weights[table.families[family, NODE]]
    while True:
        best, most = family, _value(table, edges, family) + LEAST_GAIN
        for stage in range(3):
            if stage == 1 and best != family:
                break
            if stage == 0:
                others = candidates_of(table, family, PROMISING)
            else:
                others = parents_of(table, family) if stage == 1 else _favoured(table, edges, family)
            tried = index(0)
            for other in others:
                if stage == 0 and tried == _TRIED_AT_ONCE:
                    break
                if is_allowed(places, other, prefix) and (stage > 0 or weights[other] > _RULED_OUT):
                    tried += 1
                    changed = toggled(table, family, index(other))
                    if _value(table, edges, changed) > most:
                        best, most = changed, _value(table, edges, changed)
        if best == family:
            return family
        family = best


@compiled_in_place
def _mended(
    table: Arrays, edges: _Edges, places: np.ndarray, family: int, prefix: tuple[int, int, bool], other: int
) -> int:
    """The family once `other` has joined its prefix, or has left it."""
    if not is_allowed(places, other, prefix):
        if not is_among(parents_of(table, family), other):
            return family
    elif (
        not (
            is_among(_favoured(table, edges, family), other) or is_among(candidates_of(table, family, PROMISING), other)
        )
        or edges.weights[table.families[family, NODE], other] <= _RULED_OUT
        or _value(table, edges, toggled(table, family, other)) <= _value(table, edges, family)
    ):
        return family
    return _settled(table, edges, places, toggled(table, family, other), prefix)


@compiled_in_place
def _refit(table: Arrays, state: np.ndarray, edges: _Edges, start: int, stop: int) -> None:
    for place in range(start, stop):
        node = state[ORDER, place]
        family = state[FAMILIES, node]
        for parent in parents_of(table, family):
            if state[PLACES, parent] > place:
                family = toggled(table, family, index(parent))
        state[FAMILIES, node] = _settled(table, edges, state[PLACES], family, (place, node, place < 0))


@compiled_in_place
def _reinsert_each(table: Arrays, state: np.ndarray, edges: _Edges, nodes: np.ndarray) -> float:
    order, places, families, total = state[ORDER], state[PLACES], state[FAMILIES], 0.0
    for node in nodes:
        start = places[node]
        best, most = start, 0.0
        for step in range(1, -2, -2):
            own, gain = families[node], 0.0
            for place in range(start + step, len(order) if step > 0 else -1, step):
                other = order[place]
                old = families[other]
                new = _mended(table, edges, places, old, (place, node, step < 0), node)
                moved = _mended(table, edges, places, own, (place + (step > 0), node, place < 0), other)
                if new != old or moved != own:
                    gain += _value(table, edges, new) - _value(table, edges, old)
                    gain += _value(table, edges, moved) - _value(table, edges, own)
                    if gain > most + LEAST_GAIN:
                        best, most = place, gain
                state[_PASSED, place], state[_MOVING, place], own = new, moved, moved
        if best != start:
            for place in range(best, start, 1 if best < start else -1):
                families[order[place]] = state[_PASSED, place]
            families[node] = state[_MOVING, best]
            move_to(state, node, best)
        total += most
        if is_full(table):
            break
    return total


@compiled_in_place
def _score_neighbours(table: Arrays, state: np.ndarray, edges: _Edges) -> None:
    for family in state[FAMILIES]:
        parents = parents_of(table, family)
        for dropped in range(-1, len(parents)):
            base = family if dropped < 0 else toggled(table, family, index(parents[dropped]))
            _value(table, edges, base)
            candidates = candidates_of(table, base, POSSIBLE)
            for other in candidates[: len(candidates) if dropped < 0 else _EXCHANGES]:
                _value(table, edges, toggled(table, base, index(other)))
            for other in _favoured(table, edges, base):
                if not is_among(parents_of(table, base), other):
                    _value(table, edges, toggled(table, base, index(other)))
