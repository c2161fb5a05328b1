"""Graph algorithms."""

from typing import Annotated

from msgspec import Meta

from cairngraph import AsyncGraphEngine
from cairngraph.errors import InvalidArgument
from cairngraph_router.mcp_front.tool import tool
from cairngraph_router.mcp_front.tools.arguments import (
    Direction,
    Filters,
    Limit,
    Map,
    Names,
    Token,
    offset_in,
    page_of,
)

_READING = "node:read edge:read"
Nodes = Annotated[list[str] | None, Meta(description="Only these ids, and the edges among them.")]
Weight = Annotated[str | None, Meta(description="The property that holds an edge's weight.")]
CommunityId = Annotated[
    Annotated[int, Meta(ge=0)] | None,
    Meta(description="Only this one of those that graph.communities finds with like arguments."),
]


@tool("graph.communities", "reads", _READING)
async def communities(
    engine: AsyncGraphEngine,
    nodes: Nodes = None,
    filters: Filters = None,
    edge_type: Names = None,
    weight: Weight = None,
    members: Annotated[Limit, Meta(description="How many ids to show of each.")] = 50,
    limit: Limit = 20,
    page_token: Token = None,
) -> Map:
    """Find the clusters of densely linked nodes, the largest first, with sizes and some ids.

    To rank a whole cluster, give its community_id to graph.pagerank.
    """
    found = await engine.detect_communities(
        nodes, filters=filters, edge_type=edge_type, weight=weight
    )
    page = page_of(limit, page_token, communities=found)
    page["communities"] = [
        {"community_id": each.community_id, "size": len(each.nodes), "nodes": each.nodes[:members]}
        for each in page["communities"]
    ]
    return page | {"community_count": len(found), "modularity": found.modularity}


@tool("graph.pagerank", "reads", _READING)
async def pagerank(
    engine: AsyncGraphEngine,
    nodes: Nodes = None,
    community_id: CommunityId = None,
    filters: Filters = None,
    edge_type: Names = None,
    weight: Weight = None,
    damping: float = 0.85,
    direction: Direction = "outbound",
    limit: Limit = 20,
    page_token: Token = None,
) -> Map:
    """Rank nodes by structural importance. scores has [node_id, score] pairs, the best first.

    The best few make good seed_nodes for rag.hybrid_query.
    """
    if community_id is not None:
        groups = await engine.detect_communities(
            nodes, filters=filters, edge_type=edge_type, weight=weight
        )
        if community_id >= len(groups):
            message = f"there are {len(groups)} communities, numbered from 0"
            raise InvalidArgument(message, field="community_id")
        nodes = groups[community_id].nodes
    found = await engine.pagerank(
        nodes,
        damping,
        filters=filters,
        edge_type=edge_type,
        weight=weight,
        direction=direction,
        limit=offset_in(page_token) + limit + 1,
    )
    return page_of(limit, page_token, scores=found.scores) | {"node_count": found.node_count}


@tool("graph.betweenness", "reads", _READING)
async def betweenness(
    engine: AsyncGraphEngine,
    nodes: Nodes = None,
    filters: Filters = None,
    edge_type: Names = None,
    direction: Direction = "outbound",
    samples: Annotated[
        int | None, Meta(description="Estimate from so many nodes; try 500 on a large graph.")
    ] = None,
    limit: Limit = 20,
    page_token: Token = None,
) -> Map:
    """Find the bridges: nodes on many shortest paths. scores has [node_id, score] pairs."""
    found = await engine.betweenness_centrality(
        nodes,
        filters=filters,
        edge_type=edge_type,
        direction=direction,
        samples=samples,
        limit=offset_in(page_token) + limit + 1,
    )
    return page_of(limit, page_token, scores=found.scores) | {"node_count": found.node_count}


@tool("graph.shortest_path", "reads", _READING)
async def shortest_path(
    engine: AsyncGraphEngine,
    source_id: str,
    target_id: str,
    edge_type: Names = None,
    weight: Weight = None,
    direction: Direction = "outbound",
) -> Map:
    """Find how two nodes are connected: the ids along a shortest path, or null if there is none."""
    found = await engine.shortest_paths(
        source_id, target_id, edge_type=edge_type, weight=weight, direction=direction
    )
    return {"path": found.path_to(target_id), "distance": found.distances.get(target_id)}
