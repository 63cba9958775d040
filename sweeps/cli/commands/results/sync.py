"""The command `sync` brings MLflow up to date with the ledger."""

from argparse import ArgumentParser, Namespace

from sweeps.cli.arguments import options
from sweeps.cli.command import Command, ExitStatus
from sweeps.cli.printing.output import say


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", nargs="?", help="Copy only this sweep. By default, all are copied.")
    options.add_tracking(parser)
    options.add_workspace(parser)


def _run(arguments: Namespace) -> int:
    from sweeps.execution.tracking.sync import sync_mlflow
    from sweeps.storage.workspace import Workspace

    is_behind = False
    for name, warning in sync_mlflow(arguments.name, Workspace.from_folder(arguments.workspace), arguments.tracking):
        say(f"{name}: {warning or 'MLflow is up to date.'}")
        if warning:
            is_behind = True
    return ExitStatus.FAILED if is_behind else ExitStatus.OK


COMMAND = Command(
    name="sync",
    summary="Copy to MLflow the results that it lacks.",
    details="Use it if MLflow was down during a sweep. The exit status is 1 if MLflow is still behind.",
    add_arguments=_add_arguments,
    run=_run,
    resumes=True,
)
