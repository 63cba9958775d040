"""All that the science sees of an LLM: requests go in, and a reply to each comes back."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from causal_tasks.errors import InputError

# A chat template's own tokens around each message, with room for a default system prompt.
_TEMPLATE_TOKENS = 64
_BYTES_PER_TOKEN = 4
CUT_OFF = "length"


class Blocked(InputError):
    """No reply can be had for now, because of a cap, an outage or an offline miss. Asking later may succeed."""


@dataclass(frozen=True)
class Request:
    """`schema` describes the wanted JSON, which fits in `room` tokens. Another `repeat` gets a fresh reply.

    So does another `attempt`, which follows a run that failed for want of answers.
    """

    messages: tuple[Mapping[str, str], ...]
    schema: Mapping[str, Any] | None = None
    room: int = 512
    repeat: int = 0
    attempt: int = 0

    def most_prompt_tokens(self) -> int:
        """A bound that holds for any tokeniser, since no token is shorter than a byte."""
        schema = len(json.dumps(self.schema)) if self.schema else 0
        return self.count_bytes() + schema + _TEMPLATE_TOKENS * len(self.messages)

    def likely_prompt_tokens(self) -> int:
        return self.count_bytes() // _BYTES_PER_TOKEN

    def count_bytes(self) -> int:
        """Return the length of its messages in UTF-8."""
        return sum(len(message["content"].encode(errors="replace")) for message in self.messages)


@dataclass(frozen=True)
class Reply:
    """`usd` is what it cost when first received, if the price is known. `key` names it in the cache.

    `reasoning` is what the model thought first, if its provider shows that.
    """

    text: str
    finish_reason: str = "stop"
    prompt_tokens: int = 0
    completion_tokens: int = 0
    usd: float | None = None
    key: str = ""
    cached: bool = False
    reasoning: str = ""


def likely_tokens(text: str) -> int:
    return len(text.encode()) // _BYTES_PER_TOKEN


# Answers the requests at the same time and returns the replies in their order, or raises `Blocked`.
Chat = Callable[[Sequence[Request]], Sequence[Reply]]
