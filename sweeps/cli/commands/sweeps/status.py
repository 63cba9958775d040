"""The command `status` shows the progress of a workspace's sweeps."""

import gc
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from sweeps.cli.arguments import options
from sweeps.cli.command import Command, ExitStatus
from sweeps.cli.printing.output import format_command, say, write, write_table

if TYPE_CHECKING:
    from causal_tasks.records import TrialRecord


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", nargs="?", help="Show only this sweep, and add its best scores.")
    parser.add_argument("--all", action="store_true", help="Show the scores of all configurations, not only the best.")
    options.add_workspace(parser)


@contextmanager
def _pause_garbage_collection() -> Iterator[None]:
    """Stop Python from searching the records for garbage as they are read. On a large sweep, that halves the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_pause_garbage_collection()
def _run(arguments: Namespace) -> int:
    from causal_tasks.errors import InputError
    from sweeps.cli.printing.failures import write_failures
    from sweeps.cli.printing.score_table import MAX_READABLE_ROWS, write_scores
    from sweeps.storage.ledger import Ledger
    from sweeps.storage.workspace import Workspace

    if arguments.all and arguments.name is None:
        raise InputError("--all shows the scores of one sweep. Give its name.")
    workspace = Workspace.from_folder(arguments.workspace)
    with Ledger(workspace) as ledger:
        all_names = ledger.list_sweep_names()
        shown_names = all_names if arguments.name is None else [arguments.name]
        records_by_sweep = {name: ledger.read_records(name) for name in shown_names}
    if not records_by_sweep:
        say(f"The workspace {workspace.folder} has no sweeps.")
        return ExitStatus.OK
    # A workspace has one writer at a time, and that is the sweep that started last.
    running_name = all_names[-1] if workspace.has_writer() else None
    _write_progress(records_by_sweep, running_name)
    hidden_rows = 0
    if arguments.name is not None:
        write("\n")
        max_rows = None if arguments.all else MAX_READABLE_ROWS
        hidden_rows = write_scores(records_by_sweep[arguments.name], max_rows, best_first=True)
    # Sweeps may share a trial, which counts once.
    records_by_key = {record.key: record for records in records_by_sweep.values() for record in records}
    write_failures(records_by_key.values())
    if hidden_rows:
        command = format_command("status", arguments.name, "--all", workspace=arguments.workspace)
        say(f"\n{hidden_rows:,} more configurations: {command}")
    return ExitStatus.OK


def _write_progress(records_by_sweep: "Mapping[str, Sequence[TrialRecord]]", running_name: str | None) -> None:
    from causal_tasks.records import PENDING

    statuses = ("ok", "failed", "timeout", "blocked", PENDING)
    rows = []
    for name, records in records_by_sweep.items():
        counts: Counter[str] = Counter(record.outcome.status for record in records)
        if name == running_name:
            state = "running"
        elif counts[PENDING] or counts["blocked"]:
            state = "stopped"
        else:
            state = "finished"
        rows.append([name, state, len(records), *(counts[status] for status in statuses)])
    write_table(["sweep", "state", "trials", *statuses], rows)


COMMAND = Command(
    name="status",
    summary="Show the progress and the failures of sweeps.",
    details="With a name, it also shows the top of that sweep's ranking. You can use it while a sweep is running.",
    examples=["status", "status demo", "status demo --all"],
    add_arguments=_add_arguments,
    run=_run,
)
