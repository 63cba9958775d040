"""This module decides how many tokens and seconds a reply may take.

A model's reasoning counts against both limits, and no list knows every model that reasons.
"""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from causal_tasks.llm.chat import Request
from causal_tasks.llm.providers.library import find_model_entry
from causal_tasks.llm.settings import Llm

_DEFAULT_REASONING_TOKENS = 8192
_MAX_REASONING_TOKENS = 32_768
_REASONING_GROWTH_FACTOR = 4
# These are above the thinking budgets that LiteLLM gives Claude for each effort, which the limit must exceed.
_REASONING_TOKENS_BY_EFFORT = {"none": 0, "high": 16_384, "xhigh": _MAX_REASONING_TOKENS, "max": _MAX_REASONING_TOKENS}

# Providers give these names to the settings in `extra_body` that bear on a reply's length.
_REASONING_BUDGET_SETTINGS = ("budget_tokens", "thinkingBudget", "thinking_budget")
_TOKEN_LIMIT_SETTINGS = (
    "max_tokens",
    "max_completion_tokens",
    "max_output_tokens",
    "maxOutputTokens",
    "maxTokens",
    "num_predict",
)
_CHOICE_COUNT_SETTINGS = ("n", "candidateCount")

_BASE_TIMEOUT_SECONDS = 120
# A request in the flex tier may queue for minutes, and one that is given up may still be billed.
_FLEX_TIMEOUT_SECONDS = 900
_SLOW_TOKENS_PER_SECOND = 20


class ReplyLimits:
    """`ReplyLimits` start from an LLM's settings and LiteLLM's list of models, and learn from the replies.

    A limit that the user has set is never changed.
    """

    def __init__(self, llm: Llm) -> None:
        entry = find_model_entry(llm.listed_name)
        reasoning_tokens = 0
        if llm.reasoning_effort or entry.get("supports_reasoning"):
            reasoning_tokens = _REASONING_TOKENS_BY_EFFORT.get(llm.reasoning_effort or "", _DEFAULT_REASONING_TOKENS)
        self._llm = llm
        self._user_limit = max(_find_counts(llm.extra_body, _TOKEN_LIMIT_SETTINGS), default=llm.max_tokens)
        self._model_limit: float = entry.get("max_output_tokens") or math.inf
        self._reasoning_tokens = max([reasoning_tokens, *_find_counts(llm.extra_body, _REASONING_BUDGET_SETTINGS)])
        self._choice_count = max(_find_counts(llm.extra_body, _CHOICE_COUNT_SETTINGS), default=1)
        self._overrun_tokens = 0

    def compute_token_limit(self, request: Request) -> int:
        """Return the limit on the reply's tokens to send with a request."""
        if self._user_limit:
            return self._user_limit
        left_in_minute = (self._llm.tokens_per_minute or math.inf) - request.bound_prompt_tokens()
        wanted = request.room + self._reasoning_tokens
        return int(min(wanted, self._model_limit, max(left_in_minute, request.room)))

    def bound_billed_tokens(self, token_limit: int) -> int:
        """Return the most completion tokens that a request with this limit can be billed for."""
        return token_limit * self._choice_count + self._overrun_tokens

    def compute_timeout(self, request: Request, token_limit: int) -> float:
        """Return the seconds to wait for a reply, which allow a slow model to use all of its room for reasoning."""
        if self._llm.timeout_seconds:
            return self._llm.timeout_seconds
        reasoning_tokens = max(token_limit - request.room, 0)
        base_seconds = _FLEX_TIMEOUT_SECONDS if self._llm.requested_tier == "flex" else _BASE_TIMEOUT_SECONDS
        return base_seconds + reasoning_tokens / _SLOW_TOKENS_PER_SECOND

    def record_billed_tokens(self, token_limit: int, billed_tokens: int) -> None:
        """Allow for twice any overrun from now on, since some providers bill reasoning on top of the limit."""
        overrun = billed_tokens - token_limit * self._choice_count
        self._overrun_tokens = max(self._overrun_tokens, 2 * overrun)

    def try_raising(self, request: Request, token_limit: int) -> bool:
        """Give more room to a model that `token_limit` cut off while it reasoned.

        Returns:
            Whether another try would have a higher limit.
        """
        if self.compute_token_limit(request) <= token_limit:
            raised = _REASONING_GROWTH_FACTOR * self._reasoning_tokens or _DEFAULT_REASONING_TOKENS
            self._reasoning_tokens = max(self._reasoning_tokens, min(raised, _MAX_REASONING_TOKENS))
        return self.compute_token_limit(request) > token_limit

    def try_lowering(self, request: Request, token_limit: int) -> bool:
        """Halve a limit that a server has refused as too high, but leave room for the answer.

        Returns:
            Whether another try would have a lower limit.
        """
        if token_limit > request.room:
            self._model_limit = min(self._model_limit, max(token_limit // 2, request.room))
        return self.compute_token_limit(request) < token_limit


def _find_counts(settings: Mapping[str, Any] | None, names: tuple[str, ...]) -> Iterator[int]:
    """Yield the positive integers that the settings hold under those names, at any depth."""
    for name, value in (settings or {}).items():
        if isinstance(value, Mapping):
            yield from _find_counts(value, names)
        elif name in names and isinstance(value, int) and value > 0:
            yield value
