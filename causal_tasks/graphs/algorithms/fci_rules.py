"""This module marks the ends of a skeleton's edges by the rules of FCI (Zhang, 2008).

In the comments, `*` stands for an end with any mark.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import combinations

import networkx as nx
import numpy as np

from causal_tasks.graphs.graph import BIDIRECTED, DIRECTED, OPEN, PARTLY_DIRECTED, UNDIRECTED, Graph

# These are causal-learn's codes for the ends of an edge.
TAIL = -1
ARROW = 1
CIRCLE = 2
# The keys are the ends at the source and at the target. Tail-circle has no mark of its own, so it gets the weaker o-o.
_MARKS = {
    (TAIL, ARROW): DIRECTED,
    (TAIL, TAIL): UNDIRECTED,
    (ARROW, ARROW): BIDIRECTED,
    (CIRCLE, ARROW): PARTLY_DIRECTED,
    (CIRCLE, CIRCLE): OPEN,
    (TAIL, CIRCLE): OPEN,
}
# An implication is a node, its neighbour, and the mark that their edge should have at the node.
_Implication = tuple[int, int, int]


class PagOrientation:
    """A `PagOrientation` holds the marks of a skeleton's edges while FCI orients them.

    `marks[a][b]` is the end at a of the edge between a and b. Every end starts as a circle, and the rules change only
    circles.

    Args:
        size: The number of nodes, which are numbered from 0.
        links: The edges of the skeleton.
        separating_set: A function that returns the separating set of two nodes that are not adjacent, or None if none
            is known. A triple whose ends have none is taken neither for a collider nor for a non-collider.
    """

    def __init__(
        self, size: int, links: Iterable[tuple[int, int]], separating_set: Callable[[int, int], Collection[int] | None]
    ) -> None:
        self.marks: list[dict[int, int]] = [{} for _ in range(size)]
        for a, b in sorted(links):
            self.marks[a][b] = CIRCLE
            self.marks[b][a] = CIRCLE
        self._separating_set = separating_set

    def mark_colliders(self) -> None:
        """Apply rule 0: an unshielded triple is a collider if its middle is not in the separating set of its ends.

        A tail that is at the middle already rules the collider out.
        """
        for middle, ends in enumerate(self.marks):
            candidates = [neighbour for neighbour, mark in ends.items() if mark != TAIL]
            for a, b in combinations(candidates, 2):
                if self._is_separated(a, b) and not self._is_in_separating_set(middle, a, b):
                    ends[a] = ARROW
                    ends[b] = ARROW

    def propagate(self) -> None:
        """Apply rules 1 to 10 until none changes a mark.

        All rules of a round read the same marks, so the order of the nodes cannot matter. A circle stays if a round
        implies both a tail and an arrowhead for it.
        """
        while new_marks := self._find_implied_marks():
            for (node, neighbour), mark in new_marks.items():
                self.marks[node][neighbour] = mark

    def reopen_cycles(self, required: Collection[tuple[int, int]] = ()) -> None:
        """Turn back into circles the tails that no ancestral graph can have, except those of `required` arrows.

        Tests that contradict each other can make a directed cycle, or a directed path that leads to a node with an
        arrowhead back at the path's start. Nothing tells which of its tails is wrong, so none is kept.
        """
        arrows = nx.DiGraph((a, b) for a, ends in enumerate(self.marks) for b in ends if self._is_parent(a, b))
        doubtful_arrows = set()
        for start in arrows:
            descendants = nx.descendants(arrows, start)
            for end in descendants.intersection(self.marks[start]):
                if self.marks[start][end] == ARROW:
                    between = descendants & nx.ancestors(arrows, end)
                    doubtful_arrows |= set(arrows.subgraph({start, end, *between}).edges)
        for cause, effect in doubtful_arrows.difference(required):
            self.marks[cause][effect] = CIRCLE

    def to_endpoint_matrix(self) -> np.ndarray:
        """Return the matrix whose entry [a, b] is the end at a of the edge between a and b, or 0 for no edge."""
        endpoints = np.zeros((len(self.marks), len(self.marks)), int)
        for row, ends in zip(endpoints, self.marks, strict=True):
            row[list(ends)] = list(ends.values())
        return endpoints

    def _is_separated(self, a: int, b: int) -> bool:
        """Return whether two nodes are distinct, are not adjacent, and have a known separating set."""
        return a != b and b not in self.marks[a] and self._separating_set(a, b) is not None

    def _is_in_separating_set(self, node: int, a: int, b: int) -> bool:
        return node in (self._separating_set(a, b) or ())

    def _is_parent(self, a: int, b: int) -> bool:
        return self.marks[a].get(b) == TAIL and self.marks[b][a] == ARROW

    def _is_circle_edge(self, a: int, b: int) -> bool:
        return self.marks[a][b] == self.marks[b][a] == CIRCLE

    def _is_potentially_directed(self, a: int, b: int) -> bool:
        return self.marks[a][b] != ARROW and self.marks[b][a] != TAIL

    def _find_implied_marks(self) -> dict[tuple[int, int], int]:
        """Run one round of the rules, and return the new mark of each circle on which they agree."""
        implied: dict[tuple[int, int], set[int]] = defaultdict(set)
        for b, ends in enumerate(self.marks):
            for c, end in ends.items():
                if end != CIRCLE:
                    continue
                for node, neighbour, mark in self._apply_rules(b, c):
                    if self.marks[node][neighbour] == CIRCLE:
                        implied[node, neighbour].add(mark)
        return {circle: marks.pop() for circle, marks in implied.items() if len(marks) == 1}

    def _apply_rules(self, b: int, c: int) -> Iterator[_Implication]:
        """Yield the marks that the rules imply, starting from an edge b o-* c."""
        yield from self._apply_arrowhead_rules(b, c)
        yield from self._apply_discriminating_path_rule(b, c)
        yield from self._apply_selection_rules(b, c)
        yield from self._apply_tail_rules(b, c)

    def _apply_arrowhead_rules(self, b: int, c: int) -> Iterator[_Implication]:
        """Apply rules 1 to 3 to an edge b o-* c."""
        marks = self.marks
        into_b = [a for a, mark in marks[b].items() if mark == ARROW]
        # Rule 1: a *-> b o-* c, with a and c separated, gives b --> c.
        if any(self._is_separated(a, c) for a in into_b):
            yield b, c, TAIL
            yield c, b, ARROW
        # Rule 2: c --> a *-> b, or c *-> a --> b, gives c *-> b.
        if any(marks[a].get(c) == ARROW and TAIL in (marks[c][a], marks[a][b]) for a in into_b):
            yield b, c, ARROW
        # Rule 3: a *-> b <-* d, where a *-o c o-* d is a non-collider, gives c *-> b.
        beside_c = [a for a in into_b if marks[c].get(a) == CIRCLE]
        if any(self._is_separated(a, d) and self._is_in_separating_set(c, a, d) for a, d in combinations(beside_c, 2)):
            yield b, c, ARROW

    def _apply_discriminating_path_rule(self, b: int, c: int) -> Iterator[_Implication]:
        """Apply rule 4 to an edge b o-* c, by the shortest paths d, ..., a, b, c that discriminate b."""
        for a in self.marks[b]:
            if self.marks[a][b] != ARROW or not self._is_parent(a, c):
                continue
            for d in self._find_discriminating_starts(a, b, c):
                yield c, b, ARROW
                if self._is_in_separating_set(b, d, c):
                    yield b, c, TAIL
                else:
                    yield b, c, ARROW
                    yield b, a, ARROW

    def _find_discriminating_starts(self, a: int, b: int, c: int) -> list[int]:
        """Return the first nodes of the shortest discriminating paths that end in a, b, c.

        The search goes back from a, breadth first, through colliders that are parents of c.
        """
        marks = self.marks
        seen = {a, b, c}
        layer = {a}
        while layer:
            steps = [(d, node) for node in layer for d, mark in marks[node].items() if mark == ARROW and d not in seen]
            if starts := [d for d, _ in steps if self._is_separated(d, c)]:
                return starts
            layer = {d for d, node in steps if marks[d][node] == ARROW and self._is_parent(d, c)}
            seen |= layer
        return []

    def _apply_selection_rules(self, b: int, c: int) -> Iterator[_Implication]:
        """Apply rules 5 to 7 to an edge b o-* c. They hold only if rows were selected, or tests erred."""
        marks = self.marks
        # Rules 6 and 7: a --- b, or a --o b with a and c separated, gives b --* c.
        for a in marks[b]:
            if a == c or marks[a][b] != TAIL:
                continue
            if marks[b][a] == TAIL or (marks[b][a] == CIRCLE and self._is_separated(a, c)):
                yield b, c, TAIL
        # Rule 5: b o-o c gets a tail if it closes an uncovered path of circle edges.
        if self._is_circle_edge(b, c):
            first_nodes = [node for node in marks[b] if self._is_circle_edge(b, node) and self._is_separated(node, c)]
            steps = self._find_uncovered_steps(b, first_nodes, self._is_circle_edge, end=c)
            if any(node == c and self._is_separated(previous, b) for previous, node in steps):
                yield b, c, TAIL

    def _apply_tail_rules(self, a: int, c: int) -> Iterator[_Implication]:
        """Apply rules 8 to 10, which turn a o-> c into a --> c."""
        if self.marks[c][a] == ARROW and self._is_tail_implied(a, c):
            yield a, c, TAIL

    def _is_tail_implied(self, a: int, c: int) -> bool:
        marks = self.marks
        first_nodes = [b for b in marks[a] if b != c and self._is_potentially_directed(a, b)]
        parents = {b for b in marks[c] if self._is_parent(b, c)}
        # Rule 8: a --> b --> c, or a --o b --> c.
        if any(marks[a][b] == TAIL for b in parents.intersection(first_nodes)):
            return True
        reached = {}
        for b in first_nodes:
            steps = self._find_uncovered_steps(a, [b], self._is_potentially_directed, end=c)
            reached[b] = {node for _, node in steps}
        # Rule 9: an uncovered, potentially directed path a, b, ..., c, with b and c separated.
        if any(c in reached[b] and self._is_separated(b, c) for b in first_nodes):
            return True
        # Rule 10: two such paths from a, whose first nodes are separated, lead to two different parents of c.
        for b, d in combinations(first_nodes, 2):
            if self._is_separated(b, d):
                parents_via_b = reached[b] & parents
                parents_via_d = reached[d] & parents
                if parents_via_b and parents_via_d and len(parents_via_b | parents_via_d) > 1:
                    return True
        return False

    def _find_uncovered_steps(
        self, start: int, first_nodes: Iterable[int], may_step: Callable[[int, int], bool], end: int
    ) -> set[tuple[int, int]]:
        """Return the steps of the uncovered walks from `start`, which are those whose triples are all unshielded.

        A walk goes first to one of `first_nodes`, takes only steps that `may_step` allows, and stops at `end`.
        """
        steps = {(start, node) for node in first_nodes}
        queue = list(steps)
        for previous, node in queue:
            if node == end:
                continue
            for following in self.marks[node]:
                if following == start or (node, following) in steps:
                    continue
                if may_step(node, following) and self._is_separated(previous, following):
                    steps.add((node, following))
                    queue.append((node, following))
        return steps


def convert_endpoint_matrix(names: Sequence[str], endpoints: np.ndarray, kind: str | None = None) -> Graph:
    """Return the graph of causal-learn's matrix, whose entry [i, j] is the end at i of the edge between i and j."""
    edges = []
    for i, j in np.argwhere(endpoints):
        if mark := _MARKS.get((endpoints[i, j], endpoints[j, i])):
            edges.append((names[i], names[j], mark))
    return Graph(names, edges, kind=kind)
