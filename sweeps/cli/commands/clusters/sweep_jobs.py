"""This module starts and finds the Ray jobs that run sweeps."""

import os
import tempfile
from argparse import Namespace
from pathlib import Path

from causal_tasks.errors import InputError, suggest_name
from cluster.jobs import MAX_PACKAGE_BYTES, Job, JobsClient
from dashboards.addresses import remove_credentials
from sweeps.cli.command import ExitStatus
from sweeps.cli.printing.output import format_command, say, write
from sweeps.execution.options import RunOptions
from sweeps.jobs.package import START_COMMAND, JobRequest, pack_job
from sweeps.spec.document import Spec

# A job that runs a sweep has these keys in its metadata.
_NAME_KEY = "causal_sweeps.name"
_WORKSPACE_KEY = "causal_sweeps.workspace"
_FORWARDED_OPTIONS = ("cpus", "retry_failed", "offline")
_MEGABYTE = 2**20


def make_jobs_client(arguments: Namespace) -> JobsClient:
    """Return a client for the dashboard that `--address` or the environment names."""
    address = arguments.address or os.environ.get("RAY_API_SERVER_ADDRESS")
    if not address:
        raise InputError("Name Ray's dashboard with --address, or in RAY_API_SERVER_ADDRESS: http://HOST:8265.")
    return JobsClient(address)


def start_sweep(client: JobsClient, arguments: Namespace, name: str, workspace: str, spec: Spec | None) -> None:
    """Submit a job that runs a sweep, and print its id and the commands to try next.

    Args:
        client: The client of the cluster's dashboard.
        arguments: The command's arguments.
        name: The sweep's name.
        workspace: The workspace on the head, or an empty string for the default.
        spec: The spec to send, or None to resume the one that the head has.

    Raises:
        InputError: If an option is invalid, or the sweep is still running.
    """
    # A bad number of CPUs is refused here, and not later on the head.
    RunOptions(cpus=arguments.cpus)
    mlflow_url = arguments.mlflow or ""
    if mlflow_url:
        _check_mlflow_url(mlflow_url)
    if any(not job.is_over for job in client.list_all() if job.metadata.get(_NAME_KEY) == name):
        stop_command = format_job_command("stop", name, arguments)
        raise InputError(f"{name!r} is still running. Follow it, or first stop it: {stop_command}")
    run_options = {key: getattr(arguments, key) for key in _FORWARDED_OPTIONS if getattr(arguments, key)}
    request = JobRequest("run", name, workspace, run_options, mlflow_url)
    job_id = submit_request(client, request, spec, metadata={_NAME_KEY: name, _WORKSPACE_KEY: workspace})
    write(f"{job_id}\n")
    say(f"Submitted {name!r}. It goes on without this terminal.")
    say(f"Follow it:       {format_job_command('follow', name, arguments)}")
    say(f"Get its results: {format_job_command('fetch', name, arguments)}")


def _check_mlflow_url(url: str) -> None:
    if not url.startswith(("http://", "https://")) or remove_credentials(url) != url:
        raise InputError("--mlflow takes a server's URL without a password. Put credentials in the head's environment.")


def submit_request(client: JobsClient, request: JobRequest, spec: Spec | None, metadata: dict[str, str]) -> str:
    """Pack the request with the spec's files, submit it as a job, and return the job's id."""
    with tempfile.TemporaryDirectory() as folder:
        package = Path(folder, "package.zip")
        pack_job(package, request, spec)
        size = package.stat().st_size
        if size >= MAX_PACKAGE_BYTES:
            raise InputError(
                f"The spec's files take {size / _MEGABYTE:.0f} MB packed, and Ray Jobs takes at most "
                f"{MAX_PACKAGE_BYTES // _MEGABYTE} MB. Copy them to the head, and use `run --address auto` there."
            )
        return client.submit(START_COMMAND, package, metadata)


def list_latest_jobs(client: JobsClient) -> dict[str, Job]:
    """Return the latest job of each sweep, by the sweep's name."""
    return {job.metadata[_NAME_KEY]: job for job in client.list_all() if _NAME_KEY in job.metadata}


def find_latest_job(client: JobsClient, name: str) -> Job:
    """Return the latest job of the sweep `name`, or raise an `InputError` if Ray knows of none."""
    jobs = list_latest_jobs(client)
    if name in jobs:
        return jobs[name]
    hint = suggest_name(name, jobs) if jobs else "If its head was restarted, `job resume` and `job fetch` still work."
    raise InputError(f"Ray knows of no job for {name!r}. {hint}")


def find_head_workspace(client: JobsClient, arguments: Namespace) -> str:
    """Return `--workspace`, or else the workspace of the sweep's latest job. An empty string means the default."""
    job = list_latest_jobs(client).get(arguments.name)
    if arguments.workspace:
        return str(arguments.workspace)
    return job.metadata[_WORKSPACE_KEY] if job else ""


def describe_job_state(job: Job) -> str:
    """Return the job's state in the user's terms. Ray calls a job failed even if only some of its trials failed."""
    if job.state == "failed" and job.exit_status == ExitStatus.FAILED and "Traceback" not in job.message:
        return "finished, but not all ok"
    return "finished" if job.state == "succeeded" else job.state


def format_job_command(action: str, name: str, arguments: Namespace) -> str:
    """Return the command line of `job ACTION NAME`, with the `--address` that the user gave."""
    words = ["job", action, name]
    if arguments.address:
        words += ["--address", arguments.address]
    return format_command(*words)
