"""The command `merge` joins the results of shards, or of any other workspaces, in one workspace."""

from argparse import ArgumentParser, Namespace

from sweeps.cli.arguments import options
from sweeps.cli.command import Command, ExitStatus
from sweeps.cli.printing.output import format_command, say


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "folders",
        metavar="DIR",
        nargs="*",
        help="Take from this workspace, which is only read. By default, the current workspace's own shards are taken.",
    )
    options.add_tracking(parser)
    options.add_workspace(parser)


def _run(arguments: Namespace) -> int:
    from sweeps.cli.merge_report import print_merge_report
    from sweeps.execution.tracking.sync import sync_mlflow
    from sweeps.storage.merging.merge import merge_workspaces
    from sweeps.storage.merging.sources import find_sources
    from sweeps.storage.workspace import Workspace

    workspace = Workspace.from_folder(arguments.workspace)
    sources = find_sources(arguments.folders, workspace)
    report = merge_workspaces(sources, workspace)
    needs_attention = print_merge_report(report, len(sources), workspace)
    merged_names = dict.fromkeys(name.partition("/")[0] for name in report.statuses)
    for name in (*merged_names, *report.other_changed_sweeps):
        for _, warning in sync_mlflow(name, workspace, arguments.tracking):
            if warning:
                say(f"warning: {warning}")
    for name in merged_names:
        say(f"Write a report: {format_command('report', name, workspace=arguments.workspace)}")
    return ExitStatus.FAILED if needs_attention else ExitStatus.OK


COMMAND = Command(
    name="merge",
    summary="Join shards or other workspaces into this one.",
    details="Results, LLM replies and spending are joined by their content keys, and copied to MLflow. Keys whose "
    "results differ are listed. The exit status is 1 if there are any, or if some trials are missing or not ok.",
    examples=["merge", "merge from-laptop from-cluster --workspace all"],
    add_arguments=_add_arguments,
    run=_run,
    resumes=True,
)
