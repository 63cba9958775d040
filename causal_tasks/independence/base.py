"""What every conditional independence test offers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence

import numpy as np

from causal_tasks.errors import InputError

# Columns x < y, and the sorted columns to condition on.
Query = tuple[int, int, tuple[int, ...]]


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

    @abstractmethod
    def log_p_values(self, queries: Sequence[Query], floor: float = -math.inf) -> list[float]:
        """Log p-values of queries whose conditioning sets have one size. They stay finite where p underflows.

        A caller that only compares them with a threshold passes it as `floor`: a value below the floor may then be
        replaced by any other below it.
        """

    def log_p_value(self, x: int, y: int, given: Iterable[int] = ()) -> float:
        columns = [x, y, *given]
        valid = all(isinstance(column, int | np.integer) and 0 <= column < self.columns for column in columns)
        if not valid or len(set(columns)) < len(columns):
            raise InputError(f"A test takes different column numbers from 0 to {self.columns - 1}, got {columns}.")
        return self.log_p_values([query(int(x), int(y), map(int, columns[2:]))])[0]

    def p_value(self, x: int, y: int, given: Iterable[int] = ()) -> float:
        return math.exp(self.log_p_value(x, y, given))


class CountedTest(IndependenceTest):
    """One run's view of a test that other runs share."""

    def __init__(self, shared: IndependenceTest) -> None:
        super().__init__(shared.rows, shared.columns)
        self._shared = shared
        self.batch_size = shared.batch_size
        self._asked = 0

    def log_p_values(self, queries: Sequence[Query], floor: float = -math.inf) -> list[float]:
        answers = self._shared.log_p_values(queries, floor)
        self._asked += len(queries)
        if self._shared.approximated:
            self.approximated |= self._shared.approximated.intersection(queries)
        if self._shared.untested:
            self.untested |= self._shared.untested.intersection(queries)
        return answers

    def counts(self) -> dict[str, int]:
        untested = {"untested": len(self.untested)} if self.untested else {}
        return {"tests": self._asked, "approximate_tests": len(self.approximated), **untested}
