"""The command `leaderboard` prints the published standings, with a sweep's own methods among them."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from sweeps.cli.arguments import options
from sweeps.cli.command import Command, ExitStatus
from sweeps.cli.printing.output import say, write, write_table


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", nargs="?", help="Rank the methods of this sweep among ours.")
    parser.add_argument("--metric", default="f1", help="Rank by f1 (the default), skeleton_f1 or shd.")
    parser.add_argument("--out", metavar="DIR", type=Path, help="Also write the standings to this folder as a report.")
    options.add_workspace(parser)


def _run(arguments: Namespace) -> int:
    from dashboards.blocks import Table, Text
    from dashboards.report.formats.folder import PAGE_FILE, render_report_files, write_folder
    from dashboards.report.standings import build_leaderboard_report, report_standings
    from sweeps.storage.leaderboard.reading import read_leaderboard_scores
    from sweeps.storage.workspace import Workspace

    scores = read_leaderboard_scores(arguments.name, Workspace.from_folder(arguments.workspace))
    for block in report_standings(scores, arguments.metric, draws=False):
        if isinstance(block, Text):
            say(f"warning: {block.text}" if block.is_warning else block.text)
        elif isinstance(block, Table):
            for title, rows in block.parts.items():
                write(f"\n{title}:\n")
                write_table(block.header, rows)
    if arguments.out:
        write_folder(render_report_files(build_leaderboard_report(scores, arguments.metric)), arguments.out)
        say(f"This page has the same tables, with diagrams and win rates: {arguments.out / PAGE_FILE}")
    return ExitStatus.OK


COMMAND = Command(
    name="leaderboard",
    summary="Show where a sweep's methods rank among the built-in ones.",
    details="The results of the preset `leaderboard` come with the project. Write a spec that has `extends: "
    "leaderboard` and only your own `methods`, and run it. Without a name, the published standings are shown alone.",
    examples=["leaderboard", "leaderboard mine --out paper/leaderboard"],
    add_arguments=_add_arguments,
    run=_run,
)
