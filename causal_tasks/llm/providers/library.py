"""LiteLLM, loaded so that it reaches nothing by itself, and its bundled list of models."""

import logging
import os
import warnings
from collections.abc import Mapping
from functools import cache
from typing import Any

# Or LiteLLM fetches price lists and tokenisers as it loads, and reads any .env file that it finds.
_PRIVATE = {"LITELLM_OFFLINE_MODE": "true", "LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_MODE": "PRODUCTION"}


@cache
def litellm() -> Any:
    os.environ.update({**_PRIVATE, **os.environ})
    warnings.filterwarnings("ignore", message="Pydantic serializer warnings")
    import litellm

    litellm.suppress_debug_info = True
    # Its aiohttp transport cannot be closed cleanly, and stops at 300 connections.
    litellm.disable_aiohttp_transport = True
    logging.getLogger("LiteLLM").setLevel(logging.CRITICAL)
    return litellm


def provider_of(model: str) -> str | None:
    try:
        return str(litellm().get_llm_provider(model)[1])
    except litellm().BadRequestError:
        return None


@cache
def listed(model: str) -> Mapping[str, Any]:
    """Its entry, or an empty one. LiteLLM's own look-up would ask a local server about models that are not listed."""
    entries, (provider, *parts) = litellm().model_cost, model.split("/")
    # Between the provider and the name there may be a route or a region, as in bedrock/converse/NAME.
    routed = range(len(parts)) if provider in ("bedrock", "azure", "openai", "vertex_ai") else [0]
    for name in ("/".join(parts[start:]) for start in routed):
        family = str(entries.get(name, {}).get("litellm_provider")).partition("-")[0]
        is_its_own = family.removesuffix("_converse").removesuffix("_chat") == provider.removesuffix("_chat")
        if entry := entries.get(f"{provider}/{name}") or (is_its_own and entries[name]):
            return dict(entry)
    return dict(entries.get(model, {}))


def find_data_residency(provider: str | None, api_base: str | None) -> str | None:
    """Return the region whose surcharge an address of OpenAI's carries, if it is a regional one."""
    litellm()
    from litellm.llms.openai.data_residency import infer_openai_data_residency

    region: str | None = infer_openai_data_residency(provider, api_base)
    return region
