"""Nodes and edges by id, and their history."""

from typing import Literal

import msgspec

from cairngraph import AsyncGraphEngine, Edge, Node, Traversal
from cairngraph.errors import NotFound
from cairngraph_router.http_front.route import Arguments, Map, Moment, Paging, Writing, route


class Snapshot(Arguments, kw_only=True):
    as_of: Moment | None = None


class NewNode(Writing, kw_only=True):
    node_id: str | None = None
    labels: list[str] = msgspec.field(default_factory=list)
    properties: Map | None = None
    node_type: str | None = None
    embedding: list[float] | None = None


class NewEdge(Writing, kw_only=True):
    source_id: str
    target_id: str
    edge_type: str
    properties: Map | None = None
    edge_id: str | None = None


class Patch(Writing, kw_only=True):
    properties: Map
    expected_version: int | None = None


class NodePatch(Patch, kw_only=True):
    embedding: list[float] | None = None


class Deletion(Arguments, kw_only=True):
    agent_id: str | None = None
    request_id: str | None = None

    def writing(self) -> Map:
        agent = None if self.agent_id is None else {"agent_id": self.agent_id}
        return {**self.keywords("agent_id"), "agent_metadata": agent}


class NodeDeletion(Deletion, kw_only=True):
    detach: bool = False


class Walk(Snapshot, kw_only=True):
    edge_type: list[str] = msgspec.field(default_factory=list)
    direction: Literal["outbound", "inbound", "both"] = "outbound"
    max_hops: int = 1


class History(Paging, kw_only=True):
    include_snapshots: bool = False
    since: Moment | None = None


@route("POST", "/nodes", status=201)
async def add_node(engine: AsyncGraphEngine, given: NewNode) -> Node:
    """Create a node, with a generated id unless one is given."""
    return await engine.add_node(**given.keywords())


@route("GET", "/nodes/{node_id}")
async def get_node(engine: AsyncGraphEngine, given: Snapshot, node_id: str) -> Node:
    """Read a node, as it is or as it was."""
    if node := await engine.get_node(node_id, **given.keywords()):
        return node
    raise NotFound(f"there is no node {node_id!r}", entity_id=node_id)


@route("PATCH", "/nodes/{node_id}")
async def update_node(engine: AsyncGraphEngine, given: NodePatch, node_id: str) -> Node:
    """Set some of a node's properties, and remove those given as null."""
    return await engine.update_node(node_id, **given.keywords())


@route("DELETE", "/nodes/{node_id}", status=204)
async def delete_node(engine: AsyncGraphEngine, given: NodeDeletion, node_id: str) -> None:
    """Delete a node, and with `detach` its edges."""
    await engine.delete_node(node_id, **given.writing())


@route("GET", "/nodes/{node_id}/traverse")
async def traverse(engine: AsyncGraphEngine, given: Walk, node_id: str) -> Traversal:
    """List the nodes and edges within `max_hops` of a node."""
    return await engine.traverse(node_id, given.edge_type or None, **given.keywords("edge_type"))


@route("GET", "/nodes/{node_id}/history")
async def get_node_history(engine: AsyncGraphEngine, given: History, node_id: str) -> Map:
    """List a node's changes as `items`, oldest first, also after it is deleted."""
    return await engine.nodes.get_history(node_id, **given.keywords())


@route("GET", "/nodes/{node_id}/ledger")
async def get_node_ledger(engine: AsyncGraphEngine, given: Paging, node_id: str) -> Map:
    """List the `agents` that have changed a node."""
    return await engine.nodes.get_ledger(node_id, **given.keywords())


@route("POST", "/edges", status=201)
async def add_edge(engine: AsyncGraphEngine, given: NewEdge) -> Edge:
    """Create an edge. Without `edge_id` it is always a new one."""
    return await engine.add_edge(**given.keywords())


@route("GET", "/edges/{edge_id}")
async def get_edge(engine: AsyncGraphEngine, given: Snapshot, edge_id: str) -> Edge:
    """Read an edge, as it is or as it was."""
    if edge := await engine.get_edge(edge_id, **given.keywords()):
        return edge
    raise NotFound(f"there is no edge {edge_id!r}", entity_id=edge_id)


@route("PATCH", "/edges/{edge_id}")
async def update_edge(engine: AsyncGraphEngine, given: Patch, edge_id: str) -> Edge:
    """Set some of an edge's properties, and remove those given as null."""
    return await engine.update_edge(edge_id, **given.keywords())


@route("DELETE", "/edges/{edge_id}", status=204)
async def delete_edge(engine: AsyncGraphEngine, given: Deletion, edge_id: str) -> None:
    """Delete an edge."""
    await engine.delete_edge(edge_id, **given.writing())


@route("GET", "/edges/{edge_id}/history")
async def get_edge_history(engine: AsyncGraphEngine, given: History, edge_id: str) -> Map:
    """List an edge's changes as `items`, oldest first, also after it is deleted."""
    return await engine.edges.get_history(edge_id, **given.keywords())


@route("GET", "/edges/{edge_id}/ledger")
async def get_edge_ledger(engine: AsyncGraphEngine, given: Paging, edge_id: str) -> Map:
    """List the `agents` that have changed an edge."""
    return await engine.edges.get_ledger(edge_id, **given.keywords())
