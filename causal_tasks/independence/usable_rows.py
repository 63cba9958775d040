"""Any test, on a table with groups, experiments or gaps."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property, partial

from causal_tasks.data.dataset import Dataset
from causal_tasks.data.preprocessing.groups import with_group_column, within_groups
from causal_tasks.independence import make_test
from causal_tasks.independence.base import IndependenceTest, Query
from causal_tasks.independence.imputed import ImputedTables

_SPARE_ROWS = 4
# The log p-value of a test that has too few rows. Lack of data is no reason to remove an edge.
_UNTESTED = -50.0
_OF_CATEGORIES = ("chisq", "gsq", "mixed")


def independence_test(name: str, dataset: Dataset, seed: int) -> IndependenceTest:
    """That test on the data set's columns, with groups centred or, by the tests for categories, conditioned on."""
    test = _make_testwise(name, dataset, seed)
    if dataset.design.gaps is None:
        return test
    return _ConfirmedByImputation(test, ImputedTables(dataset), partial(_make_testwise, name, seed=seed))


def _make_testwise(name: str, dataset: Dataset, seed: int) -> IndependenceTest:
    columns = len(dataset.names)
    dataset = with_group_column(dataset) if name in _OF_CATEGORIES else within_groups(dataset)
    if dataset.design.arrays() or len(dataset.names) > columns:
        return OnUsableRows(name, dataset, columns, seed)
    return _plain_test(name, dataset, seed)


def _plain_test(name: str, dataset: Dataset, seed: int) -> IndependenceTest:
    categorical = [dataset.names.index(column) for column in dataset.levels]
    return make_test(name, dataset.values, categorical=categorical, seed=seed)


class OnUsableRows(IndependenceTest):
    """Each query uses the rows that are complete for it, and in which neither of its two ends was set.

    Where experiments leave too few such rows, it also uses those in which an end was set. Columns from number
    `columns` on are always conditioned on.
    """

    def __init__(self, name: str, dataset: Dataset, columns: int, seed: int) -> None:
        super().__init__(dataset.rows, columns)
        self._name, self._dataset, self._seed = name, dataset, seed
        self._always = tuple(range(columns, len(dataset.names)))
        self._known: dict[Query, float] = {}
        self.seed = seed if name == "rcot" else None

    @cached_property
    def _whole(self) -> IndependenceTest:
        return _plain_test(self._name, self._dataset, self._seed)

    def log_p_values(self, queries: Sequence[Query], floor: float = -math.inf) -> list[float]:
        for asked in queries:
            if asked not in self._known:
                self._known[asked] = self._log_p(asked)
        return [self._known[asked] for asked in queries]

    def _log_p(self, asked: Query) -> float:
        x, y, given = *asked[:2], (*asked[2], *self._always)
        columns, design = sorted((x, y, *given)), self._dataset.design
        rows = design.usable(self.rows, columns, (x, y))
        if design.intervened is not None and rows.sum() < self.rows / 20:
            rows = design.usable(self.rows, columns, ())
        if rows.sum() < len(columns) + _SPARE_ROWS:
            self.untested.add(asked)
            return _UNTESTED
        if rows.all():
            test, inner = self._whole, (x, y, given)
        else:
            names = [self._dataset.names[at] for at in columns]
            categorical = [at for at, name in enumerate(names) if name in self._dataset.levels]
            values = self._dataset.values[:, columns][rows]
            test = make_test(self._name, values, categorical=categorical, seed=self._seed)
            inner = columns.index(x), columns.index(y), tuple(map(columns.index, given))
        (log_p,) = test.log_p_values([inner])
        if inner in test.approximated:
            self.approximated.add(asked)
        return log_p


class _ConfirmedByImputation(IndependenceTest):
    """A test on complete rows, whose p-value is raised to that over imputations where the gaps are informative."""

    def __init__(
        self, testwise: IndependenceTest, imputed: ImputedTables, make: Callable[[Dataset], IndependenceTest]
    ) -> None:
        super().__init__(testwise.rows, testwise.columns)
        self._testwise = testwise
        self._imputed = imputed
        self._make = make
        self._pooled: dict[Query, float] = {}
        self.seed = testwise.seed
        self.approximated = testwise.approximated
        self.untested = testwise.untested

    @cached_property
    def _tests(self) -> list[IndependenceTest]:
        return [self._make(table) for table in self._imputed.tables]

    def log_p_values(self, queries: Sequence[Query], floor: float = -math.inf) -> list[float]:
        found = self._testwise.log_p_values(queries, floor)
        return [max(log_p, self._pool(asked)) for asked, log_p in zip(queries, found, strict=True)]

    def _pool(self, asked: Query) -> float:
        x, y, given = asked
        if asked in self.untested or not self._imputed.are_needed((x, y, *given)):
            return -math.inf
        if asked not in self._pooled:
            self._pooled[asked] = self._imputed.pool(lambda number: self._tests[number].log_p_values([asked])[0])
        return self._pooled[asked]
