"""This module keeps a transcript for a method that asks its LLM directly, and returns no transcript of its own."""

from collections.abc import Sequence
from typing import Any

from causal_tasks.llm.chat import Chat, Reply, Request


class RecordedChat:
    """A `RecordedChat` passes requests on to a chat. Only a transcript tells which cached replies a sweep used.

    Attributes:
        transcript: An entry for each reply, in the form that a `Questioner` gives it.
    """

    def __init__(self, chat: Chat) -> None:
        self._chat = chat
        self.transcript: list[dict[str, Any]] = []

    def __call__(self, requests: Sequence[Request]) -> Sequence[Reply]:
        """Return the reply to each request, and record both."""
        replies = self._chat(requests)
        for request, reply in zip(requests, replies, strict=True):
            entry = {"repeat": request.repeat, "prompt": request.messages[-1]["content"], "reply": reply.text}
            other_fields = {name: value for name, value in vars(reply).items() if name != "text"}
            self.transcript.append({**entry, "unusable": None, "subject": "", **other_fields})
        return replies
