"""This module keeps every reply ever received on disk, under a hash of its request."""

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
from causal_tasks.llm.providers.endpoints import was_left_out_of_key
from causal_tasks.llm.settings import Model

_SERVICE_TIERS = ("flex", "priority", "default", "auto")


def describe_request(model: Model, request: Request) -> dict[str, Any]:
    """Return all that determines a reply: the model's settings and the request's fields.

    Settings at their defaults are left out, and so are the fields that were added later, so that keys stay valid.
    """
    settings = model.to_model().model_dump(mode="json", exclude_defaults=True)
    fields = dict(vars(request))
    for name in ("attempt", "alternatives"):
        if not fields[name]:
            del fields[name]
    return settings | fields


def compute_request_key(description: dict[str, Any]) -> str:
    """Return the hash under which the reply to a described request is stored."""
    return hashlib.sha256(json.dumps(description, sort_keys=True).encode()).hexdigest()


def _list_equivalent_requests(description: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield a described request, and then the same request under each other service tier in its `extra_body`.

    A tier changes the price and the wait, but not the reply, so a reply that was bought in one tier serves them all.
    """
    yield description
    extra_body = description.get("extra_body") or {}
    other_settings = {name: value for name, value in extra_body.items() if name != "service_tier"}
    without_tier = {name: value for name, value in description.items() if name != "extra_body"}
    if "service_tier" in extra_body:
        yield without_tier | {"extra_body": other_settings} if other_settings else without_tier
    for tier in _SERVICE_TIERS:
        yield without_tier | {"extra_body": other_settings | {"service_tier": tier}}


def remove_request_credentials(description: dict[str, Any]) -> dict[str, Any]:
    """Return a stored request as it would be described today. Formats before 3 kept credentials in `extra_body`."""
    if not description.get("extra_body"):
        return description
    cleaned = {**description, "extra_body": remove_credentials(description["extra_body"])}
    if not cleaned["extra_body"]:
        del cleaned["extra_body"]
    return cleaned


def _remove_stored_credentials(database: sqlite3.Connection) -> bool:
    """Remove the credentials from stored requests, and return whether there were any.

    A reply keeps its key, which transcripts refer to, and is also found under the key of the cleaned request.
    """
    database.execute("CREATE TABLE other_keys (key TEXT PRIMARY KEY, stored_key TEXT NOT NULL)")
    has_changed = False
    for key, text in database.execute("SELECT key, request FROM replies WHERE request LIKE '%extra_body%'").fetchall():
        request = json.loads(text)
        cleaned = remove_request_credentials(request)
        if cleaned != request:
            database.execute("UPDATE replies SET request = ? WHERE key = ?", (json.dumps(cleaned), key))
            database.execute("INSERT OR IGNORE INTO other_keys VALUES (?, ?)", (compute_request_key(cleaned), key))
            has_changed = True
    return has_changed


def _split_accounts_by_spender(database: sqlite3.Connection) -> bool:
    """Make each account's total its first row of spending. Return False, since no secret was taken out.

    The spender is named by a hash of what the cache has bought and when, so that copies of one cache agree on it.
    """
    database.execute(
        "CREATE TABLE spending (account TEXT NOT NULL, spender TEXT NOT NULL, revision INTEGER NOT NULL, "
        "requests INTEGER NOT NULL, usd REAL NOT NULL, PRIMARY KEY (account, spender))"
    )
    history = hashlib.sha256()
    for query in ("SELECT * FROM accounts ORDER BY name", "SELECT * FROM recent_requests ORDER BY id"):
        history.update(json.dumps(database.execute(query).fetchall()).encode())
    database.execute("INSERT INTO spending SELECT name, ?, 1, requests, usd FROM accounts", (history.hexdigest(),))
    database.execute("DROP TABLE accounts")
    return False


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
    _split_accounts_by_spender,
)
CACHE_FILE = "llm_cache.db"
_STORE_KIND = StoreKind(
    "the LLM cache",
    "Restore it from a backup, or move it aside and `cache import` an export. "
    "Without it, replies are paid for again and caps start from zero.",
)
_STORED_REPLY_FIELDS = ("text", "finish_reason", "prompt_tokens", "completion_tokens", "usd")


class ReplyCache(AbstractContextManager["ReplyCache"]):
    """A `ReplyCache` opens the file `llm_cache.db` in a workspace. Several processes of one machine may write to it.

    Args:
        folder: The workspace's folder.
        write: Whether to open the cache for writing, and to create it if it is missing.

    Raises:
        InputError: If the folder cannot be written to.
    """

    def __init__(self, folder: Path, write: bool = False) -> None:
        self._is_writable = write
        try:
            if write:
                folder.mkdir(parents=True, exist_ok=True)
            # Without the lock, two processes that start together would both create the tables.
            with FileLock(folder / "llm_cache.lock") if write else nullcontext():
                self.database = open_database(folder / CACHE_FILE, MIGRATIONS, write, _STORE_KIND)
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
        if row is None:
            return None
        stored_key, reply_json = row
        return Reply(**self.database.parse_json(reply_json), key=stored_key, cached=True)

    def find(self, description: dict[str, Any]) -> Reply | None:
        """Return the reply to a described request, under today's key or an earlier release's, if there is one."""
        for equivalent in _list_equivalent_requests(description):
            if reply := self.get(compute_request_key(equivalent)):
                return reply
        return self._claim_reply_without_endpoint(description) if description.get("api_base") else None

    def _claim_reply_without_endpoint(self, description: dict[str, Any]) -> Reply | None:
        """Return a reply that format 1 stored without its endpoint, unless another endpoint has claimed it."""
        api_base = description["api_base"]
        key = compute_request_key({name: value for name, value in description.items() if name != "api_base"})
        row = self.database.execute("SELECT api_base FROM unnamed_endpoints WHERE key = ?", (key,)).fetchone()
        is_claimable = row is not None and row[0] in (None, api_base)
        if not is_claimable or not was_left_out_of_key(description["model"], api_base):
            return None
        if self._is_writable:
            with self.database:
                self.database.execute("UPDATE unnamed_endpoints SET api_base = ? WHERE key = ?", (api_base, key))
        return self.get(key)

    def add(self, description: dict[str, Any], reply: Reply) -> None:
        """Store a reply, within the caller's transaction, unless the request already has one."""
        fields = {name: getattr(reply, name) for name in _STORED_REPLY_FIELDS}
        if reply.reasoning:
            fields["reasoning"] = reply.reasoning
        row = (compute_request_key(description), json.dumps(description), json.dumps(fields))
        self.database.execute("INSERT OR IGNORE INTO replies VALUES (?, ?, ?)", row)

    def read_entries(self) -> Iterator[tuple[str, Any, Any]]:
        """Yield the key, the described request and the stored fields of each reply, in the order of the keys."""
        for key, request, reply in self.database.execute("SELECT * FROM replies ORDER BY key"):
            yield key, self.database.parse_json(request), self.database.parse_json(reply)
