"""This module describes a search as runs of the MLflow experiment `NAME/tuning`."""

import time
from collections.abc import Mapping

from optuna.trial import FrozenTrial, TrialState

from dashboards.mlflow.runs import Run
from dashboards.mlflow.writers.rows import RunStatus
from dashboards.statistics.tuning.landscape import LANDSCAPE_FILE
from sweeps.spec.recipes import compute_content_key
from sweeps.tuning.search import ERROR_ATTRIBUTE, SEEDS_ATTRIBUTE, STAGE_MEANS_ATTRIBUTE, Search
from sweeps.tuning.selection import Choice

_MLFLOW_STATUSES: dict[TrialState, RunStatus] = {
    TrialState.COMPLETE: "FINISHED",
    TrialState.PRUNED: "KILLED",
    TrialState.FAIL: "FAILED",
}


def build_trial_run(search: Search, trial: FrozenTrial) -> Run:
    """Return the MLflow run of a finished Optuna trial. Its steps are the trial's stages.

    A pruned trial's mean covers fewer seeds, and must not be ranked with the others. So only a completed trial has a
    metric of the objective's own name, and each stage's mean is logged as `running_NAME`.
    """
    objectives = search.design.objectives
    metrics = []
    if trial.state == TrialState.COMPLETE:
        metrics += [(objective, value, 0) for objective, value in zip(objectives, trial.values, strict=True)]
    for stage, means in enumerate(trial.user_attrs.get(STAGE_MEANS_ATTRIBUTE, [])):
        metrics += [(f"running_{objective}", mean, stage) for objective, mean in zip(objectives, means, strict=True)]
    metrics.append(("seeds", trial.user_attrs.get(SEEDS_ATTRIBUTE, 0), 0))

    name = f"{search.method.name} #{trial.number}"
    if trial.state == TrialState.PRUNED:
        name += " pruned"
    finished = trial.datetime_complete.timestamp() if trial.datetime_complete else 0
    return Run(
        identity=compute_content_key(search.study.study_name, trial.number),
        revision=compute_content_key(finished),
        name=name,
        status=_MLFLOW_STATUSES[trial.state],
        started=trial.datetime_start.timestamp() if trial.datetime_start else 0,
        finished=finished,
        parameters={"tune.trial": trial.number, **_make_columns(search, trial.params)},
        metrics=metrics,
        tags={
            "study": search.study.study_name,
            "state": trial.state.name.lower(),
            "error": trial.user_attrs.get(ERROR_ATTRIBUTE, ""),
        },
    )


def build_study_run(search: Search, choice: Choice, spec_text: str) -> Run:
    """Return the MLflow run that sums up a search. Its steps are the numbers of the Optuna trials.

    Args:
        search: The finished search.
        choice: What was picked from it.
        spec_text: The tuned spec, or an empty string if there is none.
    """
    metrics = _list_study_metrics(search, choice.importances)
    winners = choice.winners
    parameters = _make_columns(search, winners[0]) if len(winners) == 1 else {"method": search.method.entry["method"]}
    files = {"tuned.yaml": spec_text} if spec_text else {}
    if choice.landscape:
        files[LANDSCAPE_FILE] = choice.landscape.to_json()
    now = time.time()
    return Run(
        identity=compute_content_key(search.study.study_name),
        revision=compute_content_key(metrics, files, search.method.test),
        name=f"{search.method.name} study",
        status="FINISHED",
        started=now,
        finished=now,
        parameters=parameters,
        metrics=metrics,
        tags={
            "study": search.study.study_name,
            "winners": " ".join(map(str, choice.numbers)),
            "test": search.method.test,
        },
        files=files.copy,
    )


def _list_study_metrics(search: Search, importances: Mapping[str, Mapping[str, float]]) -> list[tuple[str, float, int]]:
    """Return each completed trial's value and the best so far, the importances, and the count of each state."""
    metrics: list[tuple[str, float, int]] = []
    for position, (objective, sign) in enumerate(search.design.objectives.items()):
        best = None
        for trial in search.list_finished(TrialState.COMPLETE):
            value = trial.values[position]
            if best is None or sign * value > sign * best:
                best = value
            metrics.append((f"trial_{objective}", value, trial.number))
            metrics.append((f"best_{objective}", best, trial.number))
        for parameter, share in importances.get(objective, {}).items():
            metrics.append((f"importance.{objective}.{parameter}", share, 0))
    for state in _MLFLOW_STATUSES:
        metrics.append((f"trials_{state.name.lower()}", len(search.list_finished(state)), 0))
    return metrics


def _make_columns(search: Search, settings: Mapping[str, object]) -> dict[str, object]:
    """Return the entry with these settings, under the names that the results give to its keys."""
    columns = {}
    for key, value in search.method.make_entry(settings).items():
        column = key if key in ("method", "prior") else f"method.{key}"
        columns[column] = value
    return columns
