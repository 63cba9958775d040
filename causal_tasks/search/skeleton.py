"""The adjacency search of PC-stable (Colombo and Maathuis, 2014)."""

import heapq
import math
from collections import ChainMap
from collections.abc import Collection, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, count, groupby, islice
from operator import itemgetter

import numpy as np

from causal_tasks.graphs.algorithms.orientation import Orientation
from causal_tasks.independence.base import Candidates, IndependenceTest, Link, Query, Separation


@dataclass(frozen=True)
class Skeleton:
    links: set[Link]
    separations: ChainMap[Link, Separation]


class _Uncorrelated(Mapping[Link, Separation]):
    """The pairs that the empty set separates. On a wide table, an object for each costs more than the search."""

    def __init__(self, log_ps: np.ndarray, log_alpha: float) -> None:
        self._log_ps, self.pairs = log_ps, log_ps > log_alpha

    def __getitem__(self, pair: Link) -> Separation:
        if not self.pairs[pair]:
            raise KeyError(pair)
        return Separation((), float(self._log_ps[pair]))

    def __iter__(self) -> Iterator[Link]:
        return _links_of(self.pairs)

    def __len__(self) -> int:
        return int(self.pairs.sum())


def link(a: int, b: int) -> Link:
    return (a, b) if a < b else (b, a)


def find_skeleton(
    test: IndependenceTest,
    alpha: float,
    max_depth: int | None = None,
    protected: Collection[Link] = (),
    removed: Collection[Link] = (),
    union: bool = False,
) -> Skeleton:
    """Remove each link for which some set of either end's neighbours gives p > alpha.

    `protected` links stay and `removed` links go, both untested. `union` is as for `separate_among`.
    """
    is_linked, is_kept = np.triu(~_matrix_of(removed, test.columns), 1), _matrix_of(protected, test.columns)
    separations, first = ChainMap[Link, Separation](), 0
    if (answers := test.marginal_log_p_values(asked := is_linked & ~is_kept)) is not None:
        log_ps, first = np.full(asked.shape, -np.inf), 1
        log_ps[asked] = answers
        separations.maps.append(uncorrelated := _Uncorrelated(log_ps, math.log(alpha)))  # type: ignore[arg-type]
        is_linked &= ~uncorrelated.pairs
    links = set(_links_of(is_linked))
    for depth in count(first) if max_depth is None else range(first, max_depth + 1):
        neighbours: list[set[int]] = [set() for _ in range(test.columns)]
        for a, b in links:
            neighbours[a].add(b)
            neighbours[b].add(a)
        testable = [pair for pair in links if pair not in protected]
        if not any(len(neighbours[end]) > depth for pair in testable for end in pair):
            break
        found = separate(test, alpha, testable, neighbours, depth, union)
        links.difference_update(found)
        separations |= found
    return Skeleton(links, separations)


def _matrix_of(links: Collection[Link], size: int) -> np.ndarray:
    matrix = np.zeros((size, size), bool)
    matrix[*np.array(list(links), int).reshape(-1, 2).T] = True
    return matrix


def _links_of(matrix: np.ndarray) -> Iterator[Link]:
    firsts, seconds = matrix.nonzero()
    return zip(firsts.tolist(), seconds.tolist(), strict=True)


def separate_removed(
    test: IndependenceTest, alpha: float, max_depth: int | None, skeleton: Orientation, removed: Collection[Link]
) -> dict[Link, Separation]:
    """Separating sets for pairs that were removed untested, where a triple's direction hangs on one."""
    pairs = {(a, b) for a, _, b in skeleton.unshielded_triples() if (a, b) in removed} if removed else set()
    deepest = max(map(len, skeleton.neighbours)) if max_depth is None else max_depth
    found: dict[Link, Separation] = {}
    for depth in range(min(deepest, test.columns) + 1 if pairs else 0):
        found |= separate(test, alpha, pairs.difference(found), skeleton.neighbours, depth)
    return found


def separate(
    test: IndependenceTest,
    alpha: float,
    pairs: Collection[Link],
    neighbours: Sequence[set[int]],
    depth: int,
    union: bool = False,
) -> dict[Link, Separation]:
    """As `separate_among`, with the neighbours of each of a pair's ends."""
    if not depth:
        return separate_among(test, alpha, [Candidates((), pairs)], 0, union)
    at_node: list[list[Link]] = [[] for _ in neighbours]
    for pair in pairs:
        at_node[pair[0]].append(pair)
        at_node[pair[1]].append(pair)
    candidates = [Candidates(sorted(around), own) for around, own in zip(neighbours, at_node, strict=True) if own]
    return separate_among(test, alpha, candidates, depth, union)


def separate_among(
    test: IndependenceTest, alpha: float, candidates: Sequence[Candidates], size: int, union: bool = False
) -> dict[Link, Separation]:
    """For each pair that has one, the first separating set of that size in lexicographic order.

    With `union`, it is widened to all the columns in any such set, as FCI has it.
    """
    log_alpha, found = math.log(alpha), dict[Link, Separation]()
    if searched := test.search(candidates, size, log_alpha, union):
        found, undecided = searched.found, searched.undecided
        candidates = [Candidates(columns, undecided.intersection(pairs)) for columns, pairs in candidates if undecided]
    settled = {} if union else found
    groups = test.prepared(_queries_by_set(candidates, size, settled), log_alpha)
    queries = (each for group in groups for each in group if each[:2] not in settled)
    while batch := list(islice(queries, test.batch_size)):
        for (x, y, given), log_p in zip(batch, test.log_p_values(batch, log_alpha), strict=True):
            if log_p > log_alpha and (x, y) not in settled:
                before = found.get((x, y), Separation(given, log_p))
                found[x, y] = Separation(tuple(sorted({*before.given, *given})), before.log_p)
    return found


def _queries_by_set(candidates: Sequence[Candidates], size: int, settled: Container[Link]) -> Iterator[list[Query]]:
    """Set by set, not pair by pair, so that a kernel test factorises each set once and is done with it."""

    def sets_of(columns: Sequence[int], pairs: Collection[Link]) -> Iterator[tuple[tuple[int, ...], list[Link]]]:
        for given in combinations(columns, size):
            if not (pairs := [pair for pair in pairs if pair not in settled]):
                return
            yield given, pairs

    merged = heapq.merge(*(sets_of(*each) for each in candidates), key=itemgetter(0))
    for given, entries in groupby(merged, key=itemgetter(0)):
        askable = {(x, y) for _, pairs in entries for x, y in pairs if x not in given and y not in given}
        yield [(x, y, given) for x, y in sorted(askable)]
