"""This module provides a chat that sends nothing: it replays the cache, and counts what is missing from it."""

import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass

from causal_tasks.llm.chat import NOT_ASKED, Reply, Request
from causal_tasks.llm.gateway.cache import ReplyCache, compute_request_key, describe_request
from causal_tasks.llm.providers.costs import CostModel
from causal_tasks.llm.providers.prices import find_price
from causal_tasks.llm.providers.reply_limits import ReplyLimits
from causal_tasks.llm.settings import Llm

# Questions leave about this many times the room that a usual answer takes.
_ROOM_PER_ANSWER = 6


@dataclass(frozen=True)
class Estimate:
    """An `Estimate` forecasts the calls to an LLM that are still to be made.

    Attributes:
        cached: The number of distinct requests that the cache answers.
        calls: The number of distinct requests that it does not answer.
        prompt_tokens: The likely number of tokens in the prompts of those calls.
        completion_tokens: The likely number of tokens in their replies.
        usd: Their likely cost, or None if the price is not known.
        worst_case_usd: Their cost if each used all that is reserved for it, or None if the price is not known.
    """

    cached: int
    calls: int
    prompt_tokens: int
    completion_tokens: int
    usd: float | None
    worst_case_usd: float | None


class DryRunChat:
    """A `DryRunChat` answers from the cache, and gives an empty reply marked `NOT_ASKED` where the cache has none.

    Work that ran on this chat without adding to `misses` gave its true result.
    """

    def __init__(self, cache: ReplyCache, llm: Llm) -> None:
        self._cache = cache
        self._llm = llm
        self.misses = 0
        self._lock = threading.Lock()
        self._cached_keys: set[str] = set()
        self._missing_requests: dict[str, Request] = {}

    def __call__(self, requests: Sequence[Request]) -> list[Reply]:
        """Return the cached reply to each request, or an empty one that counts as a miss."""
        # A prior's repeats ask from several threads.
        with self._lock:
            return [self._look_up(request) for request in requests]

    def _look_up(self, request: Request) -> Reply:
        description = describe_request(self._llm, request)
        key = compute_request_key(description)
        if reply := self._cache.find(description):
            self._cached_keys.add(key)
            return reply
        self.misses += 1
        self._missing_requests[key] = request
        return Reply("", NOT_ASKED)

    def estimate(self) -> Estimate:
        """Forecast the tokens and the cost of the requests that the cache has lacked so far."""
        cached = len(self._cached_keys)
        requests = list(self._missing_requests.values())
        if not requests:
            return Estimate(cached, calls=0, prompt_tokens=0, completion_tokens=0, usd=0.0, worst_case_usd=0.0)
        calls = len(requests)
        limits = ReplyLimits(self._llm)
        token_limits = [limits.compute_token_limit(request) for request in requests]
        prompt_tokens = sum(request.estimate_prompt_tokens() for request in requests)
        total_room = sum(min(limit, request.room) for limit, request in zip(token_limits, requests, strict=True))
        completion_tokens = total_room // _ROOM_PER_ANSWER

        # Prices depend on the length of one request, so the mean request is priced.
        mean_prompt_bound = math.ceil(sum(request.bound_prompt_tokens() for request in requests) / calls)
        mean_token_limit = math.ceil(sum(token_limits) / calls)
        max_usd_per_call = CostModel(self._llm).bound_cost(mean_prompt_bound, mean_token_limit)
        price = find_price(self._llm)
        if price is None or max_usd_per_call is None:
            return Estimate(cached, calls, prompt_tokens, completion_tokens, usd=None, worst_case_usd=None)
        usd = price.compute_cost(prompt_tokens, completion_tokens)
        return Estimate(
            cached, calls, prompt_tokens, completion_tokens, usd=usd, worst_case_usd=calls * max_usd_per_call
        )
