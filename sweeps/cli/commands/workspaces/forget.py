"""The command `forget` removes chosen results from a sweep, and from MLflow."""

from argparse import ArgumentParser, Namespace
from collections import Counter
from typing import TYPE_CHECKING

from causal_tasks.errors import InputError
from sweeps.cli.arguments import options
from sweeps.cli.command import Command, ExitStatus
from sweeps.cli.printing.output import format_command, say, write_table

if TYPE_CHECKING:
    from sweeps.storage.forgetting import Forgotten


def _add_arguments(parser: ArgumentParser) -> None:
    options.add_sweep_name(parser)
    parser.add_argument(
        "--where",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="Remove the results that have this value in this column of `results`. Repeat it to require several.",
    )
    parser.add_argument("--all", action="store_true", help="Remove all the sweep's results.")
    parser.add_argument("--dry-run", action="store_true", help="Show what would be removed, and remove nothing.")
    options.add_workspace(parser)


def _run(arguments: Namespace) -> int:
    from sweeps.execution.tracking.sync import sync_mlflow
    from sweeps.storage.forgetting import forget_results, withdraw_report
    from sweeps.storage.workspace import Workspace

    if bool(arguments.where) == arguments.all:
        raise InputError("Choose the results with --where KEY=VALUE, or else give --all to remove every one.")
    workspace = Workspace.from_folder(arguments.workspace)
    forgotten = forget_results(arguments.name, arguments.where, workspace, dry_run=arguments.dry_run)
    _print_forgotten(arguments.name, forgotten, arguments.dry_run)
    # A shard has no copy in MLflow, and must not get one.
    if arguments.dry_run or forgotten.is_shard:
        return ExitStatus.OK

    warnings = [warning for _, warning in sync_mlflow(arguments.name, workspace, None) if warning]
    if not warnings and not withdraw_report(arguments.name, workspace):
        warnings.append("MLflow may still hold a report that shows them. Write the report again to replace it.")
    for warning in warnings:
        say(f"warning: {warning}")
    report_command = format_command("report", arguments.name, workspace=arguments.workspace)
    say(f"Reports that are already on disk do not change. To write one again: {report_command}")
    return ExitStatus.FAILED if warnings else ExitStatus.OK


def _print_forgotten(name: str, forgotten: "Forgotten", is_dry_run: bool) -> None:
    counts = Counter((record.labels.method, record.outcome.status) for record in forgotten.records)
    write_table(["method", "status", "trials"], [(*cells, count) for cells, count in counts.items()])
    total = len(forgotten.records) + forgotten.remaining_count
    amount = f"{len(forgotten.records):,} of the {total:,} results of {name!r}"
    if is_dry_run:
        say(f"This would remove {amount}.")
    else:
        say(f"Removed {amount}. The next run computes anew whichever its spec still has.")
    for other_name, count in forgotten.shared_counts.items():
        say(f"The sweep {other_name!r} shares {count:,} of them, and shows those until either sweep runs them again.")


COMMAND = Command(
    name="forget",
    summary="Remove chosen results from a sweep, and from MLflow.",
    details="The next `run` computes them anew. LLM replies always stay, so nothing is paid for again. The exit status "
    "is 1 if MLflow could not be brought up to date.",
    examples=["forget demo --where status=failed", "forget demo --where method=pc --where seed=3"],
    add_arguments=_add_arguments,
    run=_run,
)
