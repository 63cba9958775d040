"""This module opens the workspace's Optuna storage."""

import os
from pathlib import Path

import optuna
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend

from causal_tasks.errors import InputError
from sweeps.storage.workspace import JOURNAL_FILE


def get_journal_path(folder: Path) -> Path:
    """Return the path of the Optuna journal in a workspace's folder."""
    return folder / JOURNAL_FILE


def open_journal(folder: Path) -> JournalStorage:
    """Open a workspace's journal, first clearing away any lock or half-written line that a killed writer left.

    The caller must hold the workspace's lock.

    Raises:
        InputError: If the journal is damaged in another way.
    """
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    path = get_journal_path(folder)
    path.with_suffix(".log.lock").unlink(missing_ok=True)
    if path.exists():
        content = path.read_bytes()
        if not content.endswith(b"\n"):
            os.truncate(path, content.rfind(b"\n") + 1)
    try:
        return JournalStorage(JournalFileBackend(str(path)))
    except (ValueError, KeyError) as error:
        raise InputError(
            f"Cannot read {path} ({error}). Move it away to search afresh; finished trials stay in the ledger."
        ) from None
