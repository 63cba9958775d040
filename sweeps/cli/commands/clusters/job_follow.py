"""The command `job follow` prints a submitted sweep's output as it comes."""

import time
from argparse import Namespace
from typing import TYPE_CHECKING

from sweeps.cli.command import Command, ExitStatus
from sweeps.cli.commands.clusters import job_options
from sweeps.cli.printing.output import say, write

if TYPE_CHECKING:
    from cluster.jobs import Job, JobsClient

# Ray adds lines with these phrases to a job's output.
_RAY_PHRASES = ("Runtime env is setting up", "Running entrypoint for job")
_POLL_SECONDS = 1


def _run(arguments: Namespace) -> int:
    from sweeps.cli.commands.clusters.sweep_jobs import (
        describe_job_state,
        find_latest_job,
        format_job_command,
        make_jobs_client,
    )

    client = make_jobs_client(arguments)
    job = find_latest_job(client, arguments.name)
    try:
        job = _write_output_until_over(client, job.id)
    except KeyboardInterrupt:
        say(f"The job goes on. To stop it: {format_job_command('stop', arguments.name, arguments)}")
        return ExitStatus.INTERRUPTED
    if job.state == "failed" and job.exit_status is None:
        say(job.message.partition("\n")[0])
    say(f"{arguments.name}: {describe_job_state(job)}.")
    if job.state != "succeeded":
        say(f"Resume it: {format_job_command('resume', arguments.name, arguments)}")
    say(f"Get its results: {format_job_command('fetch', arguments.name, arguments)}")
    if job.state == "succeeded":
        return ExitStatus.OK
    return ExitStatus.BAD_INPUT if job.exit_status == ExitStatus.BAD_INPUT else ExitStatus.FAILED


def _write_output_until_over(client: "JobsClient", job_id: str) -> "Job":
    """Write each line of the job's output once it is complete, and return the job when it has ended."""
    lines_read = 0
    while True:
        job = client.get(job_id)
        complete_lines = client.read_output(job_id).split("\n")[:-1]
        for line in complete_lines[lines_read:]:
            if not any(phrase in line for phrase in _RAY_PHRASES):
                write(f"{line}\n")
        lines_read = max(lines_read, len(complete_lines))
        if job.is_over:
            return job
        time.sleep(_POLL_SECONDS)


COMMAND = Command(
    name="follow",
    summary="Show a sweep's output until the sweep ends.",
    details="Pressing Ctrl-C leaves the sweep running.",
    add_arguments=job_options.add_job,
    run=_run,
)
