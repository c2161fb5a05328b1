"""What a part reads and writes. A prepared part's footprint is its set of locks."""

from collections.abc import Iterable
from functools import cached_property

from cairngraph.internal.v1.log_pb2 import EdgeRange, Part
from cairngraph.v1.graph_pb2 import DIRECTION_BOTH, DIRECTION_INBOUND
from cairngraph_core.model.filters import Path, Predicate, compile_filter, equalities_of
from cairngraph_core.model.index_keys import index_key
from cairngraph_core.model.records import EdgeHead, NodeRecord, decode_edge_head, decode_node
from cairngraph_node.shard.versions import Versions, changes_in


class Footprint:
    """Everything is worked out when first needed, which for most commits is never."""

    def __init__(self, tenant: str, part: Part, versions: Versions) -> None:
        self.tenant = tenant
        self.part = part
        self._versions = versions

    def overlaps(self, other: "Footprint") -> bool:
        return self.tenant == other.tenant and (self._disturbs(other) or other._disturbs(self))

    def _disturbs(self, other: "Footprint") -> bool:
        """Tell whether this writes anything that `other` reads or writes."""
        return (
            not self.written_nodes.isdisjoint(other._used_nodes)
            or not self.written_edges.isdisjoint(other._used_edges)
            # A new edge needs its ends to exist, and does not mind what happens to their content.
            or not self._created_or_deleted_nodes.isdisjoint(other._present_nodes)
            or (bool(other.part.read_scans) and any(map(other.scans.admit, self._node_versions)))
            or any(span.covers(head) for span in other._edge_spans for head in self._edge_heads)
            or not self._unique_entries.isdisjoint(other._unique_entries)
            or (self.part.HasField("schema") and other.part.HasField("schema"))
        )

    @cached_property
    def written_nodes(self) -> set[str]:
        return {*self._created_or_deleted_nodes, *self.part.nodes.updated_ids}

    @cached_property
    def written_edges(self) -> set[str]:
        edges = self.part.edges
        return {*edges.deleted_ids, *edges.created_ids, *edges.updated_ids}

    @cached_property
    def scans(self) -> "_Scans":
        return _Scans(map(compile_filter, self.part.read_scans))

    @cached_property
    def _unique_entries(self) -> set[str]:
        return {
            entry.id
            for entries in self.part.unique_entries
            for entry in (*entries.released, *entries.claimed)
        }

    @cached_property
    def _created_or_deleted_nodes(self) -> set[str]:
        return {*self.part.nodes.deleted_ids, *self.part.nodes.created_ids}

    @cached_property
    def _present_nodes(self) -> set[str]:
        return set(self.part.present_nodes)

    @cached_property
    def _used_nodes(self) -> set[str]:
        return self.written_nodes.union(self.part.read_nodes)

    @cached_property
    def _used_edges(self) -> set[str]:
        return self.written_edges.union(self.part.read_edges)

    @cached_property
    def _edge_spans(self) -> "list[_EdgeSpan]":
        return [_EdgeSpan(edge_range) for edge_range in self.part.read_edge_ranges]

    @cached_property
    def _node_versions(self) -> list[NodeRecord]:
        """Each written node before and after. Its lock keeps the one before from changing."""
        before = (self._versions.node(self.tenant, node_id) for node_id in self.written_nodes)
        after = (decode_node(record) for _, record in changes_in(self.part.nodes) if record)
        return [*filter(None, before), *after]

    @cached_property
    def _edge_heads(self) -> list[EdgeHead]:
        deleted = (self._versions.edge_head(self.tenant, i) for i in self.part.edges.deleted_ids)
        put = (decode_edge_head(record) for _, record in changes_in(self.part.edges) if record)
        return [*filter(None, deleted), *put]


class _Scans:
    """Filed by a value that they ask for, since a statement may make one for each of its rows."""

    def __init__(self, scans: Iterable[Predicate]) -> None:
        self._by_value: dict[Path, dict[int | None, list[Predicate]]] = {}
        self._others: list[Predicate] = []
        for scan in scans:
            if equalities := equalities_of(scan):
                by_key = self._by_value.setdefault(equalities[0].path, {})
                for constant in equalities[0].constants:
                    by_key.setdefault(index_key([constant]), []).append(scan)
            else:
                self._others.append(scan)

    def admit(self, node: NodeRecord) -> bool:
        """Tell whether any of them does."""
        return any(scan.admits(node) for scan in self._others) or any(
            scan.admits(node)
            for path, by_key in self._by_value.items()
            for scan in by_key.get(index_key([path.read(node)]), ())
        )


class _EdgeSpan:
    def __init__(self, edge_range: EdgeRange) -> None:
        self._nodes = set(edge_range.node_ids)
        self._types = set(edge_range.edge_types)
        self._outbound = edge_range.direction != DIRECTION_INBOUND
        self._inbound = edge_range.direction in (DIRECTION_INBOUND, DIRECTION_BOTH)

    def covers(self, edge: EdgeHead) -> bool:
        return (not self._types or edge.edge_type in self._types) and (
            not self._nodes
            or (self._outbound and edge.source_id in self._nodes)
            or (self._inbound and edge.target_id in self._nodes)
        )
