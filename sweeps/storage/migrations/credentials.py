"""This module takes credentials out of a ledger. Formats before 8 stored those in an LLM's `extra_body`."""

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
# These tables and columns hold settings.
_SETTINGS_COLUMNS = (("sweeps", "spec"), ("sweeps", "details"), ("recipes", "content"), ("trials", "task"))
# These may repeat a value from the settings.
_COPY_COLUMNS = (("trials", "labels"), ("trials", "outcome"), ("sweep_trials", "labels"), ("tuning_runs", "content"))


def remove_stored_credentials(database: sqlite3.Connection) -> bool:
    """Put a placeholder wherever a credential stands, and return whether there were any."""
    credentials = _find_stored_credentials(database)
    # The longest goes first, since one credential may hold another.
    for credential in sorted(credentials, key=len, reverse=True):
        escaped_credential = json.dumps(credential)[1:-1]
        for text in {credential, escaped_credential}:
            _record_asked_keys(database, text)
            for table, column in (*_SETTINGS_COLUMNS, *_COPY_COLUMNS):
                query = f"UPDATE {table} SET {column} = replace({column}, ?1, ?2) WHERE instr({column}, ?1)"
                database.execute(query, (text, _PLACEHOLDER))
    return bool(credentials)


def _find_stored_credentials(database: sqlite3.Connection) -> set[str]:
    credentials: set[str] = set()
    for table, column in _SETTINGS_COLUMNS:
        for (text,) in database.execute(f"SELECT DISTINCT {column} FROM {table} WHERE {column} LIKE '%extra_body%'"):
            with suppress(InputError):
                document = parse_yaml(text, "") if column == "spec" else json.loads(text)
                credentials.update(_find_credentials(document))
    return credentials


def _find_credentials(document: Any) -> Iterator[str]:
    """Yield the credentials under each `extra_body`, at any depth of a document."""
    if isinstance(document, Mapping):
        for _, value in find_written_credentials(document.get("extra_body")):
            if len(value) >= MIN_SECRET_LENGTH:
                yield value
        document = list(document.values())
    if isinstance(document, list):
        for part in document:
            yield from _find_credentials(part)


def _record_asked_keys(database: sqlite3.Connection, credential: str) -> None:
    """Write its `asked_key` into each recipe that is about to lose a credential.

    An LLM's prior and its transcript are stored under a hash of the recipe as it was.
    """
    rows = database.execute("SELECT key, content FROM recipes WHERE instr(content, ?)", (credential,)).fetchall()
    for key, content in rows:
        asked_key = PriorRecipe.model_validate_json(content).asked_key
        database.execute(
            "UPDATE recipes SET content = json_set(content, '$.stored_asked_key', ?) WHERE key = ?", (asked_key, key)
        )
