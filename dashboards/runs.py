"""What the MLflow run of a trial, or of a configuration's summary, holds."""

import hashlib
import json
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from causal_tasks.graphs.drawing.svg import graph_svg
from causal_tasks.graphs.formats.spreadsheet import edge_list_csv
from causal_tasks.graphs.graph import Graph
from causal_tasks.priors.elicitation import Elicited
from causal_tasks.priors.files import disagreements_csv, prior_csv
from causal_tasks.priors.reasons import REASONS_FILE, reasons_csv
from causal_tasks.records import Labels, Step, TrialRecord
from dashboards.summary import Summary, short_name
from dashboards.transcript_text import transcript_text

Transcript = Callable[[], Sequence[Mapping[str, Any]]]
RUNNING = "RUNNING"
_STATUSES = {"ok": "FINISHED", "failed": "FAILED", "timeout": "KILLED", "blocked": "KILLED"}


@dataclass(frozen=True)
class Run:
    """`identity` is what the run stands for, and `revision` changes when its content does."""

    identity: str
    revision: str
    name: str
    status: str
    started: float
    finished: float
    parameters: Mapping[str, Any]
    metrics: Sequence[tuple[str, float, int]]
    tags: Mapping[str, str] = field(default_factory=dict)
    files: Callable[[], Mapping[str, str | bytes]] = dict
    transcript: Transcript = list


def trial_run(
    record: TrialRecord,
    truth: Callable[[], Graph | None],
    columns: Sequence[str],
    transcript: Transcript = list,
    asked_prior: str = "",
    own_files: Callable[[], Mapping[str, bytes]] = dict,
) -> Run:
    """`asked_prior` is the key of the prior's own run, which has its transcript."""
    outcome, parameters = record.outcome, {"trial": record.key, **record.labels.columns()}
    name = short_name(parameters, [*columns, "seed"])

    def files() -> dict[str, str | bytes]:
        if outcome.status != "ok":
            return {"error.txt": f"{outcome.error}\n\n{outcome.traceback}"}
        if outcome.graph is None:
            return {"transcript.txt": transcript_text(transcript())}
        # Earlier releases stored a method's probabilities unchecked.
        nodes = set(outcome.graph.nodes)
        sound = {(a, b): p for a, b, p in outcome.probabilities or () if a != b and {a, b} <= nodes and 0 <= p <= 1}
        chances = None if outcome.probabilities is None else sound
        texts = {
            "edges.csv": edge_list_csv(outcome.graph, chances),
            "graph.svg": graph_svg(outcome.graph, truth(), name),
        }
        if chances:
            texts["probabilities.csv"] = edge_list_csv(Graph(outcome.graph.nodes, chances), chances)
        if outcome.disagreements:
            texts["disagreements.csv"] = disagreements_csv(outcome.disagreements)
        if outcome.notes:
            texts["notes.txt"] = "".join(f"{note}\n" for note in outcome.notes)
        if entries := transcript():
            texts["transcript.txt"] = transcript_text(entries)
        return {**texts, **own_files()}

    metrics = [(key, value, step) for step, values in enumerate(outcome.steps) for key, value in values.items()]
    # MLflow shows a metric's value at its highest step.
    stepped = {key for key, _, _ in metrics}
    metrics += [(key, value, len(outcome.steps) if key in stepped else 0) for key, value in outcome.metrics.items()]
    tags = {"trial": record.key, "status": outcome.status, "error": outcome.error, "asked_prior": asked_prior}
    tags["contamination"] = record.labels.contamination
    tags |= {f"undefined.{metric}": reason for metric, reason in outcome.undefined.items()}
    tags |= {f"version.{package}": version for package, version in outcome.software.items()}
    revision = _digest([parameters, outcome.finished])
    status = _STATUSES[outcome.status]
    times = outcome.started, outcome.finished
    return Run(record.key, revision, name, status, *times, parameters, metrics, tags, files, transcript)


def running_run(key: str, labels: Labels, columns: Sequence[str], step: Step) -> Run:
    """The trial's own run will complete it."""
    parameters, tags = {"trial": key, **labels.columns()}, {"trial": key, "status": "running"}
    metrics = [(name, value, step.number) for name, value in step.metrics.items()]
    name = short_name(parameters, [*columns, "seed"])
    return Run(key, "running", name, RUNNING, step.started, 0, parameters, metrics, tags, lambda: step.files)


def prior_run(key: str, columns: Mapping[str, Any], asked: Elicited, transcript: Transcript) -> Run:
    def files() -> dict[str, str | bytes]:
        reasons = {REASONS_FILE: reasons_csv(asked.prior.reasons)} if asked.prior.reasons else {}
        return {"prior.csv": prior_csv(asked.prior), "transcript.txt": transcript_text(transcript()), **reasons}

    now, name = time.time(), short_name(columns, ["dataset", "prior", "llm.name", "prior.strategy"])
    metrics = [(metric, value, 0) for metric, value in asked.metrics.items()]
    return Run(
        key, _digest(columns), name, "FINISHED", now, now, columns, metrics, {"asked_prior": key}, files, transcript
    )


def summary_run(summary: Summary, columns: Sequence[str]) -> Run:
    succeeded, total = summary.statuses["ok"], summary.statuses.total()
    metrics: dict[str, float] = {"trials": total, "trials_ok": succeeded, "trials_not_ok": total - succeeded}
    for name, estimate in summary.estimates.items():
        metrics[name] = estimate.mean
        # Seeds that split one real table anew do not show an effect's error.
        if estimate.half_width is not None and (
            "simulate.rows" in summary.configuration or not name.startswith("effect.")
        ):
            metrics[f"{name}_low"] = estimate.mean - estimate.half_width
            metrics[f"{name}_high"] = estimate.mean + estimate.half_width
        if estimate.count < succeeded:
            metrics[f"{name}_trials"] = estimate.count
    now = time.time()
    return Run(
        identity=_digest(summary.key),
        revision=_digest(metrics),
        name=short_name(summary.configuration, columns),
        status="FINISHED" if succeeded else "FAILED",
        started=now,
        finished=now,
        parameters=summary.configuration,
        metrics=[(name, value, 0) for name, value in metrics.items()],
        tags={"contamination": summary.trials[0].labels.contamination},
    )


def run_json(run: Run) -> str:
    """Of a run whose files are text, and that has no transcript."""
    return json.dumps(
        {name: value for name, value in vars(run).items() if name != "transcript"} | {"files": run.files()}
    )


def run_from_json(text: str) -> Run:
    fields = json.loads(text)
    return Run(**fields | {"files": fields["files"].copy})


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
