"""This module copies a workspace into a zip file, and makes that file a workspace again on another machine.

An unpacked copy has a receipt with the hashes of its stores. The receipt shows whether anything has been run in the
copy since, and so whether a newer copy may replace it.
"""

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

SUBMISSIONS_FOLDER = "submitted"
_EXCLUDED_FOLDERS = (SUBMISSIONS_FOLDER, "checkpoints")
_TRANSIENT_SUFFIXES = ("-wal", "-shm", "-journal", ".lock", ".partial")
_HASHED_FILES = ("ledger.db", "ledger.db-wal", "llm_cache.db", "llm_cache.db-wal")
_RECEIPT_FILE = "fetched.json"
_DATABASE_LOCK_SECONDS = 60


def write(workspace: Workspace, more_files: Iterable[Path], target: Path) -> None:
    """Write a workspace, and further files at its top level, to the zip file `target`.

    A sweep may be running meanwhile. The databases are copied first, so that every file they refer to is included.
    """
    folder = workspace.folder
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for path in sorted(folder.glob("*.db"), reverse=True):
            _add_database(archive, path)
        for path in folder.rglob("*"):
            relative_path = path.relative_to(folder)
            is_database = len(relative_path.parts) == 1 and path.suffix == ".db"
            if is_database or relative_path.parts[0] in _EXCLUDED_FOLDERS or path.name.endswith(_TRANSIENT_SUFFIXES):
                continue
            with suppress(FileNotFoundError):
                archive.write(path, relative_path)
        for path in more_files:
            archive.write(path, path.name)


def unpack(file: IO[bytes], workspace: Workspace) -> None:
    """Unpack a copy into a workspace. Other files that the user keeps there stay.

    Raises:
        InputError: If the zip file was cut short, or if it would replace results.
    """
    if not zipfile.is_zipfile(file):
        raise InputError("The workspace did not arrive whole. Fetch it again.")
    folder = workspace.folder
    with workspace.lock_for_writing(), zipfile.ZipFile(file) as archive:
        check_replaceable(workspace)
        # A null receipt marks a copy that was cut short, which the next copy may replace.
        write_bytes(folder / _RECEIPT_FILE, b"null")
        # SQLite must not apply the log of an old database to the new one.
        for name in archive.namelist():
            for suffix in ("-wal", "-shm"):
                path = folder / f"{name}{suffix}"
                if path.parent == folder:
                    path.unlink(missing_ok=True)
        archive.extractall(folder)
        write_bytes(folder / _RECEIPT_FILE, json.dumps(_hash_stores(folder)).encode())


def check_replaceable(workspace: Workspace) -> None:
    """Raise `InputError` unless the workspace has no results, or is a copy in which nothing has been run."""
    hashes = _hash_stores(workspace.folder)
    if not hashes:
        return
    receipt = workspace.folder / _RECEIPT_FILE
    is_unchanged_copy = receipt.exists() and json.loads(receipt.read_bytes()) in (None, hashes)
    if not is_unchanged_copy:
        raise InputError(
            f"{workspace.folder} holds results of its own, which a copy would replace. Name another --out."
        )


def _add_database(archive: zipfile.ZipFile, path: Path) -> None:
    """Add a consistent copy of a SQLite database, to which another process may be writing."""
    with tempfile.NamedTemporaryFile() as copy:
        with (
            closing(sqlite3.connect(path, timeout=_DATABASE_LOCK_SECONDS)) as source,
            closing(sqlite3.connect(copy.name)) as destination,
        ):
            source.backup(destination)
        archive.write(copy.name, path.name)


def _hash_stores(folder: Path) -> dict[str, str]:
    """Return the hash of each file of the ledger and the LLM cache that is not empty, by name."""
    hashes = {}
    for name in _HASHED_FILES:
        path = folder / name
        if path.is_file() and path.stat().st_size:
            with path.open("rb") as file:
                hashes[name] = hashlib.file_digest(file, "sha256").hexdigest()
    return hashes
