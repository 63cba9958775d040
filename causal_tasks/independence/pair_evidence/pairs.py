"""The verdict of the data on each pair of columns."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from causal_tasks.data.dataset import Dataset
from causal_tasks.data.design.series import Series
from causal_tasks.graphs.verdicts import CONTRADICTED, SUPPORTED, UNDECIDED, UNTESTED
from causal_tasks.independence.pair_evidence.conditional import Dependence, Side, conditional_test, interaction_test
from causal_tasks.independence.pair_evidence.features import TableFeatures
from causal_tasks.independence.pair_evidence.marginal import remove_own_past, shift_test
from causal_tasks.independence.pair_evidence.neighbours import FeatureCovariance

# Together these levels let about one independent pair in twenty pass for dependent.
MARGINAL_LEVEL = 0.04
MASKED_LEVEL = 0.002
CONDITIONAL_LEVEL = 0.01
# A dependence is slight if its upper confidence bound, as a correlation, is below this. The bound is stricter where
# other variables explain a dependence away, because they also take part of a true effect with them.
SLIGHT_IF_UNRELATED = 0.35
SLIGHT_IF_EXPLAINED = 0.15
_LEAST_ROWS = 30


class PairEvidence(NamedTuple):
    """The tests of one pair. A conditional test is None where it could not be made.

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
        """Whether no test finds any dependence, on enough rows to rule out more than a slight one."""
        is_silent = self.marginal_p > MARGINAL_LEVEL and self.masked_p > MASKED_LEVEL
        return is_silent and self.alone is not None and self.alone.bound < SLIGHT_IF_UNRELATED

    @property
    def is_explained(self) -> bool:
        """Whether other columns account for the dependence, leaving at most a slight one."""
        return all(
            test is not None and test.p_value > CONDITIONAL_LEVEL and test.bound < SLIGHT_IF_EXPLAINED
            for test in (self.weakest, self.given_all)
        )

    @property
    def verdict(self) -> str:
        """`supported`, `contradicted`, `undecided` or `untested`."""
        if self.weakest is None:
            return UNTESTED
        if self.is_unrelated:
            return CONTRADICTED
        if self.marginal_p <= MARGINAL_LEVEL and self.weakest.p_value <= CONDITIONAL_LEVEL:
            return SUPPORTED
        return CONTRADICTED if self.is_explained else UNDECIDED


class PairTests:
    """Tests pairs of columns, each at most once. No prior, graph or seed has any part in what they find.

    Args:
        data: A table, or a series without its trends and seasons.
    """

    def __init__(self, data: Dataset | Series) -> None:
        self._features = TableFeatures(data)
        self.columns = self._features.columns
        self.is_serial = self._features.is_serial
        variables = range(self.columns * (self._features.max_lag + 1))
        # The lags of a smooth series nearly determine one another, and can be tested all the same.
        numbers = set() if self.is_serial else set(self._features.numeric)
        self._covariance = FeatureCovariance([self._features.of(variable) for variable in variables], numbers)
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
            variable = self._covariance.find_strongest(column, self._features.lags_of(column)[1:])
            self._strongest[column] = None if variable is None else variable % self._features.columns
        return self._strongest[column]

    def measure_strength(self, cause: int, effect: int, others: Iterable[int]) -> float:
        """Return the size of the pair's dependence given those other columns, as a partial correlation."""
        given = self._features.lags_of(effect)[1:]
        given += [variable for column in others for variable in self._features.lags_of(column)]
        return self._covariance.measure_strength(self._features.lags_of(cause), effect, given)

    def _run_tests(self, cause: int, effect: int) -> PairEvidence:
        features = self._features
        has_features = features.of(cause).size and features.of(effect).size
        if not has_features or features.usable_rows(effect, [cause, effect]).sum() < _LEAST_ROWS:
            return PairEvidence()
        always = features.lags_of(effect)[1:]
        if features.is_series:
            sources = features.lags_of(cause)
        else:
            sources = [cause]
            always += features.lags_of(cause)[1:]
        own = {*features.lags_of(cause), *features.lags_of(effect)}
        neighbours = sorted({*self._find_neighbours(cause), *self._find_neighbours(effect)} - own)
        separator = self._covariance.find_separator(sources, effect, always, neighbours)
        alone = self._test_given(sources, effect, always)
        weakest = self._test_given(sources, effect, always + separator) if separator else alone
        given_all = alone
        if neighbours:
            is_determined = self._covariance.is_determined(sources, effect, always + neighbours)
            given_all = None if is_determined else self._test_given(sources, effect, always + neighbours)
        marginal_p = self._test_marginally(cause, effect)
        masked_p = 1.0
        if marginal_p > MARGINAL_LEVEL:
            masked_p = min(self._test_interactions(cause, effect), given_all.p_value if given_all else 1.0)
        return PairEvidence(marginal_p, masked_p, alone, weakest, given_all)

    def _find_neighbours(self, column: int) -> list[int]:
        if column not in self._neighbours:
            self._neighbours[column] = self._covariance.select_neighbours(column, self._features.lags_of(column)[1:])
        return self._neighbours[column]

    def _test_marginally(self, cause: int, effect: int) -> float:
        features = self._features
        views = [(features.within_groups[cause], features.within_groups[effect])]
        if features.is_serial:
            for column in {cause, effect} - self._innovations.keys():
                self._innovations[column] = remove_own_past(features.within_groups[column])
            views.append((self._innovations[cause], self._innovations[effect]))
        rows = features.design.usable(len(views[0][0]), (), [effect])
        max_lag = min(features.max_lag, int(rows.sum()) // _LEAST_ROWS) if features.is_series else 0
        return shift_test([(first[rows], second[rows]) for first, second in views], max_lag, features.group_means)

    def _test_interactions(self, cause: int, effect: int) -> float:
        features = self._features
        if features.is_serial:
            # The test needs independent rows.
            return 1.0
        others = [features.of(column)[:, :1] for column in range(features.columns) if column not in (cause, effect)]
        stacked = np.hstack([features.of(effect)[:, :0], *others])
        return interaction_test(features.of(cause)[:, 0], features.of(effect)[:, 0], stacked)

    def _test_given(self, sources: Sequence[int], effect: int, given: Sequence[int]) -> Dependence | None:
        features = self._features
        rows = features.usable_rows(effect, [*sources, effect, *given])
        conditions = np.hstack([features.of(effect)[:, :0], *map(features.of, given)])[rows]
        return conditional_test(self._side(sources, rows), self._side([effect], rows), conditions, features.batch_means)

    def _side(self, variables: Sequence[int], rows: np.ndarray) -> Side:
        """Put the variables' linear features first, and then their curves."""
        bases = [self._features.of(variable)[rows] for variable in variables]
        linear = self._features.count_linear(variables[0])
        stacked = np.hstack([basis[:, :linear] for basis in bases] + [basis[:, linear:] for basis in bases])
        return Side(stacked, linear * len(variables))
