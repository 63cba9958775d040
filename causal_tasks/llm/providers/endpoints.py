"""The endpoint that the environment gives a model. Unless it is in the key, two servers share their replies."""

import os

from causal_tasks.llm.providers.library import provider_of

_ENDINGS = ("_BASE_URL", "_API_BASE")
# Those that LiteLLM reads beside the two that are named after the provider.
_OTHER_VARIABLES = {
    "bedrock": ("AWS_BEDROCK_RUNTIME_ENDPOINT",),
    "vertex_ai": ("VERTEXAI_API_BASE",),
    "text-completion-openai": ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
}


def endpoint_of(model: str) -> str | None:
    provider = _plain_provider(model)
    # Loading LiteLLM takes seconds, so only if the answer can matter.
    if not provider and any(name.endswith((*_ENDINGS, "_RUNTIME_ENDPOINT")) for name in os.environ):
        provider = provider_of(model) or ""
    return _named_after(provider) or _first_set(_OTHER_VARIABLES.get(provider, ()))


def was_unnamed(model: str, api_base: str) -> bool:
    """Whether a cache of format 1 would have left this endpoint out of the key."""
    return not _named_after(_plain_provider(model)) and api_base == endpoint_of(model)


def _plain_provider(model: str) -> str:
    prefix, slash, _ = model.partition("/")
    return prefix if slash else "openai" if model.startswith("gpt") else ""


def _named_after(provider: str) -> str | None:
    return _first_set(tuple(provider.upper().removesuffix("_CHAT") + ending for ending in _ENDINGS))


def _first_set(variables: tuple[str, ...]) -> str | None:
    return next((os.environ[name].rstrip("/") for name in variables if os.environ.get(name)), None)
