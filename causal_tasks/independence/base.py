"""This module defines the interface of a conditional independence test, and the types that searches share with it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from causal_tasks.errors import InputError

# A query holds two column numbers x < y, and the sorted columns to condition on.
Query = tuple[int, int, tuple[int, ...]]

# A link is an undirected pair of column numbers, with the lower one first.
Link = tuple[int, int]


class Separation(NamedTuple):
    """A `Separation` holds the columns `given` which a pair tested as independent, and that test's log p-value."""

    given: tuple[int, ...]
    log_p: float


class Candidates(NamedTuple):
    """`Candidates` are sorted columns whose subsets may separate some pairs.

    A pair's own two ends are left out of the subsets that are tried for it.
    """

    columns: Sequence[int]
    pairs: Collection[Link]


class SearchOutcome(NamedTuple):
    """A `SearchOutcome` is the result of a test's own search for separating sets.

    Args:
        separations: The separating set of each pair that has one.
        undecided: The pairs that the search could not decide, which must be tested by queries.
        tests: The number of tests that were made.
    """

    separations: dict[Link, Separation]
    undecided: set[Link]
    tests: int


class ReceivedAnswer(NamedTuple):
    """A `ReceivedAnswer` is a log p-value from another process. One that is not exact is an upper bound."""

    log_p: float
    is_exact: bool


def make_query(x: int, y: int, given: Iterable[int]) -> Query:
    """Return the query in its one canonical form, with the lower column first and the conditioning set sorted."""
    return min(x, y), max(x, y), tuple(sorted(given))


class IndependenceTest(ABC):
    """An `IndependenceTest` tests whether two columns of one array are independent given others.

    A subclass implements `log_p_values`. It may also override the methods that make a search faster.

    Attributes:
        batch_size: The number of queries that a search should hand over at once. It is 1 where an unneeded test
            costs more than a call.
        seed: The seed on which the answers depend, or None if they depend on none.
        approximated: The queries that a memory bound kept from full accuracy.
        untested: The queries that had too few rows, and so count as dependent.
        received: The answers that other processes computed.
    """

    batch_size = 1
    seed: int | None = None

    def __init__(self, rows: int, columns: int) -> None:
        self.rows = rows
        self.columns = columns
        self.approximated: set[Query] = set()
        self.untested: set[Query] = set()
        self.received: dict[Query, ReceivedAnswer] = {}

    @abstractmethod
    def log_p_values(self, queries: Sequence[Query], floor: float = -math.inf) -> list[float]:
        """Return the log p-value of each query. It stays finite where the p-value itself would underflow.

        Args:
            queries: The queries, whose conditioning sets all have one size.
            floor: The caller's threshold, if it only compares the answers with one. A value below the floor may
                then be replaced by any other below it, which can save work.
        """

    def marginal_log_p_values(self, asked: np.ndarray) -> np.ndarray | None:
        """Return the unconditional log p-values of the pairs that the boolean matrix `asked` marks.

        By default this returns None, which means that the pairs must be tested by queries.
        """
        return None

    def search(
        self, candidates: Sequence[Candidates], size: int, log_alpha: float, union: bool
    ) -> SearchOutcome | None:
        """Search for separating sets faster than queries can, or return None if this test has no such search.

        Args:
            candidates: The pairs to separate, and the columns to draw their conditioning sets from.
            size: The size of the conditioning sets.
            log_alpha: The log p-value above which a set separates a pair.
            union: Whether to return the union of a pair's separating sets, in place of the lexicographically first.
        """
        return None

    def search_neighbours(
        self, is_adjacent: np.ndarray, is_tested: np.ndarray, size: int, log_alpha: float
    ) -> SearchOutcome | None:
        """Do what `search` does for a whole depth of PC, from matrices, or return None if that must be left to it.

        Args:
            is_adjacent: The symmetric boolean matrix of a graph. A pair's sets are drawn from either end's neighbours.
            is_tested: The boolean matrix that marks, in its upper triangle, the pairs to separate.
            size: The size of the conditioning sets.
            log_alpha: The log p-value above which a set separates a pair.

        Returns:
            An outcome in which no pair is undecided, or None.
        """
        return None

    def prefetch(self, groups: Iterable[list[Query]], floor: float) -> Iterable[list[Query]]:
        """Return the same queries in the same order, with answers computed ahead where that can be done in parallel.

        The queries of each group share one conditioning set.
        """
        return groups

    def log_p_value(self, x: int, y: int, given: Iterable[int] = ()) -> float:
        """Return the log p-value of the hypothesis that columns `x` and `y` are independent given those in `given`.

        Raises:
            InputError: If a column number is out of range or is repeated.
        """
        columns = [x, y, *given]
        are_valid = all(isinstance(column, int | np.integer) and 0 <= column < self.columns for column in columns)
        if not are_valid or len(set(columns)) < len(columns):
            raise InputError(f"A test takes different column numbers from 0 to {self.columns - 1}, got {columns}.")
        return self.log_p_values([make_query(int(x), int(y), map(int, columns[2:]))])[0]

    def p_value(self, x: int, y: int, given: Iterable[int] = ()) -> float:
        """Return the p-value of the hypothesis that columns `x` and `y` are independent given those in `given`.

        Raises:
            InputError: If a column number is out of range or is repeated.
        """
        return math.exp(self.log_p_value(x, y, given))
