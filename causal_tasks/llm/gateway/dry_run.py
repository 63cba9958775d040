"""A chat that buys nothing: it replays the cache, and counts what is missing from it."""

import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass

from causal_tasks.llm.chat import Reply, Request
from causal_tasks.llm.gateway.cache import ReplyCache, described, key_of
from causal_tasks.llm.providers.allowance import Allowance
from causal_tasks.llm.providers.prices import price_of
from causal_tasks.llm.providers.tariff import Tariff
from causal_tasks.llm.settings import Llm

NOT_ASKED = "not asked"
# Questions leave about this many times the room that a usual answer takes.
_ROOM_PER_ANSWER = 6


@dataclass(frozen=True)
class Estimate:
    """Of the calls still to make. `most_usd` is what they would cost if each used all that is reserved for it."""

    cached: int
    calls: int
    prompt_tokens: int
    completion_tokens: int
    usd: float | None
    most_usd: float | None


class DryRunChat:
    """Work that ran on it without adding to `misses` gave its true result."""

    def __init__(self, cache: ReplyCache, llm: Llm) -> None:
        self._cache, self._llm = cache, llm
        self.misses = 0
        self._lock = threading.Lock()
        self._cached: set[str] = set()
        self._missing: dict[str, Request] = {}

    def __call__(self, requests: Sequence[Request]) -> list[Reply]:
        # A prior's repeats ask from several threads.
        with self._lock:
            return [self._reply(request) for request in requests]

    def _reply(self, request: Request) -> Reply:
        key = key_of(description := described(self._llm, request))
        if reply := self._cache.find(description):
            self._cached.add(key)
            return reply
        self.misses += 1
        self._missing[key] = request
        return Reply("", NOT_ASKED)

    def estimate(self) -> Estimate:
        requests = self._missing.values()
        if not requests:
            return Estimate(len(self._cached), 0, 0, 0, 0.0, 0.0)
        rooms = list(map(Allowance(self._llm).tokens, requests))
        prompt = sum(request.likely_prompt_tokens() for request in requests)
        completion = sum(min(room, request.room) for room, request in zip(rooms, requests, strict=True))
        likely = prompt, completion // _ROOM_PER_ANSWER
        price = price_of(self._llm)
        # Prices depend on the length of one request, so the mean request is priced.
        count = len(requests)
        most = sum(request.most_prompt_tokens() for request in requests), sum(rooms)
        dearest = Tariff(self._llm).bound_cost(*(math.ceil(tokens / count) for tokens in most))
        costs = (price.of(*likely), count * dearest) if price and dearest is not None else (None, None)
        return Estimate(len(self._cached), count, *likely, *costs)
