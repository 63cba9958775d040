"""`submit` and `job`. They keep nothing on this machine, so any that reaches the cluster can take over."""

import os
import tempfile
import time
from argparse import Namespace
from datetime import datetime
from pathlib import Path

from causal_tasks.errors import InputError, suggest_name
from cluster.jobs import MAX_PACKAGE_BYTES, Job, JobsClient
from dashboards.addresses import remove_credentials
from sweeps.cli.printing.output import command_line, say, write, write_table
from sweeps.cli.spec_arguments import spec_from
from sweeps.execution.options import RunOptions
from sweeps.jobs import snapshot
from sweeps.jobs.package import START_COMMAND, JobRequest, pack_job
from sweeps.spec.document import Spec
from sweeps.storage.workspace import Workspace, folder_name

_NAME, _WORKSPACE = "causal_sweeps.name", "causal_sweeps.workspace"
_RAYS_OWN_LINES = ("Runtime env is setting up", "Running entrypoint for job")


def submit(arguments: Namespace) -> int:
    spec, jobs = spec_from(arguments), _jobs(arguments)
    if os.environ.get("MLFLOW_TRACKING_URI") and not arguments.mlflow:
        say("MLFLOW_TRACKING_URI is not sent. The job uses the head's, or the server that --mlflow names.")
    return _start(jobs, arguments, spec.settings.name, arguments.workspace or "", spec)


def resume(arguments: Namespace) -> int:
    jobs = _jobs(arguments)
    return _start(jobs, arguments, arguments.name, _workspace_on_head(jobs, arguments), None)


def _start(jobs: JobsClient, arguments: Namespace, name: str, workspace: str, spec: Spec | None) -> int:
    options = {key: value for key in ("cpus", "retry_failed", "offline") if (value := getattr(arguments, key))}
    RunOptions(cpus=arguments.cpus)
    mlflow = arguments.mlflow or ""
    if mlflow and (not mlflow.startswith(("http://", "https://")) or remove_credentials(mlflow) != mlflow):
        raise InputError("--mlflow takes a server's URL without a password. Put credentials in the head's environment.")
    if any(not job.is_over for job in _sweeps(jobs) if job.metadata[_NAME] == name):
        raise InputError(f"{name!r} is still running. Follow it, or first stop it: {_command('stop', name, arguments)}")
    write(
        f"{_send(jobs, JobRequest('run', name, workspace, options, mlflow), spec, {_NAME: name, _WORKSPACE: workspace})}\n"
    )
    say(f"Submitted {name!r}. It goes on without this terminal.")
    say(f"Follow it:       {_command('follow', name, arguments)}")
    say(f"Get its results: {_command('fetch', name, arguments)}")
    return 0


def _send(jobs: JobsClient, order: JobRequest, spec: Spec | None, metadata: dict[str, str]) -> str:
    with tempfile.TemporaryDirectory() as folder:
        pack_job(path := Path(folder, "package.zip"), order, spec)
        if (size := path.stat().st_size) >= MAX_PACKAGE_BYTES:
            raise InputError(
                f"The spec's files take {size / 2**20:.0f} MB packed, and Ray Jobs takes {MAX_PACKAGE_BYTES >> 20}. "
                "Copy them to the head, and use `run --address auto` there."
            )
        return jobs.submit(START_COMMAND, path, metadata)


def list_jobs(arguments: Namespace) -> int:
    jobs, rows = _jobs(arguments), []
    for name, job in {job.metadata[_NAME]: job for job in _sweeps(jobs)}.items():
        lines = jobs.read_output(job.id).splitlines()
        news = [line for line in lines if "trials: " in line or line.startswith("error: ")]
        rows.append(
            [name, _state(job), f"{datetime.fromtimestamp(job.started):%Y-%m-%d %H:%M}", job.id, *news[-1:], ""]
        )
    write_table(["sweep", "state", "started", "job", "progress"], [row[:5] for row in rows])
    return 0


def follow(arguments: Namespace) -> int:
    jobs = _jobs(arguments)
    job, shown = _latest(jobs, arguments.name), 0
    try:
        while True:
            job = jobs.get(job.id)
            lines = jobs.read_output(job.id).split("\n")[:-1]
            write("".join(f"{line}\n" for line in lines[shown:] if not any(own in line for own in _RAYS_OWN_LINES)))
            shown = max(shown, len(lines))
            if job.is_over:
                break
            time.sleep(1)
    except KeyboardInterrupt:
        say(f"The job goes on. To stop it: {_command('stop', arguments.name, arguments)}")
        return 130
    if job.state == "failed" and job.exit_status is None:
        say(job.message.partition("\n")[0])
    say(f"{arguments.name}: {_state(job)}.")
    if job.state != "succeeded":
        say(f"Take it up again: {_command('resume', arguments.name, arguments)}")
    say(f"Get its results: {_command('fetch', arguments.name, arguments)}")
    return 0 if job.state == "succeeded" else 2 if job.exit_status == 2 else 1


def stop(arguments: Namespace) -> int:
    jobs = _jobs(arguments)
    if not (job := _latest(jobs, arguments.name)).is_over:
        jobs.stop(job.id)
    say(f"{arguments.name}: {_state(jobs.get(job.id))}. Finished trials are kept.")
    say(f"Take it up again: {_command('resume', arguments.name, arguments)}")
    return 0


def fetch(arguments: Namespace) -> int:
    folder = arguments.out or f"fetched/{folder_name(arguments.name)}"
    snapshot.check_replaceable(copy := Workspace.at(folder))
    jobs = _jobs(arguments)
    job = _send(jobs, JobRequest("send", arguments.name, _workspace_on_head(jobs, arguments)), None, {})
    with tempfile.TemporaryFile() as file:
        jobs.download(job, file)
        snapshot.unpack(file, copy)
    say(f"{copy.folder} is now a copy of its workspace.")
    for command in ("status", "results", "report"):
        say(f"  {command_line(command, arguments.name, workspace=folder)}")
    return 0


def _jobs(arguments: Namespace) -> JobsClient:
    if not (address := arguments.address or os.environ.get("RAY_API_SERVER_ADDRESS")):
        raise InputError("Name Ray's dashboard with --address, or in RAY_API_SERVER_ADDRESS: http://HOST:8265.")
    return JobsClient(address)


def _sweeps(jobs: JobsClient) -> list[Job]:
    return [job for job in jobs.list_all() if _NAME in job.metadata]


def _latest(jobs: JobsClient, name: str) -> Job:
    found = {job.metadata[_NAME]: job for job in _sweeps(jobs)}
    if name not in found:
        hint = (
            suggest_name(name, found)
            if found
            else "If its head was restarted, `job resume` and `job fetch` still work."
        )
        raise InputError(f"Ray knows of no job for {name!r}. {hint}")
    return found[name]


def _workspace_on_head(jobs: JobsClient, arguments: Namespace) -> str:
    used = {job.metadata[_NAME]: job.metadata[_WORKSPACE] for job in _sweeps(jobs)}
    return str(arguments.workspace or used.get(arguments.name, ""))


def _state(job: Job) -> str:
    if job.state == "failed" and job.exit_status == 1 and "Traceback" not in job.message:
        return "finished, but not all ok"
    return "finished" if job.state == "succeeded" else job.state


def _command(action: str, name: str, arguments: Namespace) -> str:
    address = ["--address", arguments.address] if arguments.address else []
    return command_line("job", action, name, *address, workspace=None)
