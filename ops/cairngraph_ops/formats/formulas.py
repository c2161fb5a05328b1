"""Keeps text from becoming a formula when a spreadsheet opens a CSV file.

An apostrophe goes before whatever would start one. That is the start of a cell, and also what
follows a semicolon, a tab or a line break: a spreadsheet that expects another delimiter ignores our
quotes and starts a cell there. Text that already has such an apostrophe gets another, so
`unescape(escape(text)) == text` always.
"""

import re
from typing import Final

_CELL_START: Final = r"(?:^|(?<=[;\t\r\n]))"
# Spreadsheets skip spaces and quotes, and some read the full-width signs as the plain ones.
_FORMULA: Final = r"""(?:['"]|[^\S\t\r\n])*+[-=+@\uff0d\uff1d\uff0b\uff20]"""
_CONTROL: Final = r"'*+[\t\r\n]"

_BREAK: Final = re.compile(r"[;\t\r\n]")
_UNSAFE: Final = re.compile(rf"{_CELL_START}(?={_FORMULA})|^(?={_CONTROL})")
_ESCAPE: Final = re.compile(rf"{_CELL_START}'(?={_FORMULA})|^'(?={_CONTROL})")


def escape(text: str) -> str:
    """Make a cell of text, or a column's title, safe. Numbers need none of this."""
    if not _BREAK.search(text):  # most text, for which the full search is several times slower
        return f"'{text}" if _UNSAFE.match(text) else text
    return _UNSAFE.sub("'", text)


def unescape(text: str) -> str:
    return _ESCAPE.sub("", text) if "'" in text else text
