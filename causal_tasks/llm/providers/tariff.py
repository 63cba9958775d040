"""What one request has cost, and the most that one can cost.

LiteLLM's cost function knows of cache writes, cache reads and regions, and it is used where it knows the model. It is
not enough for a cap by itself: it prices an unlisted service tier as the standard one, and applies the discounts of the
present hour. The listed rates cover both.
"""

import os
from contextlib import suppress
from typing import Any, NamedTuple

from causal_tasks.llm.embeddings import LOCAL
from causal_tasks.llm.providers.library import find_data_residency, litellm, provider_of
from causal_tasks.llm.providers.prices import price_of
from causal_tasks.llm.settings import Llm


class _Service(NamedTuple):
    """How a request was served, as far as that changes its price. None means as it was asked for."""

    tier: str | None = None
    geography: str | None = None
    speed: str | None = None


class Tariff:
    """The prices of one LLM. It learns of dearer service from replies, since an account can have its own defaults."""

    def __init__(self, llm: Llm) -> None:
        self._llm = llm
        self._services = {_Service()}

    def bound_cost(self, prompt_tokens: int, completion_tokens: int) -> float | None:
        """Return the most dollars that so many tokens can cost, or None if the price is not known."""
        costs = []
        for service in self._services:
            if price := price_of(self._llm, prompt_tokens, service.tier):
                costs.append(price.of(prompt_tokens, completion_tokens))
                for details in ({}, {"cache_write_tokens": prompt_tokens}):
                    costs.append(self._ask_litellm(service, prompt_tokens, completion_tokens, details, {}) or 0)
        return max(costs, default=None)

    def compute_cost(self, prompt_tokens: int, completion_tokens: int, response: Any) -> float | None:
        """Return the dollars that a reply with so many tokens has cost, or None if the price is not known."""
        usage = getattr(response, "usage", None)
        service = _Service(
            getattr(response, "service_tier", None),
            getattr(usage, "inference_geo", None),
            getattr(usage, "speed", None),
        )
        self._services.add(service)
        price = price_of(self._llm, prompt_tokens, service.tier) or price_of(self._llm, prompt_tokens)
        if price is None:
            return None
        prompt_details = _keep_sound_counts(getattr(usage, "prompt_tokens_details", None), prompt_tokens)
        # Thinking that shows only in the total may have a price of its own.
        thinking = _keep_sound_counts(getattr(usage, "completion_tokens_details", None), completion_tokens)
        unlisted = max(completion_tokens - max(getattr(usage, "completion_tokens", 0) or 0, 0), 0)
        reply_details = {"reasoning_tokens": min(thinking.get("reasoning_tokens", 0) + unlisted, completion_tokens)}
        found = self._ask_litellm(service, prompt_tokens, completion_tokens, prompt_details, reply_details)
        return found or price.of(prompt_tokens, completion_tokens)

    def _ask_litellm(
        self,
        service: _Service,
        prompt_tokens: int,
        completion_tokens: int,
        prompt_details: dict[str, Any],
        reply_details: dict[str, Any],
    ) -> float | None:
        """Return None where the user gave the price, or where LiteLLM cannot work it out."""
        llm = self._llm
        if llm.price is not None or llm.model.startswith(LOCAL):
            return None
        asked = llm.extra_body or {}
        provider = provider_of(llm.model)
        # It raises exceptions of many kinds for models that it lists but cannot place.
        with suppress(Exception):
            usage = litellm().Usage(
                prompt_tokens,
                completion_tokens,
                prompt_tokens + completion_tokens,
                prompt_tokens_details=prompt_details,
                completion_tokens_details=reply_details,
                inference_geo=service.geography or asked.get("inference_geo"),
                speed=service.speed or asked.get("speed"),
            )
            costs = litellm().cost_per_token(
                model=llm.listed_as,
                custom_llm_provider=provider,
                prompt_tokens=prompt_tokens,
                completion_tokens=completion_tokens,
                usage_object=usage,
                service_tier=service.tier or asked.get("service_tier") or asked.get("serviceTier"),
                data_residency=find_data_residency(provider, llm.api_base),
                # Without a location, LiteLLM sends requests to this region.
                vertex_location=_find_setting("VERTEXAI_LOCATION", "VERTEX_LOCATION") or "us-central1",
                region_name=_find_setting("AWS_REGION_NAME", "AWS_REGION", "AWS_DEFAULT_REGION"),
            )
            return float(sum(costs))
        return None


def _keep_sound_counts(details: Any, total: int) -> dict[str, Any]:
    """Return the parts of a count of tokens, or none of them if one is impossible."""
    parts = details.model_dump(exclude_none=True) if details else {}
    counts = (value for value in parts.values() if isinstance(value, int | float))
    return parts if all(0 <= count <= total for count in counts) else {}


def _find_setting(*variables: str) -> str | None:
    return next((os.environ[name] for name in variables if os.environ.get(name)), None)
