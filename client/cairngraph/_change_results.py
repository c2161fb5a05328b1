"""What change streams and polls return."""

import enum
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Final, Literal

from cairngraph._results import Edge, Node, decode_map
from cairngraph.v1 import change_service_pb2 as pb


class EventType(enum.StrEnum):
    """Each is equal to its text, such as "node_added"."""

    NODE_ADDED = "node_added"
    NODE_UPDATED = "node_updated"
    NODE_DELETED = "node_deleted"
    EDGE_ADDED = "edge_added"
    EDGE_UPDATED = "edge_updated"
    EDGE_DELETED = "edge_deleted"


EVENT_CODES: Final = {kind: pb.EventType.Value(f"EVENT_TYPE_{kind.name}") for kind in EventType}
EVENT_TYPES: Final = {code: kind for kind, code in EVENT_CODES.items()}


class ChangeEvent:
    """What one transaction did to one node or edge."""

    def __init__(self, message: pb.ChangeEvent) -> None:
        self._message = message

    @property
    def event_id(self) -> str:
        """The same whenever and wherever this change is read."""
        return self._message.event_id

    @property
    def event_type(self) -> EventType:
        return EVENT_TYPES[self._message.event_type]

    @property
    def entity_id(self) -> str:
        return self._message.entity_id

    @property
    def entity_kind(self) -> Literal["node", "edge"]:
        return "node" if self.event_type.startswith("node") else "edge"

    @property
    def tenant_id(self) -> str:
        return self._message.tenant_id

    @property
    def timestamp(self) -> float:
        """In seconds since 1970, which is too coarse to tell commits apart."""
        return self._message.commit_timestamp / 10**9

    @property
    def commit_timestamp(self) -> int:
        """In nanoseconds since 1970. It names the transaction, and is usable as `as_of`."""
        return self._message.commit_timestamp

    @property
    def cursor(self) -> str:
        """The place just after this event."""
        return self._message.cursor

    @property
    def last_in_transaction(self) -> bool:
        """Whether this stream has no more events of the same transaction."""
        return self._message.last_in_transaction

    @cached_property
    def after(self) -> Node | Edge | None:
        """The version that was written, or None for a deletion."""
        return self._version("after")

    @cached_property
    def before(self) -> Node | Edge | None:
        """The version that was replaced or deleted, or None for an addition or a purge."""
        return self._version("before")

    @property
    def purged(self) -> bool:
        """Whether this deletion erased the entity's history too."""
        return self._message.purged

    @cached_property
    def agent_metadata(self) -> dict[str, Any]:
        """What the writer said about itself."""
        return decode_map(self._message.agent_metadata)

    @property
    def key_id(self) -> str | None:
        """The writer's API key, as the server knows it."""
        return self._message.key_id or None

    @property
    def request_id(self) -> str:
        return self._message.request_id

    @cached_property
    def data(self) -> dict[str, Any]:
        """`properties`, `before`, and `labels` or an edge's `edge_type`, `source_id`, `target_id`.

        `properties` is empty for a deletion. `before` is the properties of `before`, or None.
        """
        after, before = self.after, self.before
        entity = after or before
        data: dict[str, Any] = {
            "properties": after.properties if after else {},
            "before": before.properties if before else None,
        }
        if self.entity_kind == "node":
            return data | {"labels": getattr(entity, "labels", [])}
        return data | {n: getattr(entity, n, None) for n in ("edge_type", "source_id", "target_id")}

    def _version(self, which: Literal["after", "before"]) -> Node | Edge | None:
        field = self._message.WhichOneof(which)
        if field is None:
            return None
        message = getattr(self._message, field)
        return Node(message) if field.startswith("node") else Edge(message)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, ChangeEvent):
            return NotImplemented
        return self.event_id == other.event_id

    def __hash__(self) -> int:
        return hash(self.event_id)

    def __repr__(self) -> str:
        return (
            f"ChangeEvent({self.event_type.value}, entity_id={self.entity_id!r},"
            f" commit_timestamp={self.commit_timestamp}, data={self.data!r})"
        )


@dataclass(frozen=True, slots=True)
class ChangeBatch:
    """Consecutive events.

    Attributes:
        cursor: Where to go on from. It moves on past events that the filter left out.
        more: A poll stopped short of what had been committed. In a stream, it is always True.
    """

    events: list[ChangeEvent]
    cursor: str
    more: bool


@dataclass(frozen=True, slots=True)
class Consumer:
    """A cursor and a filter that the server keeps under a name.

    Attributes:
        acknowledged_through: Every commit up to this timestamp is acknowledged.
        key_id: The API key that created it.
    """

    name: str
    cursor: str
    acknowledged_through: int
    event_types: list[EventType]
    labels: list[str]
    edge_types: list[str]
    key_id: str | None
