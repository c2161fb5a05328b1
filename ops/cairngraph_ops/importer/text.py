"""Reads a text file of any encoding, compressed or not, as blocks of UTF-8."""

import codecs
import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase
from pathlib import Path
from typing import Final

from cairngraph.errors import InvalidArgument
from cairngraph_ops.formats.encodings import detect_encoding
from cairngraph_ops.importer.problems import bad_line

_BLOCK_BYTES: Final = 1024 * 1024
_NOT_TEXT: Final = {
    b"PK\x03\x04": "a zip archive or an Excel workbook: unpack it, or save it as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel workbook: save it as CSV",
    b"\x1f\x8b": "compressed twice: unpack it",
    b"BZh91AY": "compressed with bzip2: unpack it, or use gzip",
    b"\xfd7zXZ": "compressed with xz: unpack it, or use gzip",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard: unpack it, or use gzip",
    b"ARROW1": "an Arrow or Feather file: save it as Parquet",
    b"SQLite format": "an SQLite database: export its tables as CSV",
    b"%PDF-": "a PDF document: save the table as CSV",
}
_TAR_MAGIC: Final = slice(257, 263)


@contextmanager
def open_bytes(path: Path) -> Iterator[BufferedIOBase]:
    """Open `path`, through gzip if its first bytes ask for that."""
    if not path.is_file():
        # A pipe cannot be read twice, once to check it and once to load it.
        problem = "is not a regular file" if path.exists() else "does not exist"
        raise InvalidArgument(f"{path} {problem}")
    with path.open("rb") as file:
        try:
            yield gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise InvalidArgument(f"{path} is a damaged or unfinished gzip file: {error}") from None


def read_blocks(path: Path, encoding: str) -> Iterator[bytes]:
    """Yield the text of `path`, which is in `encoding` unless its first bytes say otherwise."""
    with open_bytes(path) as file:
        block = file.read(_BLOCK_BYTES)
        _require_text(path, block)
        encoding = detect_encoding(block) or encoding
        decoder = codecs.getincrementaldecoder(encoding)()
        line = 1
        while True:
            try:
                text = decoder.decode(block, final=not block).encode()
            except UnicodeError as error:
                if isinstance(error, UnicodeDecodeError):
                    line += error.object[: error.start].decode(encoding, "replace").count("\n")
                problem = (
                    f"the text is not {encoding.removesuffix('-sig').upper()}: save it as UTF-8, "
                    "or name its encoding, as in --encoding cp1252"
                )
                raise bad_line(path, line, problem) from None
            yield text
            if not block:
                return
            line += text.count(b"\n")
            block = file.read(_BLOCK_BYTES)


def count_lines(text: bytes) -> int:
    """Count line endings of all three kinds."""
    return text.count(b"\n") + text.count(b"\r") - text.count(b"\r\n")


def _require_text(path: Path, start: bytes) -> None:
    for magic, what in _NOT_TEXT.items():
        if start.startswith(magic):
            raise InvalidArgument(f"{path} is {what}")
    if start[_TAR_MAGIC] in (b"ustar\0", b"ustar ") and b"\0" in start[:100]:
        raise InvalidArgument(f"{path} is a tar archive: unpack it")
