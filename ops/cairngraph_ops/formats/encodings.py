"""Tells a text's encoding from its first bytes."""

import codecs
from typing import Final

# UTF-32 comes first, because its little-endian mark starts with UTF-16's.
_BYTE_ORDER_MARKS: Final = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def detect_encoding(start: bytes) -> str | None:
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if start.startswith(mark):
            return encoding
    # Without a mark, UTF-16 shows as a NUL beside each ASCII letter.
    nuls = [byte == 0 for byte in start[:4]]
    if nuls == [False, True, False, True]:
        return "utf-16-le"
    if nuls == [True, False, True, False]:
        return "utf-16-be"
    return None
