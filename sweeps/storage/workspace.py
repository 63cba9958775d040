"""The folder that holds a user's results, and the rule of one writer at a time."""

import json
import re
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
from sweeps.spec.recipes import content_key


def folder_name(sweep: str) -> str:
    """A sweep's name, as that of one folder that no other sweep has."""
    plain = re.sub(r"[^\w -]", "_", sweep)
    return plain if plain == sweep and len(plain.encode()) < 200 else f"{plain[:50]}-{content_key(sweep)[:8]}"


@dataclass(frozen=True)
class Workspace:
    folder: Path

    @classmethod
    def at(cls, given: WorkspaceLike) -> "Workspace":
        return cls(resolve_workspace_folder(given))

    @property
    def ledger_path(self) -> Path:
        return self.folder / "ledger.db"

    @property
    def _lock(self) -> FileLock:
        """The system releases it when its holder dies, so a killed driver leaves nothing to clean up."""
        return FileLock(self.folder / "driver.lock")

    @contextmanager
    def writing(self) -> Iterator[None]:
        lock = self._lock
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            # Long enough to outlast a reader that is only asking whether a sweep is running.
            lock.acquire(timeout=1)
        except Timeout:
            raise InputError(
                f"Another sweep is running in the workspace {self.folder}. Wait for it, or use another --workspace."
            ) from None
        except OSError as error:
            self.check_space()
            raise InputError(f"Cannot write to the workspace {self.folder}: {error.strerror}.") from None
        watch = FolderWatch(self.folder)
        try:
            self.check_space()
            yield
            watch.check()
        except (OSError, sqlite3.Error, InputError) as error:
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
        check_space(self.folder, "the workspace")

    def has_writer(self) -> bool:
        try:
            with self._lock.acquire(blocking=False):
                return False
        except Timeout:
            return True
        except OSError:
            return False

    def keep_table(self, content_hash: str, table: Dataset) -> None:
        """Keep a copy of real data, so that a trial can be run again after the file has moved or changed."""
        path = self._table_path(content_hash)
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            partial = path.with_suffix(".partial")
            with partial.open("wb") as file:
                columns = json.dumps({"names": table.names, "levels": table.levels, "images": list(table.images)})
                np.savez(
                    file,
                    *table.images.values(),
                    values=table.values,
                    columns=columns,
                    allow_pickle=False,
                    **table.design.arrays(),
                )
            partial.replace(path)

    def table(self, content_hash: str) -> Dataset:
        path = self._table_path(content_hash)
        if not path.exists():
            raise InputError(f"The trial's table, {path}, is gone. Run its sweep again to restore it.")
        with np.load(path, allow_pickle=False) as stored:
            columns = json.loads(str(stored["columns"]))
            levels = {name: tuple(found) for name, found in columns["levels"].items()}
            images = {name: stored[f"arr_{number}"] for number, name in enumerate(columns.get("images", ()))}
            design = Design(**{name: stored[name] for name in vars(Design()) if name in stored})
            return Dataset(tuple(columns["names"]), stored["values"], levels, images, design)

    def keep_transcript(self, key: str, entries: Iterable[Mapping[str, Any]]) -> None:
        write_bytes(self._transcript_path(key), "".join(f"{json.dumps(entry)}\n" for entry in entries).encode())

    def transcript(self, key: str) -> list[dict[str, Any]]:
        """Of an asked prior or a memorisation test; empty if there is none."""
        path = self._transcript_path(key)
        return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()] if path.exists() else []

    def keep_files(self, trial: str, files: Mapping[str, bytes]) -> None:
        for name, content in files.items():
            write_bytes(self.files_folder(trial) / name, content)

    def files(self, trial: str) -> dict[str, bytes]:
        folder = self.files_folder(trial)
        found = (path for path in sorted(folder.rglob("*")) if path.is_file() and path.suffix != ".partial")
        return {path.relative_to(folder).as_posix(): path.read_bytes() for path in found}

    def files_folder(self, trial: str) -> Path:
        return self.folder / "trials" / trial

    def _transcript_path(self, key: str) -> Path:
        return self.folder / "transcripts" / f"{key}.jsonl"

    def _table_path(self, content_hash: str) -> Path:
        return self.folder / "tables" / f"{content_hash}.npz"
