"""A statement's reads of the graph, which give it nodes and relationships as handles."""

from collections.abc import AsyncGenerator, Collection, Iterable, MutableMapping, Sequence
from contextlib import aclosing
from typing import Any, Final, TypeAlias
from weakref import WeakValueDictionary, ref

from cairngraph.limits import ID_MAX_BYTES
from cairngraph.v1.graph_pb2 import Filter
from cairngraph_core.cypher.values import Node, Relationship, Value
from cairngraph_core.model.records import EdgeRecord, NodeRecord
from cairngraph_router.cypher.budget import Memory
from cairngraph_router.routing.entities import NODE, Version
from cairngraph_router.routing.snapshot import Link, Step
from cairngraph_router.transactions import queries
from cairngraph_router.transactions.changes import Changes
from cairngraph_router.transactions.transaction import Backend, Transaction

Entity: TypeAlias = Node | Relationship

_RECORD_BYTES: Final = 256  # besides twice its encoding
_HANDLE_BYTES: Final = 160
_CACHE_MAX_BYTES: Final = 32 * 1024 * 1024


class Graph:
    """A statement that `writes` has one handle for an id, and gets its rows in a fixed order.

    One that only reads remembers some recent nodes, so as not to fetch a hub again and again.
    """

    def __init__(
        self, backend: Backend, transaction: Transaction, memory: Memory, *, writes: bool
    ) -> None:
        self.transaction = transaction
        self.writes = writes
        self.has_handles = False  # until it has, no value holds a node or a relationship
        self._backend = backend
        self._memory = memory
        self._nodes: MutableMapping[str, Node] = WeakValueDictionary() if writes else {}
        self._edges: MutableMapping[str, Relationship] = WeakValueDictionary() if writes else {}
        self._cached_bytes = 0
        self._loaded: list[ref[Entity]] = []
        self._unweighed_bytes = 0

    def node(self, node_id: str) -> Node:
        """Return the handle of a node that is known to exist."""
        node = self._nodes.get(node_id)
        if node is None:
            self.has_handles = True
            self._make_room(_HANDLE_BYTES)
            node = self._nodes[node_id] = Node(node_id)
        return node

    def edge(self, edge_id: str, edge_type: str, source_id: str, target_id: str) -> Relationship:
        self.has_handles = True
        if not self.writes:
            return Relationship(edge_id, edge_type, source_id, target_id)
        edge = self._edges.get(edge_id)
        if edge is None:
            edge = self._edges[edge_id] = Relationship(edge_id, edge_type, source_id, target_id)
        return edge

    def follow(self, link: Link) -> tuple[Relationship, Node]:
        start_id, edge_id, edge_type, source_id, target_id = link
        far = self.node(target_id if start_id == source_id else source_id)
        return self.edge(edge_id, edge_type, source_id, target_id), far

    def node_of(self, version: Version[NodeRecord]) -> Node:
        node = self.node(version.id)
        self.fill(node, version)
        return node

    def edge_of(self, version: Version[EdgeRecord]) -> Relationship:
        record = version.record
        edge = self.edge(version.id, record.edge_type, record.source_id, record.target_id)
        self.fill(edge, version)
        return edge

    def fill(self, entity: Entity, version: Version[Any]) -> None:
        entity.record = version.record
        entity.timestamp = version.timestamp
        entity.record_bytes = size = _RECORD_BYTES + 2 * len(version.encoded)
        if type(entity) is Node:
            self._make_room(size)

    async def load(self, values: Iterable[Value]) -> None:
        """Fetch the records that the nodes and relationships among `values` lack.

        They can be relied on only until the next call.
        """
        if self._unweighed_bytes > _CACHE_MAX_BYTES:
            self._weigh_loaded()
        nodes: dict[str, list[Entity]] = {}
        edges: dict[str, list[Entity]] = {}
        for value in values:
            cls = type(value)
            if (cls is Node or cls is Relationship) and value.record is None and not value.deleted:
                (nodes if cls is Node else edges).setdefault(value.id, []).append(value)
        if nodes:
            self.transaction.note_reads(self.transaction.buffer.nodes, nodes)
            await self._load(self.transaction.buffer.nodes, nodes)
        if edges:  # the read that found an edge covers its record
            await self._load(self.transaction.buffer.edges, edges)

    async def seek(self, ids: Collection[str], *, edges: bool) -> dict[str, Entity]:
        """Return those of the nodes, or edges, that exist."""
        buffer = self.transaction.buffer
        changes: Changes[Any] = buffer.edges if edges else buffer.nodes
        wanted = list(filter(_may_be_an_id, ids))
        self.transaction.note_reads(changes, wanted)
        found: dict[str, Entity] = {}
        async for versions in self.transaction.stream(changes, wanted):
            entities = [self.edge_of(each) if edges else self.node_of(each) for each in versions]
            self._memory.use(sum([entity.record_bytes for entity in entities]))
            found |= {entity.id: entity for entity in entities}
        return found

    async def seek_alone(self, node_id: str) -> dict[str, Entity]:
        """As `seek`, for a statement that reads nothing else and so needs no snapshot."""
        if self.transaction.timestamp or self.transaction.guard or not _may_be_an_id(node_id):
            return await self.seek([node_id], edges=False)
        version = await self._backend.latest(NODE, self.transaction.tenant, node_id)
        return {node_id: self.node_of(version)} if version else {}

    async def scan(self, wanted: Filter) -> AsyncGenerator[list[Node]]:
        async with aclosing(queries.scan(self.transaction, wanted, ordered=self.writes)) as pages:
            async for versions in pages:
                yield list(map(self.node_of, versions))

    def links(self, node_ids: Iterable[str], step: Step) -> aclosing[AsyncGenerator[list[Link]]]:
        """Return the edges at each node, in pages and in no order."""
        return aclosing(queries.expand(self.transaction, node_ids, step))

    def attached(self, node_ids: Iterable[str]) -> aclosing[AsyncGenerator[list[Link]]]:
        """Return the edges that must go if these nodes do."""
        return aclosing(queries.attached(self.transaction, node_ids))

    async def _load(self, changes: Changes[Any], handles: dict[str, list[Entity]]) -> None:
        async for versions in self.transaction.stream(changes, list(handles)):
            for version in versions:
                for handle in handles.pop(version.id):
                    self.fill(handle, version)
                    self._loaded.append(ref(handle))
            self._unweighed_bytes += (size := _records_bytes(versions))
            self._memory.use(size)
        for missing in handles.values():
            for handle in missing:
                handle.deleted = True

    def _weigh_loaded(self) -> None:
        """A handle that was counted while it was empty, as in `collect(n)`, keeps its record.

        A statement that only reads can let go of those, and fetch them again if it must.
        """
        alive = [entity for each in self._loaded if (entity := each()) is not None]
        excess = sum([entity.record_bytes for entity in alive]) - _CACHE_MAX_BYTES
        if self.writes or excess <= self._memory.limit:
            self._memory.cover(excess)
        else:
            while alive:
                entity = alive.pop()
                entity.record, entity.record_bytes = None, 0
        self._loaded, self._unweighed_bytes = list(map(ref, alive)), 0

    def _make_room(self, size: int) -> None:
        self._cached_bytes += size
        if self._cached_bytes > _CACHE_MAX_BYTES and not self.writes:
            self._nodes.clear()
            self._cached_bytes = size


def _records_bytes(versions: Sequence[Version[Any]]) -> int:
    return _RECORD_BYTES * len(versions) + 2 * sum([len(each.encoded) for each in versions])


def _may_be_an_id(text: str) -> bool:
    return 0 < len(text) <= ID_MAX_BYTES and "\0" not in text
