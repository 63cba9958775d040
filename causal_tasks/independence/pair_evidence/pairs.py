"""This module judges, from the data alone, whether two columns depend directly on each other."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from causal_tasks.data.dataset import Dataset
from causal_tasks.data.design.series import Series
from causal_tasks.graphs.verdicts import CONTRADICTED, SUPPORTED, UNDECIDED, UNTESTED
from causal_tasks.independence.pair_evidence.bases import stack_features
from causal_tasks.independence.pair_evidence.conditional import (
    Dependence,
    InteractionTest,
    Side,
    compute_dependence,
)
from causal_tasks.independence.pair_evidence.features import TableFeatures
from causal_tasks.independence.pair_evidence.marginal import compute_shift_p_value, remove_own_past
from causal_tasks.independence.pair_evidence.neighbours import FeatureCovariance

# Together these levels let about one independent pair in twenty pass for dependent.
MARGINAL_LEVEL = 0.04
MASKED_LEVEL = 0.002
CONDITIONAL_LEVEL = 0.01
# A dependence is slight if its upper confidence bound, as a correlation, is below this. The bound is stricter where
# other variables explain a dependence away, because they also take part of a true effect with them.
SLIGHT_IF_UNRELATED = 0.35
SLIGHT_IF_EXPLAINED = 0.15
# A pair with fewer usable rows is not tested.
_MIN_ROWS = 30


class PairEvidence(NamedTuple):
    """`PairEvidence` holds the tests of one pair. A conditional test is None where it could not be made.

    Args:
        marginal_p: The p-value for any dependence at all.
        masked_p: The p-value for a dependence that only shows beside other variables. It is 1 if none was sought.
        alone: The test given no other column.
        weakest: The test given the neighbours that weaken the dependence most.
        given_all: The test given all the neighbours of either column.
    """

    marginal_p: float = 1.0
    masked_p: float = 1.0
    alone: Dependence | None = None
    weakest: Dependence | None = None
    given_all: Dependence | None = None

    @property
    def is_unrelated(self) -> bool:
        """A pair is unrelated if no test finds a dependence, on enough rows to rule out more than a slight one."""
        seems_independent = self.marginal_p > MARGINAL_LEVEL and self.masked_p > MASKED_LEVEL
        return seems_independent and self.alone is not None and self.alone.bound < SLIGHT_IF_UNRELATED

    @property
    def is_explained(self) -> bool:
        """A pair is explained if other columns account for its dependence, leaving at most a slight one."""
        return all(
            test is not None and test.p_value > CONDITIONAL_LEVEL and test.bound < SLIGHT_IF_EXPLAINED
            for test in (self.weakest, self.given_all)
        )

    @property
    def verdict(self) -> str:
        """The verdict on an edge between the pair is `supported`, `contradicted`, `undecided` or `untested`."""
        if self.weakest is None:
            return UNTESTED
        if self.is_unrelated:
            return CONTRADICTED
        if self.marginal_p <= MARGINAL_LEVEL and self.weakest.p_value <= CONDITIONAL_LEVEL:
            return SUPPORTED
        return CONTRADICTED if self.is_explained else UNDECIDED


class PairTests:
    """`PairTests` tests pairs of columns, each at most once. No prior, graph or seed has any part in the results.

    Args:
        data: A table, or a series without its trends and seasons.
    """

    def __init__(self, data: Dataset | Series) -> None:
        self._features = TableFeatures(data)
        self.columns = self._features.columns
        self.is_serial = self._features.is_serial
        variables = range(self.columns * (self._features.max_lag + 1))
        # The lags of a smooth series nearly determine one another, and can be tested all the same.
        numeric = set() if self.is_serial else set(self._features.numeric)
        self._covariance = FeatureCovariance([self._features.get_basis(variable) for variable in variables], numeric)
        self._neighbours: dict[int, list[int]] = {}
        self._strongest: dict[int, int | None] = {}
        self._innovations: dict[int, np.ndarray] = {}
        self._evidence: dict[tuple[int, int], PairEvidence] = {}

    def test(self, cause: int, effect: int) -> PairEvidence:
        """Return what the data say of a direct dependence between the columns at these positions.

        Their order matters only in a series, where the cause's past counts too, and with experiments, where the
        rows in which the effect was set are left out.
        """
        if not self._features.is_series and self._features.design.intervened is None:
            cause, effect = sorted((cause, effect))
        if (cause, effect) not in self._evidence:
            self._evidence[cause, effect] = self._run_tests(cause, effect)
        return self._evidence[cause, effect]

    def find_strongest(self, column: int) -> int | None:
        """Return the other column that depends most strongly on this one, or None if it is constant."""
        if column not in self._strongest:
            variable = self._covariance.find_strongest(column, self._list_past(column))
            self._strongest[column] = None if variable is None else variable % self._features.columns
        return self._strongest[column]

    def measure_strength(self, cause: int, effect: int, others: Iterable[int]) -> float:
        """Return the size of the pair's dependence given those other columns, as a partial correlation."""
        given = self._list_past(effect)
        given += [variable for column in others for variable in self._features.list_lags(column)]
        return self._covariance.measure_strength(self._features.list_lags(cause), effect, given)

    def _run_tests(self, cause: int, effect: int) -> PairEvidence:
        features = self._features
        has_features = features.get_basis(cause).size and features.get_basis(effect).size
        if not has_features or features.mark_usable_rows(effect, [cause, effect]).sum() < _MIN_ROWS:
            return PairEvidence()
        past = self._list_past(effect)
        if features.is_series:
            sources = features.list_lags(cause)
        else:
            sources = [cause]
            past += self._list_past(cause)
        pair_variables = {*features.list_lags(cause), *features.list_lags(effect)}
        neighbours = sorted({*self._find_neighbours(cause), *self._find_neighbours(effect)} - pair_variables)
        separator = self._covariance.find_separator(sources, effect, past, neighbours)

        alone = self._test_given(sources, effect, past)
        weakest = self._test_given(sources, effect, past + separator) if separator else alone
        if not neighbours:
            given_all = alone
        elif self._covariance.is_determined(sources, effect, past + neighbours):
            given_all = None
        else:
            given_all = self._test_given(sources, effect, past + neighbours)

        marginal_p = self._test_marginally(cause, effect)
        masked_p = 1.0
        if marginal_p > MARGINAL_LEVEL:
            masked_p = min(self._test_interactions(cause, effect), given_all.p_value if given_all else 1.0)
        return PairEvidence(marginal_p, masked_p, alone, weakest, given_all)

    def _list_past(self, column: int) -> list[int]:
        """Return the column's variables from lag 1 on."""
        return self._features.list_lags(column)[1:]

    def _find_neighbours(self, column: int) -> list[int]:
        if column not in self._neighbours:
            self._neighbours[column] = self._covariance.select_neighbours(column, self._list_past(column))
        return self._neighbours[column]

    def _test_marginally(self, cause: int, effect: int) -> float:
        features = self._features
        views = [(features.within_groups[cause], features.within_groups[effect])]
        if features.is_serial:
            for column in {cause, effect} - self._innovations.keys():
                self._innovations[column] = remove_own_past(features.within_groups[column])
            views.append((self._innovations[cause], self._innovations[effect]))
        rows = features.design.find_usable_rows(len(views[0][0]), (), [effect])
        views = [(stack_features([first], rows), stack_features([second], rows)) for first, second in views]
        max_lag = min(features.max_lag, int(rows.sum()) // _MIN_ROWS) if features.is_series else 0
        return compute_shift_p_value(views, max_lag, absorbed=features.group_means)

    def _test_interactions(self, cause: int, effect: int) -> float:
        if self._features.is_serial:
            # The test needs independent rows.
            return 1.0
        varying_columns, test = self._interaction_test
        return test.compute_p_value(varying_columns.index(cause), varying_columns.index(effect))

    @cached_property
    def _interaction_test(self) -> tuple[list[int], InteractionTest]:
        """These are the columns that are not constant, and the test on the first feature of each."""
        columns = [column for column in range(self.columns) if self._features.get_basis(column).size]
        return columns, InteractionTest(stack_features([self._features.get_basis(column)[:, :1] for column in columns]))

    def _test_given(self, sources: Sequence[int], effect: int, given: Sequence[int]) -> Dependence | None:
        features = self._features
        rows = features.mark_usable_rows(effect, [*sources, effect, *given])
        no_features = features.get_basis(effect)[:, :0]
        conditions = stack_features([no_features, *map(features.get_basis, given)], rows)
        source_side = self._make_side(sources, rows)
        effect_side = self._make_side([effect], rows)
        return compute_dependence(source_side, effect_side, conditions, absorbed=features.batch_means)

    def _make_side(self, variables: Sequence[int], rows: np.ndarray) -> Side:
        """Put the variables' linear features first, and then their curves."""
        bases = [self._features.get_basis(variable) for variable in variables]
        linear = self._features.count_linear(variables[0])
        stacked = stack_features([basis[:, :linear] for basis in bases] + [basis[:, linear:] for basis in bases], rows)
        return Side(stacked, linear * len(variables))
