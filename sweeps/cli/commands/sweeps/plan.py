"""The command `plan` checks a spec, and counts the work that it asks for."""

from argparse import ArgumentParser, Namespace
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

from sweeps.cli.arguments import options
from sweeps.cli.command import Command, ExitStatus
from sweeps.cli.printing.output import write, write_table

if TYPE_CHECKING:
    from sweeps.spec.document import Spec
    from sweeps.storage.workspace import Workspace
    from sweeps.tasks.plan import Plan
    from sweeps.tasks.trial import Trial

_STATES = ("done", "failed", "to run")


def _add_arguments(parser: ArgumentParser) -> None:
    options.add_spec(parser)
    options.add_workspace(parser)


def _run(arguments: Namespace) -> int:
    from sweeps.cli.arguments.specs import load_spec_argument
    from sweeps.storage.workspace import Workspace

    spec = load_spec_argument(arguments)
    workspace = Workspace.from_folder(arguments.workspace)
    if spec.settings.tune is None:
        _write_sweep_plan(spec, workspace)
    else:
        _write_search_plan(spec, workspace)
    return ExitStatus.OK


def _write_sweep_plan(spec: "Spec", workspace: "Workspace") -> None:
    from sweeps.storage.ledger import Ledger
    from sweeps.tasks.plan import make_plan

    plan = make_plan(spec)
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
    _write_llm_estimates(plan, [trial for trial in plan.trials if trial.key not in statuses], workspace)
    totals = sum(state_counts.values(), Counter())
    by_state = ", ".join(f"{totals[state]} {state}" for state in _STATES)
    write(f"\n{plan.name}: {totals.total()} trials, {by_state}.\n")


def _describe_status(status: str | None) -> str:
    if status is None:
        return "to run"
    return "done" if status == "ok" else "failed"


def _write_search_plan(spec: "Spec", workspace: "Workspace") -> None:
    from sweeps.tuning.design import TuningDesign

    design = TuningDesign(spec)
    optuna_trials = design.tune.trials
    rows = []
    for subject in design.tuned_methods:
        default_trials = design.plan_trials(subject, subject.find_defaults(), 0, design.seeds)
        trials_each = len({trial.key for trial in default_trials})
        rows.append([subject.name, ", ".join(subject.space), optuna_trials, trials_each, optuna_trials * trials_each])
    write_table(["study", "searches", "Optuna trials", "trials each", "at most"], rows)
    _write_llm_estimates(design.plan, design.plan.trials, workspace)


def _write_llm_estimates(plan: "Plan", trials_to_run: "Sequence[Trial]", workspace: "Workspace") -> None:
    """Write what the LLMs will cost, and warn if they may have seen the true graphs."""
    from dashboards.statistics.contamination import list_contamination_warnings
    from sweeps.cli.printing.llm_tables import write_agent_calls, write_estimates
    from sweeps.execution.llm_usage import SpendingMeter, estimate_llm_usage

    if spent := SpendingMeter(plan, workspace).spent_before:
        write("\n")
        write_estimates(estimate_llm_usage(plan, trials_to_run, workspace), plan.llms, spent)
        write_agent_calls(trials_to_run)
    for warning in list_contamination_warnings(trial.labels for trial in plan.trials):
        write(f"warning: {warning}\n")


COMMAND = Command(
    name="plan",
    summary="Check a spec, and count its trials and LLM calls.",
    details="The command also checks the spec's data and priors, but runs nothing. A trial is one run of one method on "
    "one data set with one seed.",
    examples=["plan sweep.yaml"],
    add_arguments=_add_arguments,
    run=_run,
)
