"""This module keeps Ollama from answering half a prompt.

By default, Ollama drops the front of a prompt that is longer than its context.
"""

from typing import Any

from causal_tasks.llm.chat import Request
from causal_tasks.llm.providers.faults import Fault
from causal_tasks.llm.settings import Llm

# These keys of `extra_body` are fields of Ollama's request. All others belong in its `options`.
_REQUEST_FIELDS = ("think", "keep_alive", "format", "system", "template", "raw", "truncate", "shift", "logprobs")
_MIN_CONTEXT_TOKENS = 4096
_USUAL_CONTEXT_SIZES = tuple(2**power for power in range(10, 21))
# A prompt that was cut has the length of the context, or half of it, give or take a few tokens.
_SLACK_TOKENS = 8
# No tokeniser packs ordinary text more tightly than this.
_MAX_BYTES_PER_TOKEN = 6


class OllamaContext:
    """An `OllamaContext` chooses a context size that holds each request, unless the user has set `num_ctx`."""

    def __init__(self, llm: Llm) -> None:
        self._llm = llm
        self._size = _MIN_CONTEXT_TOKENS

    def build_extra_body(self, request: Request, token_limit: int) -> dict[str, Any]:
        """Return the extra body for a request and its limit on the reply, with the user's own settings in it."""
        # The context only grows, and by doubling, since each change makes Ollama load the model again.
        while self._size < request.bound_prompt_tokens() + token_limit:
            self._size *= 2

        # `options` in the extra body replaces those that LiteLLM builds, and Ollama ignores an option outside it.
        options: dict[str, Any] = {"num_ctx": self._size, "num_predict": token_limit}
        if self._llm.temperature is not None:
            options["temperature"] = self._llm.temperature
        if self._llm.top_p is not None:
            options["top_p"] = self._llm.top_p

        user_settings = self._llm.extra_body or {}
        body: dict[str, Any] = {"truncate": False, "shift": False}
        for name, value in user_settings.items():
            if name in _REQUEST_FIELDS:
                body[name] = value
            elif name != "options":
                options[name] = value
        options.update(user_settings.get("options") or {})
        body["options"] = options
        return body


def check_prompt_is_whole(request: Request, tokens_read: int, extra_body: dict[str, Any]) -> None:
    """Raise a `Fault` if a server's count shows that it cut the prompt, unless the user allowed that.

    Older versions of Ollama ignore `truncate`, and so does its OpenAI-compatible endpoint.
    """
    if extra_body.get("truncate") or tokens_read < 2 * _SLACK_TOKENS:
        return
    context_size = (extra_body.get("options") or {}).get("num_ctx")
    fills_context = isinstance(context_size, int) and tokens_read >= context_size - 1
    has_usual_size = any(abs(tokens_read - size) <= _SLACK_TOKENS for size in _USUAL_CONTEXT_SIZES)
    has_too_few_tokens = request.count_bytes() > _MAX_BYTES_PER_TOKEN * tokens_read
    if fills_context or (has_usual_size and has_too_few_tokens):
        raise Fault(
            "truncated",
            f"it read only {tokens_read:,} tokens of a prompt of {request.count_bytes():,} bytes. "
            "Give it a longer context, which for Ollama is `num_ctx` in `extra_body`",
        )
