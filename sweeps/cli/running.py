"""This module runs a sweep and prints its outcome, for `run`, `audit` and the jobs on a cluster."""

from collections import defaultdict
from collections.abc import Mapping

from dashboards.addresses import remove_credentials
from dashboards.mlflow.store import RANKING_VIEW, Tracking, format_runs_url
from dashboards.statistics.standings import build_boards
from sweeps.cli.command import ExitStatus
from sweeps.cli.printing.failures import has_failures, write_failures
from sweeps.cli.printing.llm_tables import warn_of_unusable_answers
from sweeps.cli.printing.output import format_command, say
from sweeps.cli.printing.score_table import MAX_READABLE_ROWS, write_scores
from sweeps.cli.skipped_pairs import write_skipped_pairs
from sweeps.execution.options import RunOptions
from sweeps.execution.runner import FinishedSweep, run_plan
from sweeps.storage.leaderboard.reading import read_leaderboard_scores
from sweeps.storage.workspace import Workspace
from sweeps.tasks.plan import Plan


def run_and_print(planned: Plan, options: RunOptions, named_workspace: str | None) -> int:
    """Run a sweep, print its scores and the commands to try next, and return the exit status.

    Args:
        planned: The sweep's plan.
        options: Where the sweep runs, and what it may use.
        named_workspace: The workspace as the user wrote it, which the printed commands repeat, or None for the default.
    """
    workspace = Workspace.from_folder(named_workspace)
    finished = run_plan(planned, workspace, options)
    hidden_rows = write_scores(finished.records, MAX_READABLE_ROWS)
    write_skipped_pairs(planned.skipped)
    write_failures(finished.records)
    say("")
    report_llm_usage(planned, finished)
    for warning in filter(None, (finished.training_warning, finished.race_warning)):
        say(f"warning: {warning}")
    if hidden_rows:
        command = format_command("status", planned.name, "--all", workspace=named_workspace)
        say(f"{hidden_rows} more configurations: {command}")
    if any(record.outcome.status in ("failed", "timeout") for record in finished.records):
        say(f"See a failure in full: {format_command('show', 'EXAMPLE', workspace=named_workspace)}")
    if planned.spec.settings.leaderboard:
        _report_placings(planned.name, workspace, named_workspace)
    say(f"Write a report: {format_command('report', planned.name, workspace=named_workspace)}")
    say(_describe_mlflow(planned.name, finished, Tracking.from_folder(workspace.folder), named_workspace))
    return ExitStatus.FAILED if has_failures(finished.records) else ExitStatus.OK


def _report_placings(name: str, workspace: Workspace, named_workspace: str | None) -> None:
    """Say where the sweep's methods rank on the leaderboard."""
    # That module loads Matplotlib, which other runs do not need, and which writes to the home folder.
    from dashboards.report.standings import describe_placings

    scores = read_leaderboard_scores(name, workspace)
    for sentence in describe_placings(build_boards(scores)):
        say(sentence)
    for warning in scores.warnings:
        say(f"warning: {warning}")
    say(f"See the standings: {format_command('leaderboard', name, workspace=named_workspace)}")


def report_llm_usage(planned: Plan, finished: FinishedSweep) -> None:
    """Say what each LLM has cost, and warn of any that gave many unusable answers."""
    # Several trials may share one prior, so the metrics are kept by the key of the task that asked the LLM.
    metrics_by_llm: dict[str, dict[str, Mapping[str, float]]] = defaultdict(dict)
    trials = {trial.key: trial for trial in planned.trials}
    for record in finished.records:
        trial = trials[record.key]
        llm_tasks = [trial] if trial.llms else trial.prior_tasks
        if llm_tasks and record.outcome.status == "ok":
            name = " + ".join(dict.fromkeys(task.llms[0] for task in llm_tasks))
            metrics_by_llm[name][" ".join(task.key for task in llm_tasks)] = record.outcome.metrics
    for line in finished.spending:
        say(line)
    for name, metrics_by_task in metrics_by_llm.items():
        warn_of_unusable_answers(f"the LLM {name!r}", list(metrics_by_task.values()))


def _describe_mlflow(name: str, finished: FinishedSweep, tracking: Tracking, named_workspace: str | None) -> str:
    """Return a line that says where the sweep's MLflow runs are, or why they are incomplete."""
    if finished.mlflow_warning:
        return f"warning: {finished.mlflow_warning}"
    if not tracking.is_server:
        return f"Compare the runs in MLflow: {format_command('ui', workspace=named_workspace)}"
    experiment_id = finished.experiment_ids[f"{name}/summary"]
    if not tracking.uri.startswith(("http://", "https://")):
        return f"Compare the runs in MLflow, in the experiment with the id {experiment_id}."
    page = format_runs_url(remove_credentials(tracking.uri), experiment_id, viewStateShareKey=RANKING_VIEW)
    return f"Compare the runs in MLflow: {page}"
