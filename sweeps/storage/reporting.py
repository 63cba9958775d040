"""From the ledger to reports. It only reads, so a sweep may be running."""

import hashlib
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from causal_tasks.errors import InputError, suggest_name
from causal_tasks.evaluation.controls.metric_names import CONTROL_F1
from causal_tasks.priors.prior import Prior
from dashboards.mlflow.mirror import Mirror
from dashboards.mlflow.runs import Run
from dashboards.mlflow.store import Tracking
from dashboards.mlflow.ui.pages import Page
from dashboards.report.assembly import sweep_report
from dashboards.report.formats.folder import PAGE, report_files, write_folder
from dashboards.statistics.sweep_view import Sweep
from sweeps.storage.ledger import Ledger
from sweeps.storage.results import results_frame
from sweeps.storage.workspace import Workspace, folder_name
from sweeps.tasks.discovery import DiscoveryTrial


def read_sweep(name: str, workspace: Workspace, metric: str | None = None) -> Sweep:
    """Raises `InputError` for a `metric` that none of its trials has."""
    with Ledger(workspace) as ledger:
        (text, details), names = ledger.spec(name), ledger.sweep_names()
        records, trials = ledger.records(name), ledger.trials(name)
        is_search = "objectives" in details or any("tune.trial" in trial.labels.parameters for trial in trials)
        if is_search:
            # One from before the search was last planned is of other settings.
            is_tested = (test := f"{name}/held-out") in names[names.index(name) :]
            records, trials = (ledger.records(test), [*trials, *ledger.trials(test)]) if is_tested else ([], trials)
        tuning_runs = ledger.tuning_runs(name)
        asked = {key: ledger.asked_prior(key) for key in {trial.asking.key for trial in trials if trial.asking}}
    known = {each for record in records if not record.is_fit for each in record.outcome.metrics}
    if metric is not None and metric not in known:
        raise InputError(f"No trial of {name!r} has the metric {metric!r}. {suggest_name(metric, sorted(known))}")
    if metric is None:
        metric = CONTROL_F1 if CONTROL_F1 in known and "f1" not in known else "f1"
    recipes = {trial.key: trial.data for trial in trials}
    guided = {trial.key: (trial, trial.prior) for trial in trials if isinstance(trial, DiscoveryTrial) and trial.prior}

    def prior(key: str) -> Prior | None:
        if key not in guided:
            return None
        trial, recipe = guided[key]
        return recipe.draw(trial.data.truth(), trial.seed, asked[trial.asking.key] if trial.asking else None)

    def file(key: str, file_name: str) -> bytes | None:
        return path.read_bytes() if (path := workspace.files_folder(key) / file_name).is_file() else None

    tables = {trial.labels.dataset: trial.data.table for trial in trials if trial.data.table}
    is_running = workspace.has_writer() and names[-1].partition("/")[0] == name.partition("/")[0]
    rest = text, details, tables, tuning_runs, is_search, is_running
    return Sweep(
        name,
        records,
        lambda key: recipes[key].truth(),
        file,
        *rest,
        lambda key: guided[key][1].constraints() if key in guided else None,
        prior,
        metric,
    )


def write_report(
    name: str, workspace: Workspace, folder: Path | None, metric: str | None = None
) -> tuple[Path, str | None]:
    """Returns the page, and a warning if MLflow did not get it."""
    sweep, folder = read_sweep(name, workspace, metric), folder or workspace.folder / "reports" / folder_name(name)
    files = report_files(sweep_report(sweep, results_frame(sweep.records)))
    write_folder(files, folder)
    return folder / PAGE, _log(name, {PAGE: files[PAGE]}, workspace)


def _log(name: str, files: Mapping[str, bytes], workspace: Workspace) -> str | None:
    tracking = Tracking.from_folder(workspace.folder)
    if not tracking.named_uri and not tracking.database.exists() and workspace.has_writer():
        return "The running sweep is still setting MLflow up, so the report is not there."
    with Ledger(workspace) as ledger:
        mirror = Mirror(tracking, name, ledger.predates_marks(name))
    now = time.time()
    revision = hashlib.sha256(files[PAGE]).hexdigest()[:16]
    run = Run("report", revision, "report", "FINISHED", now, now, {}, [], {}, lambda: files)
    mirror.add(
        "report",
        [lambda: replace(run, page=lambda place: Page(f"[Open the report]({place.format_artifact_url(PAGE)})"))],
    )
    mirror.close()
    mirror.start()
    mirror.wait(None)
    if not mirror.backlog:
        return None
    return mirror.describe_damage() or f"MLflow did not take the report ({mirror.error or mirror.refusal})."
