"""This module runs a shard, or asks for a sweep's priors alone, and prints the outcome."""

from sweeps.cli.command import ExitStatus
from sweeps.cli.printing.failures import has_failures, write_failures
from sweeps.cli.printing.output import format_command, say
from sweeps.cli.printing.score_table import MAX_READABLE_ROWS, write_scores
from sweeps.cli.running import report_llm_usage
from sweeps.execution.options import RunOptions
from sweeps.execution.shards.folders import choose_workspace
from sweeps.execution.shards.priors import ask_for_priors
from sweeps.execution.shards.runner import Share, find_share, run_share
from sweeps.execution.shards.shares import Shard
from sweeps.storage.workspace import Workspace
from sweeps.tasks.plan import Plan

# A shard is told of a better way if it has this many times its even part of the trials.
_CROWDED_RATIO = 2


def run_shard_and_print(plan: Plan, shard: Shard, options: RunOptions, named_workspace: str | None) -> int:
    """Run one shard of a sweep, print the scores of its own trials, and return the exit status.

    Args:
        plan: The plan of the whole sweep.
        shard: The shard to run.
        options: Where the shard runs, and what it may use.
        named_workspace: The workspace as the user wrote it, or None for the default.
    """
    share = find_share(plan, shard)
    main = Workspace.from_folder(named_workspace)
    workspace = choose_workspace(plan.name, shard, main, is_named=bool(named_workspace))
    say(f"Shard {shard} has {len(share.plan.trials):,} of the {len(plan.trials):,} trials, in {workspace.folder}.")
    _advise_on_balance(share)
    finished = run_share(share, main, workspace, options)

    write_scores(finished.records, MAX_READABLE_ROWS)
    write_failures(finished.records)
    say("")
    report_llm_usage(share.plan, finished)
    if finished.training_warning:
        say(f"warning: {finished.training_warning}")
    if any(record.outcome.status in ("failed", "timeout") for record in finished.records):
        say(f"See a failure in full: {format_command('show', 'EXAMPLE', workspace=str(workspace.folder))}")
    if workspace == main:
        merge_command = f"{format_command('merge', str(named_workspace))} ..."
    else:
        merge_command = format_command("merge", workspace=named_workspace)
    say(f"When all shards have ended, join them: {merge_command}")
    return ExitStatus.FAILED if has_failures(finished.records) else ExitStatus.OK


def ask_for_priors_and_print(plan: Plan, options: RunOptions, named_workspace: str | None) -> int:
    """Ask for a sweep's LLM priors, say what they cost, and return the exit status."""
    asked = ask_for_priors(plan, Workspace.from_folder(named_workspace), options)
    if not asked.total:
        say("The spec asks no LLM for a prior, so there is nothing to do.")
        return ExitStatus.OK
    for line in asked.spending:
        say(line)
    for cause, count in asked.causes.items():
        say(f"{count:,} of the {asked.total:,} priors could not be had: {cause}")
    if asked.causes:
        return ExitStatus.FAILED
    say("All priors are stored. To share out their trials, give every shard --spread-priors.")
    return ExitStatus.OK


def _advise_on_balance(share: Share) -> None:
    trials = share.plan.trials
    if not trials:
        used_count = len(set(share.shard_numbers))
        say(f"Trials that share work or an LLM stay together, so this sweep fills only {used_count:,} of the shards.")
        return
    prior_count = sum(1 for trial in trials if trial.prior_tasks and not trial.llms)
    is_crowded = prior_count * share.shard.count > _CROWDED_RATIO * len(share.whole_plan.trials)
    if is_crowded and not share.shard.spreads_priors:
        say(
            "It has all the trials of an LLM's priors, so that each is paid for once. To share those out, first run "
            "the spec with --priors-only, and then give every shard --spread-priors."
        )
