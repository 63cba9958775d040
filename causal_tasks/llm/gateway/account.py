"""What has been spent against an LLM's caps. A request is charged its worst case before it is sent."""

import time
from dataclasses import dataclass

from causal_tasks.llm.chat import Blocked
from causal_tasks.llm.gateway.cache import ReplyCache
from causal_tasks.llm.gateway.rate_limiter import WINDOW_SECONDS
from causal_tasks.llm.settings import Llm


@dataclass(frozen=True)
class Charge:
    row: int
    usd: float


class Account:
    """Kept beside the replies, so that one transaction stores a reply and settles its charge."""

    def __init__(self, cache: ReplyCache, name: str, llm: Llm) -> None:
        self._database, self._name, self._llm = cache.database, name, llm

    def spent(self) -> tuple[int, float]:
        """Requests and dollars, those still reserved included."""
        row = self._database.execute("SELECT requests, usd FROM accounts WHERE name = ?", (self._name,)).fetchone()
        return (row[0], max(row[1], 0.0)) if row else (0, 0.0)

    def recent(self) -> list[tuple[float, int]]:
        """The age in seconds, and the tokens, of each request that still counts towards the rate limits."""
        now = time.time()
        query = "SELECT sent, tokens FROM recent_requests WHERE account = ? AND sent > ? ORDER BY sent"
        rows = self._database.execute(query, (self._name, now - WINDOW_SECONDS))
        return [(max(now - sent, 0), tokens) for sent, tokens in rows]

    def obstacle(self, usd: float) -> str | None:
        """Why a request that may cost this much cannot be sent."""
        (requests, spent), llm = self.spent(), self._llm
        if llm.max_requests is not None and requests >= llm.max_requests:
            return f"{llm.model} has reached max_requests ({llm.max_requests:,}). Raise it, and run again."
        if llm.max_usd is not None and spent + usd > llm.max_usd:
            return f"One more request to {llm.model} could pass max_usd ({llm.max_usd:g}). Raise it, and run again."
        return None

    def reserve(self, tokens: int, usd: float) -> Charge:
        with self._database as database:
            # Taken before reading, or two processes could both reserve the last dollar.
            database.execute("BEGIN IMMEDIATE")
            if obstacle := self.obstacle(usd):
                raise Blocked(obstacle)
            self._add(1, usd)
            now = time.time()
            database.execute("DELETE FROM recent_requests WHERE sent < ?", (now - WINDOW_SECONDS,))
            added = database.execute("INSERT INTO recent_requests VALUES (NULL, ?, ?, ?)", (self._name, now, tokens))
        return Charge(added.lastrowid or 0, usd)

    def settle(self, charge: Charge, tokens: int, usd: float, was_sent: bool) -> None:
        """Replace the worst case by what was used, within the caller's transaction."""
        self._add(0 if was_sent else -1, usd - charge.usd)
        self._database.execute("UPDATE recent_requests SET tokens = ? WHERE id = ?", (tokens, charge.row))

    def _add(self, requests: int, usd: float) -> None:
        self._database.execute(
            "INSERT INTO accounts VALUES (?, ?, ?) "
            "ON CONFLICT DO UPDATE SET requests = requests + excluded.requests, usd = usd + excluded.usd",
            (self._name, requests, usd),
        )
