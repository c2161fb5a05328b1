"""Chooses the type of a column whose plain header names none."""

from collections.abc import Sequence
from typing import Final

import pyarrow as pa

from cairngraph_ops.importer.csv.cells import (
    Kind,
    all_match,
    first_mismatch,
    first_true,
    show,
    trimmed,
)

# Only what reads back as it was written is a number. A leading zero or plus sign, or more digits
# than the type holds, marks a code: 007, +4712345678, 12345678901234567890. So does 2E10.
_INT: Final = r"0|-?[1-9]\d{0,17}"
_POINT_FLOAT: Final = r"-?(?:0|[1-9]\d{0,14})(?:\.\d+(?:[eE][+-]?\d\d?)?|[eE][+-]\d\d?)?"
_COMMA_FLOAT: Final = _POINT_FLOAT.replace(r"\.", ",")
_POINT_THOUSANDS: Final = r"0|-?[1-9]\d{0,2}(?:\.\d{3})*"
_BOOL: Final = r"(?i:true|false)"


class Inference:
    """Watches all the cells of one column. They all get one type, which every one of them fits."""

    def __init__(self, *, decimal_comma: bool) -> None:
        self._patterns = {
            Kind.INT: _INT,
            Kind.FLOAT: _COMMA_FLOAT if decimal_comma else _POINT_FLOAT,
            Kind.BOOL: _BOOL,
        }
        # Other conventions for numbers, as long as every cell fits them.
        self._rivals = {_POINT_FLOAT} if decimal_comma else {_COMMA_FLOAT, _POINT_THOUSANDS}
        self._first_line: int | None = None
        # The cell that left no type but string, if cells before it had one.
        self.spoiler: str | None = None

    def observe(self, cells: pa.Array, lines: Sequence[int]) -> None:
        if not self._patterns and not self._rivals:
            return
        cells = trimmed(cells)
        if (first_row := first_true(cells.is_valid())) is None:
            return
        self._first_line = self._first_line or lines[first_row]
        self._rivals = {pattern for pattern in self._rivals if all_match(cells, pattern)}
        failures = {
            kind: row
            for kind, pattern in self._patterns.items()
            if (row := first_mismatch(cells, pattern)) is not None
        }
        for kind in failures:
            del self._patterns[kind]
        if failures and not self._patterns:
            row = max(failures.values())
            if lines[row] != self._first_line:
                self.spoiler = f"line {lines[row]} has {show(cells[row].as_py())}"

    @property
    def kind(self) -> Kind:
        if self._first_line is None:
            return Kind.STRING
        return next(iter(self._patterns), Kind.STRING)

    @property
    def has_other_decimal_mark(self) -> bool:
        """Whether the column is text only because of its decimal mark."""
        return not self._patterns and bool(self._rivals - {_POINT_THOUSANDS})

    @property
    def may_group_thousands(self) -> bool:
        """Whether its fractions, such as 3.400, could all be whole numbers."""
        return self.kind is Kind.FLOAT and _POINT_THOUSANDS in self._rivals
