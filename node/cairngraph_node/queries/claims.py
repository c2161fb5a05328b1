"""Finds a free node for a claimant, on a shard's leader.

The search is an ordinary read, so it costs the log and the followers nothing. The command that it
leads to names one version of one node, and is refused if anything has happened to that since.
"""

from typing import Final

import numpy as np

from cairngraph.internal.v1.lease_pb2 import (
    Lease,
    LeaseCommand,
    TakeLeaseRequest,
    TakeLeaseResponse,
)
from cairngraph.internal.v1.log_pb2 import ShardCommand
from cairngraph.internal.v1.node_service_pb2 import Selection
from cairngraph_core.model.claims import lease_lost
from cairngraph_node.graph.arrays import Numbers
from cairngraph_node.queries.selection import Selector
from cairngraph_node.queries.view import View
from cairngraph_node.shard import keys
from cairngraph_node.shard.group import Shard

_CANDIDATES: Final = 16  # enough that one usually is still free when its turn comes


async def take_lease(view: View, shard: Shard, request: TakeLeaseRequest) -> TakeLeaseResponse:
    """Lease the node that has waited longest since its last change, if one is free."""
    command, applied = request.command, shard.replica.applied
    numbers = await Selector(view, Selection(filter=request.filter)).select()
    nodes, leases = view.graph.nodes, shard.state.leases.of(view.tenant)
    busy = nodes.find_all(i for i, lease in leases.items() if view.timestamp < lease.expires_at)
    is_busy = np.isin(numbers, busy)
    leased = {node_id: leases[node_id] for node_id in nodes.ids[numbers[is_busy]]}
    for node_id, lease in leased.items():
        if (lease.holder, lease.key_id) == (command.take.holder, command.key_id):
            return _taken(view, node_id, lease)  # the answer to an earlier attempt was lost

    free = numbers[~is_busy]
    candidates = _oldest(view, free, _CANDIDATES + len(shard.being_leased))
    outdated = len(candidates) < len(free)
    for node_id in nodes.ids[candidates]:
        rival = shard.state.leases.of(view.tenant).get(node_id)
        if (view.tenant, node_id) in shard.being_leased or (
            rival and view.timestamp < rival.expires_at
        ):
            continue
        response = _taken(view, node_id, Lease())
        command.claim.node_id, command.now = node_id, view.timestamp
        command.take.node_timestamp = response.node_timestamp
        if granted := await _propose_take(shard, command):
            response.lease.CopyFrom(granted)
            return response
        view.check()
        outdated = True
    if nodes.last_changed_at > view.timestamp:
        applied -= 1  # what the view could not see is news already
    waits = [lease.expires_at - view.timestamp for lease in leased.values()]
    return TakeLeaseResponse(
        applied=applied, next_expiry_in_ns=min(waits, default=0), outdated=outdated
    )


async def change_lease(shard: Shard, command: LeaseCommand) -> Lease:
    """Renew, release or just check a lease, and return it. Raises `LeaseLost`."""
    command.now = await shard.now()
    lease: Lease | None
    if command.WhichOneof("action"):
        lease = await shard.propose(ShardCommand(lease=command))
    else:
        await shard.read_latest(keys.NODE, command.tenant, command.claim.node_id)
        lease = shard.state.leases.held(command.tenant, command.claim, command.key_id, command.now)
    if lease is None:
        raise lease_lost(command.claim)
    return lease


def _oldest(view: View, numbers: Numbers, count: int) -> Numbers:
    changed_at = view.graph.nodes.changed_at
    if len(numbers) > count:
        numbers = numbers[np.argpartition(changed_at[numbers], count)[:count]]
    return numbers[np.argsort(changed_at[numbers], kind="stable")]


async def _propose_take(shard: Shard, command: LeaseCommand) -> Lease | None:
    key = (command.tenant, command.claim.node_id)
    shard.being_leased.add(key)
    try:
        lease: Lease | None = await shard.propose(ShardCommand(lease=command))
        return lease
    finally:
        shard.being_leased.remove(key)


def _taken(view: View, node_id: str, lease: Lease) -> TakeLeaseResponse:
    timestamp, record = view.read(keys.NODE, node_id)
    return TakeLeaseResponse(
        lease=lease, node_id=node_id, node_timestamp=timestamp, node_record=record
    )
