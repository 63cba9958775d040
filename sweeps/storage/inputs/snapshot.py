"""This module copies a sweep's modules and files into the workspace as the sweep starts, so that later edits lose none.

Tables are only hashed, since the workspace keeps their parsed rows already.
"""

import hashlib
import re
from collections.abc import Iterator, Mapping
from itertools import chain, count
from pathlib import Path
from typing import Any, NamedTuple

from causal_tasks.data.catalogue.cache import NETWORK_FILE
from causal_tasks.data.catalogue.entries import find_entry
from causal_tasks.io.text import read_bytes, write_bytes
from causal_tasks.io.yaml_files import locate
from causal_tasks.llm.credential_finder import CredentialFinder
from causal_tasks.plug_ins.finder import SourceFinder
from causal_tasks.plug_ins.folders import list_files
from causal_tasks.plug_ins.programs import ProgramFile
from sweeps.spec.document import CATALOGUE_PREFIX, PRESETS_FOLDER, Spec
from sweeps.storage.inputs.git import read_git_state
from sweeps.storage.inputs.layout import Layout
from sweeps.storage.inputs.record import InputFile, SweepInputs, get_copy_path
from sweeps.storage.workspace import Workspace
from sweeps.tasks.plan import Plan
from sweeps.tasks.plug_ins import hash_path

_DOCUMENT_SUFFIXES = (".txt", ".md", ".markdown", ".pdf")
# Any other file of a user's package may hold rows of data, and is treated as a table.
_SETTINGS_AND_SCRIPT_SUFFIXES = (".json", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".md", ".r", ".jl", ".sh")
# A program's file with one of these endings may hold rows of data too.
_DATA_SUFFIXES = frozenset(
    (".csv", ".tsv", ".xlsx", ".parquet", ".feather", ".rds", ".rda", ".rdata", ".npy", ".npz", ".mat", ".dta", ".sav")
)


class _Found(NamedTuple):
    """A `_Found` is an input before it is hashed. Only a module has been read already."""

    name: Path
    kind: Any
    path: Path
    content: bytes | None = None


def save_inputs(plan: Plan, workspace: Workspace) -> dict[str, Any]:
    """Copy a plan's modules and files into the workspace, and return the sweep's details `inputs` and `git`.

    A file that holds a credential is recorded but not copied, because a workspace stores no keys.
    """
    spec = plan.spec
    layout = Layout(spec)
    credentials = CredentialFinder(spec.text)
    tables = {name: path for name, path in layout.files.items() if layout.is_table(name)}
    declared = {name: path for name, path in layout.files.items() if name not in tables}
    programs = {spec.files[written].absolute(): files for written, files in spec.programs.files.items()}
    program_files = [
        _describe_program_file(name, file) for name, path in declared.items() for file in programs.get(path, ())
    ]
    declared = {name: path for name, path in declared.items() if path not in programs}
    table_paths = {path.resolve() for path in tables.values()}

    files: dict[Path, InputFile] = {}
    found_tables = (_Found(name, "table", path) for name, path in tables.items())
    for found in chain(found_tables, program_files, _find_declared_files(declared), _find_code(plan)):
        if found.name in files:
            continue
        if found.kind == "table" or not table_paths.isdisjoint([found.path.resolve(), *found.path.resolve().parents]):
            kind: Any = "table"
            sha256 = hash_path(found.path)
        else:
            kind = found.kind
            sha256 = _save_copy(found, workspace, credentials)
        files[found.name] = InputFile(name=found.name.as_posix(), kind=kind, sha256=sha256, path=str(found.path))

    spec_names = chain(["spec.yaml"], (f"spec-{number}.yaml" for number in count(2)))
    inputs = SweepInputs(
        spec=layout.format_spec(),
        spec_name=next(name for name in spec_names if Path(name) not in files),
        folder_name=layout.find_folder_name(),
        files=list(files.values()),
        document_folders=[name.as_posix() for name, path in declared.items() if path.is_dir() and name.parts],
        networks=_list_network_graphs(spec),
        metrics=list(next((trial.requested_metrics for trial in plan.trials if trial.requested_metrics), ())),
        objects=list(spec.objects),
        moved={str(base): folder.as_posix() for base, folder in layout.moved.items()},
    )
    return {"inputs": inputs.model_dump(), "git": _read_git_state(spec, inputs)}


def _save_copy(found: _Found, workspace: Workspace, credentials: CredentialFinder) -> str:
    """Store a module or file unless it holds a credential, and return its hash."""
    content = read_bytes(found.path) if found.content is None else found.content
    sha256 = hashlib.sha256(content).hexdigest()
    copy = get_copy_path(workspace, sha256)
    if not copy.exists() and not credentials.has_credential(content):
        write_bytes(copy, content)
    return sha256


def _describe_program_file(name: Path, file: ProgramFile) -> _Found:
    """Return a file of a program as the trials' keys hash it. `name` is the portable form of its written path."""
    kind = "table" if _DATA_SUFFIXES.intersection(map(str.lower, file.path.suffixes)) else "module"
    return _Found(name / file.name, kind, file.path, file.content)


def _find_declared_files(paths: Mapping[Path, Path]) -> Iterator[_Found]:
    """Yield the files that the spec names. A folder is one for retrieval, of which only the documents are read."""
    for name, path in paths.items():
        if not path.is_dir():
            yield _Found(name, "file", path)
            continue
        for file in list_files(path):
            if file.suffix.lower() in _DOCUMENT_SUFFIXES:
                yield _Found(name / file.relative_to(path), "file", file)


def _find_code(plan: Plan) -> Iterator[_Found]:
    """Yield the user's modules as the trials' keys hash them, and the other files of their packages that they name."""
    sources = SourceFinder(plan.code).sources
    package_folders = {}
    for module, source in sources.items():
        parts = module.split(".")
        folder = Path(*parts) if source.path.stem == "__init__" else Path(*parts[:-1])
        yield _Found(folder / source.path.name, "module", source.path, source.content)
        if folder.parts:
            package_folders[folder.parts[0]] = source.path.parents[len(folder.parts) - 1]

    code = "\n".join(source.content.decode(errors="replace") for source in sources.values())
    mentioned_names = set(re.findall(r"""([^"'/\n]+\.\w+)["']""", code)) if package_folders else set()
    for package, package_folder in package_folders.items():
        for file in list_files(package_folder):
            if file.name in mentioned_names and file.suffix != ".py":
                kind = "file" if file.suffix.lower() in _SETTINGS_AND_SCRIPT_SUFFIXES else "table"
                yield _Found(package / file.relative_to(package_folder), kind, file)


def _list_network_graphs(spec: Spec) -> list[str]:
    """Return the built-in graphs whose probability tables the spec takes from the catalogue."""
    keys = [key for key in spec.files if key.startswith(CATALOGUE_PREFIX) and key.endswith(f":{NETWORK_FILE}")]
    return [str(find_entry(key.split(":")[1]).graph) for key in keys]


def _read_git_state(spec: Spec, inputs: SweepInputs) -> dict[str, Any] | None:
    """Return the commit of the spec's folder. A preset's folder is part of causal-sweeps, and not the user's."""
    if spec.folder == PRESETS_FOLDER:
        return None
    paths = [Path(file.path) for file in inputs.list_other_files()]
    # The place of each key names the file in which it was written.
    spec_files = {locate(spec.document, key).rpartition(", line ")[0] for key in spec.document}
    paths += [Path(file) for file in spec_files if file]
    return read_git_state(spec.folder, paths)
