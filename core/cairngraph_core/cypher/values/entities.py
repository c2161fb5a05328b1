"""Nodes, relationships and paths, as a running statement holds them.

An entity is a handle: equal to any other with its id, and changed in place by a write. A statement
that writes keeps one handle for each id, so that every row sees the write. A handle may lack its
record until something needs it; the engine loads it before an expression reads it.
"""

import msgspec

from cairngraph.errors import CairnGraphError
from cairngraph.values import Properties
from cairngraph_core.cypher import faults
from cairngraph_core.model.records import EdgeRecord, NodeRecord


class Node(msgspec.Struct, eq=False, weakref=True):
    id: str
    record: NodeRecord | None = None
    timestamp: int = 0  # of the commit that wrote the record; 0 if that is this transaction's
    deleted: bool = False
    record_bytes: int = 0  # about what the record takes in memory

    @property
    def labels(self) -> tuple[str, ...]:
        if self.deleted or self.record is None:
            raise _unreadable(self)
        return self.record.labels

    @property
    def properties(self) -> Properties:
        if self.deleted or self.record is None:
            raise _unreadable(self)
        return self.record.properties

    def __eq__(self, other: object) -> bool:
        return type(other) is Node and self.id == other.id

    def __hash__(self) -> int:
        return hash(self.id)


class Relationship(msgspec.Struct, eq=False, weakref=True):
    """An edge. Its type and its ends never change, and can be read after it is deleted."""

    id: str
    type: str
    source_id: str
    target_id: str
    record: EdgeRecord | None = None
    timestamp: int = 0
    deleted: bool = False
    record_bytes: int = 0  # about what the record takes in memory

    @property
    def properties(self) -> Properties:
        if self.deleted or self.record is None:
            raise _unreadable(self)
        return self.record.properties

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Relationship) and self.id == other.id

    def __hash__(self) -> int:
        return hash(self.id)


class Path(msgspec.Struct, frozen=True, gc=False):
    """`relationships[i]` joins `nodes[i]` and `nodes[i + 1]`, in either direction."""

    nodes: tuple[Node, ...]
    relationships: tuple[Relationship, ...]


def _unreadable(entity: Node | Relationship) -> CairnGraphError | LookupError:
    name = f"{type(entity).__name__.lower()} {entity.id!r}"
    if not entity.deleted:
        return LookupError(f"the plan reads {name} without loading it")
    return faults.at_runtime("EntityNotFound", "DeletedEntityAccess", f"{name} has been deleted")
