"""The command `export` writes a sweep to one archive, which others can verify."""

from argparse import ArgumentParser, Namespace
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

from causal_tasks.errors import quote_names
from sweeps.cli.arguments import options
from sweeps.cli.command import Command, ExitStatus
from sweeps.cli.printing.output import format_command, say, write

if TYPE_CHECKING:
    from sweeps.archive.export import ExportSummary


def _add_arguments(parser: ArgumentParser) -> None:
    options.add_sweep_name(parser)
    parser.add_argument("--out", metavar="FILE", type=Path, required=True, help="Write the archive to this zip file.")
    parser.add_argument(
        "--tables",
        action="store_true",
        help="Include your tables with all their columns, and the models and pictures that were made from them.",
    )
    options.add_workspace(parser)


def _run(arguments: Namespace) -> int:
    from sweeps.archive.export import export_sweep
    from sweeps.storage.workspace import Workspace

    path = arguments.out.expanduser()
    summary = export_sweep(arguments.name, Workspace.from_folder(arguments.workspace), path, arguments.tables)
    _describe_contents(summary)
    for reason, count in Counter(summary.manifest.unverifiable.values()).items():
        say(f"warning: {count:,} of the trials cannot be verified: {reason}.")
    for warning in summary.warnings:
        say(f"warning: {warning}")
    say(f"Check it as a reader would: {format_command('verify', str(path))}")
    write(f"{path}\n")
    return ExitStatus.OK


def _describe_contents(summary: "ExportSummary") -> None:
    counts = ", ".join(f"{count:,} {status}" for status, count in summary.statuses.most_common())
    say(f"The archive holds the spec of {summary.manifest.name!r}, and its trials: {counts or 'none'}.")
    inputs = summary.inputs
    for kind, title in (("module", "Modules"), ("file", "Files")):
        if names := [file.name for file in inputs.files if file.kind == kind]:
            say(f"{title}: {quote_names(names)}.")
    if summary.reply_count:
        say(f"LLM replies: {summary.reply_count:,}, each with its prompt, model and endpoint.")
    if git := summary.manifest.git:
        say(f"Git commit: {git['commit']}{', with changes that were not committed' if git['dirty'] else ''}.")
    tables = [table.name for table in inputs.list_tables()]
    tables += [name for name in inputs.objects if name.startswith("<table")]
    if tables and summary.manifest.has_tables:
        say(f"Tables: {quote_names(tables)}.")
    elif tables:
        say(f"Tables left out: {quote_names(tables)}. A reader gives them with --data, unless you add --tables.")


COMMAND = Command(
    name="export",
    summary="Write a sweep to one archive that others can verify.",
    details="The archive holds the spec, your modules and files as they were when the sweep ran, the LLM replies, the "
    "versions, the git commit and the results. It never holds a key, and it holds your tables only with --tables.",
    examples=["export demo --out demo.zip"],
    add_arguments=_add_arguments,
    run=_run,
)
