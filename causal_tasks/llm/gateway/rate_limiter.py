"""This module decides when the next request may go, so that no minute holds more requests or tokens than allowed."""

import math
from collections import deque
from dataclasses import dataclass

# The window is a little over a minute, since a provider counts requests as they arrive and their delay varies.
WINDOW_SECONDS = 61.2
# A request that went late lets the next go this much early, so that small delays do not add up.
_CATCH_UP_SECONDS = 0.3


@dataclass
class SentRequest:
    """A `SentRequest` is an entry in the sliding window. Until it is settled, `tokens` is the most that it can use."""

    time: float
    tokens: int
    has_expired: bool = False


class RateLimiter:
    """A `RateLimiter` spaces requests evenly, and counts their tokens over a sliding minute.

    The spacing is even because providers also limit each second. All times are seconds on the caller's clock.
    """

    def __init__(self, requests_per_minute: int | None, tokens_per_minute: int | None) -> None:
        self._spacing = WINDOW_SECONDS / requests_per_minute if requests_per_minute else 0.0
        self._max_tokens = tokens_per_minute or math.inf
        self._window: deque[SentRequest] = deque()
        self._window_tokens = 0
        self._next_time = -math.inf

    def compute_delay(self, now: float, tokens: int) -> float:
        """Return the seconds until it is worth asking again, or 0 if a request of that size may go now."""
        while self._window and self._window[0].time + WINDOW_SECONDS <= now:
            expired = self._window.popleft()
            expired.has_expired = True
            self._window_tokens -= expired.tokens
        token_delay = 0.0
        if self._window and self._window_tokens + tokens > self._max_tokens:
            token_delay = self._window[0].time + WINDOW_SECONDS - now
        return max(self._next_time - now, token_delay)

    def record(self, now: float, tokens: int) -> SentRequest:
        """Count a request that goes now and uses at most so many tokens."""
        self._next_time = max(self._next_time, now - _CATCH_UP_SECONDS) + self._spacing
        sent = SentRequest(now, tokens)
        self._window.append(sent)
        self._window_tokens += tokens
        return sent

    def settle(self, sent: SentRequest, tokens: int) -> None:
        """Replace the tokens that were counted for a request by those that it used."""
        if not sent.has_expired:
            self._window_tokens += tokens - sent.tokens
        sent.tokens = tokens

    def pause_until(self, time: float) -> None:
        """Let no request go before that time."""
        self._next_time = max(self._next_time, time)
