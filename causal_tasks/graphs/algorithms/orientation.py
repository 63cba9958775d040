"""This module directs the edges of a skeleton without ever closing a cycle, and applies Meek's rules."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations

from causal_tasks.graphs.graph import DIRECTED, UNDIRECTED, Graph


class Orientation:
    """An `Orientation` holds a skeleton whose edges are directed one at a time. The first direction given stays.

    Args:
        size: The number of nodes, which are numbered from 0.
        pairs: The edges of the skeleton.

    Attributes:
        neighbours: For each node, all the nodes that are adjacent to it.
        undirected: For each node, the neighbours whose edge has no direction yet.
        parents: For each node, the neighbours whose edge points to it.
    """

    def __init__(self, size: int, pairs: Iterable[tuple[int, int]]) -> None:
        self.neighbours: list[set[int]] = [set() for _ in range(size)]
        for a, b in pairs:
            self.neighbours[a].add(b)
            self.neighbours[b].add(a)
        self.undirected = [set(adjacent) for adjacent in self.neighbours]
        self.parents: list[set[int]] = [set() for _ in range(size)]
        # Bit j of entry i is set when a directed path, perhaps empty, leads from i to j.
        self._descendants = [1 << node for node in range(size)]

    def has_directed_path(self, start: int, end: int) -> bool:
        """Return whether a directed path, perhaps empty, leads from `start` to `end`."""
        return bool(self._descendants[start] >> end & 1)

    def direct(self, cause: int, effect: int) -> bool:
        """Direct an edge and return True, unless it points the other way already or would close a cycle."""
        if self.has_directed_path(effect, cause):
            return False
        if effect in self.undirected[cause]:
            self.undirected[cause].remove(effect)
            self.undirected[effect].remove(cause)
            self.parents[effect].add(cause)
            self._pass_descendants_up(cause, self._descendants[effect])
        return True

    def _pass_descendants_up(self, node: int, gained: int) -> None:
        """Give descendants to a node and its ancestors. The ancestors of a node that has them all have them too."""
        pending = [node]
        while pending:
            ancestor = pending.pop()
            if gained & ~self._descendants[ancestor]:
                self._descendants[ancestor] |= gained
                pending.extend(self.parents[ancestor])

    def remove_undirected(self, a: int, b: int) -> None:
        """Remove an undirected edge from the skeleton."""
        for adjacency in (self.neighbours, self.undirected):
            adjacency[a].remove(b)
            adjacency[b].remove(a)

    def find_unshielded_triples(self) -> Iterator[tuple[int, int, int]]:
        """Yield each (a, middle, b) in which a < b, and both are adjacent to the middle and not to each other."""
        for middle, adjacent in enumerate(self.neighbours):
            for a, b in combinations(sorted(adjacent), 2):
                if b not in self.neighbours[a]:
                    yield a, middle, b

    def propagate(self, unexplained: Iterable[tuple[int, int]] = ()) -> None:
        """Apply Meek's (1995) four rules until none applies. Avoiding a cycle outranks avoiding a new collider.

        The rules take an unshielded triple for a non-collider, unless the pair of its ends is in `unexplained`.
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
        """Return whether one of Meek's rules directs the edge a --- b as a --> b."""
        # Rule 2, for paths of any length: the other direction would close a cycle.
        if self.has_directed_path(a, b):
            return True
        # Rule 1: c --> a, where c and b are not adjacent.
        if self.parents[a] - shielded[b]:
            return True
        # The other two rules need an arrow into b.
        if not self.parents[b]:
            return False
        # Rule 3: a --- c --> b and a --- d --> b, where c and d are not adjacent.
        middles = self.undirected[a] & self.parents[b]
        if any(d not in shielded[c] for c, d in combinations(middles, 2)):
            return True
        # Rule 4: a --- c --> d --> b, where a and d are adjacent, and c and b are not.
        return any((self.parents[d] & self.undirected[a]) - shielded[b] for d in self.parents[b] & self.neighbours[a])

    def list_edges(self) -> list[tuple[int, int, str]]:
        """Return the edges as sorted (source, target, mark) triples."""
        directed = [(cause, effect, DIRECTED) for effect, causes in enumerate(self.parents) for cause in causes]
        undirected = [(a, b, UNDIRECTED) for a, adjacent in enumerate(self.undirected) for b in adjacent if a < b]
        return sorted(directed + undirected)

    def to_graph(self, names: Sequence[str]) -> Graph:
        """Return the edges as a graph in which node i is called `names[i]`."""
        return Graph(names, [(names[a], names[b], mark) for a, b, mark in self.list_edges()])
