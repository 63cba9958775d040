"""What a job does on the cluster's head."""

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
from cluster.jobs import offer
from sweeps.cli import guarded
from sweeps.cli.printing.output import say
from sweeps.execution.options import RunOptions
from sweeps.jobs import snapshot
from sweeps.jobs.package import INPUTS, Order, read_order, unpacked_spec
from sweeps.spec.recipes import content_key
from sweeps.storage.workspace import Workspace, folder_name


def main() -> int:
    order = read_order(Path.cwd())
    # Never under the working folder, which Ray deletes.
    root = Path.home() / Path(os.environ.get("CAUSAL_SWEEPS_JOBS") or "causal-sweeps-jobs").expanduser()
    workspace = Workspace(root / Path(order.workspace or folder_name(order.name)).expanduser())
    kept = workspace.folder / snapshot.SUBMITTED / content_key(order.name)
    if Path(INPUTS).is_dir():
        _keep(order, workspace, kept)
    elif not (kept / "latest.json").exists():
        raise InputError(
            f"No sweep {order.name!r} was submitted to {workspace.folder}. Check the name and --workspace."
        )
    latest = json.loads((kept / "latest.json").read_text(encoding="utf-8"))
    inputs = kept / latest["inputs"]
    if order.action == "send":
        offer(partial(snapshot.write, workspace, [path for path in inputs.glob("*.yaml") if path.name != "spec.yaml"]))
        return 0
    options = {**latest["options"], **order.options}
    return _run(replace(order, options=options, mlflow=order.mlflow or latest["mlflow"]), workspace, inputs)


def _keep(order: Order, workspace: Workspace, kept: Path) -> None:
    """So that the sweep can be resumed by name, even once Ray has forgotten its job."""
    with workspace.writing():
        kept.mkdir(parents=True, exist_ok=True)
        inputs = Path(shutil.copytree(INPUTS, tempfile.mkdtemp(prefix="inputs-", dir=kept), dirs_exist_ok=True))
        latest = {"inputs": inputs.name, "options": {**order.options, "retry_failed": False}, "mlflow": order.mlflow}
        write_bytes(kept / "latest.json", json.dumps(latest).encode())
        for earlier in set(kept.glob("inputs-*")) - {inputs}:
            shutil.rmtree(earlier)


def _run(order: Order, workspace: Workspace, inputs: Path) -> int:
    from sweeps.cli.commands.running import run_and_tell
    from sweeps.tasks.plan import make_plan

    os.environ.update({"MLFLOW_TRACKING_URI": order.mlflow} if order.mlflow else {})
    say(f"The workspace on the head is {workspace.folder}.")
    spec, options = unpacked_spec(inputs), RunOptions("auto", **order.options)
    if spec.settings.tune is None:
        return run_and_tell(make_plan(spec), options, str(workspace.folder))
    from sweeps.cli.commands.tuning import tune_and_tell

    return tune_and_tell(spec, options, str(workspace.folder))


if __name__ == "__main__":
    sys.exit(guarded(main))
