"""This module finds the endpoint that environment variables give a model.

The endpoint must be part of a reply's key, or two servers would share their replies.
"""

import os
from collections.abc import Iterable

from causal_tasks.llm.providers.library import find_provider

_VARIABLE_SUFFIXES = ("_BASE_URL", "_API_BASE")
# LiteLLM reads these variables as well as the two that are named after the provider.
_OTHER_VARIABLES = {
    "bedrock": ("AWS_BEDROCK_RUNTIME_ENDPOINT",),
    "vertex_ai": ("VERTEXAI_API_BASE",),
    "text-completion-openai": ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
}


def find_endpoint(model: str) -> str | None:
    """Return the address that the environment gives a model's provider, or None if it gives none."""
    provider = _guess_provider(model)
    # Loading LiteLLM takes seconds, so it is asked only if its answer can matter.
    if not provider and any(name.endswith((*_VARIABLE_SUFFIXES, "_RUNTIME_ENDPOINT")) for name in os.environ):
        provider = find_provider(model) or ""
    return _read_provider_endpoint(provider) or _read_endpoint(_OTHER_VARIABLES.get(provider, ()))


def was_left_out_of_key(model: str, api_base: str) -> bool:
    """Return whether a cache of format 1 would have left this endpoint out of a reply's key."""
    return not _read_provider_endpoint(_guess_provider(model)) and api_base == find_endpoint(model)


def read_first_variable(names: Iterable[str]) -> str | None:
    """Return the value of the first of these environment variables that is set and not empty."""
    for name in names:
        if value := os.environ.get(name):
            return value
    return None


def _guess_provider(model: str) -> str:
    """Return the provider that a model's name shows without LiteLLM's help, or an empty string."""
    prefix, slash, _ = model.partition("/")
    if slash:
        return prefix
    return "openai" if model.startswith("gpt") else ""


def _read_provider_endpoint(provider: str) -> str | None:
    """Return the address in the variables that are named after a provider, such as `OPENAI_BASE_URL`."""
    prefix = provider.upper().removesuffix("_CHAT")
    return _read_endpoint(prefix + suffix for suffix in _VARIABLE_SUFFIXES)


def _read_endpoint(variables: Iterable[str]) -> str | None:
    address = read_first_variable(variables)
    return None if address is None else address.rstrip("/")
