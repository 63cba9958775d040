"""A `Question` estimates one effect in one table, under any number of graphs."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import networkx as nx
import numpy as np

from causal_tasks.data.dataset import Dataset
from causal_tasks.data.preprocessing.patterns.search import is_shared
from causal_tasks.data.preprocessing.patterns.terms import make_indicators
from causal_tasks.effects.estimators.doubly_robust import estimate_doubly_robust
from causal_tasks.effects.estimators.linear import estimate_linear
from causal_tasks.effects.estimators.sample import Covariate, Estimate, Sample, UnsupportedError
from causal_tasks.effects.identification.adjustment import Adjustment, Identification, identify
from causal_tasks.effects.incomplete_rows import is_imputation_biased, pool_estimates, weigh_complete_rows
from causal_tasks.effects.settings import EffectSettings
from causal_tasks.errors import InputError
from causal_tasks.graphs.graph import BIDIRECTED, Graph
from causal_tasks.independence.imputation import ImputedTables

# Fewer groups are taken as the whole population, and not as a sample of groups.
MIN_SAMPLED_GROUPS = 10
_MIN_CLUSTERS = 4
_MIN_EXPERIMENT_ROWS = 20
# An experiment with one setting must shift the cause's mean by this many standard errors to be measured.
_MIN_SHIFT_Z = 5
# The two estimators disagree if they differ by this many of the larger standard error.
_MIN_DISAGREEMENT = 2
# Imputations are checked against the complete rows only if those are more than this many for each variable.
_MIN_COMPLETE_ROWS_PER_VARIABLE = 10

_ESTIMATORS: dict[str, Callable[[Sample], Estimate]] = {
    "linear": estimate_linear,
    "doubly_robust": estimate_doubly_robust,
}


@dataclass(frozen=True, eq=False)
class Target:
    """A `Target` says which effect is asked for, and in which rows.

    Args:
        cause: The name of the cause.
        outcome: The name of the outcome.
        compared_levels: The values of a categorical cause's reference level, and of the level to compare with it.
        rows: A mask of the subgroup, if it is not the whole table.
        selected: The nodes on which those rows, or the whole table, were chosen.
        clusters: Each row's cluster, if the user named a column for them.
    """

    cause: str
    outcome: str
    compared_levels: tuple[float, float] | None = None
    rows: np.ndarray | None = None
    selected: Collection[str] = ()
    clusters: np.ndarray | None = None


class Question:
    """A `Question` estimates a target under any adjustment. Graphs that share an adjustment share its estimate.

    Args:
        dataset: The whole table.
        target: The effect that is asked for.
        settings: The settings of `effect`.

    Attributes:
        dataset: The rows that the question uses.
        observed: The names of the table's variables.
        notes: Sentences that hold under every adjustment.
    """

    def __init__(self, dataset: Dataset, target: Target, settings: EffectSettings) -> None:
        self.target = target
        self.settings = settings
        self.observed = dataset.names
        self.notes: list[str] = []
        self._cache: dict[tuple[Adjustment, tuple[str, ...]], Estimate | UnsupportedError] = {}
        self._prepare_rows(dataset)

    def _prepare_rows(self, dataset: Dataset) -> None:
        rows = np.arange(dataset.rows) if self.target.rows is None else np.flatnonzero(self.target.rows)
        # Trees break ties by position, so the rows are sorted to make the table's own order irrelevant.
        rows = rows[np.lexsort(dataset.values[rows].T)]
        self.dataset = dataset.take(rows)
        self._clusters = None if self.target.clusters is None else self.target.clusters[rows]

    def add_note(self, note: str) -> None:
        """Add a sentence to `notes`, unless it is there already."""
        if note not in self.notes:
            self.notes.append(note)

    def identify(self, graph: Graph, trusts_paths: bool = True) -> Identification:
        """Return what to adjust for under a graph. `adjustment.identify` explains `trusts_paths`."""
        target = self.target
        observed = set(self.observed).intersection(graph.nodes)
        return identify(graph, target.cause, target.outcome, observed, trusts_paths, target.selected)

    def estimate_all(self, graph: Graph, adjustments: Sequence[Adjustment]) -> list[Estimate]:
        """Estimate under each adjustment, without the rows in which an experiment set the outcome or a mediator.

        Raises:
            UnsupportedError: If the rows cannot show the effect under one of the adjustments.
        """
        unset = self._find_outcome_and_mediators(graph) if self.dataset.design.intervened is not None else ()
        return [self._estimate_once(adjustment, unset) for adjustment in adjustments]

    def _find_outcome_and_mediators(self, graph: Graph) -> tuple[str, ...]:
        """Return the outcome and the observed nodes that may lie on a causal path to it from the cause."""
        cause = self.target.cause
        outcome = self.target.outcome
        edges = graph.to_networkx().edges(data="mark")
        paths = nx.DiGraph([(a, b) for a, b, mark in edges if mark != BIDIRECTED and b != cause])
        paths.add_nodes_from(graph.nodes)
        mediators = nx.descendants(paths, cause) & nx.ancestors(paths, outcome)
        return tuple(sorted({outcome, *mediators}.intersection(self.observed)))

    def estimate_from_experiment(self) -> Estimate | None:
        """Estimate from the rows in which the cause alone was set. Return None if they allow no comparison.

        Raises:
            UnsupportedError: If those rows cannot show the effect.
        """
        data = self.dataset
        intervened = data.design.intervened
        if intervened is None:
            return None
        cause_column = data.names.index(self.target.cause)
        is_complete = self._find_usable_rows(adjustment=(), unset=())
        is_set = intervened[:, cause_column] & (intervened.sum(axis=1) == 1) & is_complete
        if is_set.sum() < _MIN_EXPERIMENT_ROWS:
            return None
        set_values = np.unique(data.values[is_set, cause_column])
        if len(set_values) > 1:
            if not np.isin(self.target.compared_levels or (), set_values).all():
                return None
            return self._run_estimator(self._make_sample(data, (), is_set))

        is_untouched = ~intervened.any(axis=1) & is_complete
        is_binary = len(np.unique(data.values[:, cause_column])) == 2
        if is_untouched.sum() < _MIN_EXPERIMENT_ROWS or (self.target.compared_levels and not is_binary):
            return None
        return self._compare_with_untouched(is_set, is_untouched)

    def _compare_with_untouched(self, set_rows: np.ndarray, untouched_rows: np.ndarray) -> Estimate | None:
        """Estimate the effect of a cause that was always set to one value. Being set is an instrument (Wald, 1940)."""
        rows = set_rows | untouched_rows
        sample = self._make_sample(self.dataset, (), rows)
        is_set = set_rows[rows]
        natural_values = sample.treatment[~is_set]
        shift = sample.treatment[is_set][0] - natural_values.mean()
        smaller_arm = min(len(natural_values), is_set.sum())
        min_shift = _MIN_SHIFT_Z * natural_values.std() / np.sqrt(smaller_arm)
        if sample.scale != "difference" or abs(shift) < min_shift:
            return None
        estimate = estimate_linear(replace(sample, cause=np.where(is_set, shift, 0.0), compared_levels=None))
        return estimate.add_note(
            f"{self.target.cause!r} was always set to one value, so those rows are compared with the untouched ones. "
            "The effect is the change in the mean outcome, per unit of change in the cause's mean."
        )

    def check_linearity(self, adjustment: Adjustment) -> list[str]:
        """Return a note for the linear estimator, if the doubly robust one would give another answer."""
        if adjustment is None:
            return []
        sample = self._make_sample(self.dataset, adjustment, self._find_usable_rows(adjustment, unset=()))
        try:
            linear = self._run_estimator(sample)
            flexible = self._run_estimator(sample, "doubly_robust")
        except UnsupportedError as error:
            return [f"Only a straight line gives this number. {error}"]
        except InputError:
            return []
        if abs(linear.value - flexible.value) < _MIN_DISAGREEMENT * max(linear.standard_error, flexible.standard_error):
            return []
        return [
            "Curves, or an effect that differs between rows, bias this estimate. Use the estimator 'doubly_robust'."
        ]

    def _estimate_once(self, adjustment: Adjustment, unset: tuple[str, ...]) -> Estimate:
        """Return the estimate under an adjustment. A repeated call returns the same one, or raises the same error."""
        if adjustment is None:
            return Estimate(value=0.0, standard_error=0.0, rows=self.dataset.rows)
        key = (adjustment, unset)
        if key not in self._cache:
            try:
                self._cache[key] = self._estimate(adjustment, unset)
            except UnsupportedError as error:
                self._cache[key] = error
        cached = self._cache[key]
        if isinstance(cached, UnsupportedError):
            raise cached
        return cached

    def _find_columns(self, names: Sequence[str]) -> list[int]:
        return [self.dataset.names.index(name) for name in names]

    def _find_usable_rows(self, adjustment: Sequence[str], unset: Sequence[str]) -> np.ndarray:
        """Return a mask of the rows that have every needed value, and in which no experiment set any of `unset`."""
        needed = self._find_columns([self.target.cause, self.target.outcome, *adjustment])
        return self.dataset.design.find_usable_rows(self.dataset.rows, needed, self._find_columns(unset))

    @cached_property
    def _imputed(self) -> ImputedTables:
        return ImputedTables(self.dataset)

    def _estimate(self, adjustment: Sequence[str], unset: Sequence[str]) -> Estimate:
        """Estimate under one adjustment, without the rows in which an experiment set any of `unset`."""
        data = self.dataset
        rows = data.design.find_usable_rows(data.rows, (), self._find_columns(unset))
        complete_rows = self._find_usable_rows(adjustment, unset)
        if (complete_rows == rows).all():
            return self._run_estimator(self._make_sample(data, adjustment, rows))
        return self._estimate_with_gaps(adjustment, rows, complete_rows)

    def _estimate_with_gaps(self, adjustment: Sequence[str], rows: np.ndarray, complete_rows: np.ndarray) -> Estimate:
        """Weight the complete rows if that is sound, and otherwise impute.

        If the user asked for imputation, the weighted estimate only serves to check it, and replaces it if it fails.
        """
        data = self.dataset
        wants_imputation = data.design.imputed is not None
        regressors = self._find_columns([self.target.cause, *adjustment])
        weights = weigh_complete_rows(data, regressors, data.names.index(self.target.outcome))
        has_many_complete = complete_rows.sum() > _MIN_COMPLETE_ROWS_PER_VARIABLE * (len(adjustment) + 2)
        weighted = None
        if weights is not None and (has_many_complete or not wants_imputation):
            sample = self._make_sample(data, adjustment, complete_rows)
            weighted = self._run_estimator(replace(sample, weights=weights[complete_rows]))
            if not wants_imputation:
                return weighted

        tables = self._imputed.tables
        pooled = pool_estimates([self._run_estimator(self._make_sample(table, adjustment, rows)) for table in tables])
        if weighted is not None and is_imputation_biased(pooled, weighted):
            return weighted.add_note(
                "The imputations do not fit this table, so the estimate is from its complete rows."
            )
        note = f"The gaps in {(rows & ~complete_rows).sum():,} rows are imputed {len(tables)} times."
        if weights is None:
            note += " The complete rows alone would be biased, since other columns decide which values are missing."
        return pooled.add_note(note)

    def _run_estimator(self, sample: Sample, name: str | None = None) -> Estimate:
        """Run the named estimator, or by default the one in the settings."""
        estimator = _ESTIMATORS[name or self.settings.estimator]
        if sample.compared_levels is not None or len(sample.levels) != 2:
            return estimator(sample)
        # A number that has only two values has no curve, so it is compared as two levels, and stated per unit.
        low, high = sample.levels.tolist()
        estimate = estimator(replace(sample, compared_levels=(low, high)))
        distance = high - low
        return estimate._replace(value=estimate.value / distance, standard_error=estimate.standard_error / distance)

    def _make_sample(self, data: Dataset, adjustment: Sequence[str], rows: np.ndarray) -> Sample:
        """Return the estimator's input, from the question's own table or an imputed copy of it."""
        target = self.target
        sample = Sample(
            cause_name=target.cause,
            cause=data.values[rows, data.names.index(target.cause)],
            outcome=data.values[rows, data.names.index(target.outcome)],
            covariates=list_covariates(data, adjustment, rows),
            compared_levels=target.compared_levels,
            scale=self.settings.scale,
            clusters=None if self._clusters is None else number_clusters(self._clusters[rows], "`cluster`"),
        )
        if data.design.groups is None:
            return sample
        return self._allow_for_groups(sample, data.design.groups[rows])

    def _allow_for_groups(self, sample: Sample, labels: np.ndarray) -> Sample:
        """Compare rows within groups if the cause varies there, and otherwise compare the groups as clusters."""
        distinct_labels, groups = np.unique(labels, return_inverse=True)
        count = len(distinct_labels)
        if count <= 1:
            return sample
        if is_shared(sample.cause, groups):
            self.add_note(
                f"{sample.cause_name!r} is constant within each `group`, so the {count:,} groups are compared. "
                "That is sound only if nothing else about a group decided its value."
            )
            if sample.clusters is not None:
                return sample
            return replace(sample, clusters=number_clusters(groups, "`group`"))
        sample = replace(sample, fixed_blocks=[make_indicators(groups)], groups=groups)
        if sample.clusters is None and count >= MIN_SAMPLED_GROUPS:
            self.add_note(f"Rows are compared within groups, and errors are clustered by the {count:,} groups.")
            return replace(sample, clusters=groups)
        return sample


def list_covariates(data: Dataset, names: Sequence[str], rows: np.ndarray) -> list[Covariate]:
    """Return the named columns in some rows as covariates, without those that are constant there.

    A category of two levels gives one indicator, and a larger one gives an indicator for each level.
    """
    covariates = []
    for name in names:
        values = data.values[rows, data.names.index(name)]
        distinct_values = np.unique(values)
        if name in data.levels:
            codes = distinct_values if len(distinct_values) > 2 else distinct_values[1:]
            for code in codes:
                covariates.append(Covariate(name, (values == code).astype(float), data.levels[name][int(code)]))
        elif len(distinct_values) > 1:
            covariates.append(Covariate(name, values))
    return covariates


def number_clusters(labels: np.ndarray, keyword: str) -> np.ndarray:
    """Number the clusters from 0.

    Raises:
        InputError: If they are too few to show their own variation. The message names the `keyword` that gave them.
    """
    distinct_labels, numbers = np.unique(labels, return_inverse=True)
    if len(distinct_labels) < _MIN_CLUSTERS:
        raise InputError(
            f"An interval over clusters needs at least {_MIN_CLUSTERS}, and {keyword} gives {len(distinct_labels)}."
        )
    return numbers
