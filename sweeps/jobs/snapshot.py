"""A copy of a workspace, as a zip file, and making it a workspace again on another machine."""

import hashlib
import json
import sqlite3
import tempfile
import zipfile
from collections.abc import Iterable
from contextlib import closing, suppress
from pathlib import Path
from typing import IO

from causal_tasks.errors import InputError
from causal_tasks.io.text import write_bytes
from sweeps.storage.workspace import Workspace

SUBMITTED = "submitted"
_LEFT_BEHIND = (SUBMITTED, "checkpoints")
_TRANSIENT = ("-wal", "-shm", "-journal", ".lock", ".partial")
# What they were when they were fetched, which shows whether anything has been run there since.
_STORES, _RECEIPT = ("ledger.db", "llm_cache.db"), "fetched.json"


def write(workspace: Workspace, more_files: Iterable[Path], target: Path) -> None:
    """A sweep may be running. Databases go first, so that every file which they speak of is there."""
    folder = workspace.folder
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for path in sorted(folder.glob("*.db"), reverse=True):
            with tempfile.NamedTemporaryFile() as copy:
                with closing(sqlite3.connect(path, timeout=60)) as source, closing(sqlite3.connect(copy.name)) as to:
                    source.backup(to)
                archive.write(copy.name, path.name)
        for path in folder.rglob("*"):
            within = path.relative_to(folder)
            is_done = len(within.parts) == 1 and path.suffix == ".db"
            if not is_done and within.parts[0] not in _LEFT_BEHIND and not path.name.endswith(_TRANSIENT):
                with suppress(FileNotFoundError):
                    archive.write(path, within)
        for path in more_files:
            archive.write(path, path.name)


def unpack(file: IO[bytes], workspace: Workspace) -> None:
    """The user's other files there stay. Raises `InputError` if it was cut short, or would replace results."""
    if not zipfile.is_zipfile(file):
        raise InputError("The workspace did not arrive whole. Fetch it again.")
    with workspace.writing(), zipfile.ZipFile(file) as archive:
        check_replaceable(workspace)
        # While it is null, the folder is a copy that was cut short, which the next may replace.
        write_bytes(workspace.folder / _RECEIPT, b"null")
        for path in (workspace.folder / f"{name}{end}" for name in archive.namelist() for end in ("-wal", "-shm")):
            if path.parent == workspace.folder:
                path.unlink(missing_ok=True)
        archive.extractall(workspace.folder)
        write_bytes(workspace.folder / _RECEIPT, json.dumps(_state(workspace.folder)).encode())


def check_replaceable(workspace: Workspace) -> None:
    receipt, state = workspace.folder / _RECEIPT, _state(workspace.folder)
    if state and not (receipt.exists() and json.loads(receipt.read_bytes()) in (None, state)):
        raise InputError(
            f"{workspace.folder} holds results of its own, which a copy would replace. Name another --out."
        )


def _state(folder: Path) -> dict[str, str]:
    found = {}
    for path in (folder / f"{name}{end}" for name in _STORES for end in ("", "-wal")):
        if path.is_file() and path.stat().st_size:
            with path.open("rb") as file:
                found[path.name] = hashlib.file_digest(file, "sha256").hexdigest()
    return found
