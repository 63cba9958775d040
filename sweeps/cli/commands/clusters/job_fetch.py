"""The command `job fetch` copies a submitted sweep's workspace to this machine."""

import tempfile
from argparse import ArgumentParser, Namespace

from sweeps.cli.command import Command, ExitStatus
from sweeps.cli.commands.clusters import job_options
from sweeps.cli.printing.output import format_command, say


def _add_arguments(parser: ArgumentParser) -> None:
    job_options.add_job(parser)
    job_options.add_head_workspace(parser)
    parser.add_argument("--out", metavar="DIR", help="Put the copy in this folder. The default is fetched/NAME.")


def _run(arguments: Namespace) -> int:
    from sweeps.cli.commands.clusters.sweep_jobs import find_head_workspace, make_jobs_client, submit_request
    from sweeps.jobs import snapshot
    from sweeps.jobs.package import JobRequest
    from sweeps.storage.workspace import Workspace, make_folder_name

    folder = arguments.out or f"fetched/{make_folder_name(arguments.name)}"
    local_copy = Workspace.from_folder(folder)
    snapshot.check_replaceable(local_copy)
    client = make_jobs_client(arguments)
    request = JobRequest("send", arguments.name, find_head_workspace(client, arguments))
    job_id = submit_request(client, request, spec=None, metadata={})
    with tempfile.TemporaryFile() as file:
        client.download(job_id, file)
        snapshot.unpack(file, local_copy)
    say(f"{local_copy.folder} is now a copy of the sweep's workspace.")
    for command in ("status", "results", "report"):
        say(f"  {format_command(command, arguments.name, workspace=folder)}")
    return ExitStatus.OK


COMMAND = Command(
    name="fetch",
    summary="Copy a sweep's workspace to this machine.",
    details="The sweep may still be running. Pass the copy to `status`, `results` or `report` as their --workspace.",
    add_arguments=_add_arguments,
    run=_run,
)
