"""Cuts a list into pages, whose tokens say where the last one ended."""

from base64 import b64decode, urlsafe_b64encode
from collections.abc import AsyncIterator, Callable
from typing import Final, TypeVar

from google.protobuf.message import Message

from cairngraph.errors import InvalidArgument
from cairngraph.limits import ID_MAX_BYTES, PAGE_DEFAULT_ITEMS, PAGE_MAX_ITEMS
from cairngraph_router.operations.outputs import PART_BYTES

T = TypeVar("T")

_TOKEN_MAX_CHARACTERS: Final = 2 * ID_MAX_BYTES


def page_size(asked: int) -> int:
    return min(asked or PAGE_DEFAULT_ITEMS, PAGE_MAX_ITEMS)


async def fill_page(items: AsyncIterator[T], size: int, add: Callable[[T], Message]) -> T | None:
    """Add items while there is room. Return the last one added, if another follows it."""
    last: T | None = None
    count = used_bytes = 0
    async for item in items:
        if count == size or used_bytes > PART_BYTES:
            return last
        used_bytes += add(item).ByteSize()
        last, count = item, count + 1
    return None


def to_token(place: bytes) -> str:
    return urlsafe_b64encode(place).decode()


def from_token(token: str, read: Callable[[bytes], T]) -> T:
    """`read` raises ValueError for what it could not have written."""
    try:
        if len(token) > _TOKEN_MAX_CHARACTERS:
            raise ValueError("too long")
        return read(b64decode(token, b"-_", validate=True))
    except ValueError:
        raise InvalidArgument(
            "page_token is not one that this list gave", field="page_token"
        ) from None
