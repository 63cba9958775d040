"""`report` and `compare`."""

from argparse import Namespace
from dataclasses import replace

from dashboards.blocks import Table, Text
from dashboards.report.formats.folder import PAGE, report_files, write_folder
from dashboards.report.two_sweeps import comparison
from sweeps.cli.printing.output import say, write, write_table
from sweeps.storage.reporting import read_sweep, write_report
from sweeps.storage.workspace import Workspace


def report(arguments: Namespace) -> int:
    page, warning = write_report(arguments.name, Workspace.at(arguments.workspace), arguments.out, arguments.metric)
    if warning:
        say(f"warning: {warning}")
    say("Open this page in a browser. Markdown, LaTeX, CSV and the figures are beside it.")
    write(f"{page}\n")
    return 0


def compare(arguments: Namespace) -> int:
    first = read_sweep(arguments.first, Workspace.at(arguments.workspace))
    second = read_sweep(arguments.second, Workspace.at(arguments.other_workspace or arguments.workspace))
    if arguments.other_workspace:
        second = replace(second, name=f"{second.name} in {arguments.other_workspace}")
    found = comparison(first, second, arguments.metric, draws=arguments.out is not None)
    for block in found.blocks():
        if isinstance(block, Text):
            write(f"{block.text}\n")
        elif isinstance(block, Table):
            write("\n")
            write_table(["data", *block.header], ([data, *row] for data, rows in block.parts.items() for row in rows))
            write(f"{block.caption}\n")
    if arguments.out:
        write_folder(report_files(found), arguments.out)
        say(f"The same as a page, with a figure: {arguments.out / PAGE}")
    return 0
