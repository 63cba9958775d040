"""This module classifies failed requests, which decides whether to try again and whether one may have been billed."""

import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any, Literal

# These messages come with status 400, 403 or 429, depending on the provider.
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
# These are the words of Ollama, and of llama.cpp within it.
_CONTEXT_EXCEEDED = re.compile(r"(exceeds|longer than) the (available )?context (length|size)")
_MENTIONS_TOKEN_LIMIT = re.compile(
    r"max.?(completion|output|new|model)?.?(tokens|len)|context (length|window|size)", re.IGNORECASE
)
_SCHEMA_WORDS = ("response_format", "json_schema", "structured output", "grammar")
_CONNECTION_ERRORS = ("ConnectError", "ConnectTimeout", "ClientConnectorError", "ConnectionRefusedError", "gaierror")

# Google's ordinary rate limit has the same words as OpenAI's lack of credit, so these tell its replies apart.
_GOOGLE_RETRY_DELAY = re.compile(r"retrydelay\W+([\d.]+)s|please retry in ([\d.]+)s")
_GOOGLE_DAILY_QUOTA = re.compile(r"quotaid\W+\w*perday")
_GOOGLE_NO_QUOTA = re.compile(r"\blimit: 0\b")

_DENIED_STATUSES = (401, 403, 404)
_INVALID_STATUSES = (400, 405, 415, 422, 501)
_TIMEOUT_STATUSES = (408, 504, 524)
# These reasons to finish come with status 200, and LiteLLM turns them into "stop".
_BROKEN_OFF_REASONS = ("insufficient_system_resource", "error", "network_error", "abort", "engine_overloaded")

FaultKind = Literal[
    "denied",  # The key or the model is wrong, so no request will do better.
    "unpaid",  # The account is out of credit, or has reached its spending limit.
    "truncated",  # The server read only a part of the prompt.
    "no log-probabilities",  # The reply came, and was billed, without the log-probabilities that were asked for.
    "log-probabilities refused",  # The provider or the model does not offer log-probabilities.
    "invalid",  # This request is unacceptable as it stands.
    "too long",  # The request does not fit in the model's context.
    "filtered",  # The provider declines to answer.
    "rate limited",  # The provider wants fewer requests for the moment.
    "daily quota",  # The day's quota is used up.
    "server error",  # The server said that it failed.
    "unreachable",  # Nothing was sent.
    "lost",  # The request was sent, and perhaps billed, but no readable answer came.
]


@dataclass
class Fault(Exception):
    """A `Fault` reports a failed request.

    It holds plain values only, because LiteLLM's exceptions do not always survive pickling, and may quote the key.

    Attributes:
        kind: The class of the failure.
        message: A summary of the provider's message.
        retry_after: The seconds that the provider asks to wait, if it says.
    """

    kind: FaultKind
    message: str
    retry_after: float | None = None

    @property
    def is_about_token_limit(self) -> bool:
        """This is true if a lower limit on the reply's tokens might be accepted."""
        if self.kind == "invalid":
            return bool(_MENTIONS_TOKEN_LIMIT.search(self.message))
        return self.kind == "too long"


def check_finished(choice: Any) -> None:
    """Raise a `Fault` for a reply that its server broke off, which must not be cached as the model's answer."""
    provider_fields = getattr(choice, "provider_specific_fields", None) or {}
    reason = provider_fields.get("native_finish_reason")
    if str(reason).lower() in _BROKEN_OFF_REASONS:
        kind: FaultKind = "lost" if choice.message.content else "server error"
        raise Fault(kind, f"the server broke off its reply ({reason})")


def convert_to_fault(error: BaseException, message: str) -> Fault:
    """Return the `Fault` that an exception from LiteLLM stands for, with `message` as its summary."""
    causes = list(_walk_causes(error))
    text = str(error).lower()
    kind = _classify(getattr(error, "status_code", None), text, causes)
    return Fault(kind, message, retry_after=_find_delay_in_headers(causes) or _find_delay_in_text(text))


def _classify(status: int | None, text: str, causes: list[BaseException]) -> FaultKind:
    """Return the kind of a failure. Providers use the same statuses for different things, so the order matters."""
    class_names = {base.__name__ for cause in causes for base in type(cause).__mro__}
    if class_names.intersection(_CONNECTION_ERRORS):
        return "unreachable"
    if status == 403 and _MODERATED.search(text):
        return "filtered"
    if status == 429 and ("resource_exhausted" in text or "retrydelay" in text) and "spending cap" not in text:
        return _classify_google_quota(text)
    if status == 402 or _OUT_OF_CREDIT.search(text):
        return "unpaid"
    if status in _DENIED_STATUSES or _BAD_ACCOUNT.search(text):
        return "denied"
    if "ContextWindowExceededError" in class_names or status == 413 or _CONTEXT_EXCEEDED.search(text):
        return "too long"
    if "ContentPolicyViolationError" in class_names:
        return "filtered"
    if status == 429:
        return "rate limited"

    # LiteLLM gives status 500 to whatever it cannot place, so only a response shows that the server answered.
    was_answered = "HTTPStatusError" in class_names or any(map(_is_openai_status_error, causes))
    refuses_schema = was_answered and any(word in text for word in _SCHEMA_WORDS)
    if status in _INVALID_STATUSES or refuses_schema:
        return "invalid"
    if was_answered and status not in _TIMEOUT_STATUSES:
        return "server error"
    return "lost"


def _classify_google_quota(text: str) -> FaultKind:
    if _GOOGLE_NO_QUOTA.search(text):
        return "denied"
    if _GOOGLE_DAILY_QUOTA.search(text):
        return "daily quota"
    return "rate limited"


def _is_openai_status_error(error: BaseException) -> bool:
    return type(error).__module__.startswith("openai") and hasattr(error, "status_code")


def _walk_causes(error: BaseException | None) -> Iterator[BaseException]:
    """Yield an exception and then those that led to it."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def _find_delay_in_headers(causes: list[BaseException]) -> float | None:
    """Return the seconds that a `Retry-After` header asks to wait."""
    for cause in causes:
        response = getattr(cause, "response", None)
        raw_headers = getattr(cause, "litellm_response_headers", None) or getattr(response, "headers", None) or {}
        headers = {name.lower(): value for name, value in raw_headers.items()}
        milliseconds = _parse_delay(headers.get("retry-after-ms", ""))
        if milliseconds is not None:
            return milliseconds / 1000
        if text := headers.get("retry-after"):
            seconds = _parse_delay(text)
            return _compute_seconds_until(text) if seconds is None else seconds
    return None


def _find_delay_in_text(text: str) -> float | None:
    """Return the longest wait, in seconds, that the body of one of Google's errors asks for."""
    delays = [_parse_delay(in_field or in_prose) or 0 for in_field, in_prose in _GOOGLE_RETRY_DELAY.findall(text)]
    return max(delays, default=None)


def _parse_delay(text: str) -> float | None:
    is_plain_number = text.strip().replace(".", "", 1).isdecimal()
    return float(text) if is_plain_number else None


def _compute_seconds_until(date: str) -> float | None:
    try:
        return max(parsedate_to_datetime(date).timestamp() - time.time(), 0)
    except ValueError:
        return None
