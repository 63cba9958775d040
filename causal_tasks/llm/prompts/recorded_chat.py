"""This module records all that one run of a method asks its LLM, so that the method need not count for itself."""

from collections.abc import Sequence

from causal_tasks.llm.chat import Chat, Reply, Request
from causal_tasks.llm.prompts.questions import Questioner


class RecordedChat:
    """A `RecordedChat` passes requests on to a chat, and keeps their counts and their transcript.

    Args:
        chat: The chat to ask.
        attempts: The number of attempts at each question, as for a `Questioner`.

    Attributes:
        questioner: The questioner that holds the record.
        error: The error with which the chat first failed, if it has. The method may have caught it.
    """

    def __init__(self, chat: Chat, attempts: int = 1) -> None:
        self._chat = chat
        self.questioner = Questioner(self._send, attempts)
        self.error: Exception | None = None

    def __call__(self, requests: Sequence[Request]) -> Sequence[Reply]:
        """Return the reply to each request, and record both."""
        replies = self._send(requests)
        for request, reply in zip(requests, replies, strict=True):
            self.questioner.record(request, reply)
        return replies

    def _send(self, requests: Sequence[Request]) -> Sequence[Reply]:
        try:
            return self._chat(requests)
        except Exception as error:
            self.error = self.error or error
            raise
