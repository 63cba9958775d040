"""What every conditional independence test offers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from causal_tasks.errors import InputError

# Columns x < y, and the sorted columns to condition on.
Query = tuple[int, int, tuple[int, ...]]


# Column numbers, the lower first.
Link = tuple[int, int]


class Separation(NamedTuple):
    given: tuple[int, ...]
    log_p: float


class Candidates(NamedTuple):
    """Sorted columns, whose subsets may separate these pairs. A pair's own two ends are left out of its subsets."""

    columns: Sequence[int]
    pairs: Collection[Link]


class Searched(NamedTuple):
    """What a test's own search found, the pairs that it could not decide, and how many tests it made."""

    found: dict[Link, Separation]
    undecided: set[Link]
    tests: int


def query(x: int, y: int, given: Iterable[int]) -> Query:
    return min(x, y), max(x, y), tuple(sorted(given))


class IndependenceTest(ABC):
    """Tests whether two columns of one array are independent given others."""

    # How many queries a search should hand over at once: 1 when an unneeded test costs more than a call.
    batch_size = 1
    # Set by a test whose answers depend on it.
    seed: int | None = None

    def __init__(self, rows: int, columns: int) -> None:
        self.rows, self.columns = rows, columns
        # Queries that a memory bound kept from full accuracy.
        self.approximated: set[Query] = set()
        # Queries that had too few rows, and so count as dependent.
        self.untested: set[Query] = set()
        # What other processes found: each log p-value, and whether it is exact and not only a bound.
        self.received: dict[Query, tuple[float, bool]] = {}

    @abstractmethod
    def log_p_values(self, queries: Sequence[Query], floor: float = -math.inf) -> list[float]:
        """Log p-values of queries whose conditioning sets have one size. They stay finite where p underflows.

        A caller that only compares them with a threshold passes it as `floor`: a value below the floor may then be
        replaced by any other below it.
        """

    def marginal_log_p_values(self, asked: np.ndarray) -> np.ndarray | None:
        """Of the pairs that a boolean matrix marks, given nothing, from a test that needs no queries for that."""
        return None

    def search(self, candidates: Sequence[Candidates], size: int, log_alpha: float, union: bool) -> Searched | None:
        """As `skeleton.separate_among`, from a test that can do that faster than by queries."""
        return None

    def prepared(self, groups: Iterable[list[Query]], floor: float) -> Iterable[list[Query]]:
        """The same groups, each of one conditioning set, with answers made ready where that can be done in parallel."""
        return groups

    def log_p_value(self, x: int, y: int, given: Iterable[int] = ()) -> float:
        columns = [x, y, *given]
        valid = all(isinstance(column, int | np.integer) and 0 <= column < self.columns for column in columns)
        if not valid or len(set(columns)) < len(columns):
            raise InputError(f"A test takes different column numbers from 0 to {self.columns - 1}, got {columns}.")
        return self.log_p_values([query(int(x), int(y), map(int, columns[2:]))])[0]

    def p_value(self, x: int, y: int, given: Iterable[int] = ()) -> float:
        return math.exp(self.log_p_value(x, y, given))
