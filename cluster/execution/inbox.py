"""This module defines the actor that holds what workers tell the driver before their batches end."""

import time


class Inbox:
    """An `Inbox` stamps each message with the time, and holds it until the driver takes it.

    The actor runs on the driver's node, so it has the driver's clock. Messages stay pickled, so it imports nothing.
    """

    def __init__(self) -> None:
        self._messages: list[tuple[float, str, int, bytes]] = []

    def put(self, node: str, batch_number: int, content: bytes) -> None:
        """Add a message from a worker on that node."""
        self._messages.append((time.time(), node, batch_number, content))

    def take(self) -> list[tuple[float, str, int, bytes]]:
        """Remove and return all messages, each as its time, its node, its batch's number and its content."""
        messages = self._messages
        self._messages = []
        return messages
