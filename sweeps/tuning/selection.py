"""This module picks the winners of a finished search, and says which parameters mattered."""

import math
import warnings
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import optuna
from optuna.trial import FrozenTrial, TrialState

from sweeps.tuning.search import STAGE_MEANS_ATTRIBUTE, OutcomeReader, Search

_MAX_WINNERS = 8
_MIN_TRIALS_FOR_IMPORTANCES = 8


def select_winners(search: Search, read_outcome: OutcomeReader) -> list[FrozenTrial]:
    """Return the best Optuna trial, or for several objectives an even spread of the Pareto front.

    The earliest trial wins a tie. For an objective on held-out rows, the winner is the sparsest setting that is within
    one standard error of the best. The list is empty if no trial was completed.
    """
    objectives = search.design.objectives
    completed = search.list_finished(TrialState.COMPLETE)
    if not completed:
        return []
    if len(objectives) > 1:
        return _thin_pareto_front(search.study.best_trials)
    ((objective, sign),) = objectives.items()
    if not search.design.is_truth_free:
        return [max(completed, key=lambda trial: sign * trial.values[0])]
    metrics = (objective, "predicted_edges")
    # The axes are the Optuna trial, the seed and the metric.
    means = np.array([_average_by_seed(search, trial, metrics, read_outcome) for trial in completed])
    scores = sign * means[:, :, 0]
    edge_counts = means[:, :, 1].mean(axis=1)
    return [completed[apply_one_standard_error_rule(scores, edge_counts)]]


def apply_one_standard_error_rule(scores: np.ndarray, edge_counts: np.ndarray) -> int:
    """Return the row of the sparsest setting whose mean score is within one standard error of the best.

    The standard errors are those of the differences from the best setting, paired by seed.

    Args:
        scores: The scores, with a row for each setting and a column for each seed. Higher is better.
        edge_counts: The mean number of edges under each setting.
    """
    best_row = scores.mean(axis=1).argmax()
    shortfalls = scores[best_row] - scores
    mean_shortfalls = shortfalls.mean(axis=1)
    seed_count = scores.shape[1]
    standard_errors = shortfalls.std(axis=1, ddof=1) / math.sqrt(seed_count) if seed_count > 1 else 0
    close_rows = np.flatnonzero(mean_shortfalls <= standard_errors)
    return int(min(close_rows, key=lambda row: (edge_counts[row], mean_shortfalls[row])))


def compute_importances(search: Search) -> dict[str, dict[str, float]]:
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


def _average_by_seed(
    search: Search, optuna_trial: FrozenTrial, metrics: Sequence[str], read_outcome: OutcomeReader
) -> list[np.ndarray]:
    """Return, for each seed, the means of these metrics over the data sets."""
    rows_by_seed = defaultdict(list)
    for trial in search.list_sweep_trials(optuna_trial):
        values = read_outcome(trial.key).metrics
        rows_by_seed[trial.seed].append([values[metric] for metric in metrics])
    return [np.mean(rows_by_seed[seed], axis=0) for seed in search.design.seeds]


def _run_fanova(trials: Sequence[FrozenTrial], values: Sequence[float]) -> dict[str, float]:
    study = optuna.create_study()
    for trial, value in zip(trials, values, strict=True):
        study.add_trial(optuna.create_trial(params=trial.params, distributions=trial.distributions, value=value))
    with warnings.catch_warnings(action="ignore"):
        evaluator = optuna.importance.FanovaImportanceEvaluator(seed=0)
        shares = optuna.importance.get_param_importances(study, evaluator=evaluator)
    return {parameter: float(share) for parameter, share in shares.items()}
