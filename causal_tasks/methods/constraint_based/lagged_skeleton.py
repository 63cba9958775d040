"""PC's adjacency search on windows of a series, in the two stages of PCMCI+ (Runge, 2020)."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import chain, combinations, count

from causal_tasks.discovery.results.lagged_edges import LaggedArrow
from causal_tasks.graphs.algorithms.orientation import Orientation
from causal_tasks.independence.base import IndependenceTest, Link, Query, Separation, query
from causal_tasks.methods.constraint_based.knowledge import Arrow, Knowledge
from causal_tasks.search.skeleton import link, separate

_LARGEST_COMPARED = 2


class _GivenThePast(IndependenceTest):
    """Conditions also on the lagged parents of whichever ends lie in the present. `highest` has each link's p."""

    def __init__(self, test: IndependenceTest, parents: Sequence[Collection[int]], highest: dict[Link, float]) -> None:
        super().__init__(test.rows, test.columns)
        self._test, self._parents, self._highest, self.batch_size = test, parents, highest, test.batch_size

    def widened(self, x: int, y: int, given: Iterable[int]) -> Query:
        past = (parent for end in (x, y) if end < len(self._parents) for parent in self._parents[end])
        return query(x, y, {*given, *past} - {x, y})

    def log_p_values(self, queries: Sequence[Query], floor: float = -math.inf) -> list[float]:
        widened, by_size = [self.widened(*asked) for asked in queries], defaultdict(list)
        for asked in widened:
            by_size[len(asked[2])].append(asked)
        answers: dict[Query, float] = {}
        for size, alike in by_size.items():
            # With no rows to spare, nothing can be shown independent.
            found = self._test.log_p_values(alike) if size + 4 < self.rows else [-math.inf] * len(alike)
            answers |= dict(zip(alike, found, strict=True))
        for (x, y, _), log_p in answers.items():
            self._highest[x, y] = max(log_p, self._highest.get((x, y), -math.inf))
        return [answers[asked] for asked in widened]


class LaggedSkeleton:
    """`links` join the window's columns, of which the first `size` are the present.

    The knowledge speaks of the summary graph: a forbidden edge is absent at every lag, and a protected one keeps the
    lag that the tests came least near to removing.
    """

    def __init__(
        self, test: IndependenceTest, size: int, alpha: float, max_depth: int | None, knowledge: Knowledge
    ) -> None:
        self._size, self._columns, self._knowledge, self._highest = size, test.columns, knowledge, dict[Link, float]()
        self._alpha, self._deepest = alpha, test.columns if max_depth is None else max_depth
        self._parents = [self._lagged_parents(test, effect) for effect in range(size)]
        self._test = _GivenThePast(test, self._parents, self._highest)
        self.links = {(effect, column) for effect, found in enumerate(self._parents) for column in found}
        self.links |= set(combinations(range(size), 2)) - knowledge.removed
        self.separations: dict[Link, Separation] = {}
        for depth in count():
            neighbours = self._neighbours()
            if depth > self._deepest or all(len(each) < depth for each in neighbours):
                break
            self._remove(separate(self._test, alpha, self.links, neighbours, depth))
        for cause, effect in sorted(knowledge.claimed):
            if self.links.isdisjoint(
                choices := self._links_of(cause, effect, (effect, cause) not in knowledge.claimed)
            ):
                self.links.add(min(choices, key=lambda pair: self._highest.get(pair, 0)))
        self._separate_from_the_past()

    def orientation(self) -> Orientation:
        """With the lagged links directed forwards in time."""
        orientation = Orientation(self._columns, self.links)
        for now, earlier in sorted(pair for pair in self.links if pair[1] >= self._size):
            orientation.direct(earlier, now)
        return orientation

    def within_a_step(self) -> Knowledge:
        """The knowledge that directs links within a step. A required edge that has a lag needs no such link."""
        knowledge = self._knowledge
        required = [arrow for arrow in knowledge.required if self.links.isdisjoint(self._links_of(*arrow, False))]
        others = [
            arrow for arrow in knowledge.required if arrow not in required and arrow[::-1] not in knowledge.claimed
        ]
        return replace(knowledge, required=required, stated=[*others, *knowledge.stated])

    def is_required(self, pair: Link) -> bool:
        """Whether the link may be the one that a required edge has."""
        now, other = pair
        return (other % self._size, now) in self._knowledge.required or pair in self._knowledge.required

    def lost_to(self, arrows: Iterable[LaggedArrow]) -> list[LaggedArrow]:
        """Required edges that a cycle within one step left out of `arrows`, each at its best lag."""
        lost = set(self._knowledge.required).difference(arrow[:2] for arrow in arrows)
        best = (min(self._links_of(*arrow, False), key=lambda pair: self._highest.get(pair, 0)) for arrow in lost)
        return [(earlier % self._size, now, earlier // self._size) for now, earlier in best]

    def _links_of(self, cause: int, effect: int, within_a_step: bool) -> list[Link]:
        columns = range(cause + self._size * (not within_a_step), self._columns, self._size)
        return [link(effect, column) for column in columns]

    def _is_allowed(self, arrow: Arrow) -> bool:
        return arrow not in self._knowledge.forbidden and link(*arrow) not in self._knowledge.removed

    def _lagged_parents(self, test: IndependenceTest, effect: int) -> list[int]:
        """A superset of them: each candidate is tested given the strongest others, one more in each round."""
        found = [each for each in range(self._size, test.columns) if self._is_allowed((each % self._size, effect))]
        for depth in range(min(self._deepest, test.rows - 5) + 1):
            if len(found) <= depth:
                break
            queries = [query(effect, each, [other for other in found if other != each][:depth]) for each in found]
            for each, log_p in zip(found, test.log_p_values(queries), strict=True):
                self._highest[effect, each] = max(log_p, self._highest.get((effect, each), -math.inf))
            kept = (each for each in found if self._highest[effect, each] <= math.log(self._alpha))
            found = sorted(kept, key=lambda each: (round(self._highest[effect, each], 9), each))
        return found

    def _neighbours(self) -> list[set[int]]:
        """Within the present; an earlier column has none."""
        neighbours: list[set[int]] = [set() for _ in range(self._columns)]
        for a, b in (pair for pair in self.links if pair[1] < self._size):
            neighbours[a].add(b)
            neighbours[b].add(a)
        return neighbours

    def _remove(self, found: dict[Link, Separation]) -> None:
        self.links.difference_update(found)
        self.separations |= {
            pair: Separation(self._test.widened(*pair, each.given)[2], each.log_p) for pair, each in found.items()
        }

    def _separate_from_the_past(self) -> None:
        """For a lagged parent of a neighbour, the set that separates best tells whether that neighbour collides."""
        neighbours, lagged = self._neighbours(), [pair for pair in self.links if pair[1] >= self._size]
        pairs = {(end, earlier) for middle, earlier in lagged for end in neighbours[middle]} - self.links
        for end, earlier in sorted(pairs):
            sizes = range(min(_LARGEST_COMPARED, self._deepest) + 1)
            sets = list(chain.from_iterable(combinations(sorted(neighbours[end]), size) for size in sizes))
            log_p, given = max(zip(self._test.log_p_values([(end, earlier, each) for each in sets]), sets, strict=True))
            if log_p > math.log(self._alpha):
                self._remove({(end, earlier): Separation(given, log_p)})
