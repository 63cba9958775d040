"""What a job carries to the head: an order, and for a new sweep its spec with all that the spec names."""

import json
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from causal_tasks.errors import InputError
from causal_tasks.io.text import read_bytes
from sweeps.spec.document import Spec, load_spec
from sweeps.spec.files import files_under
from sweeps.tasks.plan import make_plan
from sweeps.tasks.plug_ins import plug_in_paths

FORMAT = 1
COMMAND = "python3 start.py"
ORDER, INPUTS = "order.json", "inputs"
_CONTENTS = "contents.json"


@dataclass(frozen=True)
class Order:
    """`workspace` is a folder on the head; empty for the sweep's usual one. `options` are those of `RunOptions`."""

    action: Literal["run", "send"]
    name: str
    workspace: str = ""
    options: Mapping[str, Any] = field(default_factory=dict)
    mlflow: str = ""
    format: int = FORMAT


def pack(path: Path, order: Order, spec: Spec | None = None) -> None:
    """The spec is planned first, which finds its faults, and its files."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as package:
        package.writestr("start.py", Path(__file__).with_name("start.py").read_bytes())
        package.writestr(ORDER, json.dumps(vars(order)))
        for name, content in _inputs(spec) if spec else ():
            package.writestr(f"{INPUTS}/{name}", content)


def _inputs(spec: Spec) -> Iterator[tuple[str, bytes]]:
    if spec.settings.tune is None:
        methods = make_plan(spec).plug_ins()
    else:
        from sweeps.tuning.design import Design

        design = Design(spec)
        methods = {str(subject.entry["method"]) for subject in (*design.subjects, *design.baselines)}
        methods |= (
            design.plan.plug_ins()
            | design.test_plan({each.name: [each.defaults()] for each in design.subjects}).plug_ins()
        )
    # A data set is named after its file or that file's folder, so both names are kept.
    found = {written: path.absolute() for written, path in spec.files.items() if path.exists()}
    numbers = {path: number for number, path in enumerate(found.values())}
    places = {path: Path("input-files", str(n), *_last_names(path)) for path, n in numbers.items()}
    for path, place in (places | {path: Path(path.name) for path in plug_in_paths(methods)}).items():
        yield from _files(path, place)
    contents = {
        "files": {written: places[path].as_posix() for written, path in found.items()},
        "settings": {name: getattr(spec.settings, name) for name in ("name", "llms", "tracking")},
        "has_data_folder": spec.data_folder is not None,
    }
    yield _CONTENTS, json.dumps(contents, default=str).encode()
    yield "spec.yaml", spec.text.encode()


def _last_names(path: Path) -> tuple[str, str]:
    return path.parent.resolve().name or "_", path.resolve().name if path.name == ".." else path.name


def _files(path: Path, place: Path) -> Iterator[tuple[str, bytes]]:
    for file in files_under(path) if path.is_dir() else [path]:
        yield (place / file.relative_to(path)).as_posix(), read_bytes(file)


def read_order(folder: Path) -> Order:
    given = json.loads((folder / ORDER).read_text(encoding="utf-8"))
    if given["format"] > FORMAT:
        raise InputError("The job comes from a newer causal-sweeps than the cluster has. Upgrade it there.")
    return Order(**given)


def unpacked_spec(inputs: Path) -> Spec:
    contents = json.loads((inputs / _CONTENTS).read_text(encoding="utf-8"))
    files = {written: inputs / place for written, place in contents["files"].items()}
    data_folder = inputs if contents.get("has_data_folder") else None
    spec = load_spec(inputs / "spec.yaml").with_settings(**contents["settings"])
    return replace(spec, files=files, data_folder=data_folder)
