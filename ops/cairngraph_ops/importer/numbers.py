"""The ways that people write numbers: 1234.5, 1234,5, 1,234.5, 1.234,5 and so on."""

import re
import shlex
from dataclasses import dataclass
from typing import Final

import pyarrow as pa
import pyarrow.compute as pc

_NO_BREAK_SPACES: Final = "\u00a0\u202f"
_MINUS: Final = "\u2212"  # what Nordic locales and typesetters write
_SIGN: Final = f"[-{_MINUS}]?"


@dataclass(frozen=True)
class Notation:
    decimal_comma: bool = False
    # The characters that may separate thousands.
    thousands: str = ""

    @classmethod
    def from_flags(cls, decimal_comma: bool, thousands: str | None) -> "Notation":
        return cls(decimal_comma, f" {_NO_BREAK_SPACES}" if thousands == " " else thousands or "")

    @property
    def flags(self) -> str:
        """Say how to ask for it."""
        flags = ["--decimal-comma"] if self.decimal_comma else []
        if self.thousands:
            flags += ["--thousands", " " if self.thousands.isspace() else self.thousands]
        return f"pass {shlex.join(flags)}" if flags else "leave out --decimal-comma"

    @property
    def example(self) -> str:
        return f"1{self.thousands[:1]}234{',' if self.decimal_comma else '.'}5"

    @property
    def pattern(self) -> str:
        """Match what is surely a number, which is what reads back as it was written.

        A leading zero or plus sign, or more digits than a float holds, marks a code: 007,
        +4712345678, 12345678901234567890. So does 2E10.
        """
        whole = r"0|[1-9]\d{0,14}" + (f"|{self._grouped}" if self.thousands else "")
        mark = re.escape("," if self.decimal_comma else ".")
        return rf"{_SIGN}(?:{whole})(?:{mark}\d+(?:[eE][+-]?\d{{1,3}})?|[eE][+-]\d{{1,3}})?"

    @property
    def whole_pattern(self) -> str:
        return rf"0|{_SIGN}[1-9]\d{{0,17}}" + (f"|{_SIGN}{self._grouped}" if self.thousands else "")

    def to_plain(self, cells: pa.Array) -> pa.Array:
        """Respell trimmed cells as 1234.5. One that breaks the notation becomes no number."""
        cells = pc.replace_substring(cells, _MINUS, "-")
        if self.thousands:
            mark = "," if self.decimal_comma else r"\."
            is_grouped = pc.match_substring_regex(cells, rf"^[+-]?{self._grouped}(?:{mark}\d*)?$")
            ungrouped = pc.replace_substring_regex(cells, f"[{self.thousands}]", "")
            cells = pc.if_else(is_grouped, ungrouped, cells)
        if self.decimal_comma:
            # A point here would separate thousands, and 1.234 must not pass for a fraction.
            cells = pc.replace_substring(pc.replace_substring(cells, ".", "?"), ",", ".")
        return cells

    @property
    def _grouped(self) -> str:
        return rf"[1-9]\d{{0,2}}(?:[{self.thousands}]\d{{3}}){{1,4}}"


# Ordinary spaces are missing because 555 123 456 is as likely a telephone number.
COMMON_NOTATIONS: Final = (
    Notation(),
    Notation(decimal_comma=True),
    Notation(thousands=","),
    Notation(decimal_comma=True, thousands="."),
    Notation(decimal_comma=True, thousands=_NO_BREAK_SPACES),
    Notation(thousands=_NO_BREAK_SPACES),
    Notation(thousands="'"),
)
