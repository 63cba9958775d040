"""An LLM's settings as LiteLLM's arguments, so that each reaches the provider."""

from typing import Any

from causal_tasks.llm.settings import Llm

# They serve models under any name, so LiteLLM cannot know which of them reason.
_ANY_NAME = ("azure", "azure_ai", "openai", "hosted_vllm", "lm_studio", "litellm_proxy", "openai_like")


def arguments_of(llm: Llm, provider: str) -> dict[str, Any]:
    names = ("model", "api_base", "base_model", "temperature", "top_p", "reasoning_effort", "extra_body")
    arguments = {name: value for name in names if (value := getattr(llm, name)) is not None}
    if llm.reasoning_effort and provider in _ANY_NAME:
        arguments["allowed_openai_params"] = ["reasoning_effort"]
    return arguments | {"max_retries": 0}


def limit_arguments(provider: str, tokens: int) -> dict[str, Any]:
    """Those that carry the limit on a reply's tokens."""
    # Azure's reasoning models refuse `max_tokens`, and all its models take the other.
    return {"max_completion_tokens" if provider == "azure" else "max_tokens": tokens}
