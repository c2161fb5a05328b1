"""Cuts text into statements, at semicolons, and commands, which are lines that start with a colon.

It knows only Cypher's strings, quoted names and comments. The server judges the rest.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Final

from cairngraph.errors import InvalidArgument
from cairngraph.limits import QUERY_MAX_BYTES

_NEXT: Final = re.compile(r"""\s+|//[^\r\n]*|/\*|[;'"`/]|[^\s;'"`/][^;'"`/]*""")
# What is left of a line up to the end of each thing that can span lines.
_CLOSERS: Final = {
    "'": re.compile(r"(?:[^'\\]++|\\.)*+'", re.DOTALL),
    '"': re.compile(r'(?:[^"\\]++|\\.)*+"', re.DOTALL),
    "`": re.compile(r"[^`]*+`"),
    "/*": re.compile(r".*?\*/", re.DOTALL),
}


@dataclass(frozen=True)
class Piece:
    text: str
    line: int  # on which it starts, from 1

    @property
    def is_command(self) -> bool:
        return self.text.startswith(":")


class Splitter:
    """Takes a line at a time, so that each statement can run before the next is read."""

    def __init__(self) -> None:
        self._line = 0
        self._opener = ""  # of the string, name or comment that is still open
        self._opened_on = 0
        self._parts: list[str] = []  # of the statement so far, less the comments before it
        self._length = 0
        self._first_line = 0

    @property
    def is_between_statements(self) -> bool:
        return not self._parts and not self._opener

    def feed(self, line: str) -> Iterator[Piece]:
        """Yield the pieces that end on `line`."""
        self._line += 1
        at = 0
        while at < len(line):
            if self._opener:
                closed = _CLOSERS[self._opener].match(line, at)
                token = closed[0] if closed else line[at:]
                self._keep(token, is_code=False)
                self._opener = "" if closed else self._opener
            elif line[at] == ":" and not self._parts:
                yield Piece(line[at:].rstrip().removesuffix(";"), self._line)
                return
            else:
                found = _NEXT.match(line, at)
                assert found is not None, "the pattern takes any character"
                if (token := found[0]) != ";":
                    self._keep(token, is_code=not token.isspace() and token[:2] not in ("//", "/*"))
                elif self._parts:
                    yield self._take()
                if token in _CLOSERS:
                    self._opener, self._opened_on = token, self._line
            at += len(token)

    def finish(self) -> Iterator[Piece]:
        """Yield the last statement, which needs no semicolon."""
        if self._parts:
            yield self._take()
        elif self._opener:
            raise InvalidArgument(f"the comment that starts on line {self._opened_on} never ends")

    def _keep(self, token: str, *, is_code: bool) -> None:
        if not self._parts:
            if not is_code:
                return
            self._first_line = self._line
        self._parts.append(token)
        self._length += len(token)
        if self._length > QUERY_MAX_BYTES:
            raise InvalidArgument(
                f"the statement that starts on line {self._first_line} is over "
                f"{QUERY_MAX_BYTES >> 20} MiB long: is a quote or a semicolon missing?"
            )

    def _take(self) -> Piece:
        text, self._parts, self._length = "".join(self._parts), [], 0
        return Piece(text.rstrip(), self._first_line)


def split(lines: Iterable[str]) -> Iterator[Piece]:
    splitter = Splitter()
    for line in lines:
        yield from splitter.feed(line)
    yield from splitter.finish()


def lines_of(text: str) -> list[str]:
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def is_complete(text: str) -> bool:
    """Tell whether every statement in `text` has its semicolon."""
    splitter = Splitter()
    try:
        for line in lines_of(text):
            list(splitter.feed(line))
    except InvalidArgument:
        return True  # more text would not help, and running it says why
    return splitter.is_between_statements
