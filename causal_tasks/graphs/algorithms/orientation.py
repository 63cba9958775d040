"""Directing the edges of a skeleton without ever closing a cycle, and Meek's rules."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations

from causal_tasks.graphs.graph import DIRECTED, UNDIRECTED, Graph


class Orientation:
    """A skeleton over nodes 0..n-1 whose edges are directed one at a time. The first direction given stays."""

    def __init__(self, size: int, pairs: Iterable[tuple[int, int]]) -> None:
        self.neighbours: list[set[int]] = [set() for _ in range(size)]
        for a, b in pairs:
            self.neighbours[a].add(b)
            self.neighbours[b].add(a)
        self.undirected = [set(adjacent) for adjacent in self.neighbours]
        self.parents: list[set[int]] = [set() for _ in range(size)]
        # Bit j of entry i is set when a directed path, perhaps empty, leads from i to j.
        self._descendants = [1 << node for node in range(size)]

    def leads_to(self, start: int, end: int) -> bool:
        return bool(self._descendants[start] >> end & 1)

    def direct(self, cause: int, effect: int) -> bool:
        """Direct an edge unless that closes a cycle or it points the other way; say whether it now points this way."""
        if self.leads_to(effect, cause):
            return False
        if effect in self.undirected[cause]:
            self.undirected[cause].remove(effect)
            self.undirected[effect].remove(cause)
            self.parents[effect].add(cause)
            below = self._descendants[effect]
            self._descendants = [found | below if found >> cause & 1 else found for found in self._descendants]
        return True

    def remove_undirected(self, a: int, b: int) -> None:
        for adjacency in (self.neighbours, self.undirected):
            adjacency[a].remove(b)
            adjacency[b].remove(a)

    def unshielded_triples(self) -> Iterator[tuple[int, int, int]]:
        """Each (a, middle, b) with a < b, both adjacent to the middle and not to each other."""
        for middle, adjacent in enumerate(self.neighbours):
            for a, b in combinations(sorted(adjacent), 2):
                if b not in self.neighbours[a]:
                    yield a, middle, b

    def propagate(self, unexplained: Iterable[tuple[int, int]] = ()) -> None:
        """Apply Meek's (1995) four rules until none applies. Avoiding a cycle outranks avoiding a new collider.

        The rules take an unshielded triple for a non-collider. They do not where its ends are `unexplained`.
        """
        shielded = [set(adjacent) for adjacent in self.neighbours]
        for a, b in unexplained:
            shielded[a].add(b)
            shielded[b].add(a)
        changed = True
        while changed:
            changed = False
            for a, adjacent in enumerate(self.undirected):
                for b in sorted(adjacent):
                    if self._is_implied(a, b, shielded) and self.direct(a, b):
                        changed = True

    def _is_implied(self, a: int, b: int, shielded: Sequence[set[int]]) -> bool:
        if self.leads_to(a, b) or self.parents[a] - shielded[b]:
            return True
        beside = self.undirected[a] & self.parents[b]
        if any(d not in shielded[c] for c, d in combinations(beside, 2)):
            return True
        return any((self.parents[d] & self.undirected[a]) - shielded[b] for d in self.parents[b] & self.neighbours[a])

    def edges(self) -> list[tuple[int, int, str]]:
        arrows = [(cause, effect, DIRECTED) for effect, causes in enumerate(self.parents) for cause in causes]
        lines = [(a, b, UNDIRECTED) for a, adjacent in enumerate(self.undirected) for b in adjacent if a < b]
        return sorted(arrows + lines)

    def graph(self, names: Sequence[str]) -> Graph:
        return Graph(names, [(names[a], names[b], mark) for a, b, mark in self.edges()])
