"""This module runs PC's adjacency search on windows of a series, in the two stages of PCMCI+ (Runge, 2020).

With `size` variables, column `lag * size + variable` of a window holds that variable at that lag. So the first `size`
columns are the present, and the first end of every link lies in it.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import combinations

from causal_tasks.discovery.results.lagged_edges import LaggedArrow
from causal_tasks.graphs.algorithms.orientation import Orientation
from causal_tasks.independence.base import IndependenceTest, Link, Query, Separation, make_query
from causal_tasks.methods.constraint_based.directions import RANKING_DECIMALS
from causal_tasks.methods.constraint_based.soft_prior import SoftPriorEdges
from causal_tasks.priors.constraints import Arrow, Constraints
from causal_tasks.search.skeleton import make_link, separate_by_neighbours

# Sets of up to this many neighbours are compared to find the one that separates a lagged pair best.
_MAX_COMPARED_SET_SIZE = 2
# A test needs this many more rows than it has conditioning columns.
_MIN_SPARE_ROWS = 5


class _PastConditionedTest(IndependenceTest):
    """This test also conditions on the lagged parents of whichever ends of a query lie in the present.

    Args:
        test: The test on the windows.
        lagged_parents: The lagged parents of each column of the present.
        max_log_ps: Each link's largest log p-value so far, which this test keeps up to date.
    """

    def __init__(
        self, test: IndependenceTest, lagged_parents: Sequence[Collection[int]], max_log_ps: dict[Link, float]
    ) -> None:
        super().__init__(test.rows, test.columns)
        self._test = test
        self._lagged_parents = lagged_parents
        self._max_log_ps = max_log_ps
        self.batch_size = test.batch_size

    def add_past(self, x: int, y: int, given: Iterable[int]) -> Query:
        """Return the query with the lagged parents of its ends added to its conditioning set."""
        columns = set(given)
        for end in (x, y):
            if end < len(self._lagged_parents):
                columns.update(self._lagged_parents[end])
        return make_query(x, y, columns - {x, y})

    def log_p_values(self, queries: Sequence[Query], floor: float = -math.inf) -> list[float]:
        """Return the exact log p-value of each query given the past. The sets may differ in size."""
        full_queries = [self.add_past(x, y, given) for x, y, given in queries]
        batches: dict[int, list[Query]] = defaultdict(list)
        for x, y, given in full_queries:
            batches[len(given)].append((x, y, given))

        answers: dict[Query, float] = {}
        for size, batch in batches.items():
            if size + _MIN_SPARE_ROWS <= self.rows:
                answers.update(zip(batch, self._test.log_p_values(batch), strict=True))
            else:
                # With no rows to spare, nothing can be shown independent.
                answers.update(dict.fromkeys(batch, -math.inf))
        for (x, y, _), log_p in answers.items():
            self._max_log_ps[x, y] = max(log_p, self._max_log_ps.get((x, y), -math.inf))
        return [answers[full_query] for full_query in full_queries]


class LaggedSkeleton:
    """A `LaggedSkeleton` holds the links between a window's columns that survive the tests.

    The first stage finds a superset of each variable's lagged parents. The second tests every link given those parents
    and subsets of its neighbours in the present.

    The constraints and the prior speak of the summary graph. A forbidden edge is absent at every lag. A required or
    protected edge keeps at least the lag that the tests came least near to removing.

    Args:
        test: The test on the windows.
        constraints: The required and forbidden edges between the variables.
        soft_edges: The edges that a prior states, protects and removes.
        alpha: The p-value above which a link is removed.
        max_depth: The largest conditioning set that either stage chooses, or None for no limit.

    Attributes:
        links: The links that survive.
        separations: The separating sets of the pairs that the second stage found to be independent.
    """

    def __init__(
        self,
        test: IndependenceTest,
        constraints: Constraints,
        soft_edges: SoftPriorEdges,
        *,
        alpha: float,
        max_depth: int | None,
    ) -> None:
        self._size = len(constraints.names)
        self._columns = test.columns
        self._constraints = constraints
        self._stated = soft_edges.stated
        self._protected = soft_edges.protected.union(constraints.required_arrows)
        self._removed = soft_edges.removed | constraints.forbidden_links
        self._alpha = alpha
        self._max_depth = test.columns if max_depth is None else max_depth
        self._max_log_ps: dict[Link, float] = {}

        lagged_parents = [self._find_lagged_parents(test, effect) for effect in range(self._size)]
        self._test = _PastConditionedTest(test, lagged_parents, self._max_log_ps)
        self.links = {(effect, parent) for effect, parents in enumerate(lagged_parents) for parent in parents}
        self.links |= set(combinations(range(self._size), 2)) - self._removed
        self.separations: dict[Link, Separation] = {}
        self._remove_independent_links()
        self._restore_protected_edges()
        self._separate_lagged_triples()

    def make_orientation(self) -> Orientation:
        """Return the skeleton with its lagged links directed forwards in time."""
        orientation = Orientation(self._columns, self.links)
        for now, earlier in sorted(self._list_lagged_links()):
            orientation.direct(earlier, now)
        return orientation

    def select_contemporaneous_directions(self) -> tuple[Constraints, list[Arrow]]:
        """Return the constraints and the stated directions that apply to the links within one step.

        A required edge that has a lagged link needs no link within a step. So there it is only stated, ahead of the
        prior's own edges, and not even that if its reverse is required or protected too.
        """
        required = []
        stated = []
        for cause, effect in self._constraints.required_arrows:
            if self.links.isdisjoint(self._list_possible_links(cause, effect, min_lag=1)):
                required.append((cause, effect))
            elif (effect, cause) not in self._protected:
                stated.append((cause, effect))
        return self._constraints.replace_required(required), [*stated, *self._stated]

    def is_required(self, pair: Link) -> bool:
        """Return whether the link may be the one that carries a required edge."""
        now, other = pair
        required = self._constraints.required
        if other < self._size and required[now, other]:
            return True
        return bool(required[other % self._size, now])

    def find_lost_required_edges(self, arrows: Iterable[LaggedArrow]) -> list[LaggedArrow]:
        """Return the required edges that a cycle within one step left out of `arrows`, each at its strongest lag."""
        lost = set(self._constraints.required_arrows).difference((cause, effect) for cause, effect, _ in arrows)
        restored = []
        for cause, effect in lost:
            _, earlier = self._choose_strongest(self._list_possible_links(cause, effect, min_lag=1))
            restored.append((cause, effect, earlier // self._size))
        return restored

    def _find_lagged_parents(self, test: IndependenceTest, effect: int) -> list[int]:
        """Return a superset of the effect's lagged parents, the strongest first.

        Each candidate is tested given the strongest other candidates, of which each round takes one more.
        """
        max_log_ps = self._max_log_ps
        past = range(self._size, test.columns)
        candidates = [column for column in past if self._is_allowed(column % self._size, effect)]
        for depth in range(min(self._max_depth, test.rows - _MIN_SPARE_ROWS) + 1):
            if len(candidates) <= depth:
                break
            queries = []
            for candidate in candidates:
                others = [column for column in candidates if column != candidate]
                queries.append(make_query(effect, candidate, others[:depth]))
            for candidate, log_p in zip(candidates, test.log_p_values(queries), strict=True):
                max_log_ps[effect, candidate] = max(log_p, max_log_ps.get((effect, candidate), -math.inf))
            candidates = [column for column in candidates if max_log_ps[effect, column] <= math.log(self._alpha)]
            candidates.sort(key=lambda column: (round(max_log_ps[effect, column], RANKING_DECIMALS), column))
        return candidates

    def _remove_independent_links(self) -> None:
        """Remove each link that the past and some subset of its ends' neighbours in the present separate."""
        for depth in range(self._max_depth + 1):
            neighbours = self._find_present_neighbours()
            if all(len(adjacent) < depth for adjacent in neighbours):
                break
            self._remove(separate_by_neighbours(self._test, self._alpha, self.links, neighbours, depth))

    def _restore_protected_edges(self) -> None:
        """Give its strongest link back to each required or protected edge that has lost them all."""
        for cause, effect in sorted(self._protected):
            # A link within one step cannot carry both directions.
            min_lag = 1 if (effect, cause) in self._protected else 0
            choices = self._list_possible_links(cause, effect, min_lag=min_lag)
            if self.links.isdisjoint(choices):
                self.links.add(self._choose_strongest(choices))

    def _separate_lagged_triples(self) -> None:
        """Find the best separating set for the ends of each triple `earlier --> middle --- end`.

        That set tells whether the middle is a collider.
        """
        neighbours = self._find_present_neighbours()
        pairs = {(end, earlier) for middle, earlier in self._list_lagged_links() for end in neighbours[middle]}
        sizes = range(min(_MAX_COMPARED_SET_SIZE, self._max_depth) + 1)
        for end, earlier in sorted(pairs - self.links):
            subsets = [subset for size in sizes for subset in combinations(sorted(neighbours[end]), size)]
            log_ps = self._test.log_p_values([(end, earlier, subset) for subset in subsets])
            log_p, given = max(zip(log_ps, subsets, strict=True))
            if log_p > math.log(self._alpha):
                self._remove({(end, earlier): Separation(given, log_p)})

    def _remove(self, separations: dict[Link, Separation]) -> None:
        """Remove the separated links, and record their separating sets with the past that was also conditioned on."""
        self.links.difference_update(separations)
        for (x, y), separation in separations.items():
            _, _, given = self._test.add_past(x, y, separation.given)
            self.separations[x, y] = Separation(given, separation.log_p)

    def _is_allowed(self, cause: int, effect: int) -> bool:
        return not self._constraints.forbidden[cause, effect] and make_link(cause, effect) not in self._removed

    def _list_lagged_links(self) -> list[Link]:
        return [(now, other) for now, other in self.links if other >= self._size]

    def _list_possible_links(self, cause: int, effect: int, *, min_lag: int) -> list[Link]:
        """Return the links that could carry an edge of the summary graph, one for each lag from `min_lag` on."""
        columns = range(min_lag * self._size + cause, self._columns, self._size)
        return [make_link(effect, column) for column in columns]

    def _choose_strongest(self, links: Iterable[Link]) -> Link:
        """Return the link that the tests came least near to removing."""
        return min(links, key=lambda pair: self._max_log_ps.get(pair, 0))

    def _find_present_neighbours(self) -> list[set[int]]:
        """Return each column's neighbours within the present. A lagged column has none."""
        neighbours: list[set[int]] = [set() for _ in range(self._columns)]
        for a, b in self.links:
            if b < self._size:
                neighbours[a].add(b)
                neighbours[b].add(a)
        return neighbours
