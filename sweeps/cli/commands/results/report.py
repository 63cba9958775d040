"""The command `report` writes a sweep's report."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from sweeps.cli.arguments import options
from sweeps.cli.command import Command, ExitStatus
from sweeps.cli.printing.output import say, write


def _add_arguments(parser: ArgumentParser) -> None:
    options.add_sweep_name(parser)
    parser.add_argument(
        "--out",
        metavar="DIR",
        type=Path,
        help="Write the report to this folder. The default is reports/NAME in the workspace.",
    )
    parser.add_argument("--metric", help="Rank, compare and draw the methods by this metric. The default is f1.")
    options.add_workspace(parser)


def _run(arguments: Namespace) -> int:
    from sweeps.storage.reporting import write_report
    from sweeps.storage.workspace import Workspace

    page, warning = write_report(
        arguments.name, Workspace.from_folder(arguments.workspace), arguments.out, arguments.metric
    )
    if warning:
        say(f"warning: {warning}")
    say("Open this page in a browser. Markdown, LaTeX, CSV and the figures are beside it.")
    write(f"{page}\n")
    return ExitStatus.OK


COMMAND = Command(
    name="report",
    summary="Write a sweep's report, with tables and figures.",
    details="The report is an HTML page, with Markdown, LaTeX and CSV files beside it. The sweep may still be running.",
    examples=["report demo", "report demo --metric shd --out paper/results"],
    add_arguments=_add_arguments,
    run=_run,
)
