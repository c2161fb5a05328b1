"""Values as text for people, close to how Cypher spells them."""

import datetime as dt
import re
from collections.abc import Mapping
from typing import Final

from cairngraph._results import Edge, Node
from cairngraph._rows import Path
from cairngraph.iso8601 import format_temporal
from cairngraph.temporal import Temporal
from cairngraph.values import Vector

_NAME: Final = re.compile(r"[^\W\d]\w*")
_SPELLINGS: Final = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}


def to_text(value: object) -> str:
    """Return a string as it is, and anything else as a literal."""
    return value if isinstance(value, str) else to_literal(value)


def to_literal(value: object) -> str:
    match value:
        case None:
            return "null"
        case bool():
            return str(value).lower()
        case str():
            return "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"
        case bytes():
            return f"0x{value.hex()}"
        case list() | Vector():
            return f"[{', '.join(map(to_literal, value))}]"
        case dict():
            return _map(value)
        case Node():
            return f"({_inside(value.labels, value.properties)})"
        case Edge():
            return f"[{_inside([value.edge_type], value.properties)}]"
        case Path():
            return _path(value)
        case Temporal() | dt.date() | dt.time() | dt.timedelta():
            return format_temporal(value)
    return _SPELLINGS.get(repr(value), repr(value))


def _name(name: str) -> str:
    return name if _NAME.fullmatch(name) else f"`{name.replace('`', '``')}`"


def _map(entries: Mapping[str, object]) -> str:
    return "{" + ", ".join(f"{_name(k)}: {to_literal(entries[k])}" for k in sorted(entries)) + "}"


def _inside(labels: list[str], properties: Mapping[str, object]) -> str:
    named = "".join(f":{_name(label)}" for label in labels)
    return f"{named} {_map(properties)}".lstrip() if properties else named


def _path(path: Path) -> str:
    pieces = [to_literal(path.nodes[0])]
    for edge, node in zip(path.edges, path.nodes[1:], strict=True):
        arrow = "-{}->" if edge.target_id == node.node_id else "<-{}-"
        pieces += arrow.format(to_literal(edge)), to_literal(node)
    return "".join(pieces)
