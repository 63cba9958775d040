"""An LLM's settings as LiteLLM's arguments, so that each reaches the provider."""

from typing import Any

from causal_tasks.llm.settings import Llm

# They serve models under any name, so LiteLLM cannot know which of them reason.
_ANY_NAME = ("azure", "azure_ai", "openai", "hosted_vllm", "lm_studio", "litellm_proxy", "openai_like")
_OLLAMA_FIELDS = ("think", "keep_alive", "format", "system", "template", "raw", "truncate", "shift", "logprobs")


def arguments_of(llm: Llm, provider: str) -> dict[str, Any]:
    names = ("model", "api_base", "base_model", "temperature", "top_p", "reasoning_effort", "extra_body")
    arguments = {name: value for name in names if (value := getattr(llm, name)) is not None}
    if llm.reasoning_effort and provider in _ANY_NAME:
        arguments["allowed_openai_params"] = ["reasoning_effort"]
    return arguments | {"max_retries": 0}


def limit_arguments(llm: Llm, provider: str, tokens: int) -> dict[str, Any]:
    """Those that carry the limit on a reply's tokens."""
    if provider == "azure":
        # Its reasoning models refuse `max_tokens`, and all take this.
        return {"max_completion_tokens": tokens}
    if not provider.startswith("ollama") or not llm.extra_body:
        return {"max_tokens": tokens}
    # `options` in the extra body replaces those that LiteLLM builds, and Ollama ignores an option outside it.
    own = {"num_predict": tokens, "temperature": llm.temperature, "top_p": llm.top_p}
    fields = {name: value for name, value in llm.extra_body.items() if name in _OLLAMA_FIELDS}
    loose = {name: value for name, value in llm.extra_body.items() if name not in (*fields, "options")}
    options = {name: value for name, value in own.items() if value is not None} | loose
    return {"max_tokens": tokens, "extra_body": fields | {"options": options | (llm.extra_body.get("options") or {})}}
