"""What one commit did to one node or edge, and the messages that tell it."""

from dataclasses import dataclass
from typing import NamedTuple, Self

from cairngraph.internal.v1 import provenance_pb2 as internal
from cairngraph.v1 import provenance_service_pb2 as pb
from cairngraph.values import Properties, map_to_proto, to_proto
from cairngraph_core.model.agents import decode_metadata
from cairngraph_core.model.records import (
    EdgeRecord,
    NodeRecord,
    Record,
    decode_edge,
    decode_node,
    encode,
)
from cairngraph_router.operations.outputs import fill_edge, fill_node
from cairngraph_router.routing.entities import Version


class Entity(NamedTuple):
    id: str
    is_edge: bool

    @property
    def noun(self) -> str:
        return "edge" if self.is_edge else "node"


@dataclass(slots=True)
class Revision:
    position: bytes  # orders the list that it is in
    entity: Entity
    timestamp: int
    before: Record | None  # also None if the caller may not see it
    after: Record | None
    agent_metadata: Properties
    key_id: str
    names: tuple[str, ...]  # the labels, or the type, of its subject or of what was purged

    @classmethod
    def decode(cls, message: internal.Revision) -> Self:
        decode = decode_edge if message.of_edge else decode_node
        before = decode(message.before) if message.before else None
        after = decode(message.after) if message.after else None
        subject = after or before
        return cls(
            message.position,
            Entity(message.id, message.of_edge),
            message.timestamp,
            before,
            after,
            after.agent_metadata if after else decode_metadata(message.agent_metadata),
            message.key_id,
            names_of(subject) if subject else tuple(message.names),
        )

    @property
    def subject(self) -> Record | None:
        """The version that it made or deleted. The mark of a purge has none."""
        return self.after or self.before

    def fill(self, message: pb.Revision, *, with_values: bool, with_snapshot: bool = False) -> None:
        setattr(message, f"{self.entity.noun}_id", self.entity.id)
        message.timestamp, message.key_id = self.timestamp, self.key_id
        map_to_proto(self.agent_metadata, message.agent_metadata)
        before, after = self.before, self.after
        if after:
            message.version = after.version
            is_first = after.version == 1
            message.type = pb.REVISION_TYPE_CREATED if is_first else pb.REVISION_TYPE_UPDATED
        elif before:
            message.version, message.type = before.version + 1, pb.REVISION_TYPE_DELETED
        else:
            message.type = pb.REVISION_TYPE_PURGED
        old, new = before.properties if before else {}, after.properties if after else {}
        for name in sorted(old | new):
            # Encodings tell 1 from 1.0 and from True, and hold NaN equal to itself.
            if _canonical(old.get(name)) != _canonical(new.get(name)):
                change = message.changed_fields.add(name=name)
                if with_values:
                    to_proto(old.get(name), change.old_value)
                    to_proto(new.get(name), change.new_value)
        if before and after and set(names_of(before)) != set(self.names):
            message.changed_labels.old_labels.extend(names_of(before))
            message.changed_labels.new_labels.extend(self.names)
        if with_snapshot:
            self._fill_snapshot(message)

    def _fill_snapshot(self, message: pb.Revision) -> None:
        subject = self.subject
        if isinstance(subject, NodeRecord):
            fill_node(message.node, Version(self.entity.id, subject, b"", self.timestamp))
        elif isinstance(subject, EdgeRecord):
            fill_edge(message.edge, Version(self.entity.id, subject, b"", self.timestamp))


def names_of(record: Record) -> tuple[str, ...]:
    return record.labels if isinstance(record, NodeRecord) else (record.edge_type,)


def _canonical(value: object) -> object:
    if isinstance(value, dict):  # whose order means nothing
        return {name: _canonical(item) for name, item in value.items()}
    return [_canonical(item) for item in value] if isinstance(value, list) else encode(value)
