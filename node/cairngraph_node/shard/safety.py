"""Knows up to what time a replica has everything that will ever be committed."""

import asyncio
from collections.abc import Iterable

from cairngraph.errors import Unavailable
from cairngraph.internal.v1.node_service_pb2 import BarrierRequest, Call
from cairngraph_core.cluster.directory import Directory
from cairngraph_node.consensus.replica import Replica
from cairngraph_node.shard.sequencer import Sequencer
from cairngraph_node.shard.state import Prepared, ShardState


class SafeTime:
    def __init__(
        self, replica: Replica, state: ShardState, sequencer: Sequencer, directory: Directory
    ) -> None:
        self._replica = replica
        self._state = state
        self._sequencer = sequencer
        self._directory = directory
        self._through = 0
        self._wanted = 0
        self._one_barrier = asyncio.Lock()

    def is_safe(self, timestamp: int) -> bool:
        """Tell whether `timestamp`, which has been given out, can be read without waiting."""
        replica = self._replica
        return timestamp <= self._through or (
            replica.is_alone
            and replica.is_idle
            and self._sequencer.is_idle
            and not self._state.prepared
        )

    async def wait(self, timestamp: int) -> None:
        self._wanted = max(self._wanted, timestamp)
        async with self._one_barrier:
            if timestamp > self._through:
                covered = self._wanted  # one barrier serves all who are waiting when it leaves
                barrier = BarrierRequest(witness=self._replica.witness())
                call = Call(group=self._replica.group, barrier=barrier)
                await self._replica.reach((await self._directory.call_leader(call)).barrier.index)
                await self.wait_for(self._state.prepared.values())
                self._through = covered

    async def wait_for(self, prepares: Iterable[Prepared]) -> None:
        for prepared in list(prepares):
            await prepared.ended.wait()
        if self._replica.closed:
            raise Unavailable(f"this replica of shard {self._replica.group} has closed")
