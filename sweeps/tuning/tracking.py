"""A search as runs of the MLflow experiment `NAME/tuning`."""

import time
from collections.abc import Mapping, Sequence

from optuna.trial import FrozenTrial, TrialState

from dashboards.mlflow.runs import Run
from sweeps.spec.recipes import content_key
from sweeps.tuning.search import ERROR, SEEDS, STAGES, Search

_STATUSES = {TrialState.COMPLETE: "FINISHED", TrialState.PRUNED: "KILLED", TrialState.FAIL: "FAILED"}


def optuna_run(search: Search, trial: FrozenTrial) -> Run:
    """A pruned trial's mean covers fewer seeds, so it goes under another name, lest it be ranked with the rest."""
    names, stages = search.design.objectives, trial.user_attrs.get(STAGES, [])
    final = trial.values if trial.state == TrialState.COMPLETE else ()
    metrics = [(name, value, 0) for name, value in zip(names, final, strict=False)]
    metrics += [
        (f"running_{name}", means[i], step) for step, means in enumerate(stages) for i, name in enumerate(names)
    ]
    metrics.append(("seeds", trial.user_attrs.get(SEEDS, 0), 0))
    parameters = {"tune.trial": trial.number, **_columns(search, trial)}
    tags = {
        "study": search.study.study_name,
        "state": trial.state.name.lower(),
        "error": trial.user_attrs.get(ERROR, ""),
    }
    started, ended = (when.timestamp() if when else 0 for when in (trial.datetime_start, trial.datetime_complete))
    identity, name = content_key(search.study.study_name, trial.number), f"{search.subject.name} #{trial.number}"
    name += " pruned" * (trial.state == TrialState.PRUNED)
    return Run(identity, content_key(ended), name, _STATUSES[trial.state], started, ended, parameters, metrics, tags)


def study_run(
    search: Search, chosen: Sequence[FrozenTrial], shares: Mapping[str, Mapping[str, float]], spec_text: str
) -> Run:
    """Its steps are the trials' numbers."""
    metrics: list[tuple[str, float, int]] = []
    for position, (name, sign) in enumerate(search.design.objectives.items()):
        best = None
        for trial in search.finished(TrialState.COMPLETE):
            value = trial.values[position]
            best = value if best is None or sign * value > sign * best else best
            metrics += [(f"trial_{name}", value, trial.number), (f"best_{name}", best, trial.number)]
        metrics += [(f"importance.{name}.{parameter}", share, 0) for parameter, share in shares.get(name, {}).items()]
    metrics += [(f"trials_{state.name.lower()}", len(search.finished(state)), 0) for state in _STATUSES]
    parameters = _columns(search, chosen[0]) if len(chosen) == 1 else {"method": search.subject.entry["method"]}
    tags = {"study": search.study.study_name, "winners": " ".join(str(trial.number) for trial in chosen)}
    now, identity, name = time.time(), content_key(search.study.study_name), f"{search.subject.name} study"
    files = {"tuned.yaml": spec_text} if spec_text else {}
    return Run(
        identity, content_key(metrics, spec_text), name, "FINISHED", now, now, parameters, metrics, tags, files.copy
    )


def _columns(search: Search, trial: FrozenTrial) -> dict[str, object]:
    entry = search.subject.with_settings(trial.params)
    return {name if name in ("method", "prior") else f"method.{name}": value for name, value in entry.items()}
