"""Every reply ever received, on disk."""

import hashlib
import json
import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from filelock import FileLock

from causal_tasks.errors import InputError
from causal_tasks.io.database import Migration, StoreKind, open_database
from causal_tasks.llm.chat import Reply, Request
from causal_tasks.llm.credentials import remove_credentials
from causal_tasks.llm.providers.endpoints import was_unnamed
from causal_tasks.llm.settings import Model


def remove_credentials_from(description: dict[str, Any]) -> dict[str, Any]:
    """Return a stored request as it would be described today. Formats before 3 kept credentials in `extra_body`."""
    if not description.get("extra_body"):
        return description
    cleaned = {**description, "extra_body": remove_credentials(description["extra_body"])}
    if not cleaned["extra_body"]:
        del cleaned["extra_body"]
    return cleaned


def _remove_stored_credentials(database: sqlite3.Connection) -> bool:
    """A reply keeps its key, which transcripts refer to, and is also found under that of the cleaned request."""
    database.execute("CREATE TABLE other_keys (key TEXT PRIMARY KEY, stored_key TEXT NOT NULL)")
    changes = 0
    for key, text in database.execute("SELECT key, request FROM replies WHERE request LIKE '%extra_body%'").fetchall():
        request = json.loads(text)
        cleaned = remove_credentials_from(request)
        if cleaned != request:
            database.execute("UPDATE replies SET request = ? WHERE key = ?", (json.dumps(cleaned), key))
            database.execute("INSERT OR IGNORE INTO other_keys VALUES (?, ?)", (key_of(cleaned), key))
            changes += 1
    return changes > 0


# A released step never changes; add another.
MIGRATIONS: tuple[Migration, ...] = (
    """
    CREATE TABLE replies (key TEXT PRIMARY KEY, request TEXT NOT NULL, reply TEXT NOT NULL);
    CREATE TABLE accounts (name TEXT PRIMARY KEY, requests INTEGER NOT NULL, usd REAL NOT NULL);
    CREATE TABLE recent_requests (
        id INTEGER PRIMARY KEY AUTOINCREMENT, account TEXT NOT NULL, sent REAL NOT NULL, tokens INTEGER NOT NULL
    );
    CREATE INDEX by_time ON recent_requests (sent);
    """,
    # Format 1 left some endpoints out of the key. Each such reply goes to the first endpoint that asks for it.
    """
    CREATE TABLE unnamed_endpoints (key TEXT PRIMARY KEY, api_base TEXT);
    INSERT INTO unnamed_endpoints SELECT key, NULL FROM replies WHERE json_extract(request, '$.api_base') IS NULL;
    """,
    _remove_stored_credentials,
)
CACHE_FILE = "llm_cache.db"
_KIND = StoreKind(
    "the LLM cache",
    "Restore it from a backup, or move it aside and `cache import` an export. "
    "Without it, replies are paid for again and caps start from zero.",
)
REPLY_FIELDS = ("text", "finish_reason", "prompt_tokens", "completion_tokens", "usd")


def described(model: Model, request: Request) -> dict[str, Any]:
    """All that determines a reply. Defaults stay out, so that a setting added later leaves stored keys valid."""
    asked = {name: value for name, value in vars(request).items() if name != "attempt" or value}
    return model.identity().model_dump(mode="json", exclude_defaults=True) | asked


def key_of(description: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(description, sort_keys=True).encode()).hexdigest()


class ReplyCache(AbstractContextManager["ReplyCache"]):
    """The file `llm_cache.db` in a workspace's folder. Several processes of one machine may write to it."""

    def __init__(self, folder: Path, write: bool = False) -> None:
        self._writes = write
        try:
            if write:
                folder.mkdir(parents=True, exist_ok=True)
            # Two pools that start together would both create the tables.
            with FileLock(folder / "llm_cache.lock") if write else nullcontext():
                self.database = open_database(folder / CACHE_FILE, MIGRATIONS, write, _KIND)
        except OSError as error:
            raise InputError(f"Cannot write to the workspace {folder}: {error.strerror}.") from None

    def __exit__(self, *_: object) -> None:
        self.database.close()

    def get(self, key: str) -> Reply | None:
        """Return the reply that has that key, if there is one."""
        row = self.database.execute("SELECT key, reply FROM replies WHERE key = ?", (key,)).fetchone()
        if row is None:
            query = "SELECT stored_key, reply FROM other_keys JOIN replies ON stored_key = replies.key"
            row = self.database.execute(f"{query} WHERE other_keys.key = ?", (key,)).fetchone()
        return row and Reply(**self.database.parse_json(row[1]), key=row[0], cached=True)

    def find(self, description: dict[str, Any]) -> Reply | None:
        """The reply to that request, under today's key or an earlier release's."""
        if (reply := self.get(key_of(description))) or not (api_base := description.get("api_base")):
            return reply
        key = key_of({name: value for name, value in description.items() if name != "api_base"})
        row = self.database.execute("SELECT api_base FROM unnamed_endpoints WHERE key = ?", (key,)).fetchone()
        if row not in ((None,), (api_base,)) or not was_unnamed(description["model"], api_base):
            return None
        if self._writes:
            with self.database:
                self.database.execute("UPDATE unnamed_endpoints SET api_base = ? WHERE key = ?", (api_base, key))
        return self.get(key)

    def add(self, description: dict[str, Any], reply: Reply) -> bool:
        """Store a reply, within the caller's transaction, unless the request has one. Say whether it was new."""
        row = key_of(description), json.dumps(description), json.dumps(stored_form(reply))
        return bool(self.database.execute("INSERT OR IGNORE INTO replies VALUES (?, ?, ?)", row).rowcount)

    def entries(self) -> Iterator[tuple[str, Any, Any]]:
        for key, request, reply in self.database.execute("SELECT * FROM replies ORDER BY key"):
            yield key, self.database.parse_json(request), self.database.parse_json(reply)


def stored_form(reply: Reply) -> dict[str, Any]:
    return {name: getattr(reply, name) for name in REPLY_FIELDS} | (
        {"reasoning": reply.reasoning} if reply.reasoning else {}
    )
