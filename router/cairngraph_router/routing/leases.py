"""Takes and changes leases, wherever their shards are."""

import asyncio
from collections.abc import Mapping
from typing import Final

from cairngraph.internal.v1.lease_pb2 import (
    AwaitEntryRequest,
    Lease,
    LeaseCommand,
    TakeLeaseRequest,
    TakeLeaseResponse,
)
from cairngraph.internal.v1.node_service_pb2 import Call
from cairngraph_core.cluster.directory import Directory
from cairngraph_core.host import Host
from cairngraph_core.model.slots import shard_of, slot_of
from cairngraph_core.tasks import Backoff
from cairngraph_router.admission import Admission

# On a busy shard there is always news, and these pace the searches that it causes.
_PAUSE_FIRST_SECONDS: Final = 0.004
_PAUSE_MAX_SECONDS: Final = 0.1


async def change_lease(directory: Directory, command: LeaseCommand) -> Lease:
    """Renew, release or, with no action, check a lease. Raises `LeaseLost`."""
    shard = shard_of(slot_of(command.claim.node_id), directory.shard_count)
    return (await directory.call_leader(Call(group=shard, change_lease=command))).change_lease


async def take_lease(
    host: Host, directory: Directory, admission: Admission, request: TakeLeaseRequest, until_ns: int
) -> TakeLeaseResponse | None:
    """Ask each shard in turn, and again whenever there is news, until a monotonic time.

    The turn starts where the holder's name says: claimants spread out, and one that asks again
    comes to the same shard.
    """
    count = directory.shard_count
    first = slot_of(request.command.take.holder)
    backoff = Backoff(host.random, _PAUSE_FIRST_SECONDS, _PAUSE_MAX_SECONDS)
    while True:
        refusals: dict[int, TakeLeaseResponse] = {}
        for shard in (1 + (first + turn) % count for turn in range(count)):
            answer = (await directory.call_leader(Call(group=shard, take_lease=request))).take_lease
            if answer.node_id:
                return answer
            refusals[shard] = answer
        if not any(answer.outdated for answer in refusals.values()):
            left_ns = until_ns - host.clock.monotonic_ns()
            if left_ns <= 0:
                return None
            async with admission.standing(request.command.tenant):
                await _await_news(directory, refusals, left_ns)
        await backoff.wait()


async def _await_news(
    directory: Directory, refusals: Mapping[int, TakeLeaseResponse], max_ns: int
) -> None:
    wait_ns = min(max_ns, *(answer.next_expiry_in_ns or max_ns for answer in refusals.values()))
    calls = (
        Call(group=shard, await_entry=AwaitEntryRequest(after=answer.applied))
        for shard, answer in refusals.items()
    )
    waits = [asyncio.create_task(directory.call_leader(call)) for call in calls]
    try:
        await asyncio.wait(waits, timeout=wait_ns / 1e9, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for wait in waits:
            wait.cancel()
