"""This module notices a full disk."""

import errno
import shutil
import sqlite3
from pathlib import Path

from causal_tasks.errors import InputError

# With less free space than this, some write may already have failed, and a task with it.
_MIN_FREE_BYTES = 2**20


def is_full(folder: Path) -> bool:
    """Return whether the folder's disk is known to have next to no free space."""
    try:
        usage = shutil.disk_usage(folder)
    except OSError:
        return False
    # Some network file systems report no size at all.
    return usage.total > 0 and usage.free < _MIN_FREE_BYTES


def check_space(folder: Path, what: str) -> None:
    """Raise `InputError` if the folder's disk is full. `what` is the message's word for the folder."""
    if is_full(folder):
        raise InputError(
            f"The disk is full under {what} {folder}. Finished trials are kept: free some space, and run again."
        ) from None


def is_write_failure(error: BaseException) -> bool:
    """Return whether the error is one that a full disk or an exhausted quota raises."""
    if isinstance(error, sqlite3.Error):
        return get_primary_code(error) in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def get_primary_code(error: sqlite3.Error) -> int:
    """Return SQLite's primary result code, which is the low byte of the extended code that Python reports."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
