"""The command `rerun` runs one stored trial again, in this process."""

import sys
from argparse import ArgumentParser, Namespace
from functools import partial
from typing import TYPE_CHECKING

from causal_tasks.errors import InputError
from sweeps.cli.arguments import options
from sweeps.cli.command import Command, ExitStatus
from sweeps.cli.printing.output import say, write_json

if TYPE_CHECKING:
    from causal_tasks.records import TrialRecord


def _add_arguments(parser: ArgumentParser) -> None:
    options.add_trial(parser)
    options.add_workspace(parser)


def _run(arguments: Namespace) -> int:
    """Run the trial without catching its exceptions, so that `python -m pdb -m sweeps rerun TRIAL` stops at them."""
    from causal_tasks.llm.gateway.local import replay
    from causal_tasks.records import TrialRecord
    from cluster.task import Services
    from sweeps.cli.printing.trial_details import describe_trial
    from sweeps.storage.inputs.record import find_copies
    from sweeps.storage.ledger import Ledger
    from sweeps.storage.workspace import Workspace
    from sweeps.tasks.discovery.trial import DiscoveryTrial

    workspace = Workspace.from_folder(arguments.workspace)
    with Ledger(workspace) as ledger:
        planned, stored = ledger.find_trial(arguments.trial)
        trial = ledger.attach_prior(planned)
    if trial is None or (trial.is_llm_only and stored.outcome.status != "ok"):
        raise InputError("The LLM has not yet answered for this trial. Run its sweep first.")
    if isinstance(trial, DiscoveryTrial) and trial.program:
        trial.program = trial.program.load_contents(find_copies(trial.program.hashes.values(), workspace))
    chats = [partial(replay, trial.model, workspace.folder)] if trial.model else []
    outcome = trial.run(Services(workspace.read_table, chats))
    repeated = TrialRecord(trial.key, trial.labels, outcome)
    write_json(describe_trial(repeated))
    return _compare_with_stored(repeated, stored, is_plug_in=":" in trial.method)


def _compare_with_stored(repeated: "TrialRecord", stored: "TrialRecord", is_plug_in: bool) -> int:
    """Say whether the trial gave its stored result again, if it has one, and return the exit status."""
    stored_likelihood = stored.outcome.metrics.get("log_likelihood")
    if stored.is_fit and stored_likelihood is not None:
        subject = "likelihood"
        is_same = repeated.outcome.metrics["log_likelihood"] == stored_likelihood
    elif stored.outcome.graph is not None:
        subject = "graph"
        is_same = repeated.outcome.graph == stored.outcome.graph
    else:
        return ExitStatus.OK
    if is_same:
        say(f"The {subject} equals the stored one.")
        return ExitStatus.OK
    say(f"The {subject} DIFFERS from the stored one.")
    if is_plug_in and sys.flags.hash_randomization:
        say("If the method depends on the order of a set, run this with PYTHONHASHSEED=0, as workers are.")
    return ExitStatus.FAILED


COMMAND = Command(
    name="rerun",
    summary="Run one trial again in this process, for debugging.",
    details="The command stores nothing and calls no LLM. The exit status is 1 if the result differs from the stored "
    "one. To stop at an exception, run `python -m pdb -m sweeps rerun TRIAL`.",
    add_arguments=_add_arguments,
    run=_run,
)
