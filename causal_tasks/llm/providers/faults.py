"""What a failed request means: whether to try again, and whether it may have been billed."""

import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any, Literal

# These come with status 400, 403 or 429, by the provider.
_OUT_OF_CREDIT = re.compile(
    r"insufficient_quota|exceeded your current quota|credit balance|billing_hard_limit"  # OpenAI and Anthropic
    r"|reached your (specified )?(workspace )?api usage limits|enforced_spend_limit_reached"  # Anthropic
    r"|key limit exceeded|budget has been exceeded|spending cap"  # OpenRouter, LiteLLM's proxy and Gemini
)
# Gemini gives status 400 for a bad key, and for a region that it does not serve.
_BAD_ACCOUNT = re.compile(r"api_key_invalid|api key (expired|not valid)|location is not supported|incorrect api key")
# OpenRouter gives status 403 for one prompt that moderation or a guardrail has stopped.
_MODERATED = re.compile(
    r"requires moderation|flagged_input|input was flagged|content_policy_violation|request blocked:"
)
# The words of Ollama, and of llama.cpp within it.
_PAST_THE_CONTEXT = re.compile(r"(exceeds|longer than) the (available )?context (length|size)")
_SCHEMA_WORDS = ("response_format", "json_schema", "structured output", "grammar")
_NOT_CONNECTED = ("ConnectError", "ConnectTimeout", "ClientConnectorError", "ConnectionRefusedError", "gaierror")
# Google's replies. Its ordinary rate limit has the words of OpenAI's lack of credit.
_RETRY_DELAY = re.compile(r"retrydelay\W+([\d.]+)s|please retry in ([\d.]+)s")
_DAILY_QUOTA, _NO_QUOTA = re.compile(r"quotaid\W+\w*perday"), re.compile(r"\blimit: 0\b")
_ABOUT_THE_LIMIT = re.compile(r"max.?(completion|output|new|model)?.?(tokens|len)|context (length|window|size)", re.I)
# Reasons to finish that come with status 200, and that LiteLLM turns into "stop".
_BROKEN_OFF = ("insufficient_system_resource", "error", "network_error", "abort", "engine_overloaded")

Kind = Literal[
    "denied",  # the key or the model is wrong, so no request will do better
    "unpaid",  # the account is out of credit, or has reached its spending limit
    "cut",  # the server answered only a part of the prompt
    "invalid",  # this request is unacceptable as it stands
    "too long",  # for the model's context
    "filtered",  # the provider declines to answer
    "busy",  # over a rate limit
    "spent",  # the day's quota is used up
    "erred",  # the server said that it failed
    "unreachable",  # nothing was sent
    "lost",  # sent, and perhaps billed, but no readable answer came
]


@dataclass
class Fault(Exception):
    """Plain values only: LiteLLM's exceptions do not always survive pickling, and may quote the key."""

    kind: Kind
    message: str
    retry_after: float | None = None

    @property
    def is_about_the_limit(self) -> bool:
        """Whether a lower limit on the reply's tokens might be accepted."""
        return self.kind == "too long" or (self.kind == "invalid" and bool(_ABOUT_THE_LIMIT.search(self.message)))


def check_finished(choice: Any) -> None:
    """Raise a `Fault` for a reply that its server broke off, which must not be cached as the model's answer."""
    reason = (getattr(choice, "provider_specific_fields", None) or {}).get("native_finish_reason")
    if str(reason).lower() in _BROKEN_OFF:
        raise Fault("lost" if choice.message.content else "erred", f"the server broke off its reply ({reason})")


def fault_of(error: BaseException, message: str) -> Fault:
    causes = list(_causes(error))
    names = {kind.__name__ for cause in causes for kind in type(cause).__mro__}
    status, words = getattr(error, "status_code", None), str(error).lower()
    # LiteLLM gives status 500 to whatever it cannot place, so only a response shows that the server answered.
    was_answered = "HTTPStatusError" in names or any(
        type(cause).__module__.startswith("openai") and hasattr(cause, "status_code") for cause in causes
    )
    kind: Kind
    if names.intersection(_NOT_CONNECTED):
        kind = "unreachable"
    elif status == 403 and _MODERATED.search(words):
        kind = "filtered"
    elif status == 429 and ("resource_exhausted" in words or "retrydelay" in words) and "spending cap" not in words:
        kind = "denied" if _NO_QUOTA.search(words) else "spent" if _DAILY_QUOTA.search(words) else "busy"
    elif status == 402 or _OUT_OF_CREDIT.search(words):
        kind = "unpaid"
    elif status in (401, 403, 404) or _BAD_ACCOUNT.search(words):
        kind = "denied"
    elif "ContextWindowExceededError" in names or status == 413 or _PAST_THE_CONTEXT.search(words):
        kind = "too long"
    elif "ContentPolicyViolationError" in names:
        kind = "filtered"
    elif status == 429:
        kind = "busy"
    elif status in (400, 405, 415, 422, 501) or (was_answered and any(word in words for word in _SCHEMA_WORDS)):
        kind = "invalid"
    else:
        kind = "erred" if was_answered and status not in (408, 504, 524) else "lost"
    in_the_body = _RETRY_DELAY.findall(words)
    return Fault(
        kind, message, _retry_after(causes) or max((_number(a or b) or 0 for a, b in in_the_body), default=None)
    )


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def _retry_after(causes: list[BaseException]) -> float | None:
    for cause in causes:
        response = getattr(cause, "response", None)
        found = getattr(cause, "litellm_response_headers", None) or getattr(response, "headers", None) or {}
        headers = {name.lower(): value for name, value in found.items()}
        if (milliseconds := _number(headers.get("retry-after-ms", ""))) is not None:
            return milliseconds / 1000
        if text := headers.get("retry-after"):
            return _seconds_until(text) if (seconds := _number(text)) is None else seconds
    return None


def _number(text: str) -> float | None:
    return float(text) if text.strip().replace(".", "", 1).isdecimal() else None


def _seconds_until(date: str) -> float | None:
    try:
        return max(parsedate_to_datetime(date).timestamp() - time.time(), 0)
    except ValueError:
        return None
