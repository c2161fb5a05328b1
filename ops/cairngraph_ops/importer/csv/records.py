"""Finds the rows of a CSV file, each with its line number, and groups them into chunks."""

import csv
import itertools
import re
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Final

import numpy as np

from cairngraph.errors import InvalidArgument
from cairngraph.limits import ENTITY_MAX_BYTES
from cairngraph_ops.importer.batches import bad_line
from cairngraph_ops.importer.csv.text import count_lines, read_blocks

_DELIMITERS: Final = ",;\t|"
_EXCEL_HINT: Final = re.compile(rb"sep=([,;\t|])(?=[\r\n])")
# A vector's text is several times its stored size.
_RECORD_MAX_BYTES: Final = 2 * ENTITY_MAX_BYTES

# A row weighs its text, the header's (stored rows repeat the names) and its keys.
_ROW_OVERHEAD_BYTES: Final = 200
# Changing these moves the cuts, and so the request ids of an import that is being resumed.
_CHUNK_MEAN_BYTES: Final = 512 * 1024
_CHUNK_MAX_BYTES: Final = 6 * _CHUNK_MEAN_BYTES


@dataclass
class Records:
    """Rows as written, each with its line ending, and the line on which each starts."""

    texts: list[bytes] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)


class RecordFile:
    """A CSV file as a header and chunks of rows. Blank rows are in neither."""

    def __init__(self, path: Path, encoding: str) -> None:
        self.path = path
        self._encoding = encoding
        self.delimiter = _detect_delimiter(next(self._read_text()))
        self._blank = b" \t\r\n" + self.delimiter.encode()
        self._record = _record_pattern(self.delimiter)
        # The second choice takes all that is left: an unfinished row, or a malformed one.
        self._record_or_rest = re.compile(self._record.pattern + rb"|(?s:.+)")
        first = next((records for records in self._read_records() if records.texts), None)
        if first is None:
            raise InvalidArgument(f"{path} is empty: it needs at least a header")
        self.header_text, self.header_line = first.texts[0].rstrip(b"\r\n"), first.lines[0]
        try:
            self.header = next(csv.reader([self.header_text.decode()], delimiter=self.delimiter))
        except csv.Error as error:
            raise bad_line(path, self.header_line, f"this is not a CSV header: {error}") from None

    def blocks(self) -> Iterator[Records]:
        """Yield the rows after the header, in whatever groups are cheapest."""
        for records in self._read_records():
            if records.lines[:1] == [self.header_line]:
                del records.texts[0], records.lines[0]
            if records.texts:
                yield records

    def chunks(self) -> Iterator[Records]:
        """Yield the rows after the header, in groups that suit one transaction each.

        A chunk ends at a row whose own hash says so. Fixing, adding or deleting a row therefore
        changes the chunk around it, and the chunks after it keep their rows and request ids.
        """
        chunk, chunk_bytes = Records(), 0
        overhead = _ROW_OVERHEAD_BYTES + len(self.header_text)
        for records in self.blocks():
            bare = list(map(bytes.rstrip, records.texts))
            weights = np.fromiter(map(len, bare), np.int64, len(bare)) + overhead
            hashes = np.fromiter(map(zlib.crc32, bare), np.uint32, len(bare))
            # CRC is linear, so the hashes of rows that count upward need mixing to look random.
            draws = (hashes * np.uint32(0x9E3779B1)).astype(np.int64) * _CHUNK_MEAN_BYTES >> 32
            totals = np.concatenate([[0], np.cumsum(weights)])
            cuts = np.flatnonzero(draws < weights) + 1
            start = 0
            while start < len(bare):
                full = int(np.searchsorted(totals, totals[start] + _CHUNK_MAX_BYTES - chunk_bytes))
                later_cuts = cuts[np.searchsorted(cuts, start, side="right") :]
                end = min([full, *later_cuts[:1].tolist()])
                chunk.texts += records.texts[start:end]
                chunk.lines += records.lines[start:end]
                if end > len(bare):
                    chunk_bytes += int(totals[-1] - totals[start])
                    break
                yield chunk
                chunk, chunk_bytes, start = Records(), 0, end
        if chunk.texts:
            yield chunk

    def _read_text(self) -> Iterator[bytes]:
        return read_blocks(self.path, self._encoding)

    def _read_records(self) -> Iterator[Records]:
        blocks = self._read_text()
        rest, line = next(blocks), 1
        if hint := _EXCEL_HINT.match(rest):
            rest = rest[hint.end() :]
        # The last line may lack its ending; if it has one, this adds only a blank line.
        for block in itertools.chain(blocks, [b"\n"]):
            text = rest + block
            has_quotes = b'"' in text
            texts = self._record_or_rest.findall(text) if has_quotes else text.splitlines(True)
            # Even a row that looks whole may have the LF of its CRLF in the next block.
            rest = texts.pop() if texts else b""
            line_count = count_lines(text[: len(text) - len(rest)]) if has_quotes else len(texts)
            lines: Iterable[int] = range(line, line + len(texts))
            if line_count != len(texts):
                lines = itertools.accumulate(map(count_lines, texts[:-1]), initial=line)
            yield self._without_blanks(texts, list(lines))
            line += line_count
            if len(rest) > _RECORD_MAX_BYTES:
                raise self._malformed(rest, line)
        if not self._record.fullmatch(rest):
            raise self._malformed(rest, line)
        yield self._without_blanks([rest], [line])

    def _without_blanks(self, texts: list[bytes], lines: list[int]) -> Records:
        content = list(map(bytes.lstrip, texts, itertools.repeat(self._blank)))
        if all(content):
            return Records(texts, lines)
        return Records(
            list(itertools.compress(texts, content)), list(itertools.compress(lines, content))
        )

    def _malformed(self, text: bytes, line: int) -> InvalidArgument:
        if b'"' not in text.splitlines()[0]:
            return bad_line(self.path, line, f"the row is over {_RECORD_MAX_BYTES:,} bytes long")
        problem = (
            "a quoted cell is never closed, or has text after its closing quote. "
            'Write a quote inside a quoted cell twice: "say ""hi"""'
        )
        return bad_line(self.path, line, problem)


def _record_pattern(delimiter: str) -> re.Pattern[bytes]:
    """Match one row. A quote opens a quoted cell at the start of a cell, and is text elsewhere."""
    edge = re.escape(delimiter) + r"\r\n"
    quoted = rf'(?<![^{edge}])"(?:[^"]++|"")*+"(?=[{edge}])'
    return re.compile(rf'(?:[^"\r\n]++|{quoted}|(?<=[^{edge}])")*+(?:\r\n|\n|\r)'.encode())


def _detect_delimiter(start: bytes) -> str:
    if hint := _EXCEL_HINT.match(start):
        return hint[1].decode()
    header = re.search(rb'(?:[^"\r\n]|"[^"]*")+', start.lstrip(b" \r\n"))
    unquoted = re.sub(rb'"[^"]*"', b"", header[0]) if header else b""
    return max(_DELIMITERS, key=lambda delimiter: unquoted.count(delimiter.encode()))
