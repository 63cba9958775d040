"""This module picks the winners of a finished search, and says which parameters mattered."""

import math
import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import optuna
from optuna.trial import FrozenTrial, TrialState

from causal_tasks.evaluation.metric_ranges import TRUTH_FREE
from dashboards.statistics.tuning import folds
from dashboards.statistics.tuning.landscape import Landscape
from dashboards.statistics.tuning.selection import choose_setting
from sweeps.tasks.trial import Trial
from sweeps.tuning.design import LabelledSettings
from sweeps.tuning.independence import DataGroup
from sweeps.tuning.search import STAGE_MEANS_ATTRIBUTE, OutcomeReader, Search
from sweeps.tuning.space import find_scale

_MAX_WINNERS = 8
_MIN_TRIALS_FOR_IMPORTANCES = 8
_EDGE_COUNT = "predicted_edges"
_DEFAULT_ROW = 0


@dataclass(frozen=True)
class Choice:
    """A `Choice` holds what was picked from one finished search.

    Attributes:
        winners: The chosen setting, or for several objectives an even spread of the Pareto front. The list is empty if
            no Optuna trial was completed.
        numbers: The numbers of the winners' Optuna trials. Defaults from outside the space have none.
        fold_winners: The settings that were chosen without each group of data sets, by the group's name. It is None if
            the final test leaves no data set out.
        importances: The share of each parameter, by objective.
        landscape: The scores of the complete settings, or None if there is no winner.
    """

    winners: list[dict[str, Any]]
    numbers: list[int]
    fold_winners: dict[str, LabelledSettings] | None
    importances: dict[str, dict[str, float]]
    landscape: Landscape | None


def make_choice(search: Search, read_outcome: OutcomeReader) -> Choice:
    """Choose a search's winners on all its data sets, and again without each group that the final test leaves out."""
    scores = _SearchScores(search, read_outcome)
    objectives = list(search.design.objectives)
    importances = _compute_importances(search)
    fold_winners = _choose_for_folds(search, scores) if search.method.test == folds.LEFT_OUT else None
    if not search.list_finished(TrialState.COMPLETE):
        return Choice([], [], fold_winners, importances, None)
    if len(objectives) > 1:
        rows = [scores.settings.index(trial.params) for trial in _thin_pareto_front(search.study.best_trials)]
    else:
        rows = scores.choose_rows(objectives[0], scores.groups)
    numbers = [number for row in rows if (number := scores.numbers[row]) is not None]
    landscape = _build_landscape(search, scores, rows, importances.get(objectives[0], {}))
    return Choice([scores.settings[row] for row in rows], numbers, fold_winners, importances, landscape)


class _SearchScores:
    """`_SearchScores` hold the metrics of a search's distinct settings on each group of data sets and each seed.

    The defaults come first, and pruned settings are left out. Failed ones stay, with gaps: to drop a setting because
    it failed on one group would let that group influence the choice that is made without it.
    """

    def __init__(self, search: Search, read_outcome: OutcomeReader) -> None:
        self._design = search.design
        self._read_outcome = read_outcome
        self._metrics = [*self._design.objectives, _EDGE_COUNT]
        self.groups = self._design.get_groups(search.method)
        self.settings = [search.method.find_defaults()]
        self.numbers: list[int | None] = [0 if search.method.has_defaults_in_space else None]
        rows = [self._average(self._design.plan_default_trials(search.method))]
        for trial in search.list_finished(TrialState.COMPLETE, TrialState.FAIL):
            if trial.params not in self.settings:
                self.settings.append(trial.params)
                self.numbers.append(trial.number)
                rows.append(self._average(search.list_sweep_trials(trial)))
        # The axes are the setting, the group, the seed and the metric.
        self._values = np.array(rows)
        # Data sets are the units if the winner is meant for other data sets. Otherwise the seeds are.
        self._prefers_groups = self._design.tune.hold_out != "seeds"

    def has_groups_as_units(self, groups: Sequence[DataGroup]) -> bool:
        """Return whether a choice on these groups takes them as its independent units, and not the seeds."""
        return self._prefers_groups and len(groups) > 1

    def tabulate(self, metric: str, groups: Sequence[DataGroup]) -> np.ndarray:
        """Return a metric's means on these groups, with a row for each setting and a column for each unit."""
        positions = [self.groups.index(group) for group in groups]
        values = self._values[..., self._metrics.index(metric)][:, positions]
        return np.asarray(values.mean(axis=2 if self.has_groups_as_units(groups) else 1))

    def choose_rows(self, objective: str, groups: Sequence[DataGroup]) -> list[int]:
        """Return the row of the setting to use, as judged on these groups alone, or no row if all failed there."""
        scores = self._design.objectives[objective] * self.tabulate(objective, groups)
        if not _list_complete_rows(scores):
            return []
        if objective in TRUTH_FREE:
            return [choose_sparse_setting(scores, self.tabulate(_EDGE_COUNT, groups), _DEFAULT_ROW)]
        return [choose_setting(scores, _DEFAULT_ROW)]

    def _average(self, trials: Sequence[Trial]) -> np.ndarray:
        """Return one setting's means by group, seed and metric. A mean is NaN if any of its trials lacks the metric."""
        values = defaultdict(list)
        for trial in trials:
            outcome = self._read_outcome(trial.key)
            metrics = outcome.metrics if outcome.status == "ok" else {}
            row = [metrics.get(name, math.nan) for name in self._metrics]
            values[self._design.get_group(trial), trial.seed].append(row)
        gap = [[math.nan] * len(self._metrics)]
        seeds = self._design.seeds
        return np.array([[np.mean(values[group, seed] or gap, axis=0) for seed in seeds] for group in self.groups])


def _choose_for_folds(search: Search, scores: _SearchScores) -> dict[str, LabelledSettings]:
    """Return the settings that are chosen without each group. Several objectives each get their own choice."""
    objectives = search.design.objectives
    fold_winners: dict[str, LabelledSettings] = {}
    for left_out in scores.groups:
        others = [group for group in scores.groups if group is not left_out]
        chosen = {}
        for objective in objectives:
            label = "tuned" if len(objectives) == 1 else f"tuned for {objective}"
            # If every setting failed on the other groups, nothing speaks against the defaults.
            (row,) = scores.choose_rows(objective, others) or [_DEFAULT_ROW]
            chosen[label] = scores.settings[row]
        fold_winners[left_out.name] = chosen
    return fold_winners


def _build_landscape(
    search: Search, scores: _SearchScores, winner_rows: Sequence[int], importances: Mapping[str, float]
) -> Landscape | None:
    objective, sign = next(iter(search.design.objectives.items()))
    table = scores.tabulate(objective, scores.groups)
    rows = _list_complete_rows(table)
    if not rows:
        return None
    space = search.method.space
    names = sorted(space, key=lambda name: -importances.get(name, 0))
    return Landscape(
        study=search.method.name,
        objective=objective,
        sign=sign,
        unit="data set" if scores.has_groups_as_units(scores.groups) else "seed",
        scales={name: scale for name in names if (scale := find_scale(space[name]))},
        settings=[scores.settings[row] for row in rows],
        scores=table[rows].tolist(),
        pruned=[trial.params for trial in search.list_finished(TrialState.PRUNED)],
        default_row=rows.index(_DEFAULT_ROW) if _DEFAULT_ROW in rows else None,
        winner_row=rows.index(winner_rows[0]) if len(winner_rows) == 1 and winner_rows[0] in rows else None,
    )


def _list_complete_rows(scores: np.ndarray) -> list[int]:
    return [int(row) for row in np.flatnonzero(~np.isnan(scores).any(axis=1))]


def choose_sparse_setting(scores: np.ndarray, edge_counts: np.ndarray, default_row: int) -> int:
    """Return the row to use under an objective that favours dense graphs.

    That is the sparsest setting within one standard error of the best. The defaults are kept unless they are beaten
    beyond selection noise, or that setting has fewer edges beyond noise.

    Args:
        scores: The scores, with a row for each setting and a column for each unit. Higher is better, and NaN is a gap.
        edge_counts: The numbers of edges, in the same layout.
        default_row: The row of the defaults.
    """
    rows = _list_complete_rows(scores)
    sparsest = rows[apply_one_standard_error_rule(scores[rows], edge_counts[rows].mean(axis=1))]
    is_beaten = choose_setting(scores, default_row) != default_row
    if is_beaten or choose_setting(-edge_counts[[default_row, sparsest]], 0) != 0:
        return sparsest
    return default_row


def apply_one_standard_error_rule(scores: np.ndarray, edge_counts: np.ndarray) -> int:
    """Return the row of the sparsest setting whose mean score is within one standard error of the best.

    The standard errors are those of the differences from the best setting, paired by unit.

    Args:
        scores: The scores, with a row for each setting and a column for each unit. Higher is better.
        edge_counts: The mean number of edges under each setting.
    """
    best_row = scores.mean(axis=1).argmax()
    shortfalls = scores[best_row] - scores
    mean_shortfalls = shortfalls.mean(axis=1)
    unit_count = scores.shape[1]
    standard_errors = shortfalls.std(axis=1, ddof=1) / math.sqrt(unit_count) if unit_count > 1 else 0
    close_rows = np.flatnonzero(mean_shortfalls <= standard_errors)
    return int(min(close_rows, key=lambda row: (edge_counts[row], mean_shortfalls[row])))


def _compute_importances(search: Search) -> dict[str, dict[str, float]]:
    """Return the share of each objective's variance that fANOVA gives to each parameter.

    The shares rest on the seeds of the first stage, which pruned trials have run too. An objective is left out if there
    are too few trials, or all have the same value.
    """
    trials = [trial for trial in search.list_finished() if trial.user_attrs.get(STAGE_MEANS_ATTRIBUTE)]
    importances = {}
    for position, objective in enumerate(search.design.objectives):
        values = [trial.user_attrs[STAGE_MEANS_ATTRIBUTE][0][position] for trial in trials]
        if len(values) >= _MIN_TRIALS_FOR_IMPORTANCES and len(set(values)) > 1:
            importances[objective] = _run_fanova(trials, values)
    return importances


def _thin_pareto_front(front: Sequence[FrozenTrial]) -> list[FrozenTrial]:
    """Return trials that are evenly spaced along the front, in descending order of their values."""
    earliest_by_values = {tuple(trial.values): trial for trial in reversed(front)}
    ordered = [earliest_by_values[values] for values in sorted(earliest_by_values, reverse=True)]
    positions = np.linspace(0, len(ordered) - 1, min(len(ordered), _MAX_WINNERS)).round().astype(int)
    return [ordered[position] for position in positions]


def _run_fanova(trials: Sequence[FrozenTrial], values: Sequence[float]) -> dict[str, float]:
    study = optuna.create_study()
    for trial, value in zip(trials, values, strict=True):
        study.add_trial(optuna.create_trial(params=trial.params, distributions=trial.distributions, value=value))
    with warnings.catch_warnings(action="ignore"):
        evaluator = optuna.importance.FanovaImportanceEvaluator(seed=0)
        shares = optuna.importance.get_param_importances(study, evaluator=evaluator)
    return {parameter: float(share) for parameter, share in shares.items()}
