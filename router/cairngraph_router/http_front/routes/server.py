"""The caller, and the cluster."""

from dataclasses import dataclass

from cairngraph import AsyncGraphEngine, Caller, GroupStatus, ServerStatus
from cairngraph_router.http_front.route import Arguments, route


@dataclass(frozen=True, slots=True)
class Cluster:
    """It is `settled` if every group has a leader, and all replicas run where they should."""

    nodes: list[ServerStatus]
    shards: list[GroupStatus]
    meta: GroupStatus
    settled: bool


@route("GET", "/whoami")
async def whoami(engine: AsyncGraphEngine, given: Arguments) -> Caller:
    """Say which key and tenant this request has, and what it may do."""
    return await engine.whoami(**given.keywords())


@route("GET", "/cluster/status")
async def cluster_status(engine: AsyncGraphEngine, given: Arguments) -> Cluster:
    """Say which nodes are up, and which of them hold and lead each shard."""
    status = await engine.cluster_status(**given.keywords())
    return Cluster(status.servers, status.shards, status.meta, status.settled)
