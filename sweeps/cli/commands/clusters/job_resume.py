"""The command `job resume` continues a submitted sweep."""

from argparse import ArgumentParser, Namespace

from sweeps.cli.command import Command, ExitStatus
from sweeps.cli.commands.clusters import job_options


def _add_arguments(parser: ArgumentParser) -> None:
    job_options.add_job(parser)
    job_options.add_head_workspace(parser)
    job_options.add_start_options(parser)
    # This command has no `--offline`. The head remembers whether the sweep was submitted with it.
    parser.set_defaults(offline=False)


def _run(arguments: Namespace) -> int:
    from sweeps.cli.commands.clusters.sweep_jobs import find_head_workspace, make_jobs_client, start_sweep

    client = make_jobs_client(arguments)
    start_sweep(client, arguments, arguments.name, find_head_workspace(client, arguments), spec=None)
    return ExitStatus.OK


COMMAND = Command(
    name="resume",
    summary="Resume a sweep as it was last submitted.",
    details="The head has kept the spec and its files, so you do not need them here. Unless you give --cpus or "
    "--mlflow, the values of that submission apply.",
    add_arguments=_add_arguments,
    run=_run,
)
