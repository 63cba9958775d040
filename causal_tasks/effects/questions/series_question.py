"""An effect in a time series or a panel."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, combinations

import networkx as nx
import numpy as np

from causal_tasks.data.dataset import Dataset
from causal_tasks.data.design.series import Series, format_lagged_name
from causal_tasks.data.preprocessing.patterns.autoregressions import Block
from causal_tasks.data.preprocessing.patterns.search import LEVELS, SHOCKS, is_shared
from causal_tasks.data.preprocessing.patterns.terms import Residualiser, make_indicators
from causal_tasks.effects.estimators.dynamic_panel import correct_for_short_series
from causal_tasks.effects.estimators.sample import Estimate, Sample
from causal_tasks.effects.estimators.selection import find_threshold, orthonormalise
from causal_tasks.effects.identification.adjustment import Identification
from causal_tasks.effects.questions.table_question import (
    MIN_SAMPLED_GROUPS,
    Question,
    Target,
    list_covariates,
    number_clusters,
)
from causal_tasks.effects.settings import EffectSettings
from causal_tasks.errors import InputError, quote_names
from causal_tasks.graphs.graph import DIRECTED, UNDIRECTED, Graph

_OUTCOME = "(outcome)"
_MAX_AMBIGUOUS = 8
# With so many series, a term for each time costs little, and a weak shared shock would still bias an effect.
_MIN_SERIES_FOR_SHOCKS = 5
_FEW_SWITCHES = 5
_FALSE_DYNAMICS = 0.1


class SeriesQuestion(Question):
    """The effect of a change in x at one step, by local projection (Jordà, 2005).

    It is on y `lag` steps later, or by default on the sum of y over that step and the next `max_lag`. The series'
    patterns are terms of the regression, so that cause, outcome and covariates all lose the same ones.

    Args:
        series: The table, with its patterns.
        dataset: The table as it was given.
        target: What is asked.
        settings: The estimator and the lag.
    """

    def __init__(self, series: Series, dataset: Dataset, target: Target, settings: EffectSettings) -> None:
        if dataset.design.intervened is not None:
            raise InputError("An effect in a series is estimated from observational rows only. Leave `intervened` out.")
        if settings.scale != "difference":
            raise InputError(
                "In a series an effect is a difference. Leave `scale` out, or give the outcome's logarithm."
            )
        self._series = series
        self._ahead = series.max_lag if settings.lag is None else settings.lag
        super().__init__(dataset, target, settings)
        when = (
            f"summed over that step and the next {self._ahead}"
            if settings.lag is None
            else f"{self._ahead} steps later"
        )
        described = f"This is the effect of a change in {target.x!r} at one step, on {target.y!r} {when}."
        self.notes |= dict.fromkeys([described, *(note.partition(" `detrend")[0] for note in series.notes)])

    def _choose_rows(self, dataset: Dataset) -> None:
        """Make a row for each step of the cause, with the steps before it and the outcome after it."""
        series = self._series
        now = np.flatnonzero(series.preceding_rows >= self._ahead + series.max_lag) - self._ahead
        self._now = now = now if self.target.rows is None else now[self.target.rows[now]]
        lags = range(series.max_lag + 1)
        later = range(self._ahead + 1) if self.settings.lag is None else [self._ahead]
        y = dataset.names.index(self.target.y)
        names = (*(format_lagged_name(name, lag) for lag in lags for name in dataset.names), _OUTCOME)
        levels = {format_lagged_name(name, lag): found for lag in lags for name, found in dataset.levels.items()}
        outcome = sum(dataset.values[now + step, y] for step in later)
        self.dataset = Dataset(names, np.column_stack([*(dataset.values[now - lag] for lag in lags), outcome]), levels)
        gaps = np.zeros(dataset.values.shape, bool) if dataset.design.gaps is None else dataset.design.gaps
        lacks_outcome = np.any([gaps[now + step, y] for step in later], axis=0)
        self._gaps = np.column_stack([*(gaps[now - lag] for lag in lags), lacks_outcome])
        self._steps = np.asarray(dataset.design.steps)

    def identify(self, graph: Graph, trusts_paths: bool = True) -> Identification:
        """The causes of x at every lag are adjusted for. One that x may also cause within a step gives a range."""
        x = self.target.x
        y = self.target.y
        edges = [edge for edge in graph.edges if x in edge[:2]]
        causes = {a if b == x else b for a, b, mark in edges if b == x or mark != DIRECTED}
        causes -= set(self.target.selected).difference(self.observed)
        may_hide = graph.ancestral_kind or any(edge.mark not in (DIRECTED, UNDIRECTED) for edge in edges)
        if may_hide or not causes <= set(self.observed):
            return Identification(
                [], f"The graph allows a hidden cause of {x!r}, which leaves the effect unidentified."
            )
        reached = nx.descendants(graph.to_networkx(), x)
        if trusts_paths and y not in reached:
            return Identification([None], f"In the graph no path leads from {x!r} to {y!r}, so there is no effect.")
        if affected := sorted(reached.intersection(self.target.selected)):
            return Identification([], f"The rows were chosen by {quote_names(affected)}, which {x!r} may affect.")
        lags = range(1, self._series.max_lag + 1)
        past = [format_lagged_name(name, lag) for name in sorted({x, y, *causes}) for lag in lags]
        either = sorted(causes & reached)
        sizes = range(len(either) + 1) if len(either) <= _MAX_AMBIGUOUS else (0, len(either))
        ways = chain.from_iterable(combinations(either, size) for size in sizes)
        reason = f"Adjusting for the causes of {x!r} and for both variables' past blocks every back-door path."
        if either:
            reason += f" Within one step {quote_names(either)} may come before or after {x!r}, so this is a range."
        return Identification([(*sorted({*way, *causes - reached}), *past) for way in ways], reason)

    def _find_usable(self, given: Sequence[str], unset: Sequence[str]) -> np.ndarray:
        needed = [self.dataset.names.index(name) for name in (self.target.x, _OUTCOME, *given)]
        return np.asarray(~self._gaps[:, needed].any(axis=1))

    def _estimate(self, given: Sequence[str], unset: Sequence[str]) -> Estimate:
        rows = self._find_usable(given, unset)
        sample = self._make_sample(self.dataset, given, rows)
        if self._can_leave_past_out(sample):
            note = f"{self.target.x!r} seldom changes, and the outcome shows no delay, so the past is not adjusted for."
            present = [each for each in sample.covariates if each.name in self.observed]
            found = self._apply(replace(sample, covariates=present))
            return found._replace(notes=(*found.notes, note))
        found = self._apply(sample)
        corrected = correct_for_short_series(sample, found, looks_ahead=self._ahead > 0)
        return self._allow_for_slow_terms(sample, found) if corrected is found else corrected

    def _allow_for_slow_terms(self, sample: Sample, found: Estimate) -> Estimate:
        """Levels and trends take up part of an effect's later course (Herbst and Johannsen, 2024).

        The share is about the steps ahead, times the terms for each row. A summed effect gets that share back, and any
        interval widens by as much, since the figure is rough.
        """
        blocks = self._series.patterns.blocks
        terms = sum(block.shape[1] for name, block in blocks.items() if name not in (SHOCKS, LEVELS))
        terms += 1 if sample.groups is None else sample.groups.max() + 1
        bias = found.value * self._ahead * terms / sample.rows
        value = found.value + bias if self.settings.lag is None else found.value
        return found._replace(value=value, error=math.hypot(found.error, bias))

    def _can_leave_past_out(self, sample: Sample) -> bool:
        """Given its own past, a switch varies only in the steps at which it is thrown, which makes a wide interval."""
        before = next(
            (each.values for each in sample.covariates if each.name == format_lagged_name(self.target.x, 1)), None
        )
        if before is None or sample.groups is not None or self.settings.lag != 0:
            return False
        if not 0 < np.count_nonzero(np.diff(sample.cause)) <= _FEW_SWITCHES:
            return False
        is_past = np.array([each.name not in self.observed for each in sample.covariates])
        remove = sample.fixed_terms.remove
        present = orthonormalise(remove(np.column_stack([sample.encode(sample.cause), sample.inputs[:, ~is_past]])))
        past = remove(sample.inputs[:, is_past])
        past = past - present @ (present.T @ past)
        outcome = remove(sample.outcome)
        outcome = outcome - present @ (present.T @ outcome)
        statistics = (outcome @ past) ** 2 / np.maximum((past**2).sum(axis=0) * outcome.var(), 1e-300)
        return bool(statistics.max() < find_threshold(len(statistics), _FALSE_DYNAMICS))

    def _make_sample(self, data: Dataset, given: Sequence[str], rows: np.ndarray) -> Sample:
        now = self._now[rows]
        cause = data.values[rows, data.names.index(self.target.x)]
        units = np.unique(self._series.units[now], return_inverse=True)[1]
        times = np.unique(self._steps[now], return_inverse=True)[1]
        count = units.max(initial=0) + 1
        blocks = {name: block[now] for name, block in self._list_patterns().items()}
        is_common = count > 1 and times.max() < len(now) / 2 and is_shared(cause, times)
        if count > 1 and is_shared(cause, units):
            raise InputError(
                f"{self.target.x!r} never changes within a series, so it has no effect over time. "
                "Leave `time` out to compare the groups."
            )
        if count > 1:
            blocks[LEVELS] = make_indicators(units)
        if is_common:
            # Terms for the times would take the whole cause away. Errors that are clustered by time allow for shocks.
            blocks.pop(SHOCKS, None)
            blocks["line"] = times[:, None] * 1.0
        elif count >= _MIN_SERIES_FOR_SHOCKS and times.max() < len(now) / 4:
            blocks[SHOCKS] = make_indicators(times)
        if self.target.clusters is not None:
            clusters = number_clusters(self.target.clusters[now], "`cluster`")
        else:
            clusters = units if count >= MIN_SAMPLED_GROUPS and not is_common else times
        return Sample(
            cause_name=self.target.x,
            cause=cause,
            outcome=data.values[rows, -1],
            covariates=list_covariates(data, given, rows),
            compared=self.target.compared,
            fixed=list(blocks.values()),
            groups=units if count > 1 else None,
            clusters=clusters,
            serial_lags=self._ahead + 1,
            clusters_are_steps=clusters is times,
        )

    def _list_patterns(self) -> dict[str, Block]:
        """Patterns in a column's logarithm become curves in its own units, in which the effect is stated."""
        series = self._series
        patterns = series.patterns
        blocks = patterns.blocks | {f"season {period}": block for period, block in patterns.seasons.items()}
        if patterns.logged:
            logs = np.log(series.filled[:, series.numeric][:, patterns.logged])
            blocks["growth"] = np.exp(logs - Residualiser(len(logs), patterns.list_blocks()).remove(logs))
        return blocks
