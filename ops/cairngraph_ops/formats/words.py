"""Text for people."""

import re
from typing import Final

# Control characters, line separators, and the marks that reorder the text after them.
_UNPRINTABLE: Final = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_SHORT_ESCAPES: Final = {"\n": r"\n", "\r": r"\r", "\t": r"\t"}


def counted(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def printable(text: str, keeping: str = "") -> str:
    """Escape what a terminal would act on, in a way that both Cypher and JSON read."""

    def escape(match: re.Match[str]) -> str:
        found = match[0]
        return found if found in keeping else _SHORT_ESCAPES.get(found, rf"\u{ord(found):04x}")

    return _UNPRINTABLE.sub(escape, text)
