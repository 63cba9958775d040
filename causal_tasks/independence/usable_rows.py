"""This module adapts any independence test to a table that has groups, experiments or gaps."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property, partial

import numpy as np

from causal_tasks.data.dataset import Dataset
from causal_tasks.data.preprocessing.groups import add_group_column, remove_group_effects
from causal_tasks.independence import make_test
from causal_tasks.independence.base import IndependenceTest, Query
from causal_tasks.independence.imputation import ImputedTables

# A query needs this many more rows than it has columns.
_MIN_SPARE_ROWS = 4
# Experiments leave too few rows for a query if they leave fewer than one in this many.
_MAX_ROW_REDUCTION = 20
# A query that has too few rows gets this log p-value, because lack of data is no reason to remove an edge.
_UNTESTED_LOG_P = -50.0
_CATEGORICAL_TESTS = ("chisq", "gsq", "mixed")


def make_dataset_test(name: str, dataset: Dataset, seed: int) -> IndependenceTest:
    """Build the test of that name on a data set's columns, allowing for its groups, experiments and gaps.

    The tests for categories condition on the group. The other tests get values that are centred within groups.
    """
    test = _make_testwise_test(name, dataset, seed)
    if dataset.design.gaps is None:
        return test
    return _ImputationCheckedTest(test, ImputedTables(dataset), partial(_make_testwise_test, name, seed=seed))


def _make_testwise_test(name: str, dataset: Dataset, seed: int) -> IndependenceTest:
    """Build a test in which each query uses the rows that it can."""
    columns = len(dataset.names)
    dataset = add_group_column(dataset) if name in _CATEGORICAL_TESTS else remove_group_effects(dataset)
    has_group_column = len(dataset.names) > columns
    if dataset.design.get_arrays() or has_group_column:
        return _UsableRowsTest(name, dataset, columns, seed)
    return _make_plain_test(name, dataset, seed)


def _make_plain_test(name: str, dataset: Dataset, seed: int) -> IndependenceTest:
    """Build a test on all the rows."""
    categorical = [dataset.names.index(column) for column in dataset.levels]
    return make_test(name, dataset.values, categorical=categorical, seed=seed)


class _UsableRowsTest(IndependenceTest):
    """This test answers each query from the rows that are complete for it, and in which neither of its ends was set.

    Where experiments leave too few such rows, it also uses those in which an end was set. The columns from number
    `columns` on are always conditioned on.
    """

    def __init__(self, name: str, dataset: Dataset, columns: int, seed: int) -> None:
        super().__init__(dataset.rows, columns)
        self._name = name
        self._dataset = dataset
        self._seed = seed
        self._always_given = tuple(range(columns, len(dataset.names)))
        self._answers: dict[Query, float] = {}
        self.seed = seed if name == "rcot" else None

    @cached_property
    def _all_rows_test(self) -> IndependenceTest:
        return _make_plain_test(self._name, self._dataset, self._seed)

    def log_p_values(self, queries: Sequence[Query], floor: float = -math.inf) -> list[float]:
        """Return the exact log p-value of each query, computing it only the first time."""
        for query in queries:
            if query not in self._answers:
                self._answers[query] = self._compute_log_p(query)
        return [self._answers[query] for query in queries]

    def _compute_log_p(self, query: Query) -> float:
        x, y, given = query
        given = (*given, *self._always_given)
        columns = sorted((x, y, *given))
        is_usable = self._mark_usable_rows(x, y, columns)
        if is_usable.sum() < len(columns) + _MIN_SPARE_ROWS:
            self.untested.add(query)
            return _UNTESTED_LOG_P
        if is_usable.all():
            test = self._all_rows_test
            inner_query = (x, y, given)
        else:
            test = self._make_subtable_test(is_usable, columns)
            inner_query = (columns.index(x), columns.index(y), tuple(map(columns.index, given)))
        (log_p,) = test.log_p_values([inner_query])
        if inner_query in test.approximated:
            self.approximated.add(query)
        return log_p

    def _mark_usable_rows(self, x: int, y: int, columns: list[int]) -> np.ndarray:
        design = self._dataset.design
        is_usable = design.find_usable_rows(self.rows, columns, (x, y))
        if design.intervened is not None and is_usable.sum() < self.rows / _MAX_ROW_REDUCTION:
            return design.find_usable_rows(self.rows, columns, ())
        return is_usable

    def _make_subtable_test(self, is_usable: np.ndarray, columns: list[int]) -> IndependenceTest:
        """Build a test on these rows and columns alone, in which the columns are numbered from 0."""
        names = [self._dataset.names[column] for column in columns]
        categorical = [position for position, name in enumerate(names) if name in self._dataset.levels]
        values = self._dataset.values[:, columns][is_usable]
        return make_test(self._name, values, categorical=categorical, seed=self._seed)


class _ImputationCheckedTest(IndependenceTest):
    """This test raises a p-value from the complete rows to that over imputations, where the gaps are informative."""

    def __init__(
        self, testwise: IndependenceTest, imputed: ImputedTables, build_test: Callable[[Dataset], IndependenceTest]
    ) -> None:
        super().__init__(testwise.rows, testwise.columns)
        self._testwise = testwise
        self._imputed = imputed
        self._build_test = build_test
        self._pooled: dict[Query, float] = {}
        self.seed = testwise.seed
        self.approximated = testwise.approximated
        self.untested = testwise.untested

    @cached_property
    def _imputed_tests(self) -> list[IndependenceTest]:
        return [self._build_test(table) for table in self._imputed.tables]

    def log_p_values(self, queries: Sequence[Query], floor: float = -math.inf) -> list[float]:
        """Return the larger of each query's log p-values on the complete rows and over the imputations."""
        log_ps = self._testwise.log_p_values(queries, floor)
        return [max(log_p, self._pool(query)) for query, log_p in zip(queries, log_ps, strict=True)]

    def _pool(self, query: Query) -> float:
        """Return the log p-value over the imputations, or minus infinity if the query needs none."""
        x, y, given = query
        if query in self.untested or not self._imputed.are_needed((x, y, *given)):
            return -math.inf
        if query not in self._pooled:
            self._pooled[query] = self._imputed.pool(lambda copy: self._imputed_tests[copy].log_p_values([query])[0])
        return self._pooled[query]
