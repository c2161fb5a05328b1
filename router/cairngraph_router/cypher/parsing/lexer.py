"""Cuts a statement into tokens."""

import math
import re
from enum import Enum, auto
from typing import Any, Final, NamedTuple

from cairngraph_core.cypher.faults import syntax_error


class Kind(Enum):
    NAME = auto()
    NUMBER = auto()
    STRING = auto()
    PARAMETER = auto()
    SYMBOL = auto()
    MALFORMED_NUMBER = auto()  # which fault that is depends on what was expected
    END = auto()


class Token(NamedTuple):
    kind: Kind
    key: str  # a symbol, or an unquoted name in upper case; otherwise ""
    value: Any
    at: int
    end: int


_QUOTED: Final = r"`(?:[^`]++|``)*+`"
_TOKEN: Final = re.compile(
    rf"""(?>(?:\s++|//[^\n\r]*+|/\*.*?\*/)*)(?:
        (?P<word>[^\W\d]\w*+)
      | (?P<number>(?:[0-9]++(?:\.[0-9]++)?|\.[0-9]++)(?:[eE][-+]?[0-9]++)?\w*+)
      | (?P<symbol><>|!=|<=|>=|=~|\+=|\.\.|\|\||/(?!\*)|[-+*%^=<>()\[\]{{}}.,:;|&])
      | (?P<string>'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+")
      | (?P<quoted>{_QUOTED})
      | \$(?P<parameter>\w++|{_QUOTED})
      | (?P<other>.|\Z)
    )""",
    re.VERBOSE | re.DOTALL,
)
_INTEGER: Final = re.compile(r"[0-9]+|0[xX][0-9a-fA-F]+|0o[0-7]+")
_FLOAT: Final = re.compile(r"[0-9]*+(?:\.[0-9]++)?(?:[eE][-+]?[0-9]+)?")
_ESCAPE: Final = re.compile(r"\\(u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|.)", re.DOTALL)
_ESCAPED: Final = dict(zip("\\'\"`bfnrtBFNRT", "\\'\"`\b\f\n\r\t\b\f\n\r\t", strict=True))
_UNCLOSED: Final = {"'": "string", '"': "string", "`": "quoted name", "/": "comment"}
_INTEGER_MAX_DIGITS: Final = 100  # far past 64 bits, and short enough to convert at once


def tokenize(text: str) -> list[Token]:
    """Return the tokens of `text`, the last of which is `Kind.END`."""
    tokens: list[Token] = []
    for match in _TOKEN.finditer(text):
        group = match.lastgroup or ""
        source, (at, end) = match[group], match.span(group)
        if group == "word":
            tokens.append(
                Token(Kind.NAME, source.upper() if source.isascii() else "", source, at, end)
            )
        elif group == "symbol":
            tokens.append(Token(Kind.SYMBOL, source, source, at, end))
        elif group == "number":
            number = _number(source, text, at)
            kind = Kind.MALFORMED_NUMBER if number is None else Kind.NUMBER
            tokens.append(Token(kind, "", number, at, end))
        elif group == "string":
            tokens.append(Token(Kind.STRING, "", _string(source[1:-1], text, at + 1), at, end))
        elif group == "quoted":
            tokens.append(Token(Kind.NAME, "", _name(source, text, at), at, end))
        elif group == "parameter":
            tokens.append(Token(Kind.PARAMETER, "", _name(source, text, at), at - 1, end))
        elif source in _UNCLOSED:
            raise syntax_error("UnexpectedSyntax", f"this {_UNCLOSED[source]} never ends", text, at)
        elif source:
            code = "UnexpectedSyntax" if source.isascii() else "InvalidUnicodeCharacter"
            raise syntax_error(code, f"unexpected character {source!r}", text, at)
        else:
            break
    tokens.append(Token(Kind.END, "", None, len(text), len(text)))
    return tokens


def _number(source: str, text: str, at: int) -> int | float | None:
    if _INTEGER.fullmatch(source):
        if len(source) > _INTEGER_MAX_DIGITS:
            raise syntax_error("IntegerOverflow", "an integer must fit in 64 bits", text, at)
        return int(source, 10 if source.isdigit() else 0)
    if not _FLOAT.fullmatch(source):
        return None
    if math.isinf(number := float(source)):
        raise syntax_error("FloatingPointOverflow", "this number is too large a float", text, at)
    return number


def _name(source: str, text: str, at: int) -> str:
    if "\0" in source:
        raise syntax_error("UnexpectedSyntax", "a name cannot hold a NUL character", text, at)
    return source[1:-1].replace("``", "`") if source[0] == "`" else source


def _string(body: str, text: str, at: int) -> str:
    if "\\" not in body:
        return body

    def unescape(match: re.Match[str]) -> str:
        escape = match[1]
        if escape[0] not in "uU":
            return _ESCAPED.get(escape, match[0])  # so that '\d' reaches a regular expression
        if len(escape) == 1 or int(escape[1:], 16) > 0x10FFFF:
            message = r"\u takes four hexadecimal digits, and \U a code point in eight"
            raise syntax_error("InvalidUnicodeLiteral", message, text, at + match.start())
        return chr(int(escape[1:], 16))

    try:
        return _ESCAPE.sub(unescape, body).encode("utf-16", "surrogatepass").decode("utf-16")
    except UnicodeError:
        message = "this string holds a lone surrogate, which is not valid Unicode"
        raise syntax_error("InvalidUnicodeLiteral", message, text, at) from None
