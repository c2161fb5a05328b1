"""Every tenant's tables, and the builder of their vector indexes."""

import asyncio
from collections.abc import Iterator

from cairngraph_core.host import Offload
from cairngraph_core.model.embeddings import EMBEDDING, components, index_labels, unit
from cairngraph_core.model.records import NodeRecord
from cairngraph_node.graph.edges import EdgeTable
from cairngraph_node.graph.indexes import PropertyIndexes
from cairngraph_node.graph.nodes import NodeTable
from cairngraph_node.graph.vectors import VectorIndex


class Graph:
    def __init__(self, shard_count: int, vectors_written: asyncio.Event) -> None:
        self.nodes = NodeTable(shard_count)
        self.edges = EdgeTable(self.nodes)
        self.indexes = PropertyIndexes(self.nodes)
        self.vectors: dict[str, VectorIndex] = {}  # by label
        self._vectors_written = vectors_written

    def set_node(
        self, node_id: str, timestamp: int, node: NodeRecord | None, born_at: int = 0
    ) -> None:
        """Note a node's latest version, which is None if it is deleted.

        `born_at` is needed if there are earlier versions, which were never noted.
        """
        number = self.nodes.intern(node_id)
        labels = index_labels(node) if node else ()
        if self.vectors and self.nodes.exists(node_id):
            for label, index in self.vectors.items():
                if label not in labels:
                    index.remove(number)
        self.nodes.note(number, timestamp, node.labels if node else None, born_at or timestamp)
        for property_index in self.indexes:
            property_index.put(number, node)
        if node and labels:
            vector = unit(components(node.properties[EMBEDDING]))
            for label in labels:
                if label not in self.vectors:
                    self.vectors[label] = VectorIndex(len(vector))
                self.vectors[label].put(number, vector)
            self._vectors_written.set()

    def forget(self, shard: int) -> None:
        numbers = self.nodes.forget(shard).tolist()
        self.edges.forget(shard)
        for index in self.vectors.values():
            for number in numbers:
                index.remove(number)
        for property_index in self.indexes:
            property_index.backlog.pop(shard, None)
            for number in numbers:
                property_index.put(number, None)


class Graphs:
    def __init__(self, shard_count: int) -> None:
        self.shard_count = shard_count
        self.shards: set[int] = set()  # those that have anything in the tables
        self._by_tenant: dict[str, Graph] = {}
        self._vectors_written = asyncio.Event()
        self._empty = Graph(shard_count, self._vectors_written)

    def to_read(self, tenant: str) -> Graph:
        """Return a tenant's graph, without making one for a name that was only asked about."""
        return self._by_tenant.get(tenant, self._empty)

    def to_write(self, tenant: str) -> Graph:
        if tenant not in self._by_tenant:
            self._by_tenant[tenant] = Graph(self.shard_count, self._vectors_written)
        return self._by_tenant[tenant]

    def names(self) -> set[str]:
        return set(self._by_tenant)

    def forget(self, shard: int) -> None:
        if shard in self.shards:
            self.shards.remove(shard)
            for graph in self._by_tenant.values():
                graph.forget(shard)

    def vector_backlog(self) -> int:
        return sum(index.backlog for index in self._indexes())

    async def build_vector_indexes(self, offload: Offload) -> None:
        """Index vectors as they are written, for ever, on one thread at a time."""
        while True:
            await self._vectors_written.wait()
            self._vectors_written.clear()
            for index in list(self._indexes()):
                if index.backlog:
                    await index.build(offload)
            await asyncio.sleep(0.05)

    def _indexes(self) -> Iterator[VectorIndex]:
        for graph in list(self._by_tenant.values()):
            yield from list(graph.vectors.values())
