"""This module loads LiteLLM so that it connects to nothing by itself, and reads its bundled list of models."""

import logging
import os
import warnings
from collections.abc import Mapping
from functools import cache
from typing import Any

# Without these, LiteLLM fetches price lists and tokenisers as it loads, and reads any .env file that it finds.
_OFFLINE_ENVIRONMENT = {
    "LITELLM_OFFLINE_MODE": "true",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_MODE": "PRODUCTION",
}
# These providers may have a route or a region before the model's name, as in bedrock/converse/NAME.
_PROVIDERS_WITH_ROUTES = ("bedrock", "azure", "openai", "vertex_ai")


@cache
def load_litellm() -> Any:
    """Import and configure LiteLLM, and return the module."""
    for name, value in _OFFLINE_ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    warnings.filterwarnings("ignore", message="Pydantic serializer warnings")
    import litellm

    litellm.suppress_debug_info = True
    # Its aiohttp transport cannot be closed cleanly, and stops at 300 connections.
    litellm.disable_aiohttp_transport = True
    logging.getLogger("LiteLLM").setLevel(logging.CRITICAL)
    return litellm


def find_provider(model: str) -> str | None:
    """Return the provider that LiteLLM would send a model's requests to, or None if it knows of none."""
    litellm = load_litellm()
    try:
        return str(litellm.get_llm_provider(model)[1])
    except litellm.BadRequestError:
        return None


@cache
def find_model_entry(model: str) -> Mapping[str, Any]:
    """Return a model's prices and limits from LiteLLM's list, or an empty mapping if it is not listed.

    LiteLLM's own look-up is avoided, because it would ask a local server about models that are not listed.
    """
    entries = load_litellm().model_cost
    provider, *parts = model.split("/")
    names = ["/".join(parts)]
    if provider in _PROVIDERS_WITH_ROUTES:
        names = ["/".join(parts[start:]) for start in range(len(parts))]
    for name in names:
        if entry := entries.get(f"{provider}/{name}"):
            return dict(entry)
        entry = entries.get(name)
        if entry and _is_from_provider(entry, provider):
            return dict(entry)
    return dict(entries.get(model, {}))


def _is_from_provider(entry: Mapping[str, Any], provider: str) -> bool:
    """Return whether an entry belongs to a provider, or to a variant of it such as `bedrock_converse`."""
    family = str(entry.get("litellm_provider")).partition("-")[0]
    return family.removesuffix("_converse").removesuffix("_chat") == provider.removesuffix("_chat")


def find_data_residency(provider: str | None, api_base: str | None) -> str | None:
    """Return the region whose surcharge an address of OpenAI's carries, if it is a regional one."""
    load_litellm()
    from litellm.llms.openai.data_residency import infer_openai_data_residency

    region: str | None = infer_openai_data_residency(provider, api_base)
    return region
