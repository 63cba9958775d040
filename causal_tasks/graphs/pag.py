"""The partial ancestral graph of a DAG with hidden nodes, by Zhang's (2008) rules without selection."""

from collections.abc import Collection, Iterator
from functools import lru_cache
from itertools import combinations, permutations

import networkx as nx

from causal_tasks.graphs.graph import Graph, edge_between
from causal_tasks.graphs.separation import representative, separators

_TAIL, _ARROW, _CIRCLE = "-", ">", "o"


@lru_cache(256)
def pag(dag: Graph, hidden: Collection[str]) -> Graph:
    """All that independences among the other nodes can tell of it."""
    whole, nodes = representative(dag), [node for node in dag.nodes if node not in hidden]
    apart, ancestors = separators(whole, nodes), {node: nx.ancestors(whole, node) for node in nodes}
    rules = _Rules(nodes, [pair for pair in combinations(nodes, 2) if pair not in apart], ancestors)
    drawn = ((a, b, f"{rules.at[b, a].replace('>', '<')}-{rules.at[a, b]}") for a, b in rules.at if a < b)
    return Graph(nodes, [edge_between(*edge) for edge in drawn])


class _Rules:
    """`at[a, b]` is the mark at b. The truth is known, so a rule need only say which marks are identified."""

    def __init__(self, nodes: list[str], pairs: list[tuple[str, str]], ancestors: dict[str, set[str]]) -> None:
        self.at = {ends: _CIRCLE for pair in pairs for ends in (pair, pair[::-1])}
        self._near = {a: [b for b in nodes if (a, b) in self.at] for a in nodes}
        self._true = {(a, b): _TAIL if b in ancestors[a] else _ARROW for a, b in self.at}
        for b in nodes:
            for a, c in permutations(self._near[b], 2):
                if (a, c) not in self.at and self._true[a, b] == self._true[c, b] == _ARROW:
                    self.at[a, b] = _ARROW
        while found := [ends for ends, mark in self.at.items() if mark == _CIRCLE and self._is_identified(*ends)]:
            self.at |= {ends: self._true[ends] for ends in found}
            # Without selection, a tail has an arrowhead opposite.
            self.at |= {(b, a): _ARROW for a, b in found if self.at[a, b] == _TAIL}

    def _is_edge(self, a: str, b: str) -> bool:
        return self.at.get((a, b)) == _ARROW and self.at[b, a] == _TAIL

    def _is_identified(self, c: str, b: str) -> bool:
        """Whether a rule decides the circle at b, on its edge with c."""
        at, others = self.at, [a for a in self._near[b] if a != c]
        into, shared = [a for a in others if at[a, b] == _ARROW], [a for a in others if (a, c) in at]
        return (
            any((a, c) not in at for a in into)
            or any(at[c, a] == _ARROW == at[a, b] and (self._is_edge(c, a) or self._is_edge(a, b)) for a in shared)
            or any(
                (a, d) not in at and at[a, c] == at[d, c] == _CIRCLE
                for a, d in combinations(set(into) & set(shared), 2)
            )
            or self._is_discriminated(b, c)
            or (at[b, c] == _ARROW and self._must_be_a_cause(b, c))
        )

    def _is_discriminated(self, b: str, c: str) -> bool:
        """Rule 4: colliders that are parents of c lead back from b to a node that is not adjacent to c."""
        waiting = [a for a in self._near[b] if self.at[b, a] == _ARROW and self._is_edge(a, c)]
        seen = {b, c, *waiting}
        while waiting:
            for node in self._near[collider := waiting.pop()]:
                if node not in seen and self.at[node, collider] == _ARROW:
                    if (node, c) not in self.at:
                        return True
                    if self.at[collider, node] == _ARROW and self._is_edge(node, c):
                        seen.add(node)
                        waiting.append(node)
        return False

    def _must_be_a_cause(self, a: str, c: str) -> bool:
        """Rules 8 to 10, for a o-> c."""
        if any(self._is_edge(a, b) and self._is_edge(b, c) for b in self._near[a]):
            return True
        reached = {
            first: set(self._uncovered(a, first)) for first in self._near[a] if first != c and self._may_lead(a, first)
        }
        if any(c in found and (first, c) not in self.at for first, found in reached.items()):
            return True
        parents = {first: {node for node in found if self._is_edge(node, c)} for first, found in reached.items()}
        return any(
            (one, other) not in self.at and parents[one] and parents[other] and len(parents[one] | parents[other]) > 1
            for one, other in combinations(parents, 2)
        )

    def _may_lead(self, a: str, b: str) -> bool:
        return self.at[b, a] != _ARROW and self.at[a, b] != _TAIL

    def _uncovered(self, start: str, first: str) -> Iterator[str]:
        """The nodes on uncovered, possibly directed paths that begin with that edge."""
        seen, waiting = {(start, first)}, [(start, first)]
        while waiting:
            before, node = waiting.pop()
            yield node
            for step in ((node, after) for after in self._near[node] if after not in (before, start)):
                if step not in seen and (before, step[1]) not in self.at and self._may_lead(*step):
                    seen.add(step)
                    waiting.append(step)
