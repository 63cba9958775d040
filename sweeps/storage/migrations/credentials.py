"""The migration that takes credentials out of a ledger. Formats before 8 stored those in an LLM's `extra_body`."""

import json
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from causal_tasks.errors import InputError
from causal_tasks.io.yaml_files import parse_yaml
from causal_tasks.llm.credentials import MIN_SECRET_LENGTH, find_written_credentials
from sweeps.spec.recipes import PriorRecipe

_PLACEHOLDER = "os.environ/REMOVED_CREDENTIAL"
# The tables and columns that hold settings, and those that may repeat a value from them.
_SETTINGS = (("sweeps", "spec"), ("sweeps", "details"), ("recipes", "content"), ("trials", "task"))
_COPIES = (("trials", "labels"), ("trials", "outcome"), ("sweep_trials", "labels"), ("tuning_runs", "content"))


def remove_stored_credentials(database: sqlite3.Connection) -> bool:
    """Put a placeholder wherever one stands, and return whether there were any."""
    credentials: set[str] = set()
    for table, column in _SETTINGS:
        for (text,) in database.execute(f"SELECT DISTINCT {column} FROM {table} WHERE {column} LIKE '%extra_body%'"):
            with suppress(InputError):
                credentials.update(_find_in(parse_yaml(text, "") if column == "spec" else json.loads(text)))
    for credential in sorted(credentials, key=len, reverse=True):
        for written in {credential, json.dumps(credential)[1:-1]}:
            _keep_asked_keys(database, written)
            for table, column in (*_SETTINGS, *_COPIES):
                query = f"UPDATE {table} SET {column} = replace({column}, ?1, ?2) WHERE instr({column}, ?1)"
                database.execute(query, (written, _PLACEHOLDER))
    return bool(credentials)


def _find_in(document: Any) -> Iterator[str]:
    if isinstance(document, Mapping):
        found = find_written_credentials(document.get("extra_body"))
        yield from (value for _, value in found if len(value) >= MIN_SECRET_LENGTH)
        document = list(document.values())
    if isinstance(document, list):
        for part in document:
            yield from _find_in(part)


def _keep_asked_keys(database: sqlite3.Connection, credential: str) -> None:
    """An asked prior and its transcript are stored under a hash of the recipe as it was."""
    rows = database.execute("SELECT key, content FROM recipes WHERE instr(content, ?)", (credential,)).fetchall()
    for key, content in rows:
        asked_key = PriorRecipe.model_validate_json(content).asked_key
        database.execute(
            "UPDATE recipes SET content = json_set(content, '$.stored_asked_key', ?) WHERE key = ?", (asked_key, key)
        )
