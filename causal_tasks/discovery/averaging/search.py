"""Finding a good order by moving one node at a time, as BOSS does, and so the families worth averaging over."""

from collections.abc import Iterable, Sequence

import numpy as np

from causal_tasks.discovery.averaging.features import members
from causal_tasks.discovery.averaging.scores import LocalScores

_TRIED_AT_ONCE, _EXCHANGES = 2, 6
_LEAST_GAIN = 1e-6
_MOST_PASSES = 30
# An edge whose log weight is this far above the usual one is tried whatever the data suggest.
_FAVOURED = 1.5


class OrderSearch:
    """`weights` are the edges' log weights, causes in rows. `values` has every family that the search has scored."""

    def __init__(self, scores: LocalScores, weights: np.ndarray, order: Sequence[int], parents: Sequence[int]) -> None:
        self._scores, self._weights = scores, weights.T.tolist()
        is_favoured = (weights - np.median(weights) > _FAVOURED) & ~np.eye(len(weights), dtype=bool)
        self._favoured = [np.flatnonzero(column).tolist() for column in is_favoured.T]
        self.values: list[dict[int, float]] = [{} for _ in order]
        self.order, self.parents = list(order), list(parents)
        self._refit(range(len(order)))

    @property
    def total(self) -> float:
        return sum(self._value(node, parents) for node, parents in enumerate(self.parents))

    def climb(self, rng: np.random.Generator, nodes: Iterable[int]) -> None:
        """Move these nodes, and then those whose families that changes, until no move gains."""
        pending = set(nodes)
        for _ in range(_MOST_PASSES):
            before = list(self.parents)
            if sum(self._reinsert(node) for node in rng.permutation(sorted(pending)).tolist()) < 1:
                break
            pending = self._touched_since(before)

    def kick(self, rng: np.random.Generator, node: int) -> None:
        """Turn round a node and its neighbours, which no single move could, and keep what follows if it is better."""
        total, order, parents = self.total, list(self.order), list(self.parents)
        around = {node, *members(parents[node]), *(child for child, each in enumerate(parents) if each >> node & 1)}
        places = [place for place, other in enumerate(order) if other in around]
        for place, source in zip(places, places[::-1] if rng.random() < 0.5 else rng.permutation(places), strict=True):
            self.order[place] = order[source]
        self._refit(range(places[0], places[-1] + 1))
        self.climb(rng, self._touched_since(parents))
        if self.total < total:
            self.order, self.parents = order, parents

    def score_neighbours(self) -> None:
        """Each family with one more parent, with one fewer, or with one exchanged."""
        for node, parents in enumerate(self.parents):
            for base in (parents, *(parents ^ 1 << parent for parent in members(parents))):
                self._value(node, base)
                candidates = self._scores.promising(node, base, faintly=True)[: None if base == parents else _EXCHANGES]
                for other in (*candidates, *self._favoured[node]):
                    self._value(node, base | 1 << other)

    def _refit(self, places: range) -> None:
        earlier = sum(1 << node for node in self.order[: places.start])
        for node in self.order[places.start : places.stop]:
            self.parents[node] = self._settled(node, self.parents[node] & earlier, earlier)
            earlier |= 1 << node

    def _touched_since(self, before: Sequence[int]) -> set[int]:
        changes = {node: old ^ new for node, (old, new) in enumerate(zip(before, self.parents, strict=True))}
        return {end for node, change in changes.items() if change for end in (node, *members(change))}

    def _value(self, node: int, parents: int) -> float:
        known = self.values[node]
        if parents not in known:
            known[parents] = self._scores.of(node, parents) + sum(
                map(self._weights[node].__getitem__, members(parents))
            )
        return known[parents]

    def _settled(self, node: int, parents: int, allowed: int) -> int:
        """Add promising parents while they gain, and otherwise drop one or add a favoured one, until none gains."""
        while True:
            promising = [other for other in self._scores.promising(node, parents) if allowed >> other & 1]
            changed = self._best_change(node, parents, promising[:_TRIED_AT_ONCE])
            if changed == parents:
                favoured = [other for other in self._favoured[node] if allowed >> other & 1]
                changed = self._best_change(node, parents, [*members(parents), *favoured])
            if changed == parents:
                return parents
            parents = changed

    def _best_change(self, node: int, parents: int, others: Sequence[int]) -> int:
        best = max(
            (parents ^ 1 << other for other in others), key=lambda each: self._value(node, each), default=parents
        )
        return best if self._value(node, best) > self._value(node, parents) + _LEAST_GAIN else parents

    def _gaining(self, node: int, parents: int, allowed: int, other: int) -> int:
        if other not in self._favoured[node] and other not in self._scores.promising(node, parents):
            return parents
        grown = parents | 1 << other
        return self._settled(node, grown, allowed) if self._value(node, grown) > self._value(node, parents) else parents

    def _losing(self, node: int, parents: int, allowed: int, other: int) -> int:
        return self._settled(node, parents ^ 1 << other, allowed) if parents >> other & 1 else parents

    def _reinsert(self, node: int) -> float:
        """Move a node to its best place, and return the gain."""
        start = self.order.index(node)
        best: tuple[float, int, dict[int, int]] = (_LEAST_GAIN, start, {})
        earlier = sum(1 << other for other in self.order[:start])
        for places in (range(start + 1, len(self.order)), range(start - 1, -1, -1)):
            allowed, own, changes, gain = earlier, self.parents[node], {}, 0.0
            for place in places:
                other = self.order[place]
                old = self.parents[other]
                if place > start:
                    new = self._losing(other, old, allowed, node)
                    allowed |= 1 << other
                    moved = self._gaining(node, own, allowed, other)
                else:
                    allowed ^= 1 << other
                    new = self._gaining(other, old, allowed | 1 << node, node)
                    moved = self._losing(node, own, allowed, other)
                if new != old or moved != own:
                    gain += self._value(other, new) - self._value(other, old)
                    gain += self._value(node, moved) - self._value(node, own)
                    changes[other], changes[node], own = new, moved, moved
                    if gain > best[0]:
                        best = gain, place, dict(changes)
        self.order.insert(best[1], self.order.pop(start))
        for changed, parents in best[2].items():
            self.parents[changed] = parents
        return best[0]
