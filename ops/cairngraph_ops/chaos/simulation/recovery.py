"""What must come true once the faults have ended."""

import asyncio
from collections.abc import Iterator
from typing import Final

from cairngraph.internal.v1 import node_service_pb2 as pb
from cairngraph_node.shard.group import Shard
from cairngraph_ops.chaos.simulation.cluster import Cluster
from cairngraph_ops.chaos.simulation.processes import ServerMachine
from cairngraph_router.operations.inputs import DEFAULT_TENANT

_POLL_SECONDS: Final = 0.1
_EVERY_NODE: Final = 10**6


def unsettled(cluster: Cluster) -> Iterator[str]:
    """Yield each way in which the cluster is not yet at rest, with equal replicas and no locks."""
    servers = {each.id: each.server for each in cluster.servers if each.is_wanted}
    for server_id, server in servers.items():
        if not server or not server.is_ready():
            yield f"server {server_id} is not ready"
    keeper = cluster.leader(0)
    if keeper is None or keeper.server is None:
        yield "the meta group has no leader"
        return
    for group, placed in enumerate(keeper.server.directory.placement.groups):
        replicas = {each.id: replica for each, replica in cluster.replicas(group).items()}
        applied = {server_id: replica.applied for server_id, replica in replicas.items()}
        if cluster.leader(group) is None:
            yield f"group {group} has no leader"
        elif set(replicas) != set(placed.servers):
            yield f"group {group} is on servers {list(replicas)}, and belongs on {placed.servers}"
        elif len(set(applied.values())) > 1:
            yield f"the replicas of group {group} are at different entries: {applied}"
        for server_id, replica in replicas.items():
            if sorted(replica.membership.voters) != sorted(r.id for r in replicas.values()):
                yield f"on server {server_id}, the voters of group {group} are not its replicas"
            if isinstance(replica.machine, Shard) and replica.machine.state.prepared:
                yield f"server {server_id} holds locks in shard {group}"


async def settle(cluster: Cluster) -> None:
    """Wait until nothing is `unsettled`. The caller bounds the wait."""
    while any(unsettled(cluster)):
        await asyncio.sleep(_POLL_SECONDS)


async def compare_replicas(cluster: Cluster, timestamp: int) -> None:
    """Report settled replicas that differ: in their stores, or in what they answer from memory."""
    shards = range(1, cluster.shape.shards + 1)
    for group in (0, *shards):
        first, *others = (list(each.store.scan()) for each in cluster.replicas(group).values())
        if any(other != first for other in others):
            cluster.world.report("replicas diverge", f"the stores of group {group} differ")
    for shard in shards:
        answers = [
            await each.machine.process.spawn(_read_memory(each, shard, timestamp))
            for each in cluster.replicas(shard)
        ]
        given = [answer for answer in answers if answer]
        if any(answer != given[0] for answer in given):
            cluster.world.report("replicas diverge", f"shard {shard} answers with {given}")


async def _read_memory(
    machine: ServerMachine, shard: int, timestamp: int
) -> tuple[list[str], int] | None:
    """Return a replica's nodes and how many edges it has, unless it is too busy to say."""
    cluster_id = machine.server.directory.cluster_id if machine.server else 0
    view = pb.View(tenant=DEFAULT_TENANT, timestamp=timestamp, shards=[shard])
    scan = pb.ScanNodesRequest(view=view, limit=_EVERY_NODE)
    nodes = await machine.answer(pb.Call(cluster_id=cluster_id, scan_nodes=scan))
    count = pb.CountEdgesRequest(view=view)
    edges = await machine.answer(pb.Call(cluster_id=cluster_id, count_edges=count))
    if nodes.HasField("scan_nodes") and edges.HasField("count_edges"):
        return list(nodes.scan_nodes.ids), edges.count_edges.count
    return None
