"""Reads a file or a pipe of text, as any editor saves it."""

import io
import itertools
import re
from collections.abc import Iterator
from typing import Final

from cairngraph.errors import InvalidArgument
from cairngraph.limits import REQUEST_MAX_BYTES
from cairngraph_ops.formats.encodings import detect_encoding

# Bad bytes are kept as surrogates until their line is reached, so that the error can name it.
_NOT_TEXT: Final = re.compile(r"[\0\ud800-\udfff]")
_LINE_MAX_CHARACTERS: Final = 4 * REQUEST_MAX_BYTES


def read_lines(file: io.BufferedReader, name: str) -> Iterator[str]:
    """Yield each line as soon as it has come, ending in LF whatever it ended in."""
    encoding = detect_encoding(file.peek(4)) or "utf-8"
    text = io.TextIOWrapper(file, encoding, errors="surrogateescape")
    for number in itertools.count(1):
        try:
            line = text.readline(_LINE_MAX_CHARACTERS)
        except UnicodeError:
            line = "\0"
        if not line:
            return
        if _NOT_TEXT.search(line):
            raise InvalidArgument(f"{name}, line {number}: this is not UTF-8 text: save it as that")
        if len(line) == _LINE_MAX_CHARACTERS:
            raise InvalidArgument(f"{name}, line {number} is over {len(line) >> 20} MiB long")
        yield line.removeprefix("\ufeff")  # files that were joined have a mark each
