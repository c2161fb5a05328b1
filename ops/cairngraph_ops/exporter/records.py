"""The nodes or the edges of a snapshot, a batch at a time."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Final, NamedTuple

from cairngraph import Edge, GraphEngine, Node, Vector
from cairngraph.errors import InvalidArgument
from cairngraph.limits import REQUEST_ID_RETENTION_SECONDS
from cairngraph.values import Properties
from cairngraph_core.model import journeys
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
    """What to write, and under which names."""

    renames: Mapping[str, str] = field(default_factory=dict)
    ignored: Collection[str] = ()
    with_journeys: bool = False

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
    has_edges = key_names == EDGE_KEYS and not selection.with_journeys
    instance_ids = _instance_ids(engine, as_of) if has_edges else set()
    with engine.query_stream(statement, as_of=as_of, timeout_seconds=_TIMEOUT_SECONDS) as stream:
        for rows in stream.batches():
            entities = [row["entity"] for row in rows]
            if not selection.with_journeys:
                entities = [each for each in entities if not _is_of_a_journey(each, instance_ids)]
            if entities:
                yield list(map(record, entities))


def has_journeys(engine: GraphEngine, as_of: int) -> bool:
    labels = {row["label"] for row in engine.query("CALL db.labels()", as_of=as_of)}
    return not journeys.LABELS.isdisjoint(labels)


def _instance_ids(engine: GraphEngine, as_of: int) -> set[str]:
    statement = f"MATCH (n:{journeys.INSTANCE}) RETURN elementId(n) AS id"
    with engine.query_stream(statement, as_of=as_of, timeout_seconds=_TIMEOUT_SECONDS) as stream:
        return {row["id"] for rows in stream.batches() for row in rows}


def _is_of_a_journey(entity: Node | Edge, instance_ids: set[str]) -> bool:
    """An import would refuse a record, and an edge at a record would have no end."""
    if isinstance(entity, Node):
        return not journeys.LABELS.isdisjoint(entity.labels)
    ends = entity.source_id, entity.target_id
    return any(end in instance_ids or journeys.RECORD_ID.fullmatch(end) for end in ends)
