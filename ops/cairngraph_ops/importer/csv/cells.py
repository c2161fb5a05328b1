"""Turns a column of text into values. An empty cell is null here, and becomes no property."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime, time
from enum import StrEnum
from typing import Final

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cairngraph.values import Vector


class Kind(StrEnum):
    STRING = "string"
    INT = "int"
    FLOAT = "float"
    BOOL = "bool"
    DATE = "date"
    TIME = "time"
    DATETIME = "datetime"
    VECTOR = "vector"


@dataclass(frozen=True)
class CellType:
    kind: Kind
    is_list: bool = False

    def __str__(self) -> str:
        return f"{self.kind}[]" if self.is_list else self.kind


class BadCell(Exception):
    def __init__(self, row: int, problem: str) -> None:
        super().__init__(problem)
        self.row = row


_EXPECTED: Final = {
    Kind.INT: "a whole number of at most 64 bits",
    Kind.FLOAT: "a number such as 1234.5 (for 1234,5 pass --decimal-comma)",
    Kind.BOOL: "true or false",
    Kind.DATE: "a date such as 2024-12-31",
    Kind.TIME: "a time such as 23:59:59.999999",
    Kind.DATETIME: "a date and time such as 2024-12-31T23:59:59.999999+01:00",
    Kind.VECTOR: "a vector of finite numbers, such as 0.1;0.2 or [0.1, 0.2]",
}
_FINER_THAN_MICROSECONDS: Final = re.compile(r"[.,]\d{6}0*[1-9]")
_SHOWN_CHARACTERS: Final = 40
# Made from no Python value: converting one sends pyarrow looking for pandas, each time.
_NO_TEXT: Final = pa.nulls(1, pa.string())[0]


def convert(cells: pa.Array, cell_type: CellType, *, decimal_comma: bool) -> list[object]:
    """Return a value or None for each cell, or raise BadCell for the first that is not one."""

    def attempt(part: pa.Array) -> list[object]:
        if decimal_comma and cell_type.kind is Kind.FLOAT:
            # A point here would separate thousands, and 1.234 must not pass for a fraction.
            part = pc.replace_substring(pc.replace_substring(part, ".", "?"), ",", ".")
        if cell_type.kind is Kind.VECTOR:
            return _vectors(part)
        if cell_type.is_list:
            return _lists(part, cell_type.kind)
        return _scalars(part, cell_type.kind)

    try:
        return attempt(cells)
    except ValueError:
        row = _first_failure(cells, attempt)
    expected = _EXPECTED[cell_type.kind]
    if decimal_comma and cell_type.kind is Kind.FLOAT:
        expected = "a number such as 1234,5"
    if cell_type.is_list:
        expected = f"a list with ; between items, each {expected}"
    raise BadCell(row, f"{show(cells[row].as_py())} is not {expected}")


def show(cell: str) -> str:
    """Quote a cell for a message."""
    return repr(cell if len(cell) <= _SHOWN_CHARACTERS else cell[:_SHOWN_CHARACTERS] + "...")


def _first_failure(cells: pa.Array, attempt: Callable[[pa.Array], object]) -> int:
    # Arrow converts a column at a time and does not say where it failed, so bisect.
    low, high = 0, len(cells)
    while high - low > 1:
        middle = (low + high) // 2
        try:
            attempt(cells[low:middle])
            low = middle
        except ValueError:
            high = middle
    return low


def _scalars(cells: pa.Array, kind: Kind) -> list[object]:
    if kind is not Kind.STRING:
        cells = trimmed(cells)
    if kind is Kind.INT:
        # Arrow would read 0xFFFFFFFFFFFFFFFF as -1, and refuses a plus sign.
        if not all_match(cells, r"[+-]?\d+"):
            raise ValueError
        cells = pc.utf8_ltrim(cells, "+").cast(pa.int64())
    elif kind is Kind.FLOAT:
        cells = cells.cast(pa.float64())
    elif kind is Kind.BOOL:
        cells = cells.cast(pa.bool_())
    values: list[object] = cells.to_pylist()
    if kind in (Kind.DATE, Kind.TIME, Kind.DATETIME):
        return [None if text is None else _temporal(str(text), kind) for text in values]
    return values


def _temporal(text: str, kind: Kind) -> date | time:
    if _FINER_THAN_MICROSECONDS.search(text):
        raise ValueError  # Python would drop the digits
    if kind is Kind.TIME:
        return time.fromisoformat(text)
    # A Gremlin-style Date may carry a time.
    if kind is Kind.DATE and ":" not in text:
        return date.fromisoformat(text)
    return datetime.fromisoformat(text)


def _lists(cells: pa.Array, kind: Kind) -> list[object]:
    lists = pc.split_pattern(cells, ";")
    items = _scalars(lists.flatten(), kind)
    return [None if span is None else items[span] for span in _spans(lists)]


def _vectors(cells: pa.Array) -> list[object]:
    bare = trimmed(pc.utf8_trim(cells, "[] \t\r\n"))
    lists = pc.split_pattern(pc.replace_substring(bare, ",", ";"), ";")
    # With both marks the commas are decimal ones, and 0,1;0,2 is not four numbers.
    if pc.any(pc.and_(pc.match_substring(bare, ","), pc.match_substring(bare, ";"))).as_py():
        raise ValueError
    components = pc.utf8_trim_whitespace(lists.flatten()).cast(pa.float32()).to_numpy()
    if not np.isfinite(components).all():
        raise ValueError
    return [
        None if span is None else Vector.from_bytes(components[span].astype("<f4").tobytes())
        for span in _spans(lists)
    ]


def _spans(lists: pa.Array) -> list[slice | None]:
    """Return where each list lies among the items of them all."""
    spans: list[slice | None] = []
    start = 0
    for length in pc.list_value_length(lists).to_pylist():
        spans.append(None if length is None else slice(start, start + length))
        start += length or 0
    return spans


def trimmed(cells: pa.Array) -> pa.Array:
    """Drop the spaces around each cell. One with nothing else becomes null."""
    cells = pc.utf8_trim_whitespace(cells)
    return pc.if_else(pc.binary_length(cells).cast(pa.bool_()), cells, _NO_TEXT)


def all_match(cells: pa.Array, pattern: str) -> bool:
    """Tell whether `pattern` matches the whole of every cell that is not null."""
    return first_mismatch(cells, pattern) is None


def first_mismatch(cells: pa.Array, pattern: str) -> int | None:
    return first_true(pc.invert(pc.match_substring_regex(cells, f"^(?:{pattern})$")))


def first_true(flags: pa.Array) -> int | None:
    return pc.indices_nonzero(flags)[0].as_py() if flags.true_count else None
