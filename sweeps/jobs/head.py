"""This module is the program that a job runs on the cluster's head.

It stores the inputs that came with the job in the sweep's workspace. It then runs the sweep, or offers a copy of the
workspace for download.
"""

import json
import os
import shutil
import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

from causal_tasks.errors import InputError
from causal_tasks.io.text import write_bytes
from cluster.jobs import offer_file
from sweeps.cli import run_guarded
from sweeps.cli.printing.output import say
from sweeps.execution.options import RunOptions
from sweeps.jobs import snapshot
from sweeps.jobs.package import INPUTS_FOLDER, SPEC_FILE, JobRequest, load_packed_spec, read_request
from sweeps.spec.recipes import compute_content_key
from sweeps.storage.workspace import Workspace, make_folder_name

# This file names the inputs and options of a sweep's latest submission.
_LATEST_FILE = "latest.json"


def main() -> int:
    """Carry out the request in the job's working folder, and return the exit status."""
    request = read_request(Path.cwd())
    workspace = _find_workspace(request)
    submission_folder = workspace.folder / snapshot.SUBMISSIONS_FOLDER / compute_content_key(request.name)
    if Path(INPUTS_FOLDER).is_dir():
        _store_submission(request, workspace, submission_folder)
    elif not (submission_folder / _LATEST_FILE).exists():
        raise InputError(
            f"No sweep {request.name!r} was submitted to {workspace.folder}. Check the name and --workspace."
        )
    latest = json.loads((submission_folder / _LATEST_FILE).read_text(encoding="utf-8"))
    inputs = submission_folder / latest["inputs"]
    if request.action == "send":
        # Tuning writes further specs beside the one that was submitted.
        extra_files = [path for path in inputs.glob("*.yaml") if path.name != SPEC_FILE]
        offer_file(partial(snapshot.write, workspace, extra_files))
        return 0
    options = {**latest["options"], **request.options}
    request = replace(request, options=options, mlflow=request.mlflow or latest["mlflow"])
    return _run_sweep(request, workspace, inputs)


def _find_workspace(request: JobRequest) -> Workspace:
    """Return the sweep's workspace. A relative path is never under the job's working folder, which Ray deletes."""
    root = Path.home() / Path(os.environ.get("CAUSAL_SWEEPS_JOBS") or "causal-sweeps-jobs").expanduser()
    return Workspace(root / Path(request.workspace or make_folder_name(request.name)).expanduser())


def _store_submission(request: JobRequest, workspace: Workspace, folder: Path) -> None:
    """Copy the job's inputs to `folder`, so that the sweep can be resumed even after Ray has forgotten the job.

    Earlier inputs are removed only once the new ones are complete and recorded as the latest.
    """
    with workspace.lock_for_writing():
        folder.mkdir(parents=True, exist_ok=True)
        inputs = Path(tempfile.mkdtemp(prefix="inputs-", dir=folder))
        shutil.copytree(INPUTS_FOLDER, inputs, dirs_exist_ok=True)
        options = {**request.options, "retry_failed": False}
        latest = {"inputs": inputs.name, "options": options, "mlflow": request.mlflow}
        write_bytes(folder / _LATEST_FILE, json.dumps(latest).encode())
        for earlier_inputs in set(folder.glob("inputs-*")) - {inputs}:
            shutil.rmtree(earlier_inputs)


def _run_sweep(request: JobRequest, workspace: Workspace, inputs: Path) -> int:
    """Run or tune the sweep on this cluster, and return the exit status."""
    from sweeps.cli.running import run_and_print
    from sweeps.tasks.plan import make_plan

    if request.mlflow:
        os.environ["MLFLOW_TRACKING_URI"] = request.mlflow
    say(f"The workspace on the head is {workspace.folder}.")
    spec = load_packed_spec(inputs)
    options = RunOptions(address="auto", **request.options)
    if spec.settings.tune is None:
        return run_and_print(make_plan(spec), options, str(workspace.folder))
    from sweeps.cli.tuning import tune_and_print

    return tune_and_print(spec, options, str(workspace.folder))


if __name__ == "__main__":
    sys.exit(run_guarded(main))
