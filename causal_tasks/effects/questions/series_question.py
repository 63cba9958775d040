"""A `SeriesQuestion` estimates an effect in a time series or a panel."""

import math
from collections.abc import Sequence
from dataclasses import replace

import networkx as nx
import numpy as np

from causal_tasks.data.dataset import Dataset
from causal_tasks.data.design.series import Series, format_lagged_name
from causal_tasks.data.preprocessing.patterns.autoregressions import Block
from causal_tasks.data.preprocessing.patterns.search import LEVELS, SHOCKS, is_shared
from causal_tasks.data.preprocessing.patterns.terms import Residualiser, make_indicators
from causal_tasks.effects.estimators.dynamic_panel import correct_for_short_series
from causal_tasks.effects.estimators.sample import Estimate, Sample
from causal_tasks.effects.estimators.terms.selection import TINY, compute_threshold, orthonormalise, project_out
from causal_tasks.effects.identification.adjustment import Adjustment, Identification, report_no_path
from causal_tasks.effects.questions.table_question import (
    MIN_SAMPLED_GROUPS,
    Question,
    Target,
    list_covariates,
    number_clusters,
)
from causal_tasks.effects.settings import EffectSettings
from causal_tasks.errors import InputError, quote_names
from causal_tasks.graphs.algorithms.undirected import list_subsets
from causal_tasks.graphs.graph import DIRECTED, UNDIRECTED, Graph

_OUTCOME_COLUMN = "(outcome)"
# If more parents may come before or after the cause, they are adjusted for all together or not at all.
_MAX_AMBIGUOUS_PARENTS = 8
# With so many series, a term for each time costs little, and a weak shared shock would still bias an effect.
_MIN_SERIES_FOR_SHOCKS = 5
_MIN_ROWS_PER_TIME_FOR_SHOCKS = 4
# A cause can be seen to be common to all series only if they share their times.
_MIN_ROWS_PER_TIME_FOR_COMMON_CAUSE = 2
# A cause that changes at most this often is a switch.
_MAX_SWITCHES = 5
# The test for a dependence on the past has this level.
_FALSE_ALARM_RATE = 0.1


class SeriesQuestion(Question):
    """A `SeriesQuestion` estimates the effect of a change in the cause at one step, by local projection (Jordà, 2005).

    The effect is on the outcome `lag` steps later, or by default on its sum over that step and the next `max_lag`. The
    series' patterns are terms of the regression, so that cause, outcome and covariates all lose the same ones.

    Args:
        series: The table, with its patterns.
        dataset: The table as it was given.
        target: The effect that is asked for.
        settings: The settings of `effect`.

    Raises:
        InputError: If the table has experiments, or if the scale is not a difference.
    """

    def __init__(self, series: Series, dataset: Dataset, target: Target, settings: EffectSettings) -> None:
        if dataset.design.intervened is not None:
            raise InputError("An effect in a series is estimated from observational rows only. Leave `intervened` out.")
        if settings.scale != "difference":
            raise InputError(
                "In a series an effect is a difference. Leave `scale` out, or give the outcome's logarithm."
            )
        self._series = series
        self._horizon = series.max_lag if settings.lag is None else settings.lag
        super().__init__(dataset, target, settings)
        if settings.lag is None:
            timing = f"summed over that step and the next {self._horizon}"
        else:
            timing = f"{self._horizon} steps later"
        self.add_note(
            f"This is the effect of a change in {target.cause!r} at one step, on {target.outcome!r} {timing}."
        )
        for note in series.notes:
            # The advice on `detrend` is cut off, since that is a parameter of discovery.
            self.add_note(note.partition(" `detrend")[0])

    def _prepare_rows(self, dataset: Dataset) -> None:
        """Make a row for each step of the cause, with the steps before it and the outcome after it."""
        max_lag = self._series.max_lag
        cause_rows = np.flatnonzero(self._series.preceding_rows >= self._horizon + max_lag) - self._horizon
        if self.target.rows is not None:
            cause_rows = cause_rows[self.target.rows[cause_rows]]
        self._cause_rows = cause_rows
        self._steps = np.asarray(dataset.design.steps)

        lags = range(max_lag + 1)
        leads = range(self._horizon + 1) if self.settings.lag is None else [self._horizon]
        outcome_column = dataset.names.index(self.target.outcome)
        lagged_names = [format_lagged_name(name, lag) for lag in lags for name in dataset.names]
        lagged_levels = {format_lagged_name(name, lag): dataset.levels[name] for lag in lags for name in dataset.levels}
        lagged_values = [dataset.values[cause_rows - lag] for lag in lags]
        outcome = sum(dataset.values[cause_rows + lead, outcome_column] for lead in leads)
        values = np.column_stack([*lagged_values, outcome])
        self.dataset = Dataset((*lagged_names, _OUTCOME_COLUMN), values, lagged_levels)

        gaps = np.zeros(dataset.values.shape, bool) if dataset.design.gaps is None else dataset.design.gaps
        lagged_gaps = [gaps[cause_rows - lag] for lag in lags]
        lacks_outcome = np.any([gaps[cause_rows + lead, outcome_column] for lead in leads], axis=0)
        self._gaps = np.column_stack([*lagged_gaps, lacks_outcome])

    def identify(self, graph: Graph, trusts_paths: bool = True) -> Identification:
        """Return what to adjust for under a summary graph: the cause's parents, and the past of those and both ends.

        A parent that the cause may also affect within a step gives a range of adjustments.
        """
        cause = self.target.cause
        outcome = self.target.outcome
        edges = [edge for edge in graph.edges if cause in edge[:2]]
        parents = {a if b == cause else b for a, b, mark in edges if b == cause or mark != DIRECTED}
        parents -= set(self.target.selected).difference(self.observed)
        may_be_confounded = graph.ancestral_kind or any(edge.mark not in (DIRECTED, UNDIRECTED) for edge in edges)
        if may_be_confounded or not parents <= set(self.observed):
            return Identification(
                [], f"The graph allows a hidden cause of {cause!r}, which leaves the effect unidentified."
            )
        descendants = nx.descendants(graph.to_networkx(), cause)
        if trusts_paths and outcome not in descendants:
            return report_no_path(cause, outcome)
        if affected := sorted(descendants.intersection(self.target.selected)):
            return Identification([], f"The rows were chosen by {quote_names(affected)}, which {cause!r} may affect.")

        lags = range(1, self._series.max_lag + 1)
        past = [format_lagged_name(name, lag) for name in sorted({cause, outcome, *parents}) for lag in lags]
        certain = parents - descendants
        ambiguous = sorted(parents & descendants)
        subsets = list(list_subsets(ambiguous)) if len(ambiguous) <= _MAX_AMBIGUOUS_PARENTS else [(), tuple(ambiguous)]
        adjustments: list[Adjustment] = [(*sorted({*subset, *certain}), *past) for subset in subsets]
        reason = f"Adjusting for the causes of {cause!r} and for both variables' past blocks every back-door path."
        if ambiguous:
            reason += (
                f" Within one step {quote_names(ambiguous)} may come before or after {cause!r}, so this is a range."
            )
        return Identification(adjustments, reason)

    def _find_usable_rows(self, adjustment: Sequence[str], unset: Sequence[str]) -> np.ndarray:
        needed = self._find_columns([self.target.cause, _OUTCOME_COLUMN, *adjustment])
        return np.asarray(~self._gaps[:, needed].any(axis=1))

    def _estimate(self, adjustment: Sequence[str], unset: Sequence[str]) -> Estimate:
        sample = self._make_sample(self.dataset, adjustment, self._find_usable_rows(adjustment, unset))
        if self._can_leave_past_out(sample):
            unlagged = [covariate for covariate in sample.covariates if covariate.name in self.observed]
            estimate = self._run_estimator(replace(sample, covariates=unlagged))
            return estimate.add_note(
                f"{self.target.cause!r} seldom changes, and the outcome shows no delay, so the past is not "
                "adjusted for."
            )
        estimate = self._run_estimator(sample)
        corrected = correct_for_short_series(sample, estimate, looks_ahead=self._horizon > 0)
        if corrected is not None:
            return corrected
        return self._allow_for_slow_terms(sample, estimate)

    def _allow_for_slow_terms(self, sample: Sample, estimate: Estimate) -> Estimate:
        """Allow for the part of an effect's later course that levels and trends take up (Herbst and Johannsen, 2024).

        That share is about the horizon times the number of such terms for each row. A summed effect gets the share
        back, and any interval widens by as much, since the figure is rough.
        """
        blocks = self._series.patterns.blocks
        term_count = sum(block.shape[1] for name, block in blocks.items() if name not in (SHOCKS, LEVELS))
        term_count += 1 if sample.groups is None else sample.groups.max() + 1
        bias = estimate.value * self._horizon * term_count / sample.rows
        value = estimate.value + bias if self.settings.lag is None else estimate.value
        return estimate._replace(value=value, standard_error=math.hypot(estimate.standard_error, bias))

    def _can_leave_past_out(self, sample: Sample) -> bool:
        """Return whether the cause is a switch in a single series, and the past does not help to predict the outcome.

        Given its own past, a switch varies only in the steps at which it is thrown, which makes a wide interval.
        """
        previous_cause = format_lagged_name(self.target.cause, 1)
        has_previous_cause = any(covariate.name == previous_cause for covariate in sample.covariates)
        if not has_previous_cause or sample.groups is not None or self.settings.lag != 0:
            return False
        if not 0 < np.count_nonzero(np.diff(sample.cause)) <= _MAX_SWITCHES:
            return False
        is_lagged = np.array([covariate.name not in self.observed for covariate in sample.covariates])
        present = np.column_stack([sample.encode_cause(sample.cause), sample.covariate_matrix[:, ~is_lagged]])
        basis = orthonormalise(sample.fixed_terms.remove(present))
        past = project_out(basis, sample.fixed_terms.remove(sample.covariate_matrix[:, is_lagged]))
        outcome = project_out(basis, sample.fixed_terms.remove(sample.outcome))
        statistics = (outcome @ past) ** 2 / np.maximum((past**2).sum(axis=0) * outcome.var(), TINY)
        return bool(statistics.max() < compute_threshold(len(statistics), _FALSE_ALARM_RATE))

    def _make_sample(self, data: Dataset, adjustment: Sequence[str], rows: np.ndarray) -> Sample:
        cause_rows = self._cause_rows[rows]
        cause = data.values[rows, data.names.index(self.target.cause)]
        unit_labels, units = np.unique(self._series.units[cause_rows], return_inverse=True)
        _, times = np.unique(self._steps[cause_rows], return_inverse=True)
        is_panel = len(unit_labels) > 1
        if is_panel and is_shared(cause, units):
            raise InputError(
                f"{self.target.cause!r} never changes within a series, so it has no effect over time. "
                "Leave `time` out to compare the groups."
            )
        shares_times = is_panel and times.max() < len(times) / _MIN_ROWS_PER_TIME_FOR_COMMON_CAUSE
        is_common_cause = shares_times and is_shared(cause, times)

        blocks = {name: block[cause_rows] for name, block in self._collect_pattern_blocks().items()}
        if is_panel:
            blocks[LEVELS] = make_indicators(units)
        if is_common_cause:
            # Terms for the times would take the whole cause away. Errors that are clustered by time allow for shocks.
            blocks.pop(SHOCKS, None)
            blocks["line"] = times[:, None].astype(float)
        elif len(unit_labels) >= _MIN_SERIES_FOR_SHOCKS and times.max() < len(times) / _MIN_ROWS_PER_TIME_FOR_SHOCKS:
            blocks[SHOCKS] = make_indicators(times)

        if self.target.clusters is not None:
            clusters = number_clusters(self.target.clusters[cause_rows], "`cluster`")
        elif len(unit_labels) >= MIN_SAMPLED_GROUPS and not is_common_cause:
            clusters = units
        else:
            clusters = times
        return Sample(
            cause_name=self.target.cause,
            cause=cause,
            outcome=data.values[rows, -1],
            covariates=list_covariates(data, adjustment, rows),
            compared_levels=self.target.compared_levels,
            fixed_blocks=list(blocks.values()),
            groups=units if is_panel else None,
            clusters=clusters,
            serial_lags=self._horizon + 1,
            clusters_are_steps=clusters is times,
        )

    def _collect_pattern_blocks(self) -> dict[str, Block]:
        """Return the terms of the series' patterns, by name.

        Patterns in a column's logarithm become curves in its own units, in which the effect is stated.
        """
        series = self._series
        patterns = series.patterns
        blocks = patterns.blocks | {f"season {period}": block for period, block in patterns.seasons.items()}
        if patterns.logged:
            logs = np.log(series.filled[:, series.numeric][:, patterns.logged])
            residuals = Residualiser(len(logs), patterns.list_blocks()).remove(logs)
            blocks["growth"] = np.exp(logs - residuals)
        return blocks
