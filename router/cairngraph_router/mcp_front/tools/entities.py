"""One node or edge at a time."""

from typing import Annotated, Unpack

from msgspec import Meta

from cairngraph import AsyncGraphEngine, Edge, Node
from cairngraph.errors import InvalidArgument, NotFound
from cairngraph_router.mcp_front.results import moment
from cairngraph_router.mcp_front.tool import tool
from cairngraph_router.mcp_front.tools.arguments import (
    PAGE_ITEMS,
    AsOf,
    Limit,
    Map,
    Names,
    Patch,
    Token,
    Writing,
)

Version = Annotated[int | None, Meta(description="Refuse unless it still has this version.")]


@tool("graph.get_node", "reads", "node:read")
async def get_node(engine: AsyncGraphEngine, node_id: str, as_of: AsOf = None) -> Node:
    """Read one node by its id. To find ids, use graph.query or rag.hybrid_query."""
    if node := await engine.get_node(node_id, as_of):
        return node
    raise NotFound(f"there is no node {node_id!r}", entity_id=node_id)


@tool("graph.add_node", "adds", "node:create")
async def add_node(
    engine: AsyncGraphEngine,
    node_id: Annotated[str | None, Meta(description="Generated if left out.")] = None,
    labels: Names = None,
    properties: Map | None = None,
    node_type: Annotated[str | None, Meta(description="One more label.")] = None,
    embedding: list[float] | None = None,
    **writing: Unpack[Writing],
) -> Node:
    """Create a node, such as labels ["Task"] with properties {"status": "complete"}.

    It fails if the id is taken: use graph.update_node then.
    """
    return await engine.add_node(
        node_id, labels, properties, node_type=node_type, embedding=embedding, **writing
    )


@tool("graph.update_node", "changes", "node:read node:update")
async def update_node(
    engine: AsyncGraphEngine,
    node_id: str,
    properties: Patch,
    expected_version: Version = None,
    **writing: Unpack[Writing],
) -> Node:
    """Change some of a node's properties. The old values stay in its history."""
    return await engine.update_node(node_id, properties, expected_version, **writing)


@tool("graph.delete_node", "changes", "node:read node:delete")
async def delete_node(
    engine: AsyncGraphEngine, node_id: str, detach: bool = False, **writing: Unpack[Writing]
) -> Map:
    """Delete a node. One that has edges needs detach, which deletes those too."""
    await engine.delete_node(node_id, detach, **writing)
    return {"deleted": node_id}


@tool("graph.get_edge", "reads", "node:read edge:read")
async def get_edge(engine: AsyncGraphEngine, edge_id: str, as_of: AsOf = None) -> Edge:
    """Read one edge by its id. For the edges of a node, use graph.traverse."""
    if edge := await engine.get_edge(edge_id, as_of):
        return edge
    raise NotFound(f"there is no edge {edge_id!r}", entity_id=edge_id)


@tool("graph.add_edge", "adds", "edge:create")
async def add_edge(
    engine: AsyncGraphEngine,
    source_id: str,
    target_id: str,
    edge_type: str,
    properties: Map | None = None,
    edge_id: str | None = None,
    weight: Annotated[float | None, Meta(description="Short for properties.weight.")] = None,
    **writing: Unpack[Writing],
) -> Edge:
    """Create an edge between two nodes that exist, or from a node to itself.

    Without edge_id, each call makes another edge.
    """
    if weight is not None:
        if "weight" in (properties := properties or {}):
            raise InvalidArgument("weight is given twice, once in properties", field="weight")
        properties = properties | {"weight": weight}
    return await engine.add_edge(source_id, target_id, edge_type, properties, edge_id, **writing)


@tool("graph.update_edge", "changes", "node:read edge:read edge:update")
async def update_edge(
    engine: AsyncGraphEngine,
    edge_id: str,
    properties: Patch,
    expected_version: Version = None,
    **writing: Unpack[Writing],
) -> Edge:
    """Change some of an edge's properties."""
    return await engine.update_edge(edge_id, properties, expected_version, **writing)


@tool("graph.delete_edge", "changes", "node:read edge:read edge:delete")
async def delete_edge(engine: AsyncGraphEngine, edge_id: str, **writing: Unpack[Writing]) -> Map:
    """Delete an edge."""
    await engine.delete_edge(edge_id, **writing)
    return {"deleted": edge_id}


@tool("graph.history", "reads", "node:read history:read")
async def history(
    engine: AsyncGraphEngine,
    node_id: str | None = None,
    edge_id: str | None = None,
    limit: Limit = PAGE_ITEMS,
    page_token: Token = None,
) -> Map:
    """List the versions of a node or an edge, oldest first: who changed which field, from what.

    It works after a delete too. memory.history adds journeys and feedback.
    """
    if node_id is not None and edge_id is None:
        found = await engine.nodes.get_history(node_id, limit=limit, page_token=page_token)
    elif edge_id is not None and node_id is None:
        found = await engine.edges.get_history(edge_id, limit=limit, page_token=page_token)
    else:
        raise InvalidArgument("give either node_id or edge_id", field="node_id")
    for item in found["items"]:
        item["timestamp"] = moment(item["timestamp"])
        del item["changed_at"], item["snapshot"]
    return found | {"history_from": found["history_from"] and moment(found["history_from"])}
