"""The kit's notation for values, and a common form in which to compare them with ours."""

import datetime as dt
import re
from collections import Counter
from typing import NamedTuple

from cairngraph import Edge, Node, Path, Vector
from cairngraph.iso8601 import format_temporal
from cairngraph.temporal import Temporal

_TOKEN = re.compile(
    r"""\s*( '(?:[^'\\]|\\.)*' | `[^`]*` | -?(?:\d*\.)?\d+(?:[eE][+-]?\d+)? | -?Inf\b | \w+
           | <- | -> | \S )""",
    re.VERBOSE | re.DOTALL,
)
_WORDS = {"null": None, "true": True, "false": False}
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f"}


class Element(NamedTuple):
    """A node, an edge or a path, as the kit writes one: without ids."""

    kind: str
    names: tuple  # labels, the type, or for each step of a path whether it goes forward
    content: object  # properties, or a path's nodes and edges in turn


def parse(text):
    reader = _Reader(text)
    value = reader.value()
    assert not reader.tokens, f"{text!r} goes on after its value"
    return value


def comparable(value, *, ordered_lists=True):
    """Return a hashable form of a value, ours or the kit's. 1, 1.0 and true all differ."""

    def form(value):
        match value:
            case Node():
                return form(Element("node", tuple(sorted(value.labels)), value.properties))
            case Edge():
                return form(Element("edge", (value.edge_type,), value.properties))
            case Path():
                steps = list(zip(value.edges, value.nodes[1:], strict=True))
                forward = tuple(edge.target_id == node.node_id for edge, node in steps)
                walk = [value.nodes[0], *(each for step in steps for each in step)]
                return form(Element("path", forward, walk))
            case Element(kind="path"):
                return "path", value.names, *map(form, value.content)
            case Element():
                return value.kind, value.names, form(value.content)
            case dict():
                return "map", *[(key, form(value[key])) for key in sorted(value)]
            case list() | Vector():
                items = tuple(map(form, value))
                return "list", items if ordered_lists else frozenset(Counter(items).items())
            case Temporal() | dt.date() | dt.time() | dt.timedelta():
                return format_temporal(value)  # the kit writes these as strings
            case float():
                return "float", value if value == value else "NaN"
            case bool():
                return "boolean", value
        return value

    return form(value)


class _Reader:
    def __init__(self, text):
        self.tokens = _TOKEN.findall(text)[::-1]

    def accept(self, token):
        return self.tokens[-1:] == [token] and bool(self.tokens.pop())

    def expect(self, token):
        assert self.accept(token), f"expected {token}, before {self.tokens[::-1]}"

    def value(self):
        token = self.tokens.pop()
        if token == "(":
            return self.element("node", ")")
        if token == "[" and self.tokens[-1] == ":":
            return self.element("edge", "]")
        if token == "[":
            return self.until("]", self.value)
        if token == "{":
            return dict(self.until("}", self.entry))
        if token == "<":
            return self.path()
        if token[0] == "'":
            return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), token[1:-1])
        if token in _WORDS:
            return _WORDS[token]
        return int(token) if re.fullmatch(r"-?\d+", token) else float(token)

    def until(self, closing, read):
        items = []
        while not self.accept(closing):
            items.append(read())
            self.accept(",")
        return items

    def entry(self):
        key = self.tokens.pop().strip("`")
        self.expect(":")
        return key, self.value()

    def element(self, kind, closing):
        names = []
        while self.accept(":"):
            names.append(self.tokens.pop())
        properties = self.value() if self.tokens[-1] == "{" else {}
        self.expect(closing)
        return Element(kind, tuple(sorted(names)), properties)

    def path(self):
        forward, walk = [], [self.value()]
        while not self.accept(">"):
            forward.append(self.tokens.pop() == "-")
            walk.append(self.value())
            self.expect("->" if forward[-1] else "-")
            walk.append(self.value())
        return Element("path", tuple(forward), walk)
