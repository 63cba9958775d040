"""This module reads a workspace through copies of its databases.

Even a reader of an SQLite file takes locks, and may write to it. A copy leaves the original alone, and is safe when
many machines read one workspace on a shared disk at once.
"""

import shutil
import sqlite3
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from causal_tasks.dscm.storage.family_store import FAMILIES_FILE
from causal_tasks.errors import InputError
from causal_tasks.io.database import is_damage
from causal_tasks.llm.gateway.cache import CACHE_FILE
from sweeps.storage.ledger import Ledger
from sweeps.storage.workspace import LEDGER_FILE, Workspace

ALL_STORES = (LEDGER_FILE, CACHE_FILE, FAMILIES_FILE)
# Migrating a ledger from before this format reads and adds transcripts and trials' files.
_FIRST_FORMAT_WITH_FINAL_FILES = 9
_FILE_FOLDERS = ("trials", "transcripts")
# The header of a write-ahead log changes whenever SQLite starts the log afresh.
_LOG_HEADER_BYTES = 32
_COPY_ATTEMPTS = 10
_COPY_PAUSE_SECONDS = 0.5


@dataclass(frozen=True)
class Snapshot:
    """A `Snapshot` is a workspace as it was at one moment, with its ledger in today's format.

    Attributes:
        original: The workspace itself.
        folder: The temporary folder that holds the copies of its databases.
        ledger: The copy of its ledger, which is empty if there is none.
        files: The workspace from which to read the trials' files and the transcripts.
    """

    original: Workspace
    folder: Path
    ledger: Ledger
    files: Workspace

    def has_store(self, file_name: str) -> bool:
        """Return whether the snapshot has the database of that name."""
        return (self.folder / file_name).exists()


@contextmanager
def open_snapshot(workspace: Workspace, stores: Sequence[str] = ALL_STORES) -> Iterator[Snapshot]:
    """Copy those of these databases that a workspace has, and give the snapshot for the length of the block.

    Raises:
        InputError: If a database is damaged, cannot be read, or is from a later release.
    """
    with tempfile.TemporaryDirectory(prefix="causal-sweeps-") as name:
        copy = Workspace(Path(name))
        try:
            formats = {store: _copy_store(workspace.folder / store, copy.folder / store) for store in stores}
            is_old = 0 < formats.get(LEDGER_FILE, 0) < _FIRST_FORMAT_WITH_FINAL_FILES
            if is_old:
                _copy_file_folders(workspace, copy)
            with Ledger(copy, write=True) as ledger:
                yield Snapshot(workspace, copy.folder, ledger, files=copy if is_old else workspace)
        except PermissionError as error:
            raise InputError(f"Cannot use {error.filename}: {error.strerror}.") from None
        except InputError as error:
            # The user knows the original, and not the copy.
            raise InputError(str(error).replace(name, str(workspace.folder))) from None


def _copy_file_folders(workspace: Workspace, copy: Workspace) -> None:
    for name in _FILE_FOLDERS:
        if (workspace.folder / name).is_dir():
            shutil.copytree(workspace.folder / name, copy.folder / name, copy_function=shutil.copyfile)


def _copy_store(path: Path, copy_path: Path) -> int:
    """Copy and check a database, and return its format. That is 0 if there is no such database."""
    if not path.exists():
        return 0
    for _ in range(_COPY_ATTEMPTS):
        if _try_copying(path, copy_path):
            return _check_copy(path, copy_path)
        time.sleep(_COPY_PAUSE_SECONDS)
    raise InputError(f"{path} keeps changing, so it cannot be read. Wait for the sweep that is running there.")


def _try_copying(path: Path, copy_path: Path) -> bool:
    """Copy a database and then its log, and return whether the two fit. They do if the log has only grown meanwhile."""
    state = _read_state(path)
    shutil.copyfile(path, copy_path)
    try:
        shutil.copyfile(_get_log_path(path), _get_log_path(copy_path))
    except FileNotFoundError:
        _get_log_path(copy_path).unlink(missing_ok=True)
    return _read_state(path) == state


def _read_state(path: Path) -> tuple[int, int, bytes]:
    """Return the size and the time of a database's file, and the header of its log."""
    status = path.stat()
    try:
        with _get_log_path(path).open("rb") as log:
            header = log.read(_LOG_HEADER_BYTES)
    except FileNotFoundError:
        header = b""
    return status.st_size, status.st_mtime_ns, header


def _get_log_path(path: Path) -> Path:
    return path.with_name(f"{path.name}-wal")


def _check_copy(path: Path, copy_path: Path) -> int:
    """Return the format of a copy, or raise `InputError` if SQLite finds it damaged."""
    try:
        with closing(sqlite3.connect(copy_path)) as database:
            (verdict,) = database.execute("PRAGMA quick_check(1)").fetchone()
            (version,) = database.execute("PRAGMA user_version").fetchone()
    except sqlite3.DatabaseError as error:
        if not is_damage(error):
            raise
        verdict = str(error)
    if verdict != "ok":
        raise InputError(f"{path} is damaged ({verdict.splitlines()[-1]}). Copy it again, or move it aside.")
    return int(version)
