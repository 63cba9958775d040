"""The command `plan` checks a spec, counts the work that it asks for, and can forecast what that work will take."""

from argparse import ArgumentParser, Namespace
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

from causal_tasks.errors import InputError
from sweeps.cli.arguments import options
from sweeps.cli.command import Command, ExitStatus
from sweeps.cli.printing.output import say, write, write_json, write_table

if TYPE_CHECKING:
    from sweeps.spec.document import Spec
    from sweeps.storage.workspace import Workspace
    from sweeps.tasks.plan import Plan
    from sweeps.tasks.trial import Trial

_STATES = ("done", "failed", "to run")


def _add_arguments(parser: ArgumentParser) -> None:
    options.add_spec(parser)
    parser.add_argument(
        "--pilot",
        action="store_true",
        help="Run a small sample of the trials, and forecast the sweep's time, memory, disk and LLM cost. The sweep "
        "reuses those trials. No LLM is called.",
    )
    parser.add_argument(
        "--cpus", type=int, metavar="N", help="Forecast the wall time on N cores. The default is this machine's number."
    )
    options.add_answer_format(parser)
    options.add_workspace(parser)


def _run(arguments: Namespace) -> int:
    from sweeps.cli.arguments.specs import load_spec_argument
    from sweeps.storage.workspace import Workspace
    from sweeps.tasks.plan import make_plan

    if not arguments.pilot and (arguments.cpus is not None or arguments.format == "json"):
        raise InputError("--cpus and --format json are for a forecast. Add --pilot.")
    spec = load_spec_argument(arguments)
    workspace = Workspace.from_folder(arguments.workspace)
    if arguments.pilot:
        return _run_pilot(spec, workspace, arguments)
    if spec.settings.tune is None:
        _write_sweep_plan(make_plan(spec), workspace)
    else:
        _write_search_plan(spec, workspace)
    return ExitStatus.OK


def _run_pilot(spec: "Spec", workspace: "Workspace", arguments: Namespace) -> int:
    from sweeps.cli.printing.forecasts import write_forecast
    from sweeps.execution.forecast.pilot import count_cores, run_pilot
    from sweeps.execution.forecast.summary import make_forecast
    from sweeps.tasks.plan import make_plan

    if spec.settings.tune is not None:
        raise InputError(
            "A pilot cannot forecast a search, since Optuna chooses its trials as it goes. To see what they may cost, "
            "remove `tune` from a copy of the spec, list some values from each range, and run the pilot on that."
        )
    cpus = count_cores() if arguments.cpus is None else arguments.cpus
    plan = make_plan(spec)
    pilot = run_pilot(plan, workspace, cpus, say)
    forecast = make_forecast(plan, pilot, workspace, cpus)
    if arguments.format == "json":
        write_json(forecast.to_json())
    else:
        _write_sweep_plan(plan, workspace)
        write_forecast(forecast)
    return ExitStatus.INTERRUPTED if pilot.was_interrupted else ExitStatus.OK


def _write_sweep_plan(plan: "Plan", workspace: "Workspace") -> None:
    from sweeps.cli.printing.score_table import write_simulation_notes
    from sweeps.cli.skipped_pairs import write_skipped_pairs
    from sweeps.storage.ledger import Ledger

    with Ledger(workspace) as ledger:
        statuses = ledger.read_statuses(plan.trials)
    state_counts: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for trial in plan.trials:
        state = _describe_status(statuses.get(trial.key))
        state_counts[trial.labels.dataset, trial.method][state] += 1
    rows = [
        [dataset, method, counts.total(), *(counts[state] for state in _STATES)]
        for (dataset, method), counts in state_counts.items()
    ]
    write_table(["dataset", "method", "trials", *_STATES], rows)
    write_simulation_notes(trial.labels for trial in plan.trials)
    write_skipped_pairs(plan.skipped, shows_all=True)
    _write_llm_estimates(plan, [trial for trial in plan.trials if trial.key not in statuses], workspace)
    totals = sum(state_counts.values(), Counter())
    by_state = ", ".join(f"{totals[state]} {state}" for state in _STATES)
    write(f"\n{plan.name}: {totals.total()} trials, {by_state}.\n")


def _describe_status(status: str | None) -> str:
    if status is None:
        return "to run"
    return "done" if status == "ok" else "failed"


def _write_search_plan(spec: "Spec", workspace: "Workspace") -> None:
    from sweeps.cli.printing.score_table import write_simulation_notes
    from sweeps.cli.skipped_pairs import write_skipped_pairs
    from sweeps.tuning.design import TuningDesign
    from sweeps.tuning.study import describe_leakage

    design = TuningDesign(spec)
    rows = []
    for subject in design.tuned_methods:
        optuna_trials = design.count_optuna_trials(subject)
        default_trials = design.plan_trials(subject, subject.find_defaults(), 0, design.seeds)
        trials_each = len({trial.key for trial in default_trials})
        rows.append([subject.name, ", ".join(subject.space), optuna_trials, trials_each, optuna_trials * trials_each])
    write_table(["study", "searches", "Optuna trials", "trials each", "at most"], rows)
    write_simulation_notes(trial.labels for trial in design.plan.trials)
    if leakage := describe_leakage(design):
        say(f"warning: {leakage}")
    write_skipped_pairs(design.plan.skipped, shows_all=True)
    _write_llm_estimates(design.plan, design.plan.trials, workspace)


def _write_llm_estimates(plan: "Plan", trials_to_run: "Sequence[Trial]", workspace: "Workspace") -> None:
    """Write what the LLMs will cost, and warn if they may have seen the true graphs."""
    from dashboards.statistics.contamination import list_contamination_warnings
    from sweeps.cli.printing.llm_tables import write_agent_calls, write_estimates
    from sweeps.execution.llm_usage import SpendingMeter, estimate_llm_usage

    if spent := SpendingMeter(plan, workspace).spent_before:
        write("\n")
        write_estimates(estimate_llm_usage(plan, trials_to_run, workspace), plan.llms, spent)
        write_agent_calls(trials_to_run, plan.llms)
    for warning in list_contamination_warnings(trial.labels for trial in plan.trials):
        write(f"warning: {warning}\n")


COMMAND = Command(
    name="plan",
    summary="Check a spec, and count its trials and LLM calls.",
    details="The command also checks the spec's data and priors, but runs nothing without --pilot. A trial is one run "
    "of one method on one data set with one seed.",
    examples=["plan sweep.yaml", "plan sweep.yaml --pilot --cpus 64"],
    add_arguments=_add_arguments,
    run=_run,
)
