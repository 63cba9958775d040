"""This module holds caches whose sizes are bounded in bytes."""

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


class RepeatCache:
    """A `RepeatCache` keeps values until `release` is called, and longer only if they are then needed again.

    Most values are never needed again, and keeping them would cost fresh memory, which is slow to map.

    Args:
        capacity: The bytes that the present values may take, and also those that the repeated ones may.
    """

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._present = ByteCache(capacity)
        self._repeated = ByteCache(capacity)
        self._seen_keys: set[Hashable] = set()

    def get(self, key: Hashable, compute: Callable[[], SizedT]) -> SizedT:
        """Return the value for the key, computing it if it is absent."""

        def fetch() -> SizedT:
            if key in self._seen_keys:
                return self._repeated.get(key, compute)
            self._seen_keys.add(key)
            return compute()

        return self._present.get(key, fetch)

    def release(self) -> None:
        """Drop the values that have been computed only once."""
        self._present = ByteCache(self._capacity)
