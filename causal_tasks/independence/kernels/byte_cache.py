"""This module holds a cache whose size is bounded in bytes."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, Protocol, TypeVar


class _Sized(Protocol):
    @property
    def nbytes(self) -> int:
        """This is the memory that the value takes, in bytes."""


SizedT = TypeVar("SizedT", bound=_Sized)


class ByteCache:
    """A `ByteCache` drops its least recently used values once they take more than `capacity` bytes in all."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._entries: OrderedDict[Hashable, Any] = OrderedDict()
        self.nbytes = 0

    def get(self, key: Hashable, compute: Callable[[], SizedT]) -> SizedT:
        """Return the value for the key, computing it if it is absent. One that exceeds the capacity is not kept."""
        if key in self._entries:
            self._entries.move_to_end(key)
            return self._entries[key]
        value = compute()
        if value.nbytes <= self._capacity:
            self._entries[key] = value
            self.nbytes += value.nbytes
            while self.nbytes > self._capacity:
                _, oldest = self._entries.popitem(last=False)
                self.nbytes -= oldest.nbytes
        return value
