"""This module defines the record of a sweep's inputs, which the ledger stores among the sweep's details."""

import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, Field, ValidationError

from causal_tasks.errors import InputError
from sweeps.storage.ledger import Ledger
from sweeps.storage.workspace import Workspace

# This folder of the workspace holds a copy of each module and file, named by its hash.
COPIES_FOLDER = "inputs"


def check_relative_name(name: str) -> str:
    """Return a file's name, or raise `ValueError` if it could lead out of the folder that it is relative to."""
    path = PurePosixPath(name)
    if not path.parts or path.is_absolute() or ".." in path.parts or "\0" in name:
        raise ValueError(f"{name!r} is not a path within a folder")
    return name


RelativeName = Annotated[str, AfterValidator(check_relative_name)]


class InputFile(BaseModel):
    """An `InputFile` is one file that a sweep needs. A table's images may be a folder.

    Attributes:
        name: Its path, relative to the portable spec.
        kind: "module" for the user's code, "table" for anything that may hold rows of data, and otherwise "file".
        sha256: The hash that it had when the sweep ran.
        path: The place where it was. An archive leaves this out.
    """

    name: RelativeName
    kind: Literal["module", "file", "table"]
    sha256: str = Field(pattern="^[0-9a-f]{64}$")
    path: str = ""


class SweepInputs(BaseModel):
    """`SweepInputs` describe a folder from which a sweep can be run on any machine.

    Attributes:
        spec: The portable spec. It has the sweep's name and LLMs, and names only files within the folder.
        spec_name: The name of that spec's file.
        folder_name: The name that the folder must have, because a data set or a graph is named after it.
        files: The modules, files and tables.
        document_folders: The folders of documents for retrieval.
        networks: The built-in graphs whose probability tables came from the catalogue.
        metrics: The labels of the spec's `metrics`, or None if they are not known.
        objects: The names, such as `<table 1>`, of the objects that a spec in Python had in place of files.
        moved: The portable form of each outside folder that the spec named. An archive leaves this out.
    """

    spec: str
    spec_name: RelativeName = "spec.yaml"
    folder_name: RelativeName | None = None
    files: list[InputFile] = []
    document_folders: list[RelativeName] = []
    networks: list[str] = []
    metrics: list[str] | None = None
    objects: list[str] = []
    moved: dict[str, str] = {}

    def list_tables(self) -> list[InputFile]:
        """Return the files that may hold rows of data."""
        return [file for file in self.files if file.kind == "table"]

    def list_other_files(self) -> list[InputFile]:
        """Return the modules and files, which hold no rows of data."""
        return [file for file in self.files if file.kind != "table"]


def read_inputs(details: Mapping[str, Any]) -> SweepInputs | None:
    """Return the inputs among a sweep's details, or None if the release that ran it kept none.

    Raises:
        InputError: If the record is damaged.
    """
    if "inputs" not in details:
        return None
    try:
        return SweepInputs.model_validate(details["inputs"])
    except ValidationError as error:
        raise InputError(f"The sweep's list of files is damaged: {error.errors()[0]['msg']}.") from None


def get_copy_path(workspace: Workspace, sha256: str) -> Path:
    """Return the place of the workspace's copy of the file with that hash."""
    return workspace.folder / COPIES_FOLDER / sha256


def find_copies(hashes: Iterable[str], workspace: Workspace) -> dict[str, Path]:
    """Return the place of each of these files by its hash: the workspace's copy, or else where a sweep found it."""
    with Ledger(workspace) as ledger:
        records = [read_inputs(ledger.read_spec(name)[1]) for name in ledger.list_sweep_names()]
    originals = {file.sha256: Path(file.path) for inputs in records if inputs for file in inputs.files}
    copies = {sha256: get_copy_path(workspace, sha256) for sha256 in hashes}
    return {sha256: copy if copy.exists() else originals.get(sha256, copy) for sha256, copy in copies.items()}


def read_as_it_was(file: InputFile, workspace: Workspace) -> bytes | None:
    """Return the content that a module or file had when its sweep ran, or None if that is nowhere to be had."""
    for path in (get_copy_path(workspace, file.sha256), Path(file.path)):
        if path.is_file():
            content = path.read_bytes()
            if hashlib.sha256(content).hexdigest() == file.sha256:
                return content
    return None
