"""The actor that holds what workers tell the driver before their batches end."""

import time


class Inbox:
    """Messages stay pickled, so that it imports nothing. It is on the driver's node, and so has the driver's clock."""

    def __init__(self) -> None:
        self._messages: list[tuple[float, str, int, bytes]] = []

    def put(self, node: str, number: int, content: bytes) -> None:
        self._messages.append((time.time(), node, number, content))

    def take(self) -> list[tuple[float, str, int, bytes]]:
        messages, self._messages = self._messages, []
        return messages
