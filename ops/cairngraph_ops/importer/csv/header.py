"""Reads from a header what each column is.

- Gremlin style: `~id,~label,~from,~to,name:type`.
- Neo4j style: `name:ID(Space),:LABEL,:START_ID(Space),:END_ID(Space),:TYPE,:IGNORE,name:type`.
- Plain: any other header. Usual names such as `id` and `source` give the columns their roles.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Final

from cairngraph_ops.importer.csv.cells import CellType, Kind, show


class Role(Enum):
    ID = "id"
    LABELS = "label"
    TYPE = "type"
    SOURCE = "source"
    TARGET = "target"


@dataclass(frozen=True)
class Key:
    """A column that says which node or edge a row is."""

    index: int
    # Put before each id, for a Neo4j id space: ids in two spaces may be equal, and ours may not.
    prefix: str = ""


@dataclass(frozen=True)
class Property:
    index: int
    name: str
    cell_type: CellType | None  # None is to be inferred


@dataclass
class Header:
    titles: Sequence[str]
    keys: dict[Role, Key] = field(default_factory=dict)
    properties: list[Property] = field(default_factory=list)
    # Columns with no title, as after a trailing delimiter. They must be empty.
    untitled: list[int] = field(default_factory=list)


class BadHeader(Exception):
    pass


# For each role: its Gremlin and Neo4j titles, then the plain ones, the most telling first.
_NODE_TITLES: Final = {
    Role.ID: ("~id", ":id", "node_id", "id"),
    Role.LABELS: ("~label", ":label", "labels", "node_type", "label"),
}
_EDGE_TITLES: Final = {
    Role.SOURCE: ("~from", ":start_id", "source_id", "source", "from", "src"),
    Role.TARGET: ("~to", ":end_id", "target_id", "target", "to", "dst"),
    Role.TYPE: ("~label", ":type", "edge_type", "type", "label"),
    Role.ID: ("~id", ":id", "edge_id", "id"),
}
_KINDS: Final = {
    **{kind.value: kind for kind in Kind},
    **dict.fromkeys(["long", "short", "byte", "integer"], Kind.INT),
    "char": Kind.STRING,
    "double": Kind.FLOAT,
    "boolean": Kind.BOOL,
    "localtime": Kind.TIME,
    "localdatetime": Kind.DATETIME,
}
_NEO4J_TITLE: Final = re.compile(
    r"(?P<name>.*):(?P<word>ID|START_ID|END_ID|LABEL|TYPE)(?:\((?P<space>[^)]*)\))?",
    re.IGNORECASE,
)
_TYPE_SUFFIX: Final = re.compile(r"(?P<kind>\w+)(?:\((?:single|set)\))?(?P<list>\[\])?")
_EMBEDDING: Final = "embedding"


def read_header(titles: Sequence[str], *, edges: bool) -> Header:
    header = Header([title.strip() for title in titles])
    roles: Mapping[Role, Sequence[str]] = _EDGE_TITLES if edges else _NODE_TITLES
    is_plain = not any(map(_is_marked_key, header.titles))
    if is_plain:
        _find_plain_keys(header, roles)
    for index, title in enumerate(header.titles):
        if _is_marked_key(title):
            _add_marked_key(header, index, roles)
    for role in (Role.SOURCE, Role.TARGET) if edges else (Role.ID,):
        if role not in header.keys:
            gremlin, neo4j_title, *_ = roles[role]
            raise BadHeader(
                f"the header must be the first row, and needs a column named {role.value}, "
                f"{gremlin} or {neo4j_title.upper()}; it has {show(', '.join(header.titles))}"
            )
    taken = {key.index for key in header.keys.values()}
    for index, title in enumerate(header.titles):
        if not title:
            header.untitled.append(index)
        elif index not in taken and not title.upper().endswith(":IGNORE"):
            header.properties.append(_read_property(index, title, infer=is_plain))
    for name, count in Counter(column.name for column in header.properties).items():
        if count > 1:
            raise BadHeader(f"{count} columns are named {name!r}")
    return header


def _is_marked_key(title: str) -> bool:
    return title.startswith("~") or _NEO4J_TITLE.fullmatch(title) is not None


def _find_plain_keys(header: Header, roles: Mapping[Role, Sequence[str]]) -> None:
    spellings = [re.sub(r"[ -]", "_", title.partition(":")[0].lower()) for title in header.titles]
    for role, known in roles.items():
        if title := next((title for title in known[2:] if title in spellings), None):
            if spellings.count(title) > 1:
                raise BadHeader(f"{spellings.count(title)} columns are named {title!r}")
            header.keys[role] = Key(spellings.index(title))
    has_ends = all(set(_EDGE_TITLES[end]) & set(spellings) for end in (Role.SOURCE, Role.TARGET))
    if has_ends and Role.SOURCE not in roles and Role.ID not in header.keys:
        raise BadHeader("this is a header of edges: pass the file with --edges")


def _add_marked_key(header: Header, index: int, roles: Mapping[Role, Sequence[str]]) -> None:
    title = header.titles[index]
    neo4j = _NEO4J_TITLE.fullmatch(title)
    mark = f":{neo4j['word']}".lower() if neo4j else title.lower()
    role = next((role for role, known in roles.items() if mark in known), None)
    if role is None:
        is_edges = Role.SOURCE in roles
        what, other = ("edges", "--nodes") if is_edges else ("nodes", "--edges")
        raise BadHeader(f"{what} have no column {title!r}: does the file belong after {other}?")
    if role in header.keys:
        raise BadHeader(f"two columns give the {role.value}")
    header.keys[role] = Key(index, f"{neo4j['space']}:" if neo4j and neo4j["space"] else "")
    if neo4j and neo4j["name"] and role is Role.ID:
        header.properties.append(Property(index, neo4j["name"], CellType(Kind.STRING)))


def _read_property(index: int, title: str, *, infer: bool) -> Property:
    name, colon, suffix = title.rpartition(":")
    if not colon:
        if title == _EMBEDDING:
            return Property(index, title, CellType(Kind.VECTOR))
        return Property(index, title, None if infer else CellType(Kind.STRING))
    match = _TYPE_SUFFIX.fullmatch(suffix.strip().lower())
    if not name or match is None or match["kind"] not in _KINDS:
        raise BadHeader(
            f"column {title!r} does not end in a known type ({', '.join(Kind)}). "
            f"If the colon is part of its name, write {title + ':string'!r}"
        )
    name, kind = name.strip(), _KINDS[match["kind"]]
    if kind is Kind.VECTOR or (name == _EMBEDDING and kind is Kind.FLOAT and match["list"]):
        return Property(index, name, CellType(Kind.VECTOR))
    return Property(index, name, CellType(kind, is_list=bool(match["list"])))
