"""What tokens cost, by service tier and by the length of the prompt."""

import math
import re
from collections.abc import Mapping
from typing import Any

from causal_tasks.errors import InputError
from causal_tasks.llm.embeddings import LOCAL
from causal_tasks.llm.providers.library import listed
from causal_tasks.llm.settings import Llm, Price

_STANDARD_TIERS = ("", "auto", "default", "standard", "standard_only", "on_demand", "scale")
_LONG_PROMPT = re.compile(r"input_cost_per_token_above_(\d+)k_tokens")


def price_of(llm: Llm, prompt_tokens: int = 0, tier: str | None = None) -> Price | None:
    """In that `tier`, or else the one that `llm` asks for. A listed 0 may be a placeholder, so it counts as unknown."""
    if llm.price is not None:
        return llm.price
    if llm.model.startswith(LOCAL):
        return Price(input=0, output=0)
    facts, extra = listed(llm.listed_as), llm.extra_body or {}
    tier = str(tier or extra.get("service_tier") or extra.get("serviceTier") or "").lower()
    lengths = (int(found[1]) for found in map(_LONG_PROMPT.fullmatch, facts) if found)
    passed = max((thousands for thousands in lengths if prompt_tokens > 1000 * thousands), default=0)
    length = f"_above_{passed}k_tokens" if passed else ""
    rates = [_rate(facts, f"{side}_cost_per_token", length, tier) for side in ("input", "output")]
    if not all(rates[:1] if facts.get("mode") == "embedding" else rates):
        return None
    # Such as a region's surcharge.
    surcharges = facts.get("provider_specific_entry", {})
    factor = 1e6 * math.prod(surcharges.get(value, 1) for value in extra.values() if isinstance(value, str))
    output = max(rates[1], facts.get("output_cost_per_reasoning_token") or 0)
    return Price(input=rates[0] * factor, output=output * factor)


def _rate(facts: Mapping[str, Any], name: str, length: str, tier: str) -> float:
    standard = float(facts.get(name + length) or facts.get(name) or 0)
    if tier in _STANDARD_TIERS:
        return standard
    # Flex never costs more than the standard tier, and any other may.
    return float(facts.get(f"{name}{length}_{tier}") or (standard if tier == "flex" else 0))


def check_cap_can_hold(llm: Llm) -> None:
    if llm.max_usd is not None and price_of(llm) is None:
        raise InputError(
            f"`max_usd` cannot hold, because the price of {llm.model!r} is not known for these settings. Add "
            "`price: {input: X, output: Y}`, in dollars per million tokens, or a deployment's `base_model`; "
            "or cap it with `max_requests`."
        )
