"""The command `job list` lists the sweeps that were submitted to a cluster."""

from argparse import Namespace
from datetime import datetime

from sweeps.cli.command import Command, ExitStatus
from sweeps.cli.commands.clusters import job_options
from sweeps.cli.printing.output import write_table


def _run(arguments: Namespace) -> int:
    from sweeps.cli.commands.clusters.sweep_jobs import describe_job_state, list_latest_jobs, make_jobs_client

    client = make_jobs_client(arguments)
    rows = []
    for name, job in list_latest_jobs(client).items():
        started = f"{datetime.fromtimestamp(job.started):%Y-%m-%d %H:%M}"
        rows.append([name, describe_job_state(job), started, job.id, _find_progress(client.read_output(job.id))])
    write_table(["sweep", "state", "started", "job", "progress"], rows)
    return ExitStatus.OK


def _find_progress(output: str) -> str:
    """Return the last line of a job's output that gives its progress or an error, or else an empty string."""
    for line in reversed(output.splitlines()):
        if "trials: " in line or line.startswith("error: "):
            return line
    return ""


COMMAND = Command(
    name="list",
    summary="List every submitted sweep, with its progress.",
    details="Only the latest job of each sweep is shown.",
    add_arguments=job_options.add_dashboard_address,
    run=_run,
)
