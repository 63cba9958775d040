"""When the next request may go, so that no minute holds more requests or tokens than allowed."""

import math
from collections import deque
from dataclasses import dataclass

# A provider counts requests as they arrive, and the delay in getting there varies.
WINDOW_SECONDS = 61.2
# A request that went late lets the next go this much early, so that small delays do not add up.
_CATCH_UP_SECONDS = 0.3


@dataclass
class Sent:
    """Its `tokens` are the most it can use, until it is settled."""

    time: float
    tokens: int
    has_expired: bool = False


class Limiter:
    """Requests are evenly spaced, since providers also limit each second; tokens count over a sliding minute."""

    def __init__(self, requests_per_minute: int | None, tokens_per_minute: int | None) -> None:
        self._spacing = WINDOW_SECONDS / requests_per_minute if requests_per_minute else 0.0
        self._allowance = tokens_per_minute or math.inf
        self._window: deque[Sent] = deque()
        self._tokens = 0
        self._next = -math.inf

    def delay(self, now: float, tokens: int) -> float:
        """Seconds until it is worth asking again; 0 if a request of that size may go now."""
        while self._window and self._window[0].time + WINDOW_SECONDS <= now:
            expired = self._window.popleft()
            expired.has_expired = True
            self._tokens -= expired.tokens
        is_full = self._window and self._tokens + tokens > self._allowance
        return max(self._next - now, self._window[0].time + WINDOW_SECONDS - now if is_full else 0)

    def take(self, now: float, tokens: int) -> Sent:
        self._next = max(self._next, now - _CATCH_UP_SECONDS) + self._spacing
        self._window.append(Sent(now, tokens))
        self._tokens += tokens
        return self._window[-1]

    def settle(self, sent: Sent, tokens: int) -> None:
        if not sent.has_expired:
            self._tokens += tokens - sent.tokens
        sent.tokens = tokens

    def pause_until(self, time: float) -> None:
        self._next = max(self._next, time)
