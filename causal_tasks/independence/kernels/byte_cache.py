"""A least-recently-used cache bounded in bytes."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, Protocol, TypeVar


class _Sized(Protocol):
    @property
    def nbytes(self) -> int: ...


SizedT = TypeVar("SizedT", bound=_Sized)


class ByteCache:
    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._entries: OrderedDict[Hashable, Any] = OrderedDict()
        self.nbytes = 0

    def get(self, key: Hashable, compute: Callable[[], SizedT]) -> SizedT:
        if key in self._entries:
            self._entries.move_to_end(key)
            return self._entries[key]
        value = compute()
        if value.nbytes <= self._capacity:
            self._entries[key] = value
            self.nbytes += value.nbytes
            while self.nbytes > self._capacity:
                self.nbytes -= self._entries.popitem(last=False)[1].nbytes
        return value
