"""The command `job stop` stops a submitted sweep."""

from argparse import Namespace

from sweeps.cli.command import Command, ExitStatus
from sweeps.cli.commands.clusters import job_options
from sweeps.cli.printing.output import say


def _run(arguments: Namespace) -> int:
    from sweeps.cli.commands.clusters.sweep_jobs import (
        describe_job_state,
        find_latest_job,
        format_job_command,
        make_jobs_client,
    )

    client = make_jobs_client(arguments)
    job = find_latest_job(client, arguments.name)
    if not job.is_over:
        client.stop(job.id)
    say(f"{arguments.name}: {describe_job_state(client.get(job.id))}. Finished trials are kept.")
    say(f"Resume it: {format_job_command('resume', arguments.name, arguments)}")
    return ExitStatus.OK


COMMAND = Command(
    name="stop",
    summary="Stop a sweep, and keep its finished trials.",
    details="You can continue it later with `job resume`.",
    add_arguments=job_options.add_job,
    run=_run,
)
