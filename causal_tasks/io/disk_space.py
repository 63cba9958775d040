"""Noticing a full disk."""

import errno
import shutil
import sqlite3
from pathlib import Path

from causal_tasks.errors import InputError

# With less than this, some write may already have failed, and a task with it.
_LEAST_FREE_BYTES = 2**20


def is_full(folder: Path) -> bool:
    try:
        usage = shutil.disk_usage(folder)
    except OSError:
        return False
    # Some network file systems report no size at all.
    return usage.total > 0 and usage.free < _LEAST_FREE_BYTES


def check_space(folder: Path, what: str) -> None:
    if is_full(folder):
        raise InputError(
            f"The disk is full under {what} {folder}. Finished trials are kept: free some space, and run again."
        ) from None


def is_write_failure(error: BaseException) -> bool:
    """Whether it is what a full disk or quota raises."""
    if isinstance(error, sqlite3.Error):
        return getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
