"""Claims. A `claim_id` is the lease's token and node, so no router has to remember it."""

import re
from dataclasses import dataclass
from typing import Annotated, Final

from msgspec import Meta, Struct

from cairngraph import AsyncClaim, AsyncGraphEngine, Node
from cairngraph._calls.claims import Held
from cairngraph.errors import InvalidArgument
from cairngraph.limits import CLAIM_MAX_WAIT_SECONDS, MCP_PAGE_MAX_ITEMS
from cairngraph.v1.claim_service_pb2 import ClaimKey, ClaimNodeResponse
from cairngraph_router.mcp_front.results import moment
from cairngraph_router.mcp_front.tool import tool
from cairngraph_router.mcp_front.tools.arguments import Filters, Map, Names, Patch

_NEEDS: Final = "claim:take node:read node:update"
_LEASE_SECONDS: Final = 300  # a model is slow, and has no thread to renew for it
_CLAIM_ID: Final = re.compile(r"([0-9a-f]{1,16}):(.+)", re.DOTALL)


@dataclass(frozen=True)
class Claimed:
    claim_id: str
    node: Node
    expires_at: int
    attempt: int
    last_error: str | None


class NewNode(Struct, forbid_unknown_fields=True):
    node_id: str | None = None
    labels: Names = None
    properties: Map | None = None


class NewEdge(Struct, forbid_unknown_fields=True):
    source_id: str
    target_id: str
    edge_type: str
    properties: Map | None = None


@tool("graph.claim", "adds", _NEEDS)
async def claim(
    engine: AsyncGraphEngine,
    filters: Filters,
    lease_seconds: float = _LEASE_SECONDS,
    wait_seconds: Annotated[float, Meta(ge=0, le=CLAIM_MAX_WAIT_SECONDS)] = 0,
) -> Claimed | Map:
    """Take one node that matches filters as your work, so that no other agent does it too.

    claim_id is null if none is free. End with graph.complete_claim or graph.release_claim. When the
    lease runs out, another agent may take the node.
    """
    if (held := await engine.claim(filters, lease_seconds, wait_seconds=wait_seconds)) is None:
        return {"claim_id": None, "node": None}
    claim_id = f"{held.token:x}:{held.node.node_id}"
    return Claimed(claim_id, held.node, held.expires_at, held.attempt, held.last_error)


@tool("graph.renew_claim", "adds", _NEEDS)
async def renew_claim(
    engine: AsyncGraphEngine, claim_id: str, lease_seconds: float = _LEASE_SECONDS
) -> Map:
    """Keep a claim for lease_seconds from now."""
    await (held := _resumed(engine, claim_id)).renew(lease_seconds)
    return {"claim_id": claim_id, "expires_at": moment(held.expires_at)}


@tool("graph.release_claim", "adds", _NEEDS)
async def release_claim(
    engine: AsyncGraphEngine,
    claim_id: str,
    error: Annotated[str | None, Meta(description="Why you failed, for the next agent.")] = None,
    delay_seconds: float = 0,
) -> Map:
    """Give a claimed node back undone. After 5 attempts it is parked for a person to look at."""
    await _resumed(engine, claim_id).release(error, delay_seconds=delay_seconds)
    return {"released": claim_id}


@tool("graph.complete_claim", "changes", _NEEDS)
async def complete_claim(
    engine: AsyncGraphEngine,
    claim_id: str,
    properties: Patch,
    nodes: Annotated[list[NewNode], Meta(max_length=MCP_PAGE_MAX_ITEMS)] | None = None,
    edges: Annotated[list[NewEdge], Meta(max_length=MCP_PAGE_MAX_ITEMS)] | None = None,
    agent_metadata: Map | None = None,
) -> Map:
    """Finish a claim: change the node's properties and add your nodes and edges, all or none.

    Set properties so that your filters no longer match, such as {"status": "enriched"}, or the node
    is handed out again.
    """
    completion = _resumed(engine, claim_id).complete(properties, agent_metadata=agent_metadata)
    async with completion as transaction:
        new_nodes = [
            await transaction.add_node(node.node_id, node.labels, node.properties)
            for node in nodes or ()
        ]
        new_edges = [
            await transaction.add_edge(x.source_id, x.target_id, x.edge_type, x.properties)
            for x in edges or ()
        ]
    return {
        "completed": claim_id,
        "node_ids": [node.node_id for node in new_nodes],
        "edge_ids": [edge.edge_id for edge in new_edges],
    }


def _resumed(engine: AsyncGraphEngine, claim_id: str) -> AsyncClaim:
    if not (parts := _CLAIM_ID.fullmatch(claim_id)) or (token := int(parts[1], 16)) >= 2**63:
        raise InvalidArgument("claim_id is not one that graph.claim gave", field="claim_id")
    grant = ClaimNodeResponse(claim=ClaimKey(node_id=parts[2], token=token))
    return AsyncClaim(engine._scope, Held(grant, _LEASE_SECONDS), engine._run, engine._begin)
