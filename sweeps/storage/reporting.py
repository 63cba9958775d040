"""This module makes reports from the ledger. It only reads the ledger, so a sweep may be running."""

import hashlib
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from causal_tasks.errors import InputError, suggest_name
from causal_tasks.evaluation.controls.metric_names import CONTROL_F1
from causal_tasks.graphs.graph import Graph
from causal_tasks.priors.prior import Prior
from causal_tasks.records import TrialRecord
from causal_tasks.runtime.progress import display_progress
from dashboards.mlflow.mirror import Mirror
from dashboards.mlflow.runs import Run
from dashboards.mlflow.store import Tracking
from dashboards.mlflow.ui.pages import Page
from dashboards.report.assembly import build_sweep_report
from dashboards.report.formats.folder import PAGE_FILE, render_report_files, write_folder
from dashboards.statistics.sweep_view import Sweep
from sweeps.spec.recipes import PriorRecipe
from sweeps.storage.inputs.repeat import build_repeat_files
from sweeps.storage.inputs.replies import export_replies, may_quote_rows
from sweeps.storage.leaderboard.reading import read_leaderboard_scores
from sweeps.storage.ledger import Ledger
from sweeps.storage.results import build_results_frame
from sweeps.storage.workspace import Workspace, make_folder_name
from sweeps.tasks.discovery.trial import DiscoveryTrial
from sweeps.tasks.trial import Trial, collect_prior_keys

_REVISION_LENGTH = 16


class _TrialLookup:
    """A `_TrialLookup` gives a report the truth, prior and files of a trial by its key. It outlives the open ledger."""

    def __init__(self, trials: Sequence[Trial], ledger: Ledger, workspace: Workspace) -> None:
        self._workspace = workspace
        self._trials = {trial.key: trial for trial in trials}
        prior_keys = collect_prior_keys(trials)
        self._elicited_priors = {key: ledger.read_elicited_prior(key) for key in prior_keys}

    def compute_truth(self, key: str) -> Graph | None:
        """Return the trial's true graph, if it has one."""
        return self._trials[key].data.compute_truth()

    def draw_prior(self, key: str) -> Prior | None:
        """Return the prior that the trial was given, if any."""
        recipe = self._get_prior_recipe(key)
        if recipe is None:
            return None
        trial = self._trials[key]
        return recipe.draw(trial.data.compute_truth(), trial.seed, self._elicited_priors)

    def build_constraints(self, key: str) -> Prior | None:
        """Return the required and forbidden edges of the trial's prior, if it has a prior."""
        recipe = self._get_prior_recipe(key)
        return recipe.build_constraints() if recipe else None

    def read_file(self, key: str, file_name: str) -> bytes | None:
        """Return the content of one of the trial's files, or None if it has no such file."""
        path = self._workspace.get_files_folder(key) / file_name
        return path.read_bytes() if path.is_file() else None

    def _get_prior_recipe(self, key: str) -> PriorRecipe | None:
        trial = self._trials.get(key)
        return trial.prior if isinstance(trial, DiscoveryTrial) else None


def read_sweep(name: str, workspace: Workspace, metric: str | None = None) -> Sweep:
    """Return all that a report needs of a sweep. For a search, the records are those of its final test.

    Args:
        name: The name of the sweep.
        workspace: The workspace that holds it.
        metric: The metric to compare methods by. The default is `f1`, or `control_f1` if only that is defined.

    Raises:
        InputError: If there is no such sweep, or none of its trials has that metric.
    """
    with Ledger(workspace) as ledger:
        spec_text, details = ledger.read_spec(name)
        sweep_names = ledger.list_sweep_names()
        records = ledger.read_records(name)
        trials = ledger.read_trials(name)
        is_search = "objectives" in details or any("tune.trial" in trial.labels.parameters for trial in trials)
        if is_search:
            records = []
            if test_name := find_final_test(name, sweep_names):
                records = ledger.read_records(test_name)
                trials += ledger.read_trials(test_name)
        tuning_runs = ledger.read_tuning_runs(name)
        lookup = _TrialLookup(trials, ledger, workspace)

    is_latest = sweep_names[-1].partition("/")[0] == name.partition("/")[0]
    return Sweep(
        name=name,
        records=records,
        truth=lookup.compute_truth,
        file=lookup.read_file,
        spec_text=spec_text,
        details=details,
        tables={trial.labels.dataset: trial.data.table for trial in trials if trial.data.table},
        tuning_runs=tuning_runs,
        is_search=is_search,
        is_running=workspace.has_writer() and is_latest,
        constraints=lookup.build_constraints,
        prior=lookup.draw_prior,
        metric=_choose_metric(name, records, metric),
    )


def find_final_test(name: str, sweep_names: Sequence[str]) -> str | None:
    """Return the name of a search's final test if it has one, given the names of all sweeps in the ledger's order."""
    test_name = f"{name}/held-out"
    # A test from before the search was last planned is a test of other settings.
    return test_name if test_name in sweep_names[sweep_names.index(name) :] else None


def _choose_metric(name: str, records: Sequence[TrialRecord], requested: str | None) -> str:
    available = {metric for record in records if not record.is_fit for metric in record.outcome.metrics}
    if requested is None:
        return CONTROL_F1 if CONTROL_F1 in available and "f1" not in available else "f1"
    if requested not in available:
        hint = suggest_name(requested, sorted(available))
        raise InputError(f"No trial of {name!r} has the metric {requested!r}. {hint}")
    return requested


def render_report(
    name: str, workspace: Workspace, metric: str | None, with_inputs: bool, replies: bytes | None = None
) -> dict[str, bytes]:
    """Return the files of a sweep's report by path, with those from which the sweep can be repeated.

    Args:
        name: The name of the sweep.
        workspace: The workspace that holds it.
        metric: The metric to compare methods by.
        with_inputs: Whether to include the user's modules and files, and the LLM replies. People publish reports, and
            these may be private.
        replies: The sweep's LLM replies. By default, they are taken from the workspace's cache.
    """
    sweep = read_sweep(name, workspace, metric)
    trials = _read_trials_with_llms(sweep, workspace) if with_inputs else []
    if with_inputs and not any(trial.model and may_quote_rows(trial) for trial in trials):
        replies = replies or export_replies(trials, workspace)
    else:
        # Such replies stay private, and the others alone could not repeat the sweep offline.
        replies = None
    repeat_files, repeat_plan = build_repeat_files(sweep.spec_text, sweep.details, replies, workspace, with_inputs)
    leaderboard = read_leaderboard_scores(name, workspace) if sweep.details.get("leaderboard") else None
    sweep = replace(sweep, details={**sweep.details, "repeat": repeat_plan}, leaderboard=leaderboard)
    return render_report_files(build_sweep_report(sweep, build_results_frame(sweep.records))) | repeat_files


def _read_trials_with_llms(sweep: Sweep, workspace: Workspace) -> list[Trial]:
    """Return the trials of a sweep, and of its final test, that rest on an LLM's replies."""
    if not sweep.is_search and not any("llm.name" in record.labels.parameters for record in sweep.records):
        return []
    with Ledger(workspace) as ledger:
        trials = ledger.read_trials(sweep.name)
        if test_name := find_final_test(sweep.name, ledger.list_sweep_names()):
            trials += ledger.read_trials(test_name)
    return [trial for trial in trials if trial.model or trial.prior_tasks]


@display_progress("Writing the report")
def write_report(
    name: str, workspace: Workspace, folder: Path | None, metric: str | None = None, with_inputs: bool = False
) -> tuple[Path, str | None]:
    """Write a sweep's report to a folder, which by default is in the workspace, and copy its page to MLflow.

    Returns:
        The path of the page, and a warning if MLflow did not get it.
    """
    files = render_report(name, workspace, metric, with_inputs)
    folder = folder or workspace.folder / "reports" / make_folder_name(name)
    write_folder(files, folder)
    return folder / PAGE_FILE, _copy_to_mlflow(name, files[PAGE_FILE], workspace)


def _copy_to_mlflow(name: str, page: bytes, workspace: Workspace) -> str | None:
    """Log a report's page as an MLflow run, and return a warning if that fails."""
    tracking = Tracking.from_folder(workspace.folder)
    if not tracking.named_uri and not tracking.database.exists() and workspace.has_writer():
        return "The running sweep is still setting MLflow up, so the report is not there."
    with Ledger(workspace) as ledger:
        mirror = Mirror(tracking, name, ledger.predates_marks(name))
    now = time.time()
    run = Run(
        identity="report",
        revision=hashlib.sha256(page).hexdigest()[:_REVISION_LENGTH],
        name="report",
        status="FINISHED",
        started=now,
        finished=now,
        parameters={},
        metrics=[],
        files=lambda: {PAGE_FILE: page},
        page=lambda location: Page(f"[Open the report]({location.format_artifact_url(PAGE_FILE)})"),
    )
    mirror.add("report", [lambda: run])
    mirror.close()
    mirror.start()
    mirror.wait(None)
    status = mirror.status
    if not status.backlog:
        return None
    return tracking.describe_damage() or f"MLflow did not take the report ({status.error or status.refusal})."
