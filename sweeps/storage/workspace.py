"""This module manages the folder that holds a user's results, and lets only one sweep write to it at a time."""

import json
import re
import shutil
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from causal_tasks.data.dataset import Dataset
from causal_tasks.data.design.rows import Design
from causal_tasks.errors import InputError
from causal_tasks.io.disk_space import check_space, is_write_failure
from causal_tasks.io.text import write_bytes
from causal_tasks.io.workspace_folder import FolderWatch, WorkspaceLike, resolve_workspace_folder
from sweeps.spec.recipes import compute_content_key

LEDGER_FILE = "ledger.db"
JOURNAL_FILE = "optuna.log"
# File systems limit a name to about 255 bytes. A sweep's name that comes near that is cut, and a hash is added.
_LONG_NAME_BYTES = 200
_CUT_NAME_LENGTH = 50
_NAME_HASH_LENGTH = 8
# This wait outlasts a reader that takes the lock only to see whether a sweep is running.
_LOCK_WAIT_SECONDS = 1
_LOCK_FILE = "driver.lock"
# The files in these folders are named by hashes of their content.
_INPUT_FOLDERS = ("tables", "inputs")


def make_folder_name(sweep: str) -> str:
    """Return a name for a sweep's folder that is safe on disk, and that no other sweep has."""
    safe_name = re.sub(r"[^\w -]", "_", sweep)
    if safe_name == sweep and len(safe_name.encode()) < _LONG_NAME_BYTES:
        return safe_name
    return f"{safe_name[:_CUT_NAME_LENGTH]}-{compute_content_key(sweep)[:_NAME_HASH_LENGTH]}"


@dataclass(frozen=True)
class Workspace:
    """A `Workspace` is the folder that holds the ledger, copies of real tables, and trials' files and transcripts."""

    folder: Path

    @classmethod
    def from_folder(cls, folder: WorkspaceLike) -> "Workspace":
        """Return the workspace in that folder, or the default workspace for None."""
        return cls(resolve_workspace_folder(folder))

    @property
    def ledger_path(self) -> Path:
        """The ledger's database is this file."""
        return self.folder / LEDGER_FILE

    @property
    def shards_folder(self) -> Path:
        """The shards that were started in this workspace each have a workspace of their own in this folder."""
        return self.folder / "shards"

    def list_shards(self) -> list["Workspace"]:
        """Return the workspaces in `shards_folder`, by name."""
        return [Workspace(path.parent) for path in sorted(self.shards_folder.glob(f"*/{LEDGER_FILE}"))]

    @contextmanager
    def lock_for_writing(self) -> Iterator[None]:
        """Hold the workspace's lock during the block, creating the folder if need be.

        Raises:
            InputError: If another sweep holds the lock, or the folder cannot be written to, fills up or goes away.
        """
        lock = self._acquire_lock()
        watch = FolderWatch(self.folder)
        try:
            self.check_space()
            yield
            watch.check()
        except (OSError, sqlite3.Error, InputError) as error:
            # A folder that has gone, or a full disk, explains the error better than its own message does.
            watch.check()
            self.check_space()
            if not is_write_failure(error):
                raise
            raise InputError(
                f"Cannot write to the workspace {self.folder}: {getattr(error, 'strerror', error)}. "
                "Finished trials are kept: if the disk or your quota is full, free some space, and run again."
            ) from None
        finally:
            lock.release()

    def check_space(self) -> None:
        """Raise `InputError` if the workspace's disk is nearly full."""
        check_space(self.folder, "the workspace")

    def has_writer(self) -> bool:
        """Return whether a running sweep holds the workspace's lock."""
        if not (self.folder / _LOCK_FILE).exists():
            return False
        try:
            with self._make_lock().acquire(blocking=False):
                return False
        except Timeout:
            return True
        except OSError:
            return False

    def save_table(self, content_hash: str, table: Dataset) -> None:
        """Store a copy of real data, so that a trial can be run again after the file has moved or changed."""
        path = self._get_table_path(content_hash)
        if path.exists():
            return
        path.parent.mkdir(exist_ok=True)
        columns = json.dumps({"names": table.names, "levels": table.levels, "images": list(table.images)})
        partial_path = path.with_suffix(".partial")
        with partial_path.open("wb") as file:
            # NumPy names the images `arr_0`, `arr_1` and so on.
            np.savez(
                file,
                *table.images.values(),
                values=table.values,
                columns=columns,
                allow_pickle=False,
                **table.design.get_arrays(),
            )
        partial_path.replace(path)

    def read_table(self, content_hash: str) -> Dataset:
        """Return the stored copy of a real table. Raise `InputError` if it is gone."""
        path = self._get_table_path(content_hash)
        if not path.exists():
            raise InputError(f"The trial's table, {path}, is gone. Run its sweep again to restore it.")
        with np.load(path, allow_pickle=False) as arrays:
            columns = json.loads(str(arrays["columns"]))
            levels = {name: tuple(values) for name, values in columns["levels"].items()}
            images = {name: arrays[f"arr_{number}"] for number, name in enumerate(columns.get("images", ()))}
            design = Design(**{name: arrays[name] for name in vars(Design()) if name in arrays})
            return Dataset(tuple(columns["names"]), arrays["values"], levels, images, design)

    def save_transcript(self, key: str, entries: Iterable[Mapping[str, Any]]) -> None:
        """Store the exchanges that a trial or a prior had with an LLM, one to a line."""
        text = "".join(f"{json.dumps(entry)}\n" for entry in entries)
        write_bytes(self._get_transcript_path(key), text.encode())

    def read_transcript(self, key: str) -> list[dict[str, Any]]:
        """Return the exchanges that a trial or a prior had with an LLM. The list is empty if none are stored."""
        path = self._get_transcript_path(key)
        if not path.exists():
            return []
        return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]

    def save_files(self, trial: str, files: Mapping[str, bytes]) -> None:
        """Store a trial's files, given the trial's key and their content by relative path."""
        for name, content in files.items():
            write_bytes(self.get_files_folder(trial) / name, content)

    def read_files(self, trial: str) -> dict[str, bytes]:
        """Return the content of a trial's files by relative path, leaving out any that are only partly written."""
        folder = self.get_files_folder(trial)
        if not folder.exists():
            return {}
        paths = [path for path in sorted(folder.rglob("*")) if path.is_file() and path.suffix != ".partial"]
        return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}

    def copy_files(self, key: str, source: "Workspace") -> None:
        """Give a trial or a prior the files and the transcript that it has in `source`, in place of any others."""
        self.delete_files(key)
        self.save_files(key, source.read_files(key))
        transcript_path = source._get_transcript_path(key)
        if transcript_path.exists():
            write_bytes(self._get_transcript_path(key), transcript_path.read_bytes())

    def delete_files(self, key: str) -> None:
        """Delete the files and the transcript of a trial or a prior. The cache keeps the transcript's replies."""
        if self.get_files_folder(key).exists():
            shutil.rmtree(self.get_files_folder(key))
        self._get_transcript_path(key).unlink(missing_ok=True)

    def list_table_paths(self) -> list[Path]:
        """Return the files that hold the copies of real tables."""
        return sorted((self.folder / "tables").glob("*.npz"))

    def copy_inputs(self, source: "Workspace") -> None:
        """Copy the real tables and the other inputs that `source` has and this workspace lacks."""
        for folder in _INPUT_FOLDERS:
            for path in (source.folder / folder).glob("*"):
                copy_path = self.folder / folder / path.name
                if path.is_file() and path.suffix != ".partial" and not copy_path.exists():
                    write_bytes(copy_path, path.read_bytes())

    def get_files_folder(self, trial: str) -> Path:
        """Return the folder for the files of the trial with that key. It may not exist."""
        return self.folder / "trials" / trial

    def _make_lock(self) -> FileLock:
        """Return a lock that the system releases when its holder dies, so a killed driver leaves nothing to clean."""
        return FileLock(self.folder / _LOCK_FILE)

    def _acquire_lock(self) -> FileLock:
        lock = self._make_lock()
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            lock.acquire(timeout=_LOCK_WAIT_SECONDS)
        except Timeout:
            raise InputError(
                f"Another sweep is running in the workspace {self.folder}. Wait for it, or use another --workspace."
            ) from None
        except OSError as error:
            self.check_space()
            raise InputError(f"Cannot write to the workspace {self.folder}: {error.strerror}.") from None
        return lock

    def _get_transcript_path(self, key: str) -> Path:
        return self.folder / "transcripts" / f"{key}.jsonl"

    def _get_table_path(self, content_hash: str) -> Path:
        return self.folder / "tables" / f"{content_hash}.npz"
