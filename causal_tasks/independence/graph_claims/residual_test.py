"""The residual test is the generalised covariance measure (Shah and Peters, 2020), with curves of either variable.

It regresses both variables on the conditions, and tests whether the products of their residuals have mean 0. It keeps
its level if either regression is good, and under uneven noise, where Fisher's z and KCI do not.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cache, cached_property, partial
from typing import NamedTuple

import numpy as np

from causal_tasks.data.dataset import Dataset
from causal_tasks.data.preprocessing.groups import add_group_column, remove_group_effects
from causal_tasks.independence.graph_claims.encoder import ColumnPair, Encoder
from causal_tasks.independence.graph_claims.products import Residuals, score_products
from causal_tasks.independence.graph_claims.smoother import Smoother
from causal_tasks.independence.graph_claims.variables import Variable
from causal_tasks.independence.imputation import ImputedTables

# A test needs this many rows beyond the number of its conditions.
_MIN_SPARE_ROWS = 10
# With more groups than this, a table of numbers loses the groups' effects and is not conditioned on the group.
_MAX_CONDITIONED_GROUPS = 50
# Three tests share the level: that of both variables' straight parts, and one for the curve of either.
LEVEL_SHARES = (0.6, 0.2, 0.2)
# Encoded columns are kept within this memory, and those of all imputations together within as much again.
_CACHE_BYTES = 256 << 20


class Dependence(NamedTuple):
    """A `Dependence` is the result of one test.

    Args:
        log_p: The logarithm of the p-value.
        effect_size: The correlation of the residuals. It has a sign only if each variable gives a single column.
        rows: The number of rows that were used.
    """

    log_p: float
    effect_size: float
    rows: int


class ResidualTest:
    """A `ResidualTest` tests on the complete rows. Where other columns decide the gaps, imputations must agree.

    Args:
        dataset: The table, or the windows of a series.
        is_serial: Whether the rows follow each other in time.

    Attributes:
        encoder: The source of the encoded columns, which a `Screen` can share.
    """

    def __init__(self, dataset: Dataset, is_serial: bool = False) -> None:
        self._is_serial = is_serial
        self._testwise = _TestwiseResidualTest(dataset, is_serial, _CACHE_BYTES)
        self.encoder = self._testwise.encoder
        self._imputed = ImputedTables(dataset)

    @cached_property
    def _imputed_tests(self) -> list["_TestwiseResidualTest"]:
        tables = self._imputed.tables
        return [_TestwiseResidualTest(table, self._is_serial, _CACHE_BYTES // len(tables)) for table in tables]

    def test_pairs(
        self, pairs: Sequence[ColumnPair], given: Sequence[int]
    ) -> Iterator[tuple[ColumnPair, Dependence | None]]:
        """Test several pairs of columns given the same others, which lets them share their regression.

        Yields:
            Each pair, in any order, with its dependence, or with None if too few rows are left.
        """
        doubtful_pairs = [pair for pair in pairs if self._imputed.are_needed((*pair, *given))]

        @cache
        def test_imputation(number: int) -> dict[ColumnPair, Dependence | None]:
            return dict(self._imputed_tests[number].test_pairs(doubtful_pairs, given))

        def find_imputed_log_p(pair: ColumnPair, fallback: Dependence, number: int) -> float:
            return (test_imputation(number)[pair] or fallback).log_p

        needs_imputations = set(doubtful_pairs)
        for pair, dependence in self._testwise.test_pairs(pairs, given):
            if dependence is not None and pair in needs_imputations:
                pooled_log_p = self._imputed.pool(partial(find_imputed_log_p, pair, dependence))
                dependence = dependence._replace(log_p=max(dependence.log_p, pooled_log_p))
            yield pair, dependence


class _TestwiseResidualTest:
    """This test works within groups, on the rows that are complete for it and in which neither end was set."""

    def __init__(self, dataset: Dataset, is_serial: bool, cache_bytes: int) -> None:
        self._is_serial = is_serial
        groups = dataset.design.groups
        if groups is not None and (dataset.levels or len(np.unique(groups)) <= _MAX_CONDITIONED_GROUPS):
            data = add_group_column(dataset)
        else:
            data = remove_group_effects(dataset)
        self._group_columns = tuple(range(len(dataset.names), len(data.names)))
        self.encoder = Encoder(data, cache_bytes)

    def test_pairs(
        self, pairs: Sequence[ColumnPair], given: Sequence[int]
    ) -> Iterator[tuple[ColumnPair, Dependence | None]]:
        """Yield each pair with its dependence given other columns, or with None if too few rows are left."""
        conditions = (*sorted(given), *self._group_columns)
        for row_set, sharing_pairs in self.encoder.group_by_rows(pairs, conditions).items():
            rows = row_set.bit_count()
            if rows < len(conditions) + _MIN_SPARE_ROWS:
                yield from ((pair, None) for pair in sharing_pairs)
                continue
            smoother = Smoother([self.encoder.get_variable(column, row_set) for column in conditions], rows)
            for batch, ends in self.encoder.split_into_batches(sharing_pairs, row_set):
                residuals = _regress_ends(smoother, ends)
                for x, y in batch:
                    log_p, correlation = self._test_parts(residuals[x], residuals[y], smoother.rank)
                    yield (x, y), Dependence(log_p, correlation, rows)

    def _test_parts(self, x: "_End", y: "_End", rank: int) -> tuple[float, float]:
        """Return the log p-value of the three tests together, and the correlation in the strongest of them."""
        parts = ((x.straight, y.straight), (x.curve, y.straight), (x.straight, y.curve))
        results = []
        for (first, second), share in zip(parts, LEVEL_SHARES, strict=True):
            log_p, correlation = score_products(first, second, rank, self._is_serial)
            results.append((log_p - math.log(share), correlation))
        log_p, correlation = min(results)
        return min(log_p, 0), correlation


class _End(NamedTuple):
    """An `_End` holds what the conditions leave of a variable's straight part and of its curve."""

    straight: Residuals
    curve: Residuals


def _regress_ends(smoother: Smoother, variables: dict[int, Variable]) -> dict[int, _End]:
    """Return the residuals of each variable, from one regression for them all."""
    parts = [part for variable in variables.values() for part in variable.make_parts()]
    residuals = smoother.compute_residuals(np.concatenate(parts))
    split_residuals = []
    start = 0
    for part in parts:
        split_residuals.append(Residuals(residuals[start : start + len(part)]))
        start += len(part)
    return dict(zip(variables, map(_End, split_residuals[::2], split_residuals[1::2]), strict=True))
