"""What the MLflow run of a trial, or of an asked prior, holds."""

import csv
import hashlib
import io
import json
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from urllib.parse import quote

from causal_tasks.graphs.formats.spreadsheet import EVIDENCE_FILE, edge_list_csv, evidence_csv
from causal_tasks.graphs.graph import Graph, Pair
from causal_tasks.graphs.verdicts import Evidence, find_verdict, read_evidence, summarise_verdicts
from causal_tasks.io.cells import as_text_cell, csv_text, name_in_cell
from causal_tasks.plotting.svg import chance_of, graph_svg, judge_edges
from causal_tasks.priors.elicitation.eliciting import Elicited
from causal_tasks.priors.files.prior_files import disagreements_csv, prior_csv
from causal_tasks.priors.reasons import REASONS_FILE, reasons_csv
from causal_tasks.records import Labels, Outcome, Step, TrialRecord
from dashboards.mlflow.transcript_text import transcript_text
from dashboards.mlflow.ui.iterations import ITERATIONS_FILE, iterations_page
from dashboards.mlflow.ui.pages import CONFIGURATION, Page, Place, as_text
from dashboards.mlflow.ui.pictures import MOST_NODES, graph_picture
from dashboards.statistics.summary import is_about_data, short_name

Transcript = Callable[[], Sequence[Mapping[str, Any]]]
RUNNING = "RUNNING"
_EVERY_STEP = "every_iteration."
_OF_AN_ITERATION = re.compile(r"iterations/\d+/edges\.csv")
_STATUSES = {"ok": "FINISHED", "failed": "FAILED", "timeout": "KILLED", "blocked": "KILLED"}


@dataclass(frozen=True)
class Run:
    """`identity` is what the run stands for, and `revision` changes when its content does.

    Unless it `continues` them, the steps that were shown while it ran are dropped.
    """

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
    page: Callable[[Place], Page] = lambda place: Page()
    continues: bool = True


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
    name = run_name(parameters, [*columns, "seed"])

    def files() -> dict[str, str | bytes]:
        if outcome.status != "ok":
            return {"error.txt": f"{outcome.error}\n\n{outcome.traceback}"}
        if outcome.graph is None:
            return {"transcript.txt": transcript_text(transcript())}
        chances = None if outcome.probabilities is None else {(a, b): p for a, b, p in outcome.probabilities}
        evidence = read_evidence(outcome.evidence)
        texts = {
            "edges.csv": _judged_edges_csv(outcome.graph, chances, truth(), evidence),
            "graph.svg": graph_svg(outcome.graph, truth(), name, evidence),
        }
        if evidence:
            texts[EVIDENCE_FILE] = evidence_csv(outcome.graph, evidence)
        if chances:
            texts["probabilities.csv"] = edge_list_csv(Graph(outcome.graph.nodes, chances), chances)
        if outcome.disagreements:
            texts["disagreements.csv"] = disagreements_csv(outcome.disagreements)
        if outcome.notes:
            texts["notes.txt"] = "".join(f"{note}\n" for note in outcome.notes)
        if entries := transcript():
            texts["transcript.txt"] = transcript_text(entries)
        own = own_files()
        return {**texts, **own, **iterations_page(own, int(outcome.metrics.get("best_iteration", 0)))}

    def page(place: Place) -> Page:
        if outcome.graph is None:
            return Page()
        own = own_files()
        words = {"graph.svg": "The graph" + " beside the truth" * (truth() is not None), "edges.csv": "its edges"}
        if outcome.evidence:
            words[EVIDENCE_FILE] = "the evidence"
        words |= {name: name.removesuffix(".png") for name in own if name.endswith(".png") and "/" not in name}
        steps = {int(path.split("/")[1]): edges for path, edges in own.items() if _OF_AN_ITERATION.fullmatch(path)}
        words |= {ITERATIONS_FILE: "step through its iterations"} if iterations_page(own, 0) else {}
        links = " · ".join(f"[{as_text(text)}]({place.artifact(quote(path))})" for path, text in words.items())
        if summary := summarise_verdicts(outcome.graph.edges, read_evidence(outcome.evidence)):
            links += f"\n\n{summary}"
        steps = steps if len(outcome.graph.nodes) <= MOST_NODES else {}
        return Page(links, {step: partial(_drawn, edges, outcome.graph.nodes, truth) for step, edges in steps.items()})

    metrics = list(_histories(outcome))
    tags = {"trial": record.key, "status": outcome.status, "error": outcome.error, "asked_prior": asked_prior}
    tags |= {"contamination": record.labels.contamination, CONFIGURATION: digest(record.labels.configuration_key())}
    tags |= {f"undefined.{metric}": reason for metric, reason in outcome.undefined.items()}
    tags |= {f"version.{package}": version for package, version in outcome.software.items()}
    revision = digest([parameters, outcome.finished])
    status = _STATUSES[outcome.status]
    times = outcome.started, outcome.finished
    continues = not any(name.startswith(_EVERY_STEP) for name, _, _ in metrics)
    return Run(
        record.key, revision, name, status, *times, parameters, metrics, tags, files, transcript, page, continues
    )


def _histories(outcome: Outcome) -> Iterator[tuple[str, float, int]]:
    """MLflow shows a metric's value at its highest step, so each history must end with the result.

    Where that is an earlier iteration's, repeating it would look like a recovery. The history stops there instead.
    """
    steps, returned = outcome.steps, int(outcome.metrics.get("best_iteration", len(outcome.steps)))
    for key in dict.fromkeys([*outcome.metrics, *(key for step in steps for key in step)]):
        history = [(key, step[key], at) for at, step in enumerate(steps) if key in step]
        result = outcome.metrics.get(key)
        if result is None or (history and history[-1][1] == result):
            yield from history
        elif (key, result, returned) in history:
            yield from (each for each in history if each[2] <= returned)
            yield from ((_EVERY_STEP + key, value, at) for _, value, at in history)
        else:
            yield from [*history, (key, result, len(steps) if history else 0)]


def _judged_edges_csv(
    graph: Graph, chances: Mapping[Pair, float] | None, truth: Graph | None, evidence: Evidence
) -> str:
    """A missing edge has no mark, so that it is not taken for one of the graph's."""
    if truth is None:
        return edge_list_csv(graph, chances, evidence=evidence)
    rows: list[list[object]] = [["source", "target", "mark", *["probability"] * (chances is not None), "verdict"]]
    if evidence:
        rows[0].append("evidence")
    for edge, verdict in judge_edges(graph, truth):
        chance = [] if chances is None else [round(chance_of(edge, chances) or 0, 12)]
        rows.append([*map(as_text_cell, edge[:2]), edge.mark * (verdict != "missing"), *chance, verdict])
        if evidence:
            rows[-1].append(find_verdict(edge, evidence))
    return csv_text(rows)


def _drawn(edge_list: bytes, nodes: Sequence[str], truth: Callable[[], Graph | None]) -> Any:
    _, *rows = csv.reader(io.StringIO(edge_list.decode()))
    return graph_picture(Graph(nodes, [(name_in_cell(a), name_in_cell(b), mark) for a, b, mark in rows]), truth())


def run_name(parameters: Mapping[str, Any], columns: Sequence[str]) -> str:
    """The method comes first, since lists cut names short. With `=` in it, a search would take a name for a filter."""
    of_data = [name for name in columns if is_about_data(name)]
    halves = short_name(parameters, [name for name in columns if name not in of_data]), short_name(parameters, of_data)
    return " · ".join(halves).replace("=", " ")


def running_run(key: str, labels: Labels, columns: Sequence[str], step: Step) -> Run:
    """The trial's own run will complete it."""
    parameters, tags = {"trial": key, **labels.columns()}, {"trial": key, "status": "running"}
    metrics = [(name, value, step.number) for name, value in step.metrics.items()]
    name = run_name(parameters, [*columns, "seed"])
    return Run(key, "running", name, RUNNING, step.started, 0, parameters, metrics, tags, lambda: step.files)


def prior_run(key: str, columns: Mapping[str, Any], asked: Elicited, transcript: Transcript) -> Run:
    def files() -> dict[str, str | bytes]:
        reasons = {REASONS_FILE: reasons_csv(asked.prior.reasons)} if asked.prior.reasons else {}
        return {"prior.csv": prior_csv(asked.prior), "transcript.txt": transcript_text(transcript()), **reasons}

    now, name = time.time(), short_name(columns, ["dataset", "prior", "llm.name", "prior.strategy"])
    metrics = [(metric, value, 0) for metric, value in asked.metrics.items()]
    return Run(
        key, digest(columns), name, "FINISHED", now, now, columns, metrics, {"asked_prior": key}, files, transcript
    )


def run_json(run: Run) -> str:
    """Of a run whose files are text, and that has no transcript."""
    return json.dumps(
        {name: value for name, value in vars(run).items() if name not in ("transcript", "page", "continues")}
        | {"files": run.files()}
    )


def run_from_json(text: str) -> Run:
    fields = json.loads(text)
    return Run(**fields | {"files": fields["files"].copy})


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
