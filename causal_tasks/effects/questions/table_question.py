"""One effect in one table, under any number of graphs."""

from collections.abc import Collection, Sequence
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
from causal_tasks.effects.incomplete_rows import disagree, pool_estimates, weigh_complete_rows
from causal_tasks.effects.settings import EffectSettings
from causal_tasks.errors import InputError
from causal_tasks.graphs.graph import BIDIRECTED, Graph
from causal_tasks.independence.imputation import ImputedTables

_MIN_SET_ROWS = 20
MIN_CLUSTERS = 4
# Fewer groups are taken as the whole population, and not as a sample of groups.
MIN_SAMPLED_GROUPS = 10


@dataclass(frozen=True, eq=False)
class Target:
    """What is asked.

    Args:
        x: The cause.
        y: The outcome.
        compared: For a categorical cause, the values of the reference level and of the level to compare with it.
        rows: A mask of the subgroup, if it is not the whole table.
        selected: The nodes on which those rows, or the whole table, were chosen.
        clusters: Each row's cluster, if the user named a column for them.
    """

    x: str
    y: str
    compared: tuple[float, float] | None = None
    rows: np.ndarray | None = None
    selected: Collection[str] = ()
    clusters: np.ndarray | None = None


class Question:
    """Each adjustment is estimated once, and `notes` gathers what holds for all of them.

    Args:
        dataset: The table.
        target: What is asked.
        settings: The estimator and the scale.
    """

    def __init__(self, dataset: Dataset, target: Target, settings: EffectSettings) -> None:
        self.target = target
        self.settings = settings
        self.observed = dataset.names
        self.notes: dict[str, None] = {}
        self._known: dict[tuple[Adjustment, tuple[str, ...]], Estimate | UnsupportedError] = {}
        self._choose_rows(dataset)

    def _choose_rows(self, dataset: Dataset) -> None:
        rows = np.arange(dataset.rows) if self.target.rows is None else np.flatnonzero(self.target.rows)
        # Trees break ties by position, so the rows are sorted to make the table's own order irrelevant.
        rows = rows[np.lexsort(dataset.values[rows].T)]
        self.dataset = dataset.take(rows)
        self._clusters = None if self.target.clusters is None else self.target.clusters[rows]

    def identify(self, graph: Graph, trusts_paths: bool = True) -> Identification:
        """Return what to adjust for, as the function of that name does."""
        observed = set(self.observed).intersection(graph.nodes)
        return identify(graph, self.target.x, self.target.y, observed, trusts_paths, self.target.selected)

    def estimate_all(self, graph: Graph, adjustments: Sequence[Adjustment]) -> list[Estimate]:
        """Estimate under each adjustment, without the rows in which the outcome or what may lead to it was set.

        Raises:
            UnsupportedError: If the rows cannot show the effect under one of them.
        """
        x = self.target.x
        y = self.target.y
        unset: tuple[str, ...] = ()
        if self.dataset.design.intervened is not None:
            edges = graph.to_networkx().edges(data="mark")
            paths = nx.DiGraph([(a, b) for a, b, mark in edges if mark != BIDIRECTED and b != x])
            paths.add_nodes_from(graph.nodes)
            between = nx.descendants(paths, x) & nx.ancestors(paths, y)
            unset = tuple(sorted({y, *between}.intersection(self.observed)))
        return [self._estimate_once(given, unset) for given in adjustments]

    def estimate_from_experiment(self) -> Estimate | None:
        """Estimate from the rows in which the cause alone was set. Return None if they are too few.

        Raises:
            UnsupportedError: If those rows cannot show the effect.
        """
        data = self.dataset
        if (intervened := data.design.intervened) is None:
            return None
        at = data.names.index(self.target.x)
        is_complete = data.design.find_usable_rows(data.rows, [at, data.names.index(self.target.y)], ())
        rows = intervened[:, at] & (intervened.sum(axis=1) == 1) & is_complete
        set_to = np.unique(data.values[rows, at])
        if rows.sum() < _MIN_SET_ROWS:
            return None
        if len(set_to) > 1 and np.isin(self.target.compared or (), set_to).all():
            return self._apply(self._make_sample(data, (), rows))
        untouched = ~intervened.any(axis=1) & is_complete
        is_binary = len(np.unique(data.values[:, at])) == 2
        if len(set_to) > 1 or untouched.sum() < _MIN_SET_ROWS or (self.target.compared and not is_binary):
            return None
        return self._compare_with_untouched(rows, untouched)

    def _compare_with_untouched(self, rows: np.ndarray, untouched: np.ndarray) -> Estimate | None:
        """Where the cause was always set to one value, being set is an instrument for it (Wald, 1940)."""
        used = rows | untouched
        sample = self._make_sample(self.dataset, (), used)
        cause = sample.cause if sample.compared is None else (sample.cause == sample.compared[1]) * 1.0
        is_set = rows[used]
        usual = cause[~is_set]
        shift = cause[is_set][0] - usual.mean()
        # A setting close to the usual values changes too little to be measured.
        if sample.scale != "difference" or abs(shift) < 5 * usual.std() / np.sqrt(min(len(usual), is_set.sum())):
            return None
        found = estimate_linear(replace(sample, cause=is_set * shift, compared=None))
        note = (
            f"{self.target.x!r} was always set to one value, so those rows are compared with the untouched ones. "
            "The effect is the change in the mean outcome, per unit of change in the cause's mean."
        )
        return found._replace(notes=(note,))

    def compare_with_default(self, given: Adjustment) -> list[str]:
        """Return a note for the linear estimator, if the default one would give another answer."""
        if given is None:
            return []
        sample = self._make_sample(self.dataset, given, self._find_usable(given, ()))
        try:
            linear = self._apply(sample)
            flexible = self._apply(sample, "doubly_robust")
        except UnsupportedError as error:
            return [f"Only a straight line gives this number. {error}"]
        except InputError:
            return []
        if abs(linear.value - flexible.value) < 2 * max(linear.error, flexible.error):
            return []
        return [
            "Curves, or an effect that differs between rows, bias this estimate. Use the estimator 'doubly_robust'."
        ]

    def _estimate_once(self, given: Adjustment, unset: tuple[str, ...]) -> Estimate:
        if given is None:
            return Estimate(0.0, 0.0, rows=self.dataset.rows)
        if (given, unset) not in self._known:
            try:
                self._known[given, unset] = self._estimate(given, unset)
            except UnsupportedError as error:
                self._known[given, unset] = error
        found = self._known[given, unset]
        if isinstance(found, UnsupportedError):
            raise found
        return found

    def _find_usable(self, given: Sequence[str], unset: Sequence[str]) -> np.ndarray:
        data = self.dataset
        needed = [data.names.index(name) for name in (self.target.x, self.target.y, *given)]
        return data.design.find_usable_rows(data.rows, needed, [data.names.index(name) for name in unset])

    @cached_property
    def _imputed(self) -> ImputedTables:
        return ImputedTables(self.dataset)

    def _estimate(self, given: Sequence[str], unset: Sequence[str]) -> Estimate:
        data = self.dataset
        at = data.names.index
        rows = data.design.find_usable_rows(data.rows, (), [at(name) for name in unset])
        complete = self._find_usable(given, unset)
        if (complete == rows).all():
            return self._apply(self._make_sample(data, given, rows))
        weights = weigh_complete_rows(data, [at(name) for name in (self.target.x, *given)], at(self.target.y))
        weighted = None
        if weights is not None and (data.design.imputed is None or complete.sum() > 10 * (len(given) + 2)):
            weighted = self._apply(replace(self._make_sample(data, given, complete), weights=weights[complete]))
        if weighted and data.design.imputed is None:
            return weighted
        pooled = pool_estimates([self._apply(self._make_sample(table, given, rows)) for table in self._imputed.tables])
        if weighted and disagree(pooled, weighted):
            note = "The imputations do not fit this table, so the estimate is from its complete rows."
            return weighted._replace(notes=(*weighted.notes, note))
        note = f"The gaps in {(rows & ~complete).sum():,} rows are imputed {len(self._imputed.tables)} times."
        if weights is None:
            note += " The complete rows alone would be biased, since other columns decide which values are missing."
        return pooled._replace(notes=(*pooled.notes, note))

    def _apply(self, sample: Sample, estimator: str | None = None) -> Estimate:
        """A number that has only two values has no curve, so it is compared as two levels, and per unit."""
        estimate = estimate_linear if (estimator or self.settings.estimator) == "linear" else estimate_doubly_robust
        if sample.compared is not None or len(sample.levels) != 2:
            return estimate(sample)
        low, high = sample.levels.tolist()
        found = estimate(replace(sample, compared=(low, high)))
        return found._replace(value=found.value / (high - low), error=found.error / (high - low))

    def _make_sample(self, data: Dataset, given: Sequence[str], rows: np.ndarray) -> Sample:
        target = self.target
        sample = Sample(
            cause_name=target.x,
            cause=data.values[rows, data.names.index(target.x)],
            outcome=data.values[rows, data.names.index(target.y)],
            covariates=list_covariates(data, given, rows),
            compared=target.compared,
            scale=self.settings.scale,
            clusters=None if self._clusters is None else number_clusters(self._clusters[rows], "`cluster`"),
        )
        return sample if data.design.groups is None else self._allow_for_groups(sample, data.design.groups[rows])

    def _allow_for_groups(self, sample: Sample, groups: np.ndarray) -> Sample:
        groups = np.unique(groups, return_inverse=True)[1]
        count = groups.max(initial=0) + 1
        if count == 1:
            return sample
        if is_shared(sample.cause, groups):
            note = f"{sample.cause_name!r} is constant within each `group`, so the {count:,} groups are compared."
            self.notes[f"{note} That is sound only if nothing else about a group decided its value."] = None
            return (
                sample if sample.clusters is not None else replace(sample, clusters=number_clusters(groups, "`group`"))
            )
        sample = replace(sample, fixed=[make_indicators(groups)], groups=groups)
        if sample.clusters is None and count >= MIN_SAMPLED_GROUPS:
            self.notes[f"Rows are compared within groups, and errors are clustered by the {count:,} groups."] = None
            return replace(sample, clusters=groups)
        return sample


def list_covariates(data: Dataset, given: Sequence[str], rows: np.ndarray) -> list[Covariate]:
    """Return those columns in those rows, with an indicator for each level of a category that has more than two."""
    covariates = []
    for name in given:
        values = data.values[rows, data.names.index(name)]
        present = np.unique(values)
        if name in data.levels:
            codes = present if len(present) > 2 else present[1:]
            covariates += [Covariate(name, (values == code) * 1.0, data.levels[name][int(code)]) for code in codes]
        elif len(present) > 1:
            covariates.append(Covariate(name, values))
    return covariates


def number_clusters(labels: np.ndarray, named_by: str) -> np.ndarray:
    """Number clusters from 0. Raise `InputError` if they are too few to show their own variation."""
    found, numbers = np.unique(labels, return_inverse=True)
    if len(found) < MIN_CLUSTERS:
        raise InputError(f"An interval over clusters needs at least {MIN_CLUSTERS}, and {named_by} gives {len(found)}.")
    return numbers
