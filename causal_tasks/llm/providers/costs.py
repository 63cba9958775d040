"""This module computes what one request has cost, and the most that one can cost.

LiteLLM's cost function knows of cache writes, cache reads and regions, and it is used where it knows the model. It is
not enough for a cap by itself: it prices an unlisted service tier as the standard one, and applies the discounts of the
present hour. The listed rates cover both.
"""

from contextlib import suppress
from typing import Any, NamedTuple

from causal_tasks.llm.embeddings import LOCAL_PREFIX
from causal_tasks.llm.providers.endpoints import read_first_variable
from causal_tasks.llm.providers.library import find_data_residency, find_provider, load_litellm
from causal_tasks.llm.providers.prices import find_price
from causal_tasks.llm.settings import Llm

# Without a location, LiteLLM sends requests for Vertex AI to this region.
_DEFAULT_VERTEX_LOCATION = "us-central1"


class _Service(NamedTuple):
    """A `_Service` says how a request was served, as far as that changes its price. None means as it was asked for."""

    tier: str | None = None
    geography: str | None = None
    speed: str | None = None


class CostModel:
    """A `CostModel` prices the requests to one LLM.

    An account can have defaults of its own, so the model learns from the replies which kinds of service to allow for.
    """

    def __init__(self, llm: Llm) -> None:
        self._llm = llm
        self._services = {_Service()}

    def bound_cost(self, prompt_tokens: int, completion_tokens: int) -> float | None:
        """Return the most dollars that so many tokens can cost, or None if the price is not known."""
        costs = []
        for service in self._services:
            price = find_price(self._llm, prompt_tokens, service.tier)
            if price is None:
                continue
            costs.append(price.compute_cost(prompt_tokens, completion_tokens))
            # Writing a prompt to the provider's cache can cost more than only reading it.
            for prompt_details in ({}, {"cache_write_tokens": prompt_tokens}):
                cost = self._ask_litellm(service, prompt_tokens, completion_tokens, prompt_details, reply_details={})
                costs.append(cost or 0)
        return max(costs, default=None)

    def compute_cost(self, prompt_tokens: int, completion_tokens: int, response: Any) -> float | None:
        """Return the dollars that a reply with so many tokens has cost, or None if the price is not known."""
        usage = getattr(response, "usage", None)
        service = _Service(
            tier=getattr(response, "service_tier", None),
            geography=getattr(usage, "inference_geo", None),
            speed=getattr(usage, "speed", None),
        )
        self._services.add(service)
        price = find_price(self._llm, prompt_tokens, service.tier) or find_price(self._llm, prompt_tokens)
        if price is None:
            return None
        prompt_details = _read_token_details(getattr(usage, "prompt_tokens_details", None), prompt_tokens)
        reply_details = {"reasoning_tokens": _count_reasoning_tokens(usage, completion_tokens)}
        cost = self._ask_litellm(service, prompt_tokens, completion_tokens, prompt_details, reply_details)
        return cost or price.compute_cost(prompt_tokens, completion_tokens)

    def _ask_litellm(
        self,
        service: _Service,
        prompt_tokens: int,
        completion_tokens: int,
        prompt_details: dict[str, Any],
        reply_details: dict[str, Any],
    ) -> float | None:
        """Return the cost by LiteLLM's function, or None if the user gave the price or LiteLLM cannot work it out."""
        llm = self._llm
        if llm.price is not None or llm.model.startswith(LOCAL_PREFIX):
            return None
        extra_body = llm.extra_body or {}
        provider = find_provider(llm.model)
        litellm = load_litellm()
        # LiteLLM raises exceptions of many kinds for models that it lists but cannot place.
        with suppress(Exception):
            usage = litellm.Usage(
                prompt_tokens,
                completion_tokens,
                prompt_tokens + completion_tokens,
                prompt_tokens_details=prompt_details,
                completion_tokens_details=reply_details,
                inference_geo=service.geography or extra_body.get("inference_geo"),
                speed=service.speed or extra_body.get("speed"),
            )
            vertex_location = read_first_variable(["VERTEXAI_LOCATION", "VERTEX_LOCATION"])
            costs = litellm.cost_per_token(
                model=llm.listed_name,
                custom_llm_provider=provider,
                prompt_tokens=prompt_tokens,
                completion_tokens=completion_tokens,
                usage_object=usage,
                service_tier=service.tier or llm.requested_tier or None,
                data_residency=find_data_residency(provider, llm.api_base),
                vertex_location=vertex_location or _DEFAULT_VERTEX_LOCATION,
                region_name=read_first_variable(["AWS_REGION_NAME", "AWS_REGION", "AWS_DEFAULT_REGION"]),
            )
            return float(sum(costs))
        return None


def _count_reasoning_tokens(usage: Any, completion_tokens: int) -> int:
    """Return how many of a reply's tokens were reasoning, which may have a price of its own."""
    details = _read_token_details(getattr(usage, "completion_tokens_details", None), completion_tokens)
    itemised: int = details.get("reasoning_tokens", 0)
    # Some providers show reasoning only in the total.
    reported = max(getattr(usage, "completion_tokens", 0) or 0, 0)
    only_in_total = max(completion_tokens - reported, 0)
    return min(itemised + only_in_total, completion_tokens)


def _read_token_details(details: Any, total: int) -> dict[str, Any]:
    """Return the parts of a count of tokens, or none of them if one is impossible."""
    parts = details.model_dump(exclude_none=True) if details else {}
    counts = [value for value in parts.values() if isinstance(value, int | float)]
    return parts if all(0 <= count <= total for count in counts) else {}
