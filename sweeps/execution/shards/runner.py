"""This module runs one shard of a sweep. It writes nothing to MLflow, which gets the whole sweep after the merge."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from causal_tasks.errors import InputError
from sweeps.execution.dispatch import Dispatcher
from sweeps.execution.forecast.schedule import Schedule
from sweeps.execution.llm_usage import SpendingMeter
from sweeps.execution.options import RunOptions
from sweeps.execution.progress import Progress
from sweeps.execution.runner import FinishedSweep
from sweeps.execution.shards.folders import take_earlier_replies, take_earlier_work
from sweeps.execution.shards.groups import list_llms
from sweeps.execution.shards.shares import Shard, assign_shards
from sweeps.spec.document import Spec
from sweeps.storage.ledger import Ledger
from sweeps.storage.merging.shard_plans import SHARD_DETAIL, save_shard_plan
from sweeps.storage.registration import register_sweep
from sweeps.storage.workspace import Workspace
from sweeps.tasks.plan import Plan
from sweeps.tasks.trial import Trial, collect_prior_keys


@dataclass(frozen=True)
class Share:
    """A `Share` is a shard's part of a plan.

    Attributes:
        shard: The shard.
        whole_plan: The plan of the whole sweep.
        shard_numbers: The number of the shard that runs each trial of the whole sweep.
        plan: The same plan with only the shard's own trials, of which there may be none.
    """

    shard: Shard
    whole_plan: Plan
    shard_numbers: Sequence[int]
    plan: Plan


def check_can_shard(spec: Spec) -> None:
    """Raise `InputError` if a spec's trials depend on each other's results."""
    if spec.settings.race is not None:
        raise InputError(
            "A spec with `race` cannot run in shards, because each round needs the results of all configurations. "
            "Remove `race`, or run without --shard."
        )


def find_share(plan: Plan, shard: Shard) -> Share:
    """Return a shard's part of a plan. It depends on nothing else."""
    numbers = assign_shards(plan, shard.count, shard.spreads_priors)
    trials = [trial for trial, number in zip(plan.trials, numbers, strict=True) if number == shard.number]
    return Share(shard, plan, numbers, replace(plan, trials=trials))


def run_share(share: Share, main: Workspace, workspace: Workspace, options: RunOptions) -> FinishedSweep:
    """Run those of a shard's trials that neither it nor the main workspace has an outcome for.

    Args:
        share: The shard's part of the plan.
        main: The workspace whose earlier work is used. It is only read, unless it is the shard's own.
        workspace: The shard's own workspace, which is locked for writing throughout.
        options: The options of this run.

    Raises:
        InputError: If the shard is running already, or it was told that priors are known which are not.
    """
    plan = share.plan
    shard = share.shard
    asks_llms = any(list_llms(trial, shard.spreads_priors) for trial in plan.trials)
    with workspace.lock_for_writing(), Ledger(workspace, write=True) as ledger:
        details = {SHARD_DETAIL: [shard.number, shard.count]}
        register_sweep(share.whole_plan, plan.trials, workspace, ledger, **details)
        save_shard_plan(ledger, plan.name, share.whole_plan.trials, share.shard_numbers)
        take_earlier_work(main, workspace, ledger, plan.trials)
        if asks_llms:
            take_earlier_replies(main, workspace)

        statuses = ledger.read_statuses(plan.trials)
        if options.retry_failed:
            statuses = {key: status for key, status in statuses.items() if status == "ok"}
        missing_trials = [trial for trial in plan.trials if trial.key not in statuses]
        if shard.spreads_priors:
            _check_has_priors(missing_trials, ledger, main)
        reused = Counter(statuses.values())["ok"]
        meter = SpendingMeter(plan, workspace)
        failed = len(statuses) - reused
        schedule = Schedule.load(plan, plan.trials, statuses, workspace)
        with (
            Progress(len(plan.trials), reused, failed, shown=options.progress, schedule=schedule) as progress,
            Dispatcher(plan, workspace, ledger, options, None, progress) as dispatcher,
        ):
            dispatcher.add(missing_trials)
            progress.start_clock()
            for new_records in dispatcher.iterate_records():
                notes = (meter.format_note(), dispatcher.note)
                progress.note(", ".join(note for note in notes if note))
                progress.advance(Counter(record.outcome.status for record in new_records))
        records = ledger.read_records(plan.name)
    return FinishedSweep(
        records=records,
        experiment_ids={},
        spending=meter.report() if asks_llms else [],
        mlflow_warning=None,
        training_warning=dispatcher.warning,
    )


def _check_has_priors(trials: Iterable[Trial], ledger: Ledger, main: Workspace) -> None:
    """Refuse to ask for a prior that other shards need too, since each of them would pay for it."""
    keys = collect_prior_keys(trials)
    if not all(ledger.read_elicited_prior(key) for key in keys):
        raise InputError(
            f"--spread-priors needs the LLMs' priors to be in the workspace {main.folder}, and some are not. "
            "First run the spec there with --priors-only, or leave --spread-priors out in every shard."
        )
