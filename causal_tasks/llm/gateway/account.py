"""This module records what has been spent against an LLM's caps."""

import secrets
import time
from dataclasses import dataclass

from causal_tasks.llm.chat import Blocked
from causal_tasks.llm.gateway.cache import ReplyCache
from causal_tasks.llm.gateway.rate_limiter import WINDOW_SECONDS
from causal_tasks.llm.settings import Llm

_SPENDER_BYTES = 16


@dataclass(frozen=True)
class Charge:
    """A `Charge` holds the dollars reserved for one request, and the request's row in the table `recent_requests`."""

    row_id: int
    usd: float


class Account:
    """An `Account` counts requests and dollars. A request is charged its worst case before it is sent.

    The counts are kept in the cache's database, so that one transaction stores a reply and settles its charge.
    Each instance adds to a row of its own, which nothing else ever changes. So caches can be copied and merged in any
    order, and every request still counts exactly once.
    """

    def __init__(self, cache: ReplyCache, name: str, llm: Llm) -> None:
        self._database = cache.database
        self._name = name
        self._llm = llm
        self._spender = secrets.token_hex(_SPENDER_BYTES)

    def read_spending(self) -> tuple[int, float]:
        """Return the requests made and the dollars spent, including those that are only reserved so far."""
        query = "SELECT total(requests), total(usd) FROM spending WHERE account = ?"
        requests, usd = self._database.execute(query, (self._name,)).fetchone()
        return int(requests), max(usd, 0.0)

    def read_recent_requests(self) -> list[tuple[float, int]]:
        """Return the age in seconds, and the tokens, of each request that still counts towards the rate limits."""
        now = time.time()
        query = "SELECT sent, tokens FROM recent_requests WHERE account = ? AND sent > ? ORDER BY sent"
        rows = self._database.execute(query, (self._name, now - WINDOW_SECONDS))
        return [(max(now - sent, 0), tokens) for sent, tokens in rows]

    def describe_exceeded_cap(self, usd: float) -> str | None:
        """Return a message about the cap that forbids a request which may cost `usd`, or None if no cap does."""
        requests, spent_usd = self.read_spending()
        llm = self._llm
        if llm.max_requests is not None and requests >= llm.max_requests:
            return f"{llm.model} has reached max_requests ({llm.max_requests:,}). Raise it, and run again."
        if llm.max_usd is not None and spent_usd + usd > llm.max_usd:
            return f"One more request to {llm.model} could pass max_usd ({llm.max_usd:g}). Raise it, and run again."
        return None

    def reserve(self, tokens: int, usd: float) -> Charge:
        """Charge a request the most that it can use, or raise `Blocked` if that would exceed a cap."""
        with self._database as database:
            # The write lock is taken before reading, or two processes could both reserve the last dollar.
            database.execute("BEGIN IMMEDIATE")
            if message := self.describe_exceeded_cap(usd):
                raise Blocked(message)
            self._add(requests=1, usd=usd)
            now = time.time()
            database.execute("DELETE FROM recent_requests WHERE sent < ?", (now - WINDOW_SECONDS,))
            cursor = database.execute("INSERT INTO recent_requests VALUES (NULL, ?, ?, ?)", (self._name, now, tokens))
        return Charge(cursor.lastrowid or 0, usd)

    def settle(self, charge: Charge, tokens: int, usd: float, was_sent: bool) -> None:
        """Replace a request's worst case by what it used, within the caller's transaction."""
        self._add(requests=0 if was_sent else -1, usd=usd - charge.usd)
        self._database.execute("UPDATE recent_requests SET tokens = ? WHERE id = ?", (tokens, charge.row_id))

    def _add(self, requests: int, usd: float) -> None:
        self._database.execute(
            "INSERT INTO spending VALUES (?, ?, 1, ?, ?) ON CONFLICT DO UPDATE "
            "SET revision = revision + 1, requests = requests + excluded.requests, usd = usd + excluded.usd",
            (self._name, self._spender, requests, usd),
        )
