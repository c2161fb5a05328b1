"""An operator who adds, drains and removes servers, through a router, and does not wait between."""

import asyncio
from contextlib import suppress
from typing import Final

from google.protobuf.message import Message

from cairngraph.errors import (
    DeadlineExceeded,
    FailedPrecondition,
    NotFound,
    OutcomeUnknown,
    Unavailable,
)
from cairngraph.v1 import cluster_service_pb2 as pb
from cairngraph_ops.chaos.simulation.cluster import Cluster
from cairngraph_ops.chaos.simulation.processes import ServerMachine

_SERVERS_MAX: Final = 6
_CALL_SECONDS: Final = 3
_ATTEMPTS: Final = 10
_RETRY_SECONDS: Final = 0.2


async def change_at_random(cluster: Cluster) -> None:
    random = cluster.world.random
    running = [each.server for each in cluster.servers if each.server and each.is_wanted]
    placement = max(
        (server.directory.placement for server in running), key=lambda p: p.version, default=None
    )
    if not (placement and placement.groups) or not all(
        each.has_joined for each in cluster.founders
    ):
        return
    active = sorted(number for number, each in placement.servers.items() if not each.draining)
    idle = [each for each in cluster.servers if each.is_wanted and each.id not in active]
    if len(active) > len(placement.groups[0].servers) and random.random() < 0.7:
        server = cluster.servers[random.choice(active) - 1]
        if await drain(cluster, server) and random.random() < 0.5:
            await remove(cluster, server)
    elif idle and random.random() < 0.5:
        await add(cluster, random.choice(idle))
    elif len(cluster.servers) < _SERVERS_MAX:
        await add(cluster, cluster.start_new_server())


async def add(cluster: Cluster, server: ServerMachine) -> bool:
    request = pb.AddServerRequest(server_id=server.id, address=server.name)
    return await _insist(cluster, "add_server", request, f"{server.name} is added")


async def drain(cluster: Cluster, server: ServerMachine) -> bool:
    request = pb.DrainServerRequest(server_id=server.id)
    return await _insist(cluster, "drain_server", request, f"{server.name} is drained")


async def remove(cluster: Cluster, server: ServerMachine) -> bool:
    request = pb.RemoveServerRequest(server_id=server.id)
    return await _insist(cluster, "remove_server", request, f"{server.name} is removed")


async def _insist(cluster: Cluster, operation: str, request: Message, event: str) -> bool:
    """Tell whether the change is known to have been made."""
    world = cluster.world
    for _ in range(_ATTEMPTS):
        router = world.random.choice(cluster.routers)
        with suppress(
            TimeoutError,
            DeadlineExceeded,
            FailedPrecondition,
            NotFound,
            OutcomeUnknown,
            Unavailable,
        ):
            if router.machine.process.alive:
                call = router.machine.process.spawn(router.run(operation, request, _CALL_SECONDS))
                # Shielded, because a task of a dead process never ends, even if it is cancelled.
                await asyncio.wait_for(asyncio.shield(call), _CALL_SECONDS)
                world.reached[f"servers {event.rpartition(' ')[2]}"] += 1
                world.note(event)
                return True
        await asyncio.sleep(_RETRY_SECONDS)
    return False
