"""Rows as aligned text, printed as they come.

The first rows fix the widths. A later cell that is wider is folded on a terminal, and elsewhere
pushes the rest of its line along, so that a row stays one line.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Final

from rich.cells import cell_len, chop_cells

from cairngraph._literals import to_literal, to_text
from cairngraph_ops.formats.words import printable

_MEASURED_MAX_ROWS: Final = 1000
_MEASURED_MAX_CHARACTERS: Final = 1024 * 1024
_PADDED_MAX_CHARACTERS: Final = 120
_FOLDED_MIN_CHARACTERS: Final = 8
_FOLDED_MAX_LINES: Final = 12
_GAP: Final = " | "
_LOOKS_LIKE_NO_STRING: Final = ("", "null", "true", "false")


@dataclass(frozen=True)
class _Cell:
    text: str
    is_number: bool = False

    def padded(self, text: str, width: int) -> str:
        padding = " " * (width - cell_len(text))
        return padding + text if self.is_number else text + padding


def table_lines(
    columns: Sequence[str], rows: Iterable[Iterable[object]], screen_width: int | None = None
) -> Iterator[str]:
    """Yield the lines of a table, none of which is wider than a screen that has room for it."""
    header = [_Cell(printable(name)) for name in columns]
    body = ([_cell(value) for value in row] for row in rows)
    measured = list(_first(body))
    widths = [
        max(1, *(cell_len(cell.text) for cell in column))
        for column in zip(header, *measured, strict=True)
    ]
    if screen_width is None:
        widths = [min(width, _PADDED_MAX_CHARACTERS) for width in widths]
    else:
        widths = _fitted(widths, screen_width - len(_GAP) * (len(widths) - 1))
    folds = screen_width is not None
    yield from _lines(header, widths, folds)
    yield "-+-".join("-" * width for width in widths)
    for row in itertools.chain(measured, body):
        yield from _lines(row, widths, folds)


def _cell(value: object) -> _Cell:
    misleads = isinstance(value, str) and (value in _LOOKS_LIKE_NO_STRING or value != value.strip())
    text = to_literal(value) if misleads else to_text(value)
    return _Cell(printable(text), type(value) in (int, float))


def _first(rows: Iterator[list[_Cell]]) -> Iterator[list[_Cell]]:
    characters = 0
    for row in itertools.islice(rows, _MEASURED_MAX_ROWS):
        yield row
        characters += sum(len(cell.text) for cell in row)
        if characters > _MEASURED_MAX_CHARACTERS:
            return


def _fitted(widths: list[int], room: int) -> list[int]:
    """Narrow the widest columns until they all fit."""
    for cap in range(room, _FOLDED_MIN_CHARACTERS, -1):
        if sum(narrowed := [min(width, cap) for width in widths]) <= room:
            return narrowed
    return [min(width, _FOLDED_MIN_CHARACTERS) for width in widths]


def _lines(row: list[_Cell], widths: list[int], folds: bool) -> Iterator[str]:
    pieces = [
        _folded(cell.text, width) if folds and not cell.is_number else [cell.text]
        for cell, width in zip(row, widths, strict=True)
    ]
    for texts in itertools.zip_longest(*pieces, fillvalue=""):
        yield _GAP.join(map(_Cell.padded, row, texts, widths)).rstrip(" ")


def _folded(text: str, width: int) -> list[str]:
    width = max(width, _FOLDED_MIN_CHARACTERS)
    if cell_len(text) <= width:
        return [text]
    shown = text[: width * (_FOLDED_MAX_LINES + 1)]
    lines = chop_cells(shown, width)
    if len(lines) > _FOLDED_MAX_LINES or shown != text:
        return [*lines[: _FOLDED_MAX_LINES - 1], "..."]
    return lines
