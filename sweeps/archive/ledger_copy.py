"""This module copies one sweep's rows out of a ledger, and builds a new ledger from such rows.

Rows travel as JSON lines. A database file could carry the leftovers of other sweeps, or a stranger's triggers.
"""

import json
import re
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from causal_tasks.errors import InputError
from causal_tasks.io.database import Database, StoreKind, open_database
from sweeps.archive.container import UnpackedArchive, describe_damage
from sweeps.storage.ledger_rows import RowReader
from sweeps.storage.ledger_schema import MIGRATIONS
from sweeps.storage.workspace import Workspace
from sweeps.tasks.trial import Trial, collect_prior_keys

LEDGER_FORMAT = len(MIGRATIONS)
_FOLDER = "ledger"
_STORE_KIND = StoreKind("the ledger", "Restore it from a backup.")
# Each table maps to its columns that hold JSON. In an archive, these hold the parsed value.
_JSON_COLUMNS = {
    "sweeps": ("details",),
    "recipes": ("content",),
    "trials": ("task", "labels", "outcome"),
    "sweep_trials": ("labels",),
    "steps": ("metrics",),
    "asked_priors": ("prior", "metrics"),
    "tuning_runs": ("content",),
}
# Keys and hashes become the names of files.
_KEY = re.compile(r"[\w-]+")

Row = dict[str, Any]
# The keys are the names of the ledger's tables.
LedgerRows = dict[str, list[Row]]


def read_sweep_rows(workspace: Workspace, names: Sequence[str]) -> tuple[LedgerRows, list[Trial]]:
    """Return the rows that belong to some sweeps, as they are at one moment, and their distinct trials."""
    in_names = f"IN ({', '.join('?' * len(names))})"
    own_keys = f"SELECT trial FROM sweep_trials WHERE sweep {in_names}"
    conditions = {
        "sweeps": f"name {in_names} ORDER BY planned",
        "sweep_trials": f"sweep {in_names} ORDER BY sweep, position",
        "trials": f"key IN ({own_keys}) ORDER BY rowid",
        "steps": f"trial IN ({own_keys}) ORDER BY trial, step",
        "tuning_runs": f"sweep {in_names} ORDER BY rowid",
    }
    with closing(open_database(workspace.ledger_path, MIGRATIONS, False, _STORE_KIND)) as database, database:
        database.execute("BEGIN")
        rows = {table: _select(database, table, condition, names) for table, condition in conditions.items()}
        # A trial's own row has the labels of whichever sweep planned it last.
        labels = {row["trial"]: row["labels"] for row in reversed(rows["sweep_trials"])}
        for row in rows["trials"]:
            row["labels"] = labels[row["key"]]
        recipe_keys = {row["task"].get(name) for row in rows["trials"] for name in ("data", "prior", "expert")}
        rows["recipes"] = _select_by_key(database, "recipes", recipe_keys - {None})
        trials = _parse_trials(rows)
        prior_keys = collect_prior_keys(trials)
        rows["asked_priors"] = _select_by_key(database, "asked_priors", prior_keys)
    return rows, trials


def format_rows(rows: LedgerRows) -> dict[str, bytes]:
    """Return the content of the archive's file for each table, by the file's name."""
    return {
        f"{_FOLDER}/{table}.jsonl": "".join(f"{json.dumps(row)}\n" for row in table_rows).encode()
        for table, table_rows in rows.items()
    }


def restore_ledger(archive: UnpackedArchive) -> Workspace:
    """Return a new workspace whose ledger has an archive's rows, and which has the archive's trials' files and tables.

    Raises:
        InputError: If the rows are damaged, or are from a later release.
    """
    ledger_format = archive.manifest.ledger_format
    if ledger_format > LEDGER_FORMAT:
        raise InputError(f"{archive.path} comes from a later release. Upgrade causal-sweeps.")
    workspace = Workspace(archive.folder.with_name("archived"))
    workspace.folder.mkdir()
    for name in ("trials", "tables"):
        if (archive.folder / name).is_dir():
            (archive.folder / name).rename(workspace.folder / name)
    # The ledger is built in the format of the rows, and is then migrated like any other.
    database = open_database(workspace.ledger_path, MIGRATIONS[:ledger_format], True, _STORE_KIND)
    with closing(database), report_damage(archive.path), database:
        for table in _JSON_COLUMNS:
            _insert_rows(database, table, archive.folder / _FOLDER / f"{table}.jsonl")
        if not database.execute("SELECT 1 FROM sweeps WHERE name = ?", (archive.manifest.name,)).fetchone():
            raise ValueError("it lacks its sweep")
    return workspace


@contextmanager
def report_damage(path: Path) -> Iterator[None]:
    """Turn the errors that malformed rows cause in the block into an `InputError` about the archive."""
    try:
        yield
    except InputError:
        raise
    except FileNotFoundError as error:
        raise describe_damage(path, f"it lacks {Path(error.filename).name}") from None
    except (ValueError, TypeError, LookupError, AttributeError, StopIteration, RecursionError) as error:
        raise describe_damage(path, f"a row cannot be read: {error}") from None
    except (sqlite3.IntegrityError, sqlite3.ProgrammingError, OverflowError) as error:
        raise describe_damage(path, f"a row cannot be stored: {error}") from None


def _select(database: Database, table: str, condition: str, values: Sequence[str]) -> list[Row]:
    columns = _list_columns(database, table)
    rows = []
    for cells in database.execute(f"SELECT * FROM {table} WHERE {condition}", values):
        row = dict(zip(columns, cells, strict=True))
        for column in _JSON_COLUMNS[table]:
            if row[column] is not None:
                row[column] = database.parse_json(row[column])
        rows.append(row)
    return rows


def _select_by_key(database: Database, table: str, keys: set[str]) -> list[Row]:
    return _select(database, table, "key IN (SELECT value FROM json_each(?)) ORDER BY key", [json.dumps(list(keys))])


def _list_columns(database: Database, table: str) -> list[str]:
    return [name for _, name, *_ in database.execute(f"PRAGMA table_info({table})")]


def _parse_trials(rows: LedgerRows) -> list[Trial]:
    recipes = {row["key"]: row["content"] for row in rows["recipes"]}
    reader = RowReader(lambda key: json.dumps(recipes[key]), json.loads)
    return [
        reader.parse_trial(row["key"], json.dumps(row["labels"]), row["kind"], json.dumps(row["task"]))
        for row in rows["trials"]
    ]


def _insert_rows(database: Database, table: str, path: Path) -> None:
    """Insert a file's rows. The names of the columns come from the ledger's own schema, and never from the file."""
    columns = _list_columns(database, table)
    query = f"INSERT INTO {table} VALUES ({', '.join('?' * len(columns))})"
    with path.open(encoding="utf-8") as file:
        rows = (json.loads(line) for line in file if line.strip())
        database.executemany(query, (_list_cells(table, columns, row) for row in rows))


def _list_cells(table: str, columns: Sequence[str], row: Mapping[str, Any]) -> list[Any]:
    table_hash = row["content"].get("table") if table == "recipes" else None
    for key in (row.get("key"), table_hash):
        if key is not None and not _KEY.fullmatch(key):
            raise ValueError(f"{key!r} is not a key")
    is_json = _JSON_COLUMNS[table].__contains__
    return [json.dumps(row[name]) if is_json(name) and row[name] is not None else row[name] for name in columns]
