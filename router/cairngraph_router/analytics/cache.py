"""Keeps what was used most lately, up to a size."""

from collections.abc import Hashable
from typing import Final, Generic, TypeVar

T = TypeVar("T")

_ENTRY_BYTES: Final = 1024  # for the key and the objects


class Cache(Generic[T]):
    def __init__(self, max_bytes: int) -> None:
        self._entries: dict[Hashable, tuple[T, int]] = {}
        self._max_bytes = max_bytes
        self._bytes = 0

    def get(self, key: Hashable) -> T | None:
        if key not in self._entries:
            return None
        value, _ = self._entries[key] = self._entries.pop(key)
        return value

    def put(self, key: Hashable, value: T, size: int) -> None:
        if key in self._entries:
            self._drop(key)
        if (size := size + _ENTRY_BYTES) <= self._max_bytes:
            self._entries[key] = value, size
            self._bytes += size
        while self._bytes > self._max_bytes:
            self._drop(next(iter(self._entries)))

    def _drop(self, key: Hashable) -> None:
        self._bytes -= self._entries.pop(key)[1]
