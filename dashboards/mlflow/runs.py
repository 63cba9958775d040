"""This module decides what the MLflow run of a trial, or of an elicited prior, holds."""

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

from causal_tasks.graphs.edge_probabilities import compute_edge_probability
from causal_tasks.graphs.formats.spreadsheet import EVIDENCE_FILE, format_edge_list_csv, format_evidence_csv
from causal_tasks.graphs.graph import Graph, Pair
from causal_tasks.graphs.verdicts import Evidence, find_verdict, read_evidence, summarise_verdicts
from causal_tasks.io.cells import escape_formula, format_csv_rows, parse_name_cell
from causal_tasks.plotting.bitmap import draw_bitmap
from causal_tasks.plotting.comparison import MISSING, compare_edges
from causal_tasks.plotting.svg import draw_svg
from causal_tasks.priors.elicitation.recipe import ElicitedPrior
from causal_tasks.priors.files.prior_files import format_disagreements_csv, format_prior_csv
from causal_tasks.priors.reasons import REASONS_FILE, format_reasons_csv
from causal_tasks.records import Labels, Outcome, Step, TrialRecord
from dashboards.mlflow.transcripts import format_transcript
from dashboards.mlflow.ui.iterations import ITERATIONS_FILE, find_iteration_pictures, render_iterations_page
from dashboards.mlflow.ui.pages import CONFIGURATION_TAG, MAX_IMAGE_NODES, Page, PageLocation, escape_markdown
from dashboards.statistics.summary import format_short_name, is_about_data

TranscriptReader = Callable[[], Sequence[Mapping[str, Any]]]
# A point of a metric is its name, its value and its step.
MetricPoint = tuple[str, float, int]

RUNNING = "RUNNING"
_MLFLOW_STATUSES = {"ok": "FINISHED", "failed": "FAILED", "timeout": "KILLED", "blocked": "KILLED"}
_FULL_HISTORY_PREFIX = "every_iteration."
_ITERATION_EDGES_PATH = re.compile(r"iterations/(\d+)/edges\.csv")
_EDGES_FILE = "edges.csv"
_GRAPH_FILE = "graph.svg"
_TRANSCRIPT_FILE = "transcript.txt"
_PROBABILITY_DIGITS = 12
_FIELDS_NOT_STORED = ("transcript", "page", "continues")


@dataclass(frozen=True)
class Run:
    """A `Run` holds all that is written to one MLflow run. Its costly parts are functions, called only when needed.

    Attributes:
        identity: A key for what the run stands for, such as a trial.
        revision: A key that changes when the run's content does.
        name: The name that MLflow shows.
        status: One of MLflow's statuses, such as `FINISHED`.
        started: The time of the start, in seconds since the epoch.
        finished: The time of the end, in seconds since the epoch.
        parameters: The parameters by name. Those that are None are left out.
        metrics: The name, value and step of every point of every metric.
        tags: The tags by name. Those that are empty are left out.
        files: A function that returns the run's artifacts by path.
        transcript: A function that returns the run's exchanges with an LLM.
        page: A function that builds the run's page, given where that is.
        continues: Whether to keep the steps that were written while the trial ran. Otherwise they are dropped.
    """

    identity: str
    revision: str
    name: str
    status: str
    started: float
    finished: float
    parameters: Mapping[str, Any]
    metrics: Sequence[MetricPoint]
    tags: Mapping[str, str] = field(default_factory=dict)
    files: Callable[[], Mapping[str, str | bytes]] = dict
    transcript: TranscriptReader = list
    page: Callable[[PageLocation], Page] = lambda location: Page()
    continues: bool = True


def build_trial_run(
    record: TrialRecord,
    truth: Callable[[], Graph | None],
    columns: Sequence[str],
    transcript: TranscriptReader = list,
    asked_prior: str = "",
    own_files: Callable[[], Mapping[str, bytes]] = dict,
) -> Run:
    """Return the run of a trial that has ended.

    Args:
        record: The trial's labels and outcome.
        truth: A function that returns the true graph, if there is one.
        columns: The settings that differ within the sweep, which name the run.
        transcript: A function that returns the trial's exchanges with an LLM.
        asked_prior: The key of the prior's own run, which has the prior's transcript.
        own_files: A function that returns the files that the trial saved, by path.
    """
    outcome = record.outcome
    parameters = {"trial": record.key, **record.labels.get_columns()}
    name = format_run_name(parameters, [*columns, "seed"])
    metrics = list(_list_metric_points(outcome))
    tags = {
        "trial": record.key,
        "status": outcome.status,
        "error": outcome.error,
        "asked_prior": asked_prior,
        "contamination": record.labels.contamination,
        CONFIGURATION_TAG: compute_digest(record.labels.make_configuration_key()),
    }
    tags |= {f"undefined.{metric}": reason for metric, reason in outcome.undefined.items()}
    tags |= {f"version.{package}": version for package, version in outcome.software.items()}
    return Run(
        identity=record.key,
        revision=compute_digest([parameters, outcome.finished]),
        name=name,
        status=_MLFLOW_STATUSES[outcome.status],
        started=outcome.started,
        finished=outcome.finished,
        parameters=parameters,
        metrics=metrics,
        tags=tags,
        files=partial(_build_trial_files, outcome, name, truth, transcript, own_files),
        transcript=transcript,
        page=partial(_build_trial_page, outcome, truth, own_files),
        continues=not any(metric.startswith(_FULL_HISTORY_PREFIX) for metric, _, _ in metrics),
    )


def build_step_run(key: str, labels: Labels, columns: Sequence[str], step: Step) -> Run:
    """Return a run with one step of a trial that is still running. The trial's own run will complete it."""
    parameters = {"trial": key, **labels.get_columns()}
    return Run(
        identity=key,
        revision="running",
        name=format_run_name(parameters, [*columns, "seed"]),
        status=RUNNING,
        started=step.started,
        finished=0,
        parameters=parameters,
        metrics=[(name, value, step.number) for name, value in step.metrics.items()],
        tags={"trial": key, "status": "running"},
        files=lambda: step.files,
    )


def build_prior_run(key: str, columns: Mapping[str, Any], asked: ElicitedPrior, transcript: TranscriptReader) -> Run:
    """Return the run of a prior that was elicited from an LLM, with `columns` as its parameters."""

    def build_files() -> dict[str, str | bytes]:
        files: dict[str, str | bytes] = {
            "prior.csv": format_prior_csv(asked.prior),
            _TRANSCRIPT_FILE: format_transcript(transcript()),
        }
        if asked.prior.reasons:
            files[REASONS_FILE] = format_reasons_csv(asked.prior.reasons)
        return files

    now = time.time()
    return Run(
        identity=key,
        revision=compute_digest(columns),
        name=format_short_name(columns, ["dataset", "prior", "llm.name", "prior.strategy"]),
        status="FINISHED",
        started=now,
        finished=now,
        parameters=columns,
        metrics=[(metric, value, 0) for metric, value in asked.metrics.items()],
        tags={"asked_prior": key},
        files=build_files,
        transcript=transcript,
    )


def format_run_name(parameters: Mapping[str, Any], columns: Sequence[str]) -> str:
    """Name a run by the values of `columns`. The method comes before the data, since MLflow's lists cut names short."""
    data_columns = [column for column in columns if is_about_data(column)]
    method_columns = [column for column in columns if column not in data_columns]
    name = f"{format_short_name(parameters, method_columns)} · {format_short_name(parameters, data_columns)}"
    # A search would take a name with `=` in it for a filter.
    return name.replace("=", " ")


def serialise_run(run: Run) -> str:
    """Return a run as JSON. Its files must be text, and its transcript and its page are left out."""
    fields = {name: value for name, value in vars(run).items() if name not in _FIELDS_NOT_STORED}
    fields["files"] = run.files()
    return json.dumps(fields)


def deserialise_run(text: str) -> Run:
    """Read back a run that `serialise_run` wrote."""
    fields = json.loads(text)
    files = fields.pop("files")
    return Run(**fields, files=files.copy)


def compute_digest(value: object) -> str:
    """Return a short hash of a value that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def _list_metric_points(outcome: Outcome) -> Iterator[MetricPoint]:
    """Yield the history of each metric, ending with the trial's result, since MLflow shows the highest step's value.

    Where the result is that of an earlier iteration, repeating it at the end would look like a recovery. The history
    stops at that iteration instead, and the full history goes under a name of its own.
    """
    steps = outcome.steps
    returned_step = int(outcome.metrics.get("best_iteration", len(steps)))
    step_metrics = [name for step in steps for name in step]
    for name in dict.fromkeys([*outcome.metrics, *step_metrics]):
        history = [(name, step[name], number) for number, step in enumerate(steps) if name in step]
        result = outcome.metrics.get(name)
        if result is None or (history and history[-1][1] == result):
            yield from history
        elif (name, result, returned_step) in history:
            yield from ((name, value, number) for _, value, number in history if number <= returned_step)
            yield from ((_FULL_HISTORY_PREFIX + name, value, number) for _, value, number in history)
        else:
            yield from history
            yield name, result, len(steps) if history else 0


def _build_trial_files(
    outcome: Outcome,
    title: str,
    read_truth: Callable[[], Graph | None],
    read_transcript: TranscriptReader,
    read_saved_files: Callable[[], Mapping[str, bytes]],
) -> dict[str, str | bytes]:
    """Return the artifacts of a trial's run, by path."""
    if outcome.status != "ok":
        return {"error.txt": f"{outcome.error}\n\n{outcome.traceback}"}
    graph = outcome.graph
    if graph is None:
        return {_TRANSCRIPT_FILE: format_transcript(read_transcript())}
    probabilities = None
    if outcome.probabilities is not None:
        probabilities = {(source, target): probability for source, target, probability in outcome.probabilities}
    evidence = read_evidence(outcome.evidence)
    truth = read_truth()
    files: dict[str, str | bytes] = {
        _EDGES_FILE: _format_edges_csv(graph, probabilities, truth, evidence),
        _GRAPH_FILE: draw_svg(graph, truth, title, evidence),
    }
    if evidence:
        files[EVIDENCE_FILE] = format_evidence_csv(graph, evidence)
    if probabilities:
        files["probabilities.csv"] = format_edge_list_csv(Graph(graph.nodes, probabilities), probabilities)
    if outcome.disagreements:
        files["disagreements.csv"] = format_disagreements_csv(outcome.disagreements)
    if outcome.notes:
        files["notes.txt"] = "".join(f"{note}\n" for note in outcome.notes)
    if transcript := read_transcript():
        files[_TRANSCRIPT_FILE] = format_transcript(transcript)
    saved_files = read_saved_files()
    files.update(saved_files)
    if pictures := find_iteration_pictures(saved_files):
        files[ITERATIONS_FILE] = render_iterations_page(pictures, int(outcome.metrics.get("best_iteration", 0)))
    return files


def _format_edges_csv(
    graph: Graph, probabilities: Mapping[Pair, float] | None, truth: Graph | None, evidence: Evidence
) -> str:
    """Return the graph's edges as CSV. With a truth, each has its status, and the missing edges follow."""
    if truth is None:
        return format_edge_list_csv(graph, probabilities, evidence=evidence)
    header: list[object] = ["source", "target", "mark"]
    if probabilities is not None:
        header.append("probability")
    header.append("verdict")
    if evidence:
        header.append("evidence")
    rows = [header]
    for edge, status in compare_edges(graph, truth):
        # A missing edge has no mark, so that it is not read back as one of the graph's.
        mark = "" if status == MISSING else edge.mark
        row: list[object] = [escape_formula(edge.source), escape_formula(edge.target), mark]
        if probabilities is not None:
            row.append(round(compute_edge_probability(edge, probabilities) or 0, _PROBABILITY_DIGITS))
        row.append(status)
        if evidence:
            row.append(find_verdict(edge, evidence))
        rows.append(row)
    return format_csv_rows(rows)


def _build_trial_page(
    outcome: Outcome,
    read_truth: Callable[[], Graph | None],
    read_saved_files: Callable[[], Mapping[str, bytes]],
    location: PageLocation,
) -> Page:
    """Return a page that links to the trial's files, and has an image of the graph of each of its iterations."""
    graph = outcome.graph
    if graph is None:
        return Page()
    saved_files = read_saved_files()
    truth = read_truth()
    description = _describe_files(
        saved_files, location, has_truth=truth is not None, has_evidence=bool(outcome.evidence)
    )
    if summary := summarise_verdicts(graph.edges, read_evidence(outcome.evidence)):
        description += f"\n\n{summary}"
    images = {}
    if len(graph.nodes) <= MAX_IMAGE_NODES:
        for path, content in saved_files.items():
            if match := _ITERATION_EDGES_PATH.fullmatch(path):
                images[int(match[1])] = partial(_draw_edge_list, content, graph.nodes, truth)
    return Page(description, images)


def _describe_files(
    saved_files: Mapping[str, bytes], location: PageLocation, *, has_truth: bool, has_evidence: bool
) -> str:
    """Return Markdown sentences that link to a trial's main files."""

    def format_link(text: str, path: str) -> str:
        return f"[{escape_markdown(text)}]({location.format_artifact_url(quote(path))})"

    graph_link = format_link("the graph beside the truth" if has_truth else "the graph", _GRAPH_FILE)
    sentences = [f"See {graph_link} and {format_link('its edges', _EDGES_FILE)}."]
    if has_evidence:
        sentences.append(f"Read {format_link('the evidence', EVIDENCE_FILE)} on each edge.")
    if pictures := [path for path in saved_files if path.endswith(".png") and "/" not in path]:
        picture_links = ", ".join(format_link(path, path) for path in pictures)
        sentences.append(f"The trial also drew {picture_links}.")
    if find_iteration_pictures(saved_files):
        sentences.append(f"You can {format_link('step through its iterations', ITERATIONS_FILE)}.")
    return " ".join(sentences)


def _draw_edge_list(edge_list: bytes, nodes: Sequence[str], truth: Graph | None) -> Any:
    """Return a bitmap of the graph in an iteration's `edges.csv`."""
    _header, *rows = csv.reader(io.StringIO(edge_list.decode()))
    edges = [(parse_name_cell(source), parse_name_cell(target), mark) for source, target, mark in rows]
    return draw_bitmap(Graph(nodes, edges), truth)
