"""Chooses the type of a column whose plain header names none."""

from collections.abc import Sequence
from typing import Final

import pyarrow as pa
import pyarrow.compute as pc

from cairngraph_ops.formats.columns import Kind
from cairngraph_ops.importer.cells import all_match, first_true, matches, trimmed
from cairngraph_ops.importer.numbers import COMMON_NOTATIONS, Notation
from cairngraph_ops.importer.problems import show

_BOOL: Final = r"(?i:true|false)"
# Numbers to a person: (12.5), 12.5-, $12, 12 %, and digits of other scripts.
_FIGURE: Final = r"\([\d.,]+\)|[\d.,]+ ?[-%\p{Sc}]|-?\p{Sc} ?-?[\d.,]+|[^\P{Nd}0-9][\p{Nd}\p{P}]*"
_POINT_THOUSANDS: Final = Notation(decimal_comma=True, thousands=".").whole_pattern


class Inference:
    """Watches all the cells of one column. They all get one type, which every one of them fits."""

    def __init__(self, notation: Notation) -> None:
        self._patterns = {
            Kind.INT: notation.whole_pattern,
            Kind.FLOAT: notation.pattern,
            Kind.BOOL: _BOOL,
        }
        self._typed = "|".join(self._patterns.values())
        # The other notations that every cell so far fits.
        self.rivals = [rival for rival in COMMON_NOTATIONS if rival != notation]
        self._cell_count = 0
        self._typed_count = 0
        self._first_text: str | None = None
        self._fits_thousands = not notation.decimal_comma

    def observe(self, cells: pa.Array, lines: Sequence[int]) -> None:
        cells = trimmed(cells)
        count = len(cells) - cells.null_count
        self._cell_count += count
        if self._patterns.keys() >= {Kind.INT, Kind.FLOAT} and all_match(cells, r"0|[1-9]\d{0,14}"):
            # The common case, which fits every notation.
            self._typed_count += count
            if count:
                self._patterns.pop(Kind.BOOL, None)
            return
        self.rivals = [rival for rival in self.rivals if all_match(cells, rival.pattern)]
        self._fits_thousands = self._fits_thousands and all_match(cells, _POINT_THOUSANDS)
        self._patterns = {
            kind: pattern for kind, pattern in self._patterns.items() if all_match(cells, pattern)
        }
        if self._patterns:
            self._typed_count += count
            return
        is_typed = matches(cells, self._typed)
        self._typed_count += pc.or_(is_typed, matches(cells, _FIGURE)).true_count
        if self._first_text is None and (row := first_true(pc.invert(is_typed))) is not None:
            self._first_text = f"line {lines[row]} has {show(cells[row].as_py())}"

    @property
    def kind(self) -> Kind:
        return next(iter(self._patterns), Kind.STRING) if self._cell_count else Kind.STRING

    @property
    def reason(self) -> str | None:
        """Why a column that is mostly numbers or booleans is text."""
        return self._first_text if 2 * self._typed_count >= self._cell_count else None

    @property
    def other_notation(self) -> str | None:
        """If only its notation makes the column text: where that shows."""
        return self._first_text if self.rivals and not self._patterns else None

    @property
    def may_group_thousands(self) -> bool:
        """Whether its fractions, such as 3.400, could all be whole numbers."""
        return self.kind is Kind.FLOAT and self._fits_thousands
