"""The real network, less what the conditions say is lost."""

import asyncio
from collections.abc import Callable
from typing import Final, NoReturn

from cairngraph.errors import OutcomeUnknown
from cairngraph.internal.v1.node_service_pb2 import Call, RaftMessage, Reply
from cairngraph_core.cluster.link import Link, Network
from cairngraph_ops.chaos.cluster.orders import Conditions

_SILENCE_SECONDS: Final = 2.5  # how long a real link takes to give up on a silent server


class LossyNetwork:
    def __init__(self, network: Network, conditions: Callable[[], Conditions]) -> None:
        self._network = network
        self._conditions = conditions
        self._links: dict[str, _LossyLink] = {}

    def link(self, address: str) -> Link:
        if address not in self._links:
            link = self._network.link(address)
            self._links[address] = _LossyLink(address, link, self._conditions)
        return self._links[address]


class _LossyLink:
    def __init__(self, address: str, link: Link, conditions: Callable[[], Conditions]) -> None:
        self._address = address
        self._link = link
        self._conditions = conditions

    async def call(self, call: Call) -> Reply:
        if self._address in self._conditions().cannot_reach:
            await self._give_up()
        reply = await self._link.call(call)
        if self._address in self._conditions().cannot_hear:
            await self._give_up()
        return reply

    def send(self, message: RaftMessage) -> bool:
        return self._address in self._conditions().cannot_reach or self._link.send(message)

    async def _give_up(self) -> NoReturn:
        await asyncio.sleep(_SILENCE_SECONDS)
        raise OutcomeUnknown(f"lost the connection to {self._address}")
