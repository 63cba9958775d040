"""Keeping Ollama from answering half a prompt. By default it drops the front of one that passes its context."""

from typing import Any

from causal_tasks.llm.chat import Request
from causal_tasks.llm.providers.faults import Fault
from causal_tasks.llm.settings import Llm

# The keys of `extra_body` that are fields of its request. All others are options.
_FIELDS = ("think", "keep_alive", "format", "system", "template", "raw", "truncate", "shift", "logprobs")
_SMALLEST_CONTEXT = 4096
# A prompt that was cut has the length of the context, or half of it, give or take a few tokens.
_SLACK_TOKENS = 8
# No tokeniser packs ordinary text more tightly than this.
_MOST_BYTES_PER_TOKEN = 6


class OllamaContext:
    """Chooses a context that holds each request, unless the user has set `num_ctx`."""

    def __init__(self, llm: Llm) -> None:
        self._llm = llm
        self._size = _SMALLEST_CONTEXT

    def build_extra_body(self, request: Request, reply_tokens: int) -> dict[str, Any]:
        """Return the extra body for that request, with the user's own settings in it."""
        # It only grows, and by doubling, since each change makes Ollama load the model again.
        while self._size < request.most_prompt_tokens() + reply_tokens:
            self._size *= 2
        given = self._llm.extra_body or {}
        # `options` in the extra body replaces those that LiteLLM builds, and Ollama ignores an option outside it.
        own = {"temperature": self._llm.temperature, "top_p": self._llm.top_p}
        options: dict[str, Any] = {"num_ctx": self._size, "num_predict": reply_tokens}
        options |= {name: value for name, value in own.items() if value is not None}
        options |= {name: value for name, value in given.items() if name not in (*_FIELDS, "options")}
        options |= given.get("options") or {}
        fields = {name: value for name, value in given.items() if name in _FIELDS}
        return {"truncate": False, "shift": False, **fields, "options": options}


def check_prompt_is_whole(request: Request, tokens_read: int, extra_body: dict[str, Any]) -> None:
    """Raise a `Fault` if a server's count shows that it cut the prompt, unless the user allowed that.

    Older versions of Ollama ignore `truncate`, and so does its OpenAI-compatible endpoint.
    """
    if extra_body.get("truncate") or tokens_read < 2 * _SLACK_TOKENS:
        return
    context = (extra_body.get("options") or {}).get("num_ctx")
    fills_context = isinstance(context, int) and tokens_read >= context - 1
    usual_sizes = [2**power for power in range(10, 21)]
    has_round_size = any(abs(tokens_read - size) <= _SLACK_TOKENS for size in usual_sizes)
    if fills_context or (has_round_size and request.count_bytes() > _MOST_BYTES_PER_TOKEN * tokens_read):
        raise Fault(
            "cut",
            f"it read only {tokens_read:,} tokens of a prompt of {request.count_bytes():,} bytes. "
            "Give it a longer context, which for Ollama is `num_ctx` in `extra_body`",
        )
