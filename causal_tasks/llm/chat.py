"""This module defines all that methods see of an LLM: a `Chat` takes requests and returns a reply to each."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from causal_tasks.errors import InputError

# A chat template adds tokens of its own around each message. This bound leaves room for a default system prompt.
_TEMPLATE_TOKENS = 64
_TYPICAL_BYTES_PER_TOKEN = 4

# These are the values of `Reply.finish_reason` that need special handling.
CUT_OFF = "length"
FILTERED = "content_filter"
NOT_ASKED = "not asked"


class Blocked(InputError):
    """No reply can be had for now, because of a cap, an outage or an offline miss. Asking later may succeed."""


@dataclass(frozen=True)
class Request:
    """A `Request` holds what is sent to an LLM. Its fields are part of the key under which the reply is cached.

    Attributes:
        messages: The messages, each with a `role` and a `content`.
        schema: The JSON schema of the wanted answer.
        room: The number of tokens in which the answer fits, not counting the model's reasoning.
        repeat: The number of the repeat. The same messages under another number get a fresh reply.
        attempt: The number of earlier runs that failed for want of answers. Another number also gets a fresh reply.
        alternatives: The number of likeliest tokens whose log-probabilities are wanted at each position. Unless it is
            0, the reply's text holds them, in the form of `causal_tasks.llm.log_probabilities`.
    """

    messages: tuple[Mapping[str, str], ...]
    schema: Mapping[str, Any] | None = None
    room: int = 512
    repeat: int = 0
    attempt: int = 0
    alternatives: int = 0

    def bound_prompt_tokens(self) -> int:
        """Return an upper bound on the prompt's tokens. It holds for any tokeniser, as no token is less than a byte."""
        schema_bytes = len(json.dumps(self.schema)) if self.schema else 0
        return self.count_bytes() + schema_bytes + _TEMPLATE_TOKENS * len(self.messages)

    def estimate_prompt_tokens(self) -> int:
        """Return the likely number of tokens in the messages."""
        return self.count_bytes() // _TYPICAL_BYTES_PER_TOKEN

    def count_bytes(self) -> int:
        """Return the length of the messages in UTF-8."""
        return sum(len(message["content"].encode(errors="replace")) for message in self.messages)


@dataclass(frozen=True)
class Reply:
    """A `Reply` holds what an LLM sent back for one request.

    Attributes:
        text: The model's answer.
        finish_reason: The provider's reason for ending the reply, or `NOT_ASKED` for a miss in a dry run.
        prompt_tokens: The number of tokens in the prompt.
        completion_tokens: The number of tokens in the reply, reasoning included.
        usd: The cost in dollars when the reply was first received, or None if the price is not known.
        key: The reply's key in the cache.
        cached: Whether the reply was obtained without paying for it again.
        reasoning: The model's reasoning before it answered, if the provider shows that.
    """

    text: str
    finish_reason: str = "stop"
    prompt_tokens: int = 0
    completion_tokens: int = 0
    usd: float | None = None
    key: str = ""
    cached: bool = False
    reasoning: str = ""


def estimate_tokens(text: str) -> int:
    """Return the likely number of tokens in a text."""
    return len(text.encode()) // _TYPICAL_BYTES_PER_TOKEN


# A chat answers its requests concurrently and returns the replies in the same order, or raises `Blocked`.
Chat = Callable[[Sequence[Request]], Sequence[Reply]]
