"""What a transaction has read and written, and how that is cut into one part for each shard."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Generic

from cairngraph.errors import InvalidArgument, ResourceExhausted
from cairngraph.internal.v1.log_pb2 import EdgeRange, Part, Writes
from cairngraph.internal.v1.state_pb2 import Schema, VectorIndex
from cairngraph.limits import (
    TRANSACTION_MAX_BYTES,
    TRANSACTION_MAX_READS,
    TRANSACTION_MAX_WRITES,
    VECTOR_INDEXES_MAX,
)
from cairngraph.v1.graph_pb2 import Filter
from cairngraph_core.model.embeddings import EMBEDDING
from cairngraph_core.model.records import EdgeRecord, NodeRecord
from cairngraph_core.model.slots import shard_of, slot_of
from cairngraph_router.routing.entities import EDGE, NODE, Kind, R, Version
from cairngraph_router.routing.snapshot import Step, by_shard

Ids = dict[str, None]  # a set that keeps its order, so that the same input gives the same error


@dataclass(slots=True)
class Changes(Generic[R]):
    """A transaction's dealings with nodes, or with edges."""

    kind: Kind[R]
    read: Ids = field(default_factory=dict)
    absent: Ids = field(default_factory=dict)  # must not exist at the commit
    deleted: dict[str, Version[R]] = field(default_factory=dict)  # as the snapshot has them
    created: dict[str, Version[R]] = field(default_factory=dict)
    updated: dict[str, Version[R]] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.deleted or self.created or self.updated)

    def __contains__(self, entity_id: str) -> bool:
        return entity_id in self.created or entity_id in self.updated or entity_id in self.deleted

    def get(self, entity_id: str) -> Version[R] | None:
        return self.created.get(entity_id) or self.updated.get(entity_id)

    def versions(self) -> list[Version[R]]:
        return [*self.created.values(), *self.updated.values()]

    def replace(self, version: Version[R]) -> None:
        (self.created if version.id in self.created else self.updated)[version.id] = version

    def delete(self, version: Version[R]) -> None:
        if not self.created.pop(version.id, None):
            self.updated.pop(version.id, None)
            self.deleted[version.id] = version


class Buffer:
    def __init__(self) -> None:
        self.nodes = Changes(NODE)
        self.edges = Changes(EDGE)
        self.present_nodes: Ids = {}  # must exist at the commit
        self.scans: list[Filter] = []
        self.steps: dict[Step, Ids] = {}  # the nodes from which each was taken
        self.edge_counts: list[Step] = []
        self.dimensions: dict[str, int] = {}  # of the embeddings written, by label
        self._reads = self._writes = self._bytes = 0

    def charge_reads(self, count: int) -> None:
        if self._reads + count > TRANSACTION_MAX_READS:
            raise _too_large(f"reads at most {TRANSACTION_MAX_READS:,} nodes and edges")
        self._reads += count

    def charge_writes(self, count: int, size: int = 0) -> None:
        if self._writes + count > TRANSACTION_MAX_WRITES:
            raise _too_large(f"writes at most {TRANSACTION_MAX_WRITES:,} nodes and edges")
        if self._bytes + size > TRANSACTION_MAX_BYTES:
            raise _too_large(f"writes at most {TRANSACTION_MAX_BYTES >> 20} MiB")
        self._writes += count
        self._bytes += size

    def next_schema(self, schema: Schema) -> Schema | None:
        """Return `schema` with the indexes that the embeddings need, or None if it has them."""
        if not self.dimensions:
            return None
        known = dimensions_of(schema)
        for label, dimension in self.dimensions.items():
            check_dimension(known, label, dimension)
        if len(known) == len(schema.vector_indexes):
            return None
        if len(known) > VECTOR_INDEXES_MAX:
            raise ResourceExhausted(f"at most {VECTOR_INDEXES_MAX} labels can have embeddings")
        indexes = [VectorIndex(label=label, dimension=size) for label, size in known.items()]
        return Schema(version=schema.version + 1, vector_indexes=indexes)

    def fill(self, part_of: Callable[[int], Part], shard_count: int) -> None:
        """Put everything in the parts of the shards that it concerns."""
        for name, ids in (
            ("read_nodes", self.nodes.read),
            ("read_edges", self.edges.read),
            ("present_nodes", self.present_nodes),
            ("absent_nodes", self.nodes.absent),
            ("absent_edges", self.edges.absent),
        ):
            if ids:
                for shard, some in by_shard(ids, shard_count).items():
                    getattr(part_of(shard), name).extend(some)
        for step, node_ids in self.steps.items():
            for shard, some in by_shard(node_ids, shard_count).items():
                part_of(shard).read_edge_ranges.append(step.from_nodes(some))
        if self.scans or self.edge_counts:
            counted = [EdgeRange(edge_types=step.edge_types) for step in self.edge_counts]
            for shard in range(1, shard_count + 1):
                part_of(shard).read_scans.extend(self.scans)
                part_of(shard).read_edge_ranges.extend(counted)
        if self.nodes:
            _fill(self.nodes, lambda shard: part_of(shard).nodes, _node_slots, shard_count)
        if self.edges:
            _fill(self.edges, lambda shard: part_of(shard).edges, _edge_slots, shard_count)


def dimensions_of(schema: Schema) -> dict[str, int]:
    return {index.label: index.dimension for index in schema.vector_indexes}


def check_dimension(known: dict[str, int], label: str, dimension: int) -> None:
    """Refuse an embedding that does not fit its label's index, or else note its size."""
    if (fixed := known.setdefault(label, dimension)) != dimension:
        whose = f"label {label!r}" if label else "nodes with no label"
        raise InvalidArgument(
            f"the embedding has {dimension} dimensions, but those of {whose} have {fixed}",
            field=EMBEDDING,
        )


def _node_slots(node: Version[NodeRecord]) -> Iterable[int]:
    return (slot_of(node.id),)


def _edge_slots(edge: Version[EdgeRecord]) -> Iterable[int]:
    return slot_of(edge.id), slot_of(edge.record.source_id), slot_of(edge.record.target_id)


def _fill(
    changes: Changes[R],
    writes_of: Callable[[int], Writes],
    slots_of: Callable[[Version[R]], Iterable[int]],
    shard_count: int,
) -> None:
    def spread(versions: dict[str, Version[R]]) -> Iterable[tuple[Writes, list[Version[R]]]]:
        groups: dict[int, list[Version[R]]] = defaultdict(list)
        if shard_count == 1 and versions:
            groups[1] = list(versions.values())
        else:
            for version in versions.values():
                for shard in {shard_of(slot, shard_count) for slot in slots_of(version)}:
                    groups[shard].append(version)
        return ((writes_of(shard), some) for shard, some in groups.items())

    for writes, some in spread(changes.deleted):
        writes.deleted_ids.extend([version.id for version in some])
    for writes, some in spread(changes.created):
        writes.created_ids.extend([version.id for version in some])
        writes.created_records.extend([version.encoded for version in some])
    for writes, some in spread(changes.updated):
        writes.updated_ids.extend([version.id for version in some])
        writes.updated_records.extend([version.encoded for version in some])


def _too_large(rule: str) -> ResourceExhausted:
    return ResourceExhausted(f"one transaction {rule}; do the work in several")
