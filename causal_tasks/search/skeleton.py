"""This module holds the adjacency search of PC-stable (Colombo and Maathuis, 2014).

A link is an undirected edge, written as two column numbers with the lower first. The depth of a test is the size of
its conditioning set.
"""

import heapq
import math
from collections import ChainMap
from collections.abc import Collection, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, combinations, count, groupby, islice
from operator import itemgetter
from typing import Any

import numpy as np

from causal_tasks.graphs.algorithms.orientation import Orientation
from causal_tasks.independence.base import Candidates, IndependenceTest, Link, Query, Separation
from causal_tasks.runtime.progress import track


@dataclass(frozen=True)
class Skeleton:
    """A `Skeleton` holds the links that survive the tests, and the separating set of each pair that a test removed."""

    links: set[Link]
    separations: ChainMap[Link, Separation]


class _MarginalSeparations(Mapping[Link, Separation]):
    """This mapping holds the pairs that the empty set separates, as a matrix of log p-values.

    On a wide table, an object for each pair would cost more than the search.
    """

    def __init__(self, log_p_matrix: np.ndarray, log_alpha: float) -> None:
        self._log_p_matrix = log_p_matrix
        self.is_separated = log_p_matrix > log_alpha

    def __getitem__(self, pair: Link) -> Separation:
        if not self.is_separated[pair]:
            raise KeyError(pair)
        return Separation((), float(self._log_p_matrix[pair]))

    def __contains__(self, pair: Any) -> bool:
        return bool(self.is_separated[pair])

    def __iter__(self) -> Iterator[Link]:
        return _iterate_links(self.is_separated)

    def __len__(self) -> int:
        return int(self.is_separated.sum())


class _Separations(ChainMap[Link, Separation]):
    """This chain has quicker look-ups than its base, since directing a skeleton asks about every triple."""

    def __contains__(self, pair: object) -> bool:
        return self.get(pair) is not None

    def get(self, pair: Any, default: Any = None) -> Any:
        """Return the pair's separation, or the default if it has none."""
        for mapping in self.maps:
            if pair in mapping:
                return mapping[pair]
        return default


def make_link(a: int, b: int) -> Link:
    """Return the link between two columns, which has the lower number first."""
    return (a, b) if a < b else (b, a)


def find_skeleton(
    test: IndependenceTest,
    alpha: float,
    max_depth: int | None = None,
    protected: Collection[Link] = (),
    removed: Collection[Link] = (),
    union: bool = False,
) -> Skeleton:
    """Start from the complete graph, and remove each link that some set of either end's neighbours separates.

    The neighbours are fixed at the start of each depth, so the links do not depend on the order of the columns.

    Args:
        test: The independence test.
        alpha: The p-value above which a link is removed.
        max_depth: The largest conditioning set to test, or None for no limit.
        protected: The links that stay without a test.
        removed: The links that go without a test.
        union: Whether to record the union of a pair's separating sets, as `separate_among` explains.
    """
    is_linked = np.triu(~_build_link_matrix(removed, test.columns), 1)
    is_protected = _build_link_matrix(protected, test.columns)
    separations = _Separations()
    first_depth = 0
    marginal = _separate_marginally(test, alpha, is_linked & ~is_protected)
    if marginal is not None:
        separations.maps.append(marginal)  # type: ignore[arg-type]
        is_linked &= ~marginal.is_separated
        first_depth = 1

    depths = count(first_depth) if max_depth is None else range(first_depth, max_depth + 1)
    for depth in depths:
        is_adjacent = is_linked | is_linked.T
        is_tested = is_linked & ~is_protected
        has_tested_link = is_tested.any(axis=0) | is_tested.any(axis=1)
        if not (is_adjacent.sum(axis=1)[has_tested_link] > depth).any():
            break
        new_separations = _separate_at_depth(test, alpha, is_adjacent, is_tested, depth, union)
        is_linked &= ~_build_link_matrix(new_separations, test.columns)
        separations.maps[0].update(new_separations)
    return Skeleton(set(_iterate_links(is_linked)), separations)


def _separate_at_depth(
    test: IndependenceTest, alpha: float, is_adjacent: np.ndarray, is_tested: np.ndarray, depth: int, union: bool
) -> dict[Link, Separation]:
    """Do what `separate_by_neighbours` does for pairs and neighbours that matrices mark, at once if the test can."""
    if not union and (searched := test.search_neighbours(is_adjacent, is_tested, depth, math.log(alpha))):
        return searched.separations
    neighbours = [set(np.flatnonzero(row).tolist()) for row in is_adjacent]
    return separate_by_neighbours(test, alpha, list(_iterate_links(is_tested)), neighbours, depth, union)


def separate_removed(
    test: IndependenceTest, alpha: float, max_depth: int | None, skeleton: Orientation, removed: Collection[Link]
) -> dict[Link, Separation]:
    """Return separating sets for the pairs that were removed without a test and that end an unshielded triple.

    The direction of such a triple depends on that set. A pair for which no set is found is left out.

    Args:
        test: The independence test.
        alpha: The p-value above which a set separates a pair.
        max_depth: The largest conditioning set to test, or None for no limit.
        skeleton: The graph whose neighbours are conditioned on.
        removed: The links that were removed without a test.
    """
    if not removed:
        return {}
    pairs = {(a, b) for a, _, b in skeleton.find_unshielded_triples() if (a, b) in removed}
    if not pairs:
        return {}
    if max_depth is None:
        max_depth = max(map(len, skeleton.neighbours))
    separations: dict[Link, Separation] = {}
    for depth in range(min(max_depth, test.columns) + 1):
        separations |= separate_by_neighbours(test, alpha, pairs.difference(separations), skeleton.neighbours, depth)
    return separations


def separate_by_neighbours(
    test: IndependenceTest,
    alpha: float,
    pairs: Collection[Link],
    neighbours: Sequence[set[int]],
    depth: int,
    union: bool = False,
) -> dict[Link, Separation]:
    """Return a separating set of `depth` neighbours of either end, for each pair that has one.

    `neighbours` holds a set for each column. `separate_among` explains the other arguments.
    """
    if depth == 0:
        return separate_among(test, alpha, [Candidates((), pairs)], 0, union)
    pairs_by_node: list[list[Link]] = [[] for _ in neighbours]
    for pair in pairs:
        pairs_by_node[pair[0]].append(pair)
        pairs_by_node[pair[1]].append(pair)
    candidates = [
        Candidates(sorted(node_neighbours), node_pairs)
        for node_neighbours, node_pairs in zip(neighbours, pairs_by_node, strict=True)
        if node_pairs
    ]
    return separate_among(test, alpha, candidates, depth, union)


def separate_among(
    test: IndependenceTest, alpha: float, candidates: Sequence[Candidates], size: int, union: bool = False
) -> dict[Link, Separation]:
    """Return the first separating set of one size, in lexicographic order, for each pair that has one.

    Args:
        test: The independence test.
        alpha: The p-value above which a set separates a pair.
        candidates: The pairs, in groups, each with the columns whose subsets are tried.
        size: The size of the subsets.
        union: Whether to widen a pair's set to all the columns in any of its separating sets of that size, as FCI does.
    """
    log_alpha = math.log(alpha)
    separations: dict[Link, Separation] = {}
    # A test may have a faster search of its own, which leaves only some pairs to be asked about one by one.
    if searched := test.search(candidates, size, log_alpha, union):
        separations = searched.separations
        if searched.undecided:
            candidates = [Candidates(columns, searched.undecided.intersection(pairs)) for columns, pairs in candidates]
        else:
            candidates = []

    # The queries are made lazily, so a pair drops out as soon as it is separated, unless all its sets are wanted.
    finished = {} if union else separations
    groups = test.prefetch(_group_queries_by_set(candidates, size, finished), log_alpha)
    queries: Iterator[Query] = (query for group in groups for query in group if query[:2] not in finished)
    if size == 0:
        # All pairs share the one empty set, so progress is counted in pairs and not in sets.
        queries = iter(track("Testing pairs", queries, sum(len(pairs) for _, pairs in candidates)))
    while batch := list(islice(queries, test.batch_size)):
        for (x, y, conditions), log_p in zip(batch, test.log_p_values(batch, log_alpha), strict=True):
            if log_p > log_alpha and (x, y) not in finished:
                earlier = separations.get((x, y), Separation(conditions, log_p))
                all_conditions = tuple(sorted({*earlier.given, *conditions}))
                separations[x, y] = Separation(all_conditions, earlier.log_p)
    return separations


def _separate_marginally(test: IndependenceTest, alpha: float, is_tested: np.ndarray) -> _MarginalSeparations | None:
    """Test at depth 0, all at once, the pairs that a matrix marks. Return None if the test cannot do that."""
    answers = test.marginal_log_p_values(is_tested)
    if answers is None:
        return None
    log_p_matrix = np.full(is_tested.shape, -np.inf)
    log_p_matrix[is_tested] = answers
    return _MarginalSeparations(log_p_matrix, math.log(alpha))


def _group_queries_by_set(
    candidates: Sequence[Candidates], size: int, finished: Container[Link]
) -> Iterator[list[Query]]:
    """Yield the queries of one conditioning set at a time, so that a kernel test factorises each set only once."""
    subsets = [_iterate_subsets(columns, pairs, size, finished) for columns, pairs in candidates]
    merged: Iterable[tuple[tuple[int, ...], list[Link]]] = heapq.merge(*subsets, key=itemgetter(0))
    if size > 0:
        set_count = sum(math.comb(len(columns), size) for columns, pairs in candidates if pairs)
        merged = track(f"Testing given {size} of the other columns", merged, set_count)
    for conditions, entries in groupby(merged, key=itemgetter(0)):
        testable = {(x, y) for _, pairs in entries for x, y in pairs if x not in conditions and y not in conditions}
        yield [(x, y, conditions) for x, y in sorted(testable)]


def _iterate_subsets(
    columns: Sequence[int], pairs: Collection[Link], size: int, finished: Container[Link]
) -> Iterator[tuple[tuple[int, ...], list[Link]]]:
    """Yield each subset of the columns together with the pairs that are not yet finished, until none is left."""
    for subset in combinations(columns, size):
        pairs = [pair for pair in pairs if pair not in finished]
        if not pairs:
            return
        yield subset, pairs


def _build_link_matrix(links: Collection[Link], size: int) -> np.ndarray:
    """Return a boolean matrix that marks the links in its upper triangle."""
    matrix = np.zeros((size, size), bool)
    rows, columns = np.fromiter(chain.from_iterable(links), int).reshape(-1, 2).T
    matrix[rows, columns] = True
    return matrix


def _iterate_links(matrix: np.ndarray) -> Iterator[Link]:
    """Return the links that an upper triangular boolean matrix marks."""
    rows, columns = matrix.nonzero()
    return zip(rows.tolist(), columns.tolist(), strict=True)
