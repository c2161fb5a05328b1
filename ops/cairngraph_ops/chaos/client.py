"""The part of `AsyncGraphEngine` that the workloads use. It raises `cairngraph.errors`."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, Literal, Protocol

from cairngraph import AsyncClaim, ChangeBatch, Edge, Node


class Found(Protocol):
    @property
    def nodes(self) -> Sequence[Node]: ...


class Reached(Protocol):
    @property
    def edges(self) -> Sequence[Edge]: ...


class Graph(Protocol):
    """What a client and its transactions share."""

    async def add_node(
        self, node_id: str | None, labels: list[str], properties: Mapping[str, Any], /
    ) -> Node: ...

    async def get_node(self, node_id: str, /) -> Node | None: ...

    async def update_node(
        self, node_id: str, properties: Mapping[str, Any], expected_version: int | None = None, /
    ) -> Node: ...

    async def delete_node(self, node_id: str, detach: bool, /) -> None: ...

    async def add_edge(
        self,
        source_id: str,
        target_id: str,
        edge_type: str,
        properties: Mapping[str, Any],
        edge_id: str | None,
        /,
    ) -> Edge: ...

    async def delete_edge(self, edge_id: str, /) -> None: ...

    async def query(self, *, filters: dict[str, Any]) -> Found: ...

    async def count_edges(self, edge_type: str, /) -> int: ...

    async def traverse(
        self, node_id: str, edge_type: str, direction: Literal["outbound", "inbound"], /
    ) -> Reached: ...


class Client(Graph, Protocol):
    async def claim(
        self, filters: dict[str, Any], lease_seconds: float, /, *, max_attempts: int
    ) -> AsyncClaim | None: ...

    def transaction(self) -> AbstractAsyncContextManager[Graph]:
        """Begin a transaction, which commits when its block ends without an error."""

    async def poll_changes(
        self, cursor: str | None, limit: int, *, labels: str, edge_types: str, wait_seconds: float
    ) -> ChangeBatch: ...
