"""The nodes or the edges of a snapshot, a batch at a time."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Final, NamedTuple

from cairngraph import Edge, GraphEngine, Node, Vector
from cairngraph.errors import InvalidArgument
from cairngraph.limits import REQUEST_ID_RETENTION_SECONDS
from cairngraph.values import Properties
from cairngraph_ops.formats.columns import stored_form

NODE_KEYS: Final = ("node_id", "labels")
EDGE_KEYS: Final = ("edge_id", "source_id", "target_id", "edge_type")

_STATEMENTS: Final[dict[tuple[str, ...], str]] = {
    NODE_KEYS: "MATCH (entity) RETURN entity",
    EDGE_KEYS: "MATCH ()-[entity]->() RETURN entity",
}
_TIMEOUT_SECONDS: Final = REQUEST_ID_RETENTION_SECONDS  # the longest that a call may have
_STORED_AS_READ: Final = (str, int, float, bytes, Vector)


class Record(NamedTuple):
    keys: tuple[Any, ...]  # text, or a list of labels
    properties: Properties


@dataclass(frozen=True)
class Records:
    """What one file holds.

    Attributes:
        key_names: `NODE_KEYS` or `EDGE_KEYS`.
        batches: Gives the same records each time that it is called.
    """

    key_names: tuple[str, ...]
    batches: Callable[[], Iterator[list[Record]]]


@dataclass(frozen=True)
class Selection:
    """Which properties to write, and under which names."""

    renames: Mapping[str, str] = field(default_factory=dict)
    ignored: Collection[str] = ()

    def apply(self, properties: Mapping[str, object]) -> Properties:
        chosen: Properties = {}
        for name in sorted(properties):
            if name in self.ignored:
                continue
            new_name, value = self.renames.get(name, name), properties[name]
            if new_name in chosen:
                raise InvalidArgument(f"--rename gives two properties the name {new_name!r}")
            chosen[new_name] = value if isinstance(value, _STORED_AS_READ) else stored_form(value)
        return chosen


def read_batches(
    engine: GraphEngine, key_names: tuple[str, ...], as_of: int, selection: Selection
) -> Iterator[list[Record]]:
    def record(entity: Node | Edge) -> Record:
        keys = tuple([getattr(entity, name) for name in key_names])
        return Record(keys, selection.apply(entity.properties))

    statement = _STATEMENTS[key_names]
    with engine.query_stream(statement, as_of=as_of, timeout_seconds=_TIMEOUT_SECONDS) as stream:
        for rows in stream.batches():
            yield [record(row["entity"]) for row in rows]
