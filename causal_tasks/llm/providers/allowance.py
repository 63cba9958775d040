"""How many tokens and seconds a reply may take. Thinking counts, and no list knows every model that thinks."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from causal_tasks.llm.chat import Request
from causal_tasks.llm.providers.library import listed
from causal_tasks.llm.settings import Llm

_ROOM_TO_THINK, _MOST_ROOM_TO_THINK = 8192, 32_768
# Above the thinking budgets that LiteLLM gives Claude for them, which the limit must exceed.
_ROOM_BY_EFFORT = {"none": 0, "high": 16_384, "xhigh": _MOST_ROOM_TO_THINK, "max": _MOST_ROOM_TO_THINK}
_BUDGETS = ("budget_tokens", "thinkingBudget", "thinking_budget")
_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens", "maxTokens", "num_predict")
_SECONDS, _SLOW_TOKENS_A_SECOND = 120, 20


class Allowance:
    """It starts from the settings and LiteLLM's list, and learns from the replies. A limit that the user set stays."""

    def __init__(self, llm: Llm) -> None:
        facts, effort = listed(llm.listed_as), llm.reasoning_effort
        self._llm, self._fixed = llm, max(_numbers(llm.extra_body, _LIMITS), default=llm.max_tokens)
        usual = _ROOM_BY_EFFORT.get(effort or "", _ROOM_TO_THINK) if effort or facts.get("supports_reasoning") else 0
        self._thinking = max([usual, *_numbers(llm.extra_body, _BUDGETS)])
        self._limit: float = facts.get("max_output_tokens") or math.inf
        self._replies, self._overrun = max(_numbers(llm.extra_body, ("n", "candidateCount")), default=1), 0

    def tokens(self, request: Request) -> int:
        """The limit to send."""
        spare = (self._llm.tokens_per_minute or math.inf) - request.most_prompt_tokens()
        return self._fixed or int(min(request.room + self._thinking, self._limit, max(spare, request.room)))

    def most_billed(self, tokens: int) -> int:
        """Under that limit."""
        return tokens * self._replies + self._overrun

    def seconds(self, request: Request, tokens: int) -> float:
        return self._llm.timeout_seconds or _SECONDS + max(tokens - request.room, 0) / _SLOW_TOKENS_A_SECOND

    def note_billed(self, tokens: int, billed: int) -> None:
        """Some providers bill thinking on top of the limit."""
        if billed > tokens * self._replies:
            self._overrun = max(self._overrun, 2 * (billed - tokens * self._replies))

    def raise_above(self, request: Request, tokens: int) -> bool:
        """After a model was cut off while it thought. Says whether another try would have more room."""
        if self.tokens(request) <= tokens:
            self._thinking = max(self._thinking, min(4 * self._thinking or _ROOM_TO_THINK, _MOST_ROOM_TO_THINK))
        return self.tokens(request) > tokens

    def lower_below(self, request: Request, tokens: int) -> bool:
        """After a server refused that limit as too high. Says whether another try would have a lower one."""
        if tokens > request.room:
            self._limit = min(self._limit, max(tokens // 2, request.room))
        return self.tokens(request) < tokens


def _numbers(settings: Mapping[str, Any] | None, names: tuple[str, ...]) -> Iterator[int]:
    """The positive ones under those names, at any depth."""
    for name, value in (settings or {}).items():
        if isinstance(value, Mapping):
            yield from _numbers(value, names)
        elif name in names and isinstance(value, int) and value > 0:
            yield value
