"""Finds where a CSV file's table starts, and what separates its cells."""

import csv
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Final

from cairngraph.errors import InvalidArgument
from cairngraph_ops.importer.header import BadHeader, Header, MissingKey
from cairngraph_ops.importer.options import Options
from cairngraph_ops.importer.problems import bad_line
from cairngraph_ops.importer.text import read_blocks
from cairngraph_ops.importer.titles import parse_title

_DELIMITERS: Final = ",;\t|"
_EXCEL_HINT: Final = re.compile(rb'"?sep=([,;\t|])"?[,;\t|]*\s*')
# Before Python 3.11.5, a possessive repeat keeps what its last, failed round consumed. A final
# choice that always fails gives that back.
_REWIND: Final = "(?!)"
_LINE: Final = re.compile(rb"[^\r\n]*+(?:\r\n|\n|\r)")
_BLANK: Final = re.compile(rb'(?:[\s,;|]|"")*')
_SEARCHED_BYTES: Final = 4 * 1024 * 1024
_SEARCHED_ROWS: Final = 30


@dataclass(frozen=True)
class Row:
    """A row near the top of the file, as one delimiter splits it."""

    line: int
    delimiter: str
    text: bytes
    cells: list[str]
    # Where the next row starts in the file's UTF-8.
    end_offset: int

    @property
    def filled_count(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)


@dataclass(frozen=True)
class Layout:
    header: Header
    header_row: Row
    # The lines above the header that were taken for a title.
    title_lines: list[int]


def find_layout(path: Path, options: Options, *, edges: bool) -> Layout:
    """The header is the first row that has the columns required, if only a title is above it."""
    above: list[Row] = []
    failure: InvalidArgument | None = None
    rows = list(itertools.islice(_top_rows(path, options), _SEARCHED_ROWS))
    for row, below in itertools.zip_longest(rows, rows[1:]):
        titles = [parse_title(cell, is_escaped=options.unescape) for cell in row.cells]
        try:
            # With generated ids any row would do, so a title is told by its shape alone.
            if options.generate_ids and below and row.filled_count == 1 < below.filled_count:
                raise MissingKey("the header has one column, and the rows have more")
            header = Header(titles, options, edges=edges)
        except MissingKey as error:
            failure = failure or bad_line(path, row.line, str(error))
            above.append(row)
            continue
        except BadHeader as error:
            if not _is_title(above, row):
                break
            raise bad_line(path, row.line, str(error)) from None
        if not _is_title(above, row):
            assert failure is not None
            hint = f"If the header is line {row.line}, pass --skip-lines {row.line - 1}"
            raise InvalidArgument(f"{failure}. {hint}")
        return Layout(header, row, [each.line for each in above])
    raise failure or InvalidArgument(f"{path} is empty: it needs at least a header")


def row_pattern(delimiter: str) -> re.Pattern[bytes]:
    """Match one row. A quote opens a quoted cell at the start of a cell, and is text elsewhere."""
    edge = re.escape(delimiter) + r"\r\n"
    quoted = rf'(?<![^{edge}])"(?:[^"]++|"")*+"(?=[{edge}])'
    piece = rf'[^"\r\n]++|{quoted}|(?<=[^{edge}])"|{_REWIND}'
    return re.compile(rf"(?:{piece})*+(?:\r\n|\n|\r)".encode())


def _is_title(above: list[Row], header: Row) -> bool:
    # Rows as full as the header are a table, in which a cell happened to say "id".
    return all(row.filled_count < header.filled_count for row in above)


def _top_rows(path: Path, options: Options) -> Iterator[Row]:
    """Yield the row that starts on each line that is not blank."""
    text = b""
    for block in read_blocks(path, options.encoding):
        text += block
        if len(text) >= _SEARCHED_BYTES:
            break
    text += b"\n"
    known = options.delimiter
    for number, line in enumerate(_LINE.finditer(text), start=1):
        if hint := number == 1 and _EXCEL_HINT.fullmatch(line[0]):
            known = known or hint[1].decode()
        elif number > options.skip_lines and not _BLANK.fullmatch(line[0]):
            delimiter = known or _likeliest_delimiter(path, text, line.start())
            # A title need not be valid CSV.
            quoted = options.quotes and row_pattern(delimiter).match(text, line.start())
            row = quoted or line
            cells = _split(row[0], delimiter, '"' if quoted else None)
            yield Row(number, delimiter, row[0], cells, row.end())


def _split(row: bytes, delimiter: str, quote: str | None) -> list[str]:
    try:
        return next(csv.reader([row.decode()], delimiter=delimiter, quotechar=quote))
    except csv.Error:  # a cell too long to be a title
        return [""]


def _likeliest_delimiter(path: Path, text: bytes, start: int) -> str:
    row = re.compile(rf'(?:[^"\r\n]++|"[^"]*+"|{_REWIND})*+'.encode()).match(text, start)
    unquoted = re.sub(rb'"[^"]*"', b"", row[0]) if row else b""
    if ".tsv" in path.name.lower() and (b"\t" in unquoted or not re.search(rb"[,;|]", unquoted)):
        return "\t"
    return max(_DELIMITERS, key=lambda delimiter: unquoted.count(delimiter.encode()))
