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
from itertools import accumulate
from typing import Any

from causal_tasks.data.simulation.description import list_simulation_notes
from causal_tasks.dscm.verdict.results import VERDICT_TABLE_FILE, VERDICT_TEXT_FILE, find_worst_grade
from causal_tasks.errors import shorten_text
from causal_tasks.graphs.formats.spreadsheet import EVIDENCE_FILE
from causal_tasks.graphs.graph import Graph
from causal_tasks.graphs.verdicts import read_evidence, summarise_verdicts
from causal_tasks.io.cells import parse_name_cell
from causal_tasks.plotting.bitmap import draw_bitmap
from causal_tasks.priors.elicitation.recipe import ElicitedPrior
from causal_tasks.priors.files.prior_files import format_prior_csv
from causal_tasks.priors.reasons import REASONS_FILE, format_reasons_csv
from causal_tasks.records import Labels, Outcome, Step, TrialRecord
from dashboards.mlflow.files.packing import pack_outcome
from dashboards.mlflow.files.transcripts import format_transcript
from dashboards.mlflow.files.trial_files import EDGES_FILE, ERROR_FILE, GRAPH_FILE, build_outcome_files
from dashboards.mlflow.store import RANKING_VIEW
from dashboards.mlflow.ui.iterations import ITERATIONS_FILE, find_iteration_pictures, render_iterations_page
from dashboards.mlflow.ui.pages import MAX_IMAGE_NODES, PRIORS_PART, Page, PageLocation, escape_markdown
from dashboards.mlflow.writers.rows import CONFIGURATION_TAG, RunStatus
from dashboards.statistics.summary import format_short_name

TranscriptReader = Callable[[], Sequence[Mapping[str, Any]]]
# A point of a metric is its name, its value and its step.
MetricPoint = tuple[str, float, int]

RUNNING: RunStatus = "RUNNING"
_MLFLOW_STATUSES: dict[str, RunStatus] = {
    "ok": "FINISHED",
    "failed": "FAILED",
    "timeout": "KILLED",
    "blocked": "KILLED",
}
_FULL_HISTORY_PREFIX = "every_iteration."
_ITERATION_EDGES_PATH = re.compile(r"iterations/(\d+)/edges\.csv")
_TRANSCRIPT_FILE = "transcript.txt"
_PRIOR_FILE = "prior.csv"
_MAX_SHOWN_ERROR_LENGTH = 600
_MAX_SHOWN_VERDICT_LENGTH = 2500
_STORED_FIELDS = ("identity", "revision", "name", "status", "started", "finished", "parameters", "metrics", "tags")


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
        is_summary: Whether the run sums up trials, so that it changes as more of them end.
        pack: A function that returns the tags from which all the run's files can be drawn, or no tags if they cannot.
        is_one_of_many: Whether the run's sweep is so large that drawing every run's files would hold it up.
    """

    identity: str
    revision: str
    name: str
    status: RunStatus
    started: float
    finished: float
    parameters: Mapping[str, Any]
    metrics: Sequence[MetricPoint]
    tags: Mapping[str, str] = field(default_factory=dict)
    files: Callable[[], Mapping[str, str | bytes]] = dict
    transcript: TranscriptReader = list
    page: Callable[[PageLocation], Page] = lambda location: Page()
    continues: bool = True
    is_summary: bool = False
    pack: Callable[[], Mapping[str, str]] = dict
    is_one_of_many: bool = False

    @property
    def content(self) -> str:
        """This text names the run's identity and its revision."""
        return f"{self.identity}/{self.revision}"

    @property
    def is_step(self) -> bool:
        """This is true if the run holds one step of a trial that is still running."""
        return self.status == RUNNING and not self.is_summary

    @property
    def is_provisional(self) -> bool:
        """This is true if the run sums up the trials that have ended so far, in a sweep that is still running."""
        return self.status == RUNNING and self.is_summary


@dataclass(frozen=True)
class TrialSources:
    """`TrialSources` hold what a trial's run shows beside its record.

    Attributes:
        truth: A function that returns the true graph, if there is one.
        transcript: A function that returns the trial's exchanges with an LLM.
        saved_files: A function that returns the files that the trial saved, by path.
        asked_priors: The keys of the runs of the LLMs' priors, which have their transcripts.
    """

    truth: Callable[[], Graph | None] = lambda: None
    transcript: TranscriptReader = list
    saved_files: Callable[[], Mapping[str, bytes]] = dict
    asked_priors: Sequence[str] = ()


def build_trial_run(record: TrialRecord, name: str, sources: TrialSources, is_one_of_many: bool = False) -> Run:
    """Return the run of a trial that has ended.

    Args:
        record: The trial's labels and outcome.
        name: The name of the trial's configuration on its data set.
        sources: What else the run shows.
        is_one_of_many: Whether the sweep is large enough for its runs' files to be drawn on demand.
    """
    outcome = record.outcome
    parameters = {"trial": record.key, **record.labels.get_columns()}
    name = _name_trial(name, record.labels)
    metrics = list(_list_metric_points(outcome))
    tags = {
        "trial": record.key,
        "status": outcome.status,
        "error": outcome.error,
        "verdict": find_worst_grade(outcome.metrics) if record.is_fit else "",
        "asked_prior": " ".join(sources.asked_priors),
        "contamination": record.labels.contamination,
        "simulated": " ".join(list_simulation_notes([record.labels])),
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
        files=partial(_build_trial_files, outcome, name, sources),
        transcript=sources.transcript,
        page=partial(_build_trial_page, outcome, sources),
        continues=not any(metric.startswith(_FULL_HISTORY_PREFIX) for metric, _, _ in metrics),
        pack=partial(_pack_trial, outcome, sources),
        is_one_of_many=is_one_of_many,
    )


def build_step_run(key: str, labels: Labels, name: str, step: Step) -> Run:
    """Return a run with one step of a trial that is still running. The trial's own run will complete it."""
    parameters = {"trial": key, **labels.get_columns()}
    return Run(
        identity=key,
        revision="running",
        name=_name_trial(name, labels),
        status=RUNNING,
        started=step.started,
        finished=0,
        parameters=parameters,
        metrics=[(metric, value, step.number) for metric, value in step.metrics.items()],
        tags={"trial": key, "status": "running"},
        files=lambda: step.files,
    )


def build_prior_run(key: str, columns: Mapping[str, Any], asked: ElicitedPrior, transcript: TranscriptReader) -> Run:
    """Return the run of a prior that was elicited from an LLM, with `columns` as its parameters."""

    def build_files() -> dict[str, str | bytes]:
        files: dict[str, str | bytes] = {
            _PRIOR_FILE: format_prior_csv(asked.prior),
            _TRANSCRIPT_FILE: format_transcript(transcript()),
        }
        if asked.prior.reasons:
            files[REASONS_FILE] = format_reasons_csv(asked.prior.reasons)
        return files

    def build_page(location: PageLocation) -> Page:
        return Page(f"See {location.format_file_link('the prior', _PRIOR_FILE)}. {_describe_exchanges(location)}")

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
        page=build_page,
    )


def serialise_run(run: Run) -> str:
    """Return a run's values and files as JSON. Its files must be text."""
    return json.dumps({name: getattr(run, name) for name in _STORED_FIELDS} | {"files": run.files()})


def deserialise_run(text: str) -> Run:
    """Read back a run that `serialise_run` wrote. Its page links to its files."""
    fields = json.loads(text)
    files = fields.pop("files")

    def build_page(location: PageLocation) -> Page:
        return Page(" ".join(f"See {location.format_file_link(path, path)}." for path in files))

    return Run(**fields, files=files.copy, page=build_page)


def compute_digest(value: object) -> str:
    """Return a short hash of a value that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def _name_trial(configuration_name: str, labels: Labels) -> str:
    return f"{configuration_name} seed {labels.seed}"


def _list_metric_points(outcome: Outcome) -> Iterator[MetricPoint]:
    """Yield the history of each metric, ending with the trial's result, since MLflow shows the highest step's value.

    Where the result is that of an earlier iteration, repeating it at the end would look like a recovery. The history
    stops at that iteration instead, and the full history goes under a name of its own.
    """
    steps = outcome.steps
    if not steps:
        yield from ((name, value, 0) for name, value in outcome.metrics.items())
        return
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


def _pack_trial(outcome: Outcome, sources: TrialSources) -> Mapping[str, str]:
    has_other_files = outcome.status == "ok" and (
        outcome.graph is None or sources.transcript() or sources.saved_files()
    )
    return {} if has_other_files else pack_outcome(outcome, sources.truth())


def _build_trial_files(outcome: Outcome, title: str, sources: TrialSources) -> dict[str, str | bytes]:
    """Return the artifacts of a trial's run, by path."""
    files: dict[str, str | bytes] = {}
    files.update(build_outcome_files(outcome, sources.truth(), title))
    if outcome.status != "ok":
        return files
    transcript = sources.transcript()
    if transcript or outcome.graph is None:
        files[_TRANSCRIPT_FILE] = format_transcript(transcript)
    saved_files = sources.saved_files()
    files.update(saved_files)
    if find_iteration_pictures(saved_files):
        returned_iteration = int(outcome.metrics.get("best_iteration", 0))
        files[ITERATIONS_FILE] = render_iterations_page(saved_files, outcome.steps, returned_iteration)
    return files


def _build_trial_page(outcome: Outcome, sources: TrialSources, location: PageLocation) -> Page:
    """Return a page that links to the trial's files, and has an image of the graph of each of its iterations."""
    if outcome.status != "ok":
        cause = escape_markdown(shorten_text(outcome.error, _MAX_SHOWN_ERROR_LENGTH))
        link = location.format_file_link("the whole error", ERROR_FILE)
        return Page(f"**This trial did not succeed.** {cause}\n\nRead {link}.")
    exchanges = _describe_exchanges(location) if sources.transcript() else ""
    graph = outcome.graph
    if graph is None:
        return Page(exchanges)
    saved_files = sources.saved_files()
    truth = sources.truth()
    description = _describe_files(
        saved_files, location, has_truth=truth is not None, has_evidence=bool(outcome.evidence)
    )
    if exchanges:
        description += f" {exchanges}"
    for prior_key in sources.asked_priors:
        search = f"tags.asked_prior = '{prior_key}'"
        prior_url = location.format_view_url(PRIORS_PART, RANKING_VIEW, searchFilter=search)
        description += f" [The run of its prior]({prior_url}) has the LLM's replies."
    if summary := summarise_verdicts(graph.edges, read_evidence(outcome.evidence)):
        description += f"\n\n{summary}"
    if VERDICT_TEXT_FILE in saved_files:
        description += f"\n\n{_describe_verdict(saved_files[VERDICT_TEXT_FILE].decode(), location)}"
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
    format_link = location.format_file_link
    graph_link = format_link("the graph beside the truth" if has_truth else "the graph", GRAPH_FILE)
    sentences = [f"See {graph_link} and {format_link('its edges', EDGES_FILE)}."]
    if has_evidence:
        sentences.append(f"Read {format_link('the evidence', EVIDENCE_FILE)} on each edge.")
    if pictures := [path for path in saved_files if path.endswith(".png") and "/" not in path]:
        picture_links = ", ".join(format_link(path, path) for path in pictures)
        sentences.append(f"The trial also drew {picture_links}.")
    if find_iteration_pictures(saved_files):
        sentences.append(f"You can {format_link('step through its iterations', ITERATIONS_FILE)}.")
    return " ".join(sentences)


def _describe_verdict(text: str, location: PageLocation) -> str:
    """Return a fit's verdict as Markdown. Of a long one, only the first nodes are shown, which are the worst."""
    headline, *details, caveat = (escape_markdown(line) for line in text.splitlines() if line)
    lengths = accumulate(map(len, details))
    shown = [line for line, length in zip(details, lengths, strict=True) if length <= _MAX_SHOWN_VERDICT_LENGTH]
    text_link = location.format_file_link("the whole verdict", VERDICT_TEXT_FILE)
    table_link = location.format_file_link("its figures", VERDICT_TABLE_FILE)
    bullets = "\n".join(f"- {line}" for line in shown)
    return f"**{headline}** Read {text_link} and {table_link}.\n\n{bullets}\n\n{caveat}"


def _describe_exchanges(location: PageLocation) -> str:
    transcript_link = location.format_file_link("as text", _TRANSCRIPT_FILE)
    return f"Read the prompts and replies [as traces]({location.format_traces_url()}) or {transcript_link}."


def _draw_edge_list(edge_list: bytes, nodes: Sequence[str], truth: Graph | None) -> Any:
    """Return a bitmap of the graph in an iteration's `edges.csv`."""
    _header, *rows = csv.reader(io.StringIO(edge_list.decode()))
    edges = [(parse_name_cell(source), parse_name_cell(target), mark) for source, target, mark in rows]
    return draw_bitmap(Graph(nodes, edges), truth)
