"""Marking the ends of a skeleton's edges by the rules of FCI (Zhang, 2008)."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import combinations

import networkx as nx
import numpy as np

from causal_tasks.graphs.graph import BIDIRECTED, DIRECTED, OPEN, PARTLY_DIRECTED, UNDIRECTED, Graph

TAIL, ARROW, CIRCLE = -1, 1, 2
# By the ends at the source and at the target. We have no mark for tail-circle; the weaker o-o is still true of it.
_MARKS = {
    (TAIL, ARROW): DIRECTED,
    (TAIL, TAIL): UNDIRECTED,
    (ARROW, ARROW): BIDIRECTED,
    (CIRCLE, ARROW): PARTLY_DIRECTED,
    (CIRCLE, CIRCLE): OPEN,
    (TAIL, CIRCLE): OPEN,
}
# A node, its neighbour, and the mark that their edge should have at the node.
_Mark = tuple[int, int, int]


class PagOrientation:
    """`marks[a][b]` is the end at a of the edge between a and b. Only circles ever change.

    Args:
        size: Nodes are numbered from 0.
        links: The skeleton.
        separating_set: Of two nodes that are not adjacent; None if none is known. A triple with such ends is taken
            neither for a collider nor for a non-collider.
    """

    def __init__(
        self, size: int, links: Iterable[tuple[int, int]], separating_set: Callable[[int, int], Collection[int] | None]
    ) -> None:
        self.marks: list[dict[int, int]] = [{} for _ in range(size)]
        for a, b in sorted(links):
            self.marks[a][b] = self.marks[b][a] = CIRCLE
        self._separating_set = separating_set

    def mark_colliders(self) -> None:
        """Rule 0. A tail that is there already rules a collider out."""
        for middle, ends in enumerate(self.marks):
            for a, b in combinations([end for end, mark in ends.items() if mark != TAIL], 2):
                if self._is_apart(a, b) and middle not in (self._separating_set(a, b) or ()):
                    ends[a] = ends[b] = ARROW

    def propagate(self) -> None:
        """Rules 1 to 10, in rounds that all read the same marks, so that the nodes' order cannot matter.

        A circle for which one round implies both other marks stays.
        """
        rules = self._arrowheads, self._discriminated, self._selection, self._tails
        while True:
            implied: dict[tuple[int, int], set[int]] = defaultdict(set)
            for b, ends in enumerate(self.marks):
                for c in (end for end, mark in ends.items() if mark == CIRCLE):
                    for node, other, mark in (each for rule in rules for each in rule(b, c)):
                        if self.marks[node][other] == CIRCLE:
                            implied[node, other].add(mark)
            if not (agreed := {end: found.pop() for end, found in implied.items() if len(found) == 1}):
                return
            for (node, other), mark in agreed.items():
                self.marks[node][other] = mark

    def reopen_cycles(self, required: Collection[tuple[int, int]] = ()) -> None:
        """Turn back into circles the tails that no ancestral graph can have, but for those of `required` arrows.

        Tests that contradict each other can make a directed cycle, or a directed path that leads to a node with an
        arrowhead back at the path's start. Nothing tells which of its tails is wrong, so none is kept.
        """
        arrows = nx.DiGraph((a, b) for a, ends in enumerate(self.marks) for b in ends if self._is_parent(a, b))
        doubtful = set()
        for start in arrows:
            reached = nx.descendants(arrows, start)
            for end in reached.intersection(self.marks[start]):
                if self.marks[start][end] == ARROW:
                    between = reached & nx.ancestors(arrows, end)
                    doubtful |= set(arrows.subgraph({start, end, *between}).edges)
        for cause, effect in doubtful.difference(required):
            self.marks[cause][effect] = CIRCLE

    def matrix(self) -> np.ndarray:
        """`marks`, with 0 for no edge."""
        found = np.zeros((len(self.marks), len(self.marks)), int)
        for row, ends in zip(found, self.marks, strict=True):
            row[list(ends)] = list(ends.values())
        return found

    def _is_apart(self, a: int, b: int) -> bool:
        return a != b and b not in self.marks[a] and self._separating_set(a, b) is not None

    def _is_parent(self, a: int, b: int) -> bool:
        return self.marks[a].get(b) == TAIL and self.marks[b][a] == ARROW

    def _arrowheads(self, b: int, c: int) -> Iterator[_Mark]:
        """Rules 1 to 3. Like the others, they are for an edge with a circle at b."""
        marks, into = self.marks, [a for a, mark in self.marks[b].items() if mark == ARROW]
        if any(self._is_apart(a, c) for a in into):
            yield from ((b, c, TAIL), (c, b, ARROW))
        if any(marks[a].get(c) == ARROW and TAIL in (marks[c][a], marks[a][b]) for a in into):
            yield b, c, ARROW
        beside = [a for a in into if marks[c].get(a) == CIRCLE]
        if any(self._is_apart(a, d) and c in (self._separating_set(a, d) or ()) for a, d in combinations(beside, 2)):
            yield b, c, ARROW

    def _discriminated(self, b: int, c: int) -> Iterator[_Mark]:
        """Rule 4, by the shortest paths that discriminate b."""
        marks = self.marks
        for a in (a for a in marks[b] if marks[a][b] == ARROW and self._is_parent(a, c)):
            seen, layer = {a, b, c}, {a}
            while layer:
                steps = [(d, t) for t in layer for d, mark in marks[t].items() if mark == ARROW and d not in seen]
                if sets := [self._separating_set(d, c) or () for d, _ in steps if self._is_apart(d, c)]:
                    for given in sets:
                        yield from [(c, b, ARROW), *([(b, c, TAIL)] if b in given else [(b, c, ARROW), (b, a, ARROW)])]
                    break
                layer = {d for d, t in steps if marks[d][t] == ARROW and self._is_parent(d, c)}
                seen |= layer

    def _selection(self, b: int, c: int) -> Iterator[_Mark]:
        """Rules 5 to 7, which apply only if rows were selected, or tests erred."""
        marks = self.marks
        for a in (a for a in marks[b] if marks[a][b] == TAIL and a != c):
            if marks[b][a] == TAIL or (marks[b][a] == CIRCLE and self._is_apart(a, c)):
                yield b, c, TAIL

        def is_open(u: int, v: int) -> bool:
            return marks[u][v] == marks[v][u] == CIRCLE

        if is_open(b, c):
            firsts = [v for v in marks[b] if is_open(b, v) and self._is_apart(v, c)]
            if any(v == c and self._is_apart(u, b) for u, v in self._uncovered(b, firsts, is_open, c)):
                yield b, c, TAIL

    def _tails(self, a: int, c: int) -> Iterator[_Mark]:
        """Rules 8 to 10, which turn a o-> c into a --> c."""
        marks = self.marks
        if marks[c][a] != ARROW:
            return

        def may_lead(u: int, v: int) -> bool:
            return marks[u][v] != ARROW and marks[v][u] != TAIL

        firsts = [b for b in marks[a] if b != c and may_lead(a, b)]
        parents = {b for b in marks[c] if self._is_parent(b, c)}
        if any(marks[a][b] == TAIL for b in parents.intersection(firsts)):
            yield a, c, TAIL
            return
        reached = {b: {v for _, v in self._uncovered(a, [b], may_lead, c)} for b in firsts}
        if any(c in reached[b] and self._is_apart(b, c) for b in firsts) or any(
            reached[b] & parents and reached[d] & parents and len((reached[b] | reached[d]) & parents) > 1
            for b, d in combinations(firsts, 2)
            if self._is_apart(b, d)
        ):
            yield a, c, TAIL

    def _uncovered(
        self, start: int, firsts: Iterable[int], may_step: Callable[[int, int], bool], end: int
    ) -> set[tuple[int, int]]:
        """The steps of walks from `start` by one of `firsts`, with unshielded triples only. None passes `end`."""
        found = {(start, first) for first in firsts}
        pending = list(found)
        for u, v in pending:
            for w in self.marks[v] if v != end else ():
                if w != start and (v, w) not in found and may_step(v, w) and self._is_apart(u, w):
                    found.add((v, w))
                    pending.append((v, w))
        return found


def from_endpoints(names: Sequence[str], endpoints: np.ndarray, kind: str | None = None) -> Graph:
    """causal-learn's matrix, in which entry [i, j] is the end at i of the edge between i and j."""
    ends = {(i, j): (endpoints[i, j], endpoints[j, i]) for i, j in np.argwhere(endpoints)}
    edges = [(names[i], names[j], _MARKS[found]) for (i, j), found in ends.items() if found in _MARKS]
    return Graph(names, edges, kind=kind)
