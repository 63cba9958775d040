"""This module opens an SQLite store of any released version, and says what to do when one is damaged."""

import json
import os
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple

from causal_tasks.errors import InputError
from causal_tasks.io.disk_space import get_primary_code, is_full, is_write_failure

# A migration is an SQL script, or a function that changes rows and returns whether it removed something that must
# leave no trace in the file.
Migration = str | Callable[[sqlite3.Connection], bool]
_DAMAGE_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_DAMAGE_WORDS = ("Could not decode", "no such table", "no such column", "malformed")
_ROWS_PER_FETCH = 1000
_LOCK_TIMEOUT_SECONDS = 30


class StoreKind(NamedTuple):
    """A `StoreKind` holds a store's name in messages, and the advice to give when it is damaged."""

    name: str
    remedy: str


class Database(AbstractContextManager["Database"]):
    """A `Database` is an SQLite connection that reports damage as an `InputError`.

    A `with` block is one transaction.
    """

    def __init__(self, connection: sqlite3.Connection, path: Path, kind: StoreKind) -> None:
        self._connection = connection
        self._path = path
        self._kind = kind

    def __exit__(self, *error: Any) -> None:
        self.call(self._connection.__exit__, *error)

    def execute(self, query: str, parameters: Sequence[Any] = ()) -> "Rows":
        """Run one statement, and return its rows."""
        return Rows(self.call(self._connection.execute, query, parameters), self)

    def executemany(self, query: str, rows: Any) -> None:
        """Run one statement for each row of parameters."""
        self.call(self._connection.executemany, query, rows)

    def parse_json(self, text: str) -> Any:
        """Return the value of a cell that holds JSON. SQLite does not notice damage within a cell."""
        try:
            return json.loads(text)
        except (ValueError, TypeError):
            raise self._describe_damage("a row cannot be read") from None

    def close(self) -> None:
        """Close the connection."""
        self._connection.close()

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call one of SQLite's functions, and raise `InputError` if it meets damage."""
        try:
            return function(*arguments)
        except sqlite3.DatabaseError as error:
            if is_damage(error):
                raise self._describe_damage(str(error)[:80]) from None
            raise

    def _describe_damage(self, reason: str) -> InputError:
        return InputError(f"Cannot open {self._kind.name} {self._path}: it is damaged ({reason}). {self._kind.remedy}")


class Rows:
    """`Rows` are the result of a statement. SQLite reads them one by one, so damage may show only here."""

    def __init__(self, cursor: sqlite3.Cursor, database: Database) -> None:
        self._cursor = cursor
        self._database = database
        self.rowcount = cursor.rowcount
        self.lastrowid = cursor.lastrowid

    def __iter__(self) -> Iterator[Any]:
        while rows := self._database.call(self._cursor.fetchmany, _ROWS_PER_FETCH):
            yield from rows

    def fetchone(self) -> Any:
        """Return the next row, or None."""
        return self._database.call(self._cursor.fetchone)

    def fetchall(self) -> list[Any]:
        """Return the remaining rows."""
        return list(self)


def is_damage(error: sqlite3.Error) -> bool:
    """Return whether the error means that the file is not what was written."""
    return get_primary_code(error) in _DAMAGE_CODES or any(words in str(error) for words in _DAMAGE_WORDS)


def open_database(path: Path, migrations: Sequence[Migration], write: bool, kind: StoreKind) -> Database:
    """Open a store, and bring it to the latest version. It may be used from any thread.

    Args:
        path: The store's file.
        migrations: The steps between versions. Step i takes the store from version i to i + 1.
        write: Whether to open the store for writing. A reader changes nothing: it migrates a copy in memory, and gets
            an empty store where there is none.
        kind: The store's name and remedy, for messages.

    Raises:
        InputError: If the store is damaged, is from a later release, or cannot be opened.
    """
    try:
        connection = _connect(path, write)
        connection = Database(connection, path, kind).call(_migrate, connection, path, migrations, write)
    except sqlite3.DatabaseError as error:
        remedy = "Is the disk full?" if is_write_failure(error) else "Check its permissions, and what else has it open."
        raise InputError(f"Cannot open {kind.name} {path}: {error}. {remedy}") from None
    return Database(connection, path, kind)


def _migrate(
    connection: sqlite3.Connection, path: Path, migrations: Sequence[Migration], write: bool
) -> sqlite3.Connection:
    """Return a connection to the store at the latest version. A reader of an older store gets a copy in memory."""
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    if version > len(migrations):
        connection.close()
        raise InputError(
            f"{path} has format {version}, and this release reads up to {len(migrations)}. Upgrade causal-sweeps."
        )
    if write:
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA synchronous = NORMAL")
    elif version < len(migrations):
        file_connection = connection
        connection = _open(":memory:")
        if version:
            file_connection.backup(connection)
        file_connection.close()
    for new_version, migration in enumerate(migrations[version:], version + 1):
        _apply_migration(connection, migration, new_version, write=write)
    return connection


def _apply_migration(connection: sqlite3.Connection, migration: Migration, new_version: int, write: bool) -> None:
    """Run a migration and record the new version, in one transaction."""
    if isinstance(migration, str):
        connection.executescript(f"BEGIN; {migration} PRAGMA user_version = {new_version}; COMMIT;")
        return
    with connection:
        connection.execute("BEGIN")
        must_erase = migration(connection)
        connection.execute(f"PRAGMA user_version = {new_version}")
    if must_erase and write:
        # Old values would otherwise stay in the file's free pages and in its log.
        connection.execute("VACUUM")
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def _connect(path: Path, write: bool) -> sqlite3.Connection:
    """Connect to the file. A reader can do so even if the file is missing, or its folder is read-only or full."""
    if write or (path.exists() and os.access(path.parent, os.W_OK) and not is_full(path.parent)):
        return _open(str(path))
    if not path.exists():
        return _open(":memory:")
    # SQLite cannot read a write-ahead log in a folder where it cannot write, unless told that nothing will change.
    mode = "mode=ro" if path.with_name(f"{path.name}-shm").exists() else "immutable=1"
    return _open(f"{path.as_uri()}?{mode}", is_uri=True)


def _open(name: str, is_uri: bool = False) -> sqlite3.Connection:
    return sqlite3.connect(name, timeout=_LOCK_TIMEOUT_SECONDS, check_same_thread=False, uri=is_uri)
