"""This module writes and reads the zip file that a job carries to the head.

The file always holds `start.py` and a request. For a new sweep it also holds the spec, every file that the spec names,
and the user's own methods.
"""

import json
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from causal_tasks.errors import InputError
from causal_tasks.io.text import read_bytes
from causal_tasks.plug_ins.folders import list_files
from sweeps.spec.document import Spec, load_spec
from sweeps.tasks.plan import make_plan
from sweeps.tasks.plug_ins import list_plug_in_paths

START_COMMAND = "python3 start.py"
INPUTS_FOLDER = "inputs"
SPEC_FILE = "spec.yaml"
_FORMAT_VERSION = 1
_REQUEST_FILE = "order.json"
_CONTENTS_FILE = "contents.json"


@dataclass(frozen=True)
class JobRequest:
    """This request tells a job what to do on the head.

    Attributes:
        action: "run" to run or resume the sweep, or "send" to offer its workspace for download.
        name: The name of the sweep.
        workspace: A folder on the head, or "" for the sweep's usual one.
        options: Keyword arguments for `RunOptions`.
        mlflow: The URL of the MLflow server to use, if the user named one.
        format: The version of the package's format.
    """

    action: Literal["run", "send"]
    name: str
    workspace: str = ""
    options: Mapping[str, Any] = field(default_factory=dict)
    mlflow: str = ""
    format: int = _FORMAT_VERSION


def pack_job(path: Path, order: JobRequest, spec: Spec | None = None) -> None:
    """Write a job's zip file to `path`. A spec is planned first, which finds both its faults and its files."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as package:
        package.writestr("start.py", Path(__file__).with_name("start.py").read_bytes())
        package.writestr(_REQUEST_FILE, json.dumps(vars(order)))
        if spec is not None:
            for name, content in _collect_inputs(spec):
                package.writestr(f"{INPUTS_FOLDER}/{name}", content)


def read_request(folder: Path) -> JobRequest:
    """Read the request from an unpacked job.

    Raises:
        InputError: If the job has a newer format than this installation knows.
    """
    fields = json.loads((folder / _REQUEST_FILE).read_text(encoding="utf-8"))
    if fields["format"] > _FORMAT_VERSION:
        raise InputError("The job comes from a newer causal-sweeps than the cluster has. Upgrade it there.")
    return JobRequest(**fields)


def load_packed_spec(inputs: Path) -> Spec:
    """Load the spec from a job's folder of inputs, with each file that it names pointing to the packed copy."""
    contents = json.loads((inputs / _CONTENTS_FILE).read_text(encoding="utf-8"))
    files = {name: inputs / packed_path for name, packed_path in contents["files"].items()}
    data_folder = inputs if contents.get("has_data_folder") else None
    spec = load_spec(inputs / SPEC_FILE).with_settings(**contents["settings"])
    # The packed plug-ins lie beside the spec, whichever folders they came from.
    settings = spec.settings.model_copy(update={"plug_ins": {}})
    return replace(spec, settings=settings, files=files, data_folder=data_folder)


def _collect_inputs(spec: Spec) -> Iterator[tuple[str, bytes]]:
    """Yield the packed name and the content of each file that the spec needs, and of the spec itself."""
    # Planning must come first, since it fills `spec.files`.
    plug_ins = _find_plug_ins(spec)
    paths_by_name = {name: path.absolute() for name, path in spec.files.items() if path.exists()}
    packed_paths = {path: _choose_packed_path(path, number) for number, path in enumerate(paths_by_name.values())}
    packed_plug_ins = {path: Path(path.name) for path in list_plug_in_paths(plug_ins)}
    for path, packed_path in (packed_paths | packed_plug_ins).items():
        yield from _read_files(path, packed_path)
    contents = {
        "files": {name: packed_paths[path].as_posix() for name, path in paths_by_name.items()},
        "settings": {name: getattr(spec.settings, name) for name in ("name", "llms", "tracking")},
        "has_data_folder": spec.data_folder is not None,
    }
    yield _CONTENTS_FILE, json.dumps(contents, default=str).encode()
    yield SPEC_FILE, spec.text.encode()


def _find_plug_ins(spec: Spec) -> set[str]:
    """Plan the spec, and return the names of the methods and other plug-ins that running or tuning it can use."""
    if spec.settings.tune is None:
        return make_plan(spec).list_plug_ins()
    from sweeps.tuning.design import TuningDesign

    design = TuningDesign(spec)
    names = {str(subject.entry["method"]) for subject in (*design.tuned_methods, *design.baselines)}
    names |= design.plan.list_plug_ins()
    default_settings = {subject.name: [subject.find_defaults()] for subject in design.tuned_methods}
    names |= design.plan_test(default_settings).list_plug_ins()
    return names


def _choose_packed_path(path: Path, number: int) -> Path:
    """Return where an input goes. A data set is named after its file or that file's folder, so both names are kept."""
    parent_name = path.parent.resolve().name or "_"
    name = path.resolve().name if path.name == ".." else path.name
    return Path("input-files", str(number), parent_name, name)


def _read_files(path: Path, packed_path: Path) -> Iterator[tuple[str, bytes]]:
    """Yield the packed name and the content of a file, or of each file in a folder."""
    files = list_files(path) if path.is_dir() else [path]
    for file in files:
        yield (packed_path / file.relative_to(path)).as_posix(), read_bytes(file)
