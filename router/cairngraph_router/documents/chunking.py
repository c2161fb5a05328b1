"""Cuts a text into chunks of about equal size, at the best break near each cut.

A token is taken to be four bytes of UTF-8, so that the chunks do not depend on any one model.
"""

import re
from typing import Final, TypeAlias

Span: TypeAlias = tuple[int, int]  # where a chunk starts and ends, in characters

BYTES_PER_TOKEN: Final = 4
_TITLE_MAX_CHARACTERS: Final = 256
# Best first: before a heading, between paragraphs, between sentences, lines and words.
_BREAKS: Final = tuple(
    re.compile(pattern.encode())
    for pattern in (
        r"\n(?=#{1,6} )",
        r"\n[ \t\r]*\n",
        r"[.!?][\"')\]]?\s" + "|\u3002|\uff01|\uff1f",
        r"\n",
        r"\s",
    )
)


def split(text: str, chunk_size: int) -> list[Span]:
    """Return chunks of at most `chunk_size` tokens. A blank text is one empty chunk."""
    spans, end = [], 0
    for piece in filter(None, _pieces(text.strip().encode(), chunk_size * BYTES_PER_TOKEN)):
        start = text.index(piece, end)
        spans.append((start, end := start + len(piece)))
    return spans or [(0, 0)]


def _pieces(encoded: bytes, most: int) -> list[str]:
    pieces, start = [], 0
    while (left := len(encoded) - start) > most:
        even = left // -(left // -most)  # so that the last chunk is no scrap
        end = _cut(encoded, start + even // 2, start + even, start + most)
        pieces.append(encoded[start:end].decode().strip())
        start = end
    pieces.append(encoded[start:].decode().strip())
    return pieces


def in_context(title: str, chunk: str) -> str:
    """Return what is embedded for a chunk, which by itself may not say what it is about."""
    return f"{title[:_TITLE_MAX_CHARACTERS]}\n{chunk}".strip()


def _cut(encoded: bytes, lowest: int, ideal: int, highest: int) -> int:
    for pattern in _BREAKS:
        if ends := [found.end() for found in pattern.finditer(encoded, lowest, highest)]:
            return min(ends, key=lambda end: abs(end - ideal))
    while encoded[ideal] & 0xC0 == 0x80:  # inside a character
        ideal -= 1
    return ideal
