"""The command `compare` tests two sweeps against each other."""

from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path

from sweeps.cli.arguments import options
from sweeps.cli.command import Command, ExitStatus
from sweeps.cli.printing.output import say, write, write_table


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("first", metavar="A", help="Give the first sweep's name.")
    parser.add_argument("second", metavar="B", help="Give the second sweep's name.")
    parser.add_argument("--metric", default="f1", help="Compare the sweeps by this metric. The default is f1.")
    parser.add_argument("--out", metavar="DIR", type=Path, help="Also write the comparison to this folder as a report.")
    options.add_workspace(parser)
    parser.add_argument("--other-workspace", metavar="DIR", help="Read B from this workspace, if it is not in A's.")


def _run(arguments: Namespace) -> int:
    from dashboards.blocks import Table, Text
    from dashboards.report.formats.folder import PAGE_FILE, render_report_files, write_folder
    from dashboards.report.two_sweeps import build_comparison_report
    from sweeps.storage.reporting import read_sweep
    from sweeps.storage.workspace import Workspace

    first = read_sweep(arguments.first, Workspace.from_folder(arguments.workspace))
    second = read_sweep(arguments.second, Workspace.from_folder(arguments.other_workspace or arguments.workspace))
    if arguments.other_workspace:
        second = replace(second, name=f"{second.name} in {arguments.other_workspace}")
    report = build_comparison_report(first, second, arguments.metric, draws=arguments.out is not None)
    for block in report.iterate_blocks():
        if isinstance(block, Text):
            write(f"{block.text}\n")
        elif isinstance(block, Table):
            rows = [[dataset, *row] for dataset, dataset_rows in block.parts.items() for row in dataset_rows]
            write("\n")
            write_table(["data", *block.header], rows)
            write(f"{block.caption}\n")
    if arguments.out:
        write_folder(render_report_files(report), arguments.out)
        say(f"This page shows the same comparison, with a figure: {arguments.out / PAGE_FILE}")
    return ExitStatus.OK


COMMAND = Command(
    name="compare",
    summary="Test whether two sweeps' scores differ.",
    details="The trials of the two sweeps are paired seed by seed.",
    examples=["compare before after --metric shd"],
    add_arguments=_add_arguments,
    run=_run,
)
