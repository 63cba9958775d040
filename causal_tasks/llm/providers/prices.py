"""This module looks up the price of tokens, which depends on the service tier and on the length of the prompt."""

import math
import re
from collections.abc import Mapping
from typing import Any

from causal_tasks.errors import InputError
from causal_tasks.llm.embeddings import LOCAL_PREFIX
from causal_tasks.llm.providers.library import find_model_entry
from causal_tasks.llm.settings import Llm, Price

_STANDARD_TIERS = ("", "auto", "default", "standard", "standard_only", "on_demand", "scale")
_LONG_PROMPT_RATE = re.compile(r"input_cost_per_token_above_(\d+)k_tokens")


def find_price(llm: Llm, prompt_tokens: int = 0, tier: str | None = None) -> Price | None:
    """Return the price that the user gave, or else the one in LiteLLM's list.

    Args:
        llm: The LLM's settings.
        prompt_tokens: The length of the prompt, since some models charge more for long ones.
        tier: The service tier. The default is the one that the settings ask for.

    Returns:
        The price, or None if it is not known. A listed 0 may be a placeholder, so it counts as unknown.
    """
    if llm.price is not None:
        return llm.price
    if llm.model.startswith(LOCAL_PREFIX):
        return Price(input=0, output=0)
    entry = find_model_entry(llm.listed_name)
    extra_body = llm.extra_body or {}
    tier = str(tier or llm.requested_tier).lower()
    length_suffix = _find_length_suffix(entry, prompt_tokens)
    input_rate = _find_rate(entry, "input_cost_per_token", length_suffix, tier)
    output_rate = _find_rate(entry, "output_cost_per_token", length_suffix, tier)
    has_output = entry.get("mode") != "embedding"
    if not input_rate or (has_output and not output_rate):
        return None
    output_rate = max(output_rate, entry.get("output_cost_per_reasoning_token") or 0)

    # A value in `extra_body`, such as a region, may carry a surcharge.
    surcharges = entry.get("provider_specific_entry", {})
    surcharge = math.prod(surcharges.get(value, 1) for value in extra_body.values() if isinstance(value, str))
    per_million = 1e6 * surcharge
    return Price(input=input_rate * per_million, output=output_rate * per_million)


def _find_length_suffix(entry: Mapping[str, Any], prompt_tokens: int) -> str:
    """Return the suffix that names the rates for a prompt of this length. It is empty for the ordinary rates."""
    thresholds = [int(match[1]) for match in map(_LONG_PROMPT_RATE.fullmatch, entry) if match]
    highest_passed = max((thousands for thousands in thresholds if prompt_tokens > 1000 * thousands), default=0)
    return f"_above_{highest_passed}k_tokens" if highest_passed else ""


def _find_rate(entry: Mapping[str, Any], name: str, length_suffix: str, tier: str) -> float:
    """Return the dollars per token that an entry lists under `name`, or 0 if they are not known."""
    standard_rate = float(entry.get(name + length_suffix) or entry.get(name) or 0)
    if tier in _STANDARD_TIERS:
        return standard_rate
    if tier_rate := entry.get(f"{name}{length_suffix}_{tier}"):
        return float(tier_rate)
    # Flex never costs more than the standard tier, but any other tier may.
    return standard_rate if tier == "flex" else 0.0


def check_cap_can_hold(llm: Llm) -> None:
    """Raise `InputError` if an LLM has a cap in dollars but no known price."""
    if llm.max_usd is not None and find_price(llm) is None:
        raise InputError(
            f"`max_usd` cannot hold, because the price of {llm.model!r} is not known for these settings. Add "
            "`price: {input: X, output: Y}`, in dollars per million tokens, or a deployment's `base_model`; "
            "or cap it with `max_requests`."
        )
