"""`plan`, `run` and `sync`."""

from argparse import Namespace
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from dashboards.addresses import remove_credentials
from dashboards.mlflow.store import RANKING_VIEW, Tracking, format_runs_url
from dashboards.statistics.contamination import contamination_warnings
from sweeps.cli.printing.llm_tables import unusable_warning, write_agent_calls, write_estimates
from sweeps.cli.printing.output import command_line, exit_status, say, write, write_failures, write_table
from sweeps.cli.printing.score_table import write_scores
from sweeps.cli.spec_arguments import spec_from
from sweeps.execution.llm_usage import SpendingMeter, estimate_llm_usage
from sweeps.execution.mlflow_sync import sync_mlflow
from sweeps.execution.options import RunOptions
from sweeps.execution.runner import FinishedSweep, run_plan
from sweeps.storage.ledger import Ledger
from sweeps.storage.workspace import Workspace
from sweeps.tasks.plan import Plan, make_plan
from sweeps.tasks.trial import Trial

_ROWS_SHOWN = 60


def plan(arguments: Namespace) -> int:
    spec, workspace = spec_from(arguments), Workspace.at(arguments.workspace)
    if spec.settings.tune is not None:
        from sweeps.cli.commands.tuning import write_design
        from sweeps.tuning.design import Design

        write_design(design := Design(spec))
        _write_llm_estimates(design.plan, design.plan.trials, workspace)
        return 0
    planned = make_plan(spec)
    with Ledger(workspace) as ledger:
        settled = ledger.statuses(planned.trials)
    counts: dict[tuple[str, str], Counter[str]] = {}
    for trial in planned.trials:
        status = settled.get(trial.key)
        state = "to run" if status is None else "done" if status == "ok" else "failed"
        counts.setdefault((trial.labels.dataset, trial.method), Counter())[state] += 1
    states = ("done", "failed", "to run")
    rows = [[*labels, count.total(), *(count[state] for state in states)] for labels, count in counts.items()]
    write_table(["dataset", "method", "trials", *states], rows)
    _write_llm_estimates(planned, [trial for trial in planned.trials if trial.key not in settled], workspace)
    total = sum(counts.values(), Counter())
    write(f"\n{planned.name}: {total.total()} trials, {', '.join(f'{total[state]} {state}' for state in states)}.\n")
    return 0


def _write_llm_estimates(planned: Plan, trials: Sequence[Trial], workspace: Workspace) -> None:
    if spent := SpendingMeter(planned, workspace).spent_before:
        write("\n")
        write_estimates(estimate_llm_usage(planned, trials, workspace), planned.llms, spent)
        write_agent_calls(trials)
    for warning in contamination_warnings(trial.labels for trial in planned.trials):
        write(f"warning: {warning}\n")


def run(arguments: Namespace) -> int:
    options = RunOptions(arguments.address, arguments.cpus, arguments.retry_failed, offline=arguments.offline)
    if (spec := spec_from(arguments)).settings.tune is not None:
        say("This runs the methods as written. To search their parameters, use the command `tune`.")
    return run_and_tell(make_plan(spec), options, arguments.workspace)


def sync(arguments: Namespace) -> int:
    is_behind = False
    for name, warning in sync_mlflow(arguments.name, Workspace.at(arguments.workspace), arguments.tracking):
        say(f"{name}: {warning or 'MLflow is up to date.'}")
        is_behind |= bool(warning)
    return int(is_behind)


def run_and_tell(planned: Plan, options: RunOptions, named_workspace: str | None) -> int:
    workspace = Workspace.at(named_workspace)
    finished = run_plan(planned, workspace, options)

    def command(*words: str) -> str:
        return command_line(*words, workspace=named_workspace)

    left_out = write_scores(finished.records, _ROWS_SHOWN)
    write_failures(finished.records)
    say("")
    _tell_of_llms(planned, finished)
    if finished.training_warning:
        say(f"warning: {finished.training_warning}")
    if left_out:
        say(f"{left_out} more configurations: {command('status', planned.name)}")
    if any(record.outcome.status in ("failed", "timeout") for record in finished.records):
        say(f"See a failure in full: {command('show', 'EXAMPLE')}")
    say(f"Write a report: {command('report', planned.name)}")
    tracking = Tracking.from_folder(workspace.folder)
    summary = f"{planned.name}/summary"
    if finished.mlflow_warning:
        say(f"warning: {finished.mlflow_warning}")
    elif tracking.is_server and not tracking.uri.startswith(("http://", "https://")):
        say(f"Compare the runs in MLflow, in the experiment with the id {finished.experiment_ids[summary]}.")
    elif tracking.is_server:
        shown = finished.experiment_ids[summary]
        page = format_runs_url(remove_credentials(tracking.uri), shown, viewStateShareKey=RANKING_VIEW)
        say(f"Compare the runs in MLflow: {page}")
    else:
        say(f"Compare the runs in MLflow: {command('ui')}")
    return exit_status(finished.records)


def _tell_of_llms(planned: Plan, finished: FinishedSweep) -> None:
    metrics: dict[str, dict[str, Mapping[str, float]]] = defaultdict(dict)
    for trial, record in zip(planned.trials, finished.records, strict=True):
        if (asker := trial if trial.llms else trial.asking) and record.outcome.status == "ok":
            metrics[asker.llms[0]][asker.key] = record.outcome.metrics
    warnings = (unusable_warning(f"the LLM {name!r}", list(found.values())) for name, found in metrics.items())
    for line in (*finished.spending, *filter(None, warnings)):
        say(line)
