"""The command `report` writes a sweep's report."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from sweeps.cli.arguments import options
from sweeps.cli.command import Command, ExitStatus
from sweeps.cli.printing.output import say, write


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME|FILE", help="Give the sweep's name, or an archive that `export` wrote.")
    parser.add_argument(
        "--out",
        metavar="DIR",
        type=Path,
        help="Write the report to this folder. The default is reports/NAME in the workspace, or for an archive "
        "FILE-report in the current folder.",
    )
    parser.add_argument("--metric", help="Rank, compare and draw the methods by this metric. The default is f1.")
    parser.add_argument(
        "--with-inputs",
        action="store_true",
        help="Add your modules, the files that the spec names and the LLM replies, so that a reader can repeat the "
        "sweep from the report's folder. Tables are never added.",
    )
    options.add_workspace(parser)


def _run(arguments: Namespace) -> int:
    from sweeps.archive.sweep_or_file import names_archive
    from sweeps.storage.reporting import write_report
    from sweeps.storage.workspace import Workspace

    workspace = Workspace.from_folder(arguments.workspace)
    if names_archive(arguments.name, workspace):
        from sweeps.archive.contents import rebuild_report

        path = Path(arguments.name).expanduser()
        page = rebuild_report(
            path, arguments.out or Path(f"{path.stem}-report"), arguments.metric, arguments.with_inputs
        )
    else:
        page, warning = write_report(arguments.name, workspace, arguments.out, arguments.metric, arguments.with_inputs)
        if warning:
            say(f"warning: {warning}")
    say("Open this page in a browser. Markdown, LaTeX, CSV and the figures are beside it.")
    write(f"{page}\n")
    return ExitStatus.OK


COMMAND = Command(
    name="report",
    summary="Write a sweep's report, with tables and figures.",
    details="The report is an HTML page, with Markdown, LaTeX and CSV files beside it. The sweep may still be "
    "running. An archive's report is rebuilt without running any of its code.",
    examples=["report demo", "report demo --metric shd --out paper/results", "report demo.zip"],
    add_arguments=_add_arguments,
    run=_run,
)
