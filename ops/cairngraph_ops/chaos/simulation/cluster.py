"""A simulated cluster: its machines, its clients, and who leads what."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Final

from cairngraph import AsyncGraphEngine
from cairngraph_node.consensus.engine import EngineFactory, raft_engine
from cairngraph_node.consensus.replica import Replica
from cairngraph_node.consensus.solo import Solo
from cairngraph_node.server import ServerOptions
from cairngraph_ops.chaos.simulation.client import connect
from cairngraph_ops.chaos.simulation.ledger import Ledger
from cairngraph_ops.chaos.simulation.loop import Process
from cairngraph_ops.chaos.simulation.machine import Machine
from cairngraph_ops.chaos.simulation.processes import RouterMachine, ServerMachine
from cairngraph_ops.chaos.simulation.world import World

_POLL_SECONDS: Final = 0.02


@dataclass(frozen=True, slots=True)
class Shape:
    servers: int = 3
    shards: int = 2
    routers: int = 1
    log_max_bytes: int = 1024 * 1024
    may_grow: bool = False


class Cluster:
    def __init__(self, world: World, shape: Shape) -> None:
        self.world = world
        self.shape = shape
        self._ledger = Ledger(world)
        self._raft = raft_engine()
        self._clients = 0
        peers = {number: _address(number) for number in range(1, shape.servers + 1)}
        self.founders = [self._new_server(number, peers) for number in peers]
        self.servers = list(self.founders)
        self.routers = [
            RouterMachine(world, f"router-{number}", list(peers.values()))
            for number in range(1, shape.routers + 1)
        ]

    @property
    def machines(self) -> list[Machine]:
        return [each.machine for each in self.servers] + [each.machine for each in self.routers]

    def start(self) -> None:
        """Start whatever is not running."""
        for server in self.servers:
            server.start()
        for router in self.routers:
            router.start()

    def start_new_server(self) -> ServerMachine:
        """Start a server with no data. The others will be told of it when they next start."""
        peers = {number: _address(number) for number in range(1, len(self.servers) + 2)}
        for each in self.servers:
            each.options = replace(each.options, peers=peers)
        self.servers.append(server := self._new_server(len(peers), peers))
        server.start()
        return server

    def _new_server(self, number: int, peers: dict[int, str]) -> ServerMachine:
        options = ServerOptions(number, peers, self.shape.shards, self.shape.log_max_bytes)
        return ServerMachine(self.world, options, self._choose_engine, self._ledger.witness)

    def is_ready(self) -> bool:
        servers = (each.server for each in self.servers if each.is_wanted)
        return all(server and server.is_ready() for server in servers) and all(
            router.is_ready() and router.knows_every_leader() for router in self.routers
        )

    def client(self, timeout_seconds: float = 30) -> AsyncGraphEngine:
        """Return a new client. Each begins with the next router."""
        first = self._clients % len(self.routers)
        names = [router.name for router in self.routers[first:] + self.routers[:first]]
        self._clients += 1
        process = Process(self.world.loop, f"client-{self._clients}")
        return connect(self.world.network, process, names, timeout_seconds)

    def replicas(self, group: int) -> dict[ServerMachine, Replica]:
        return {
            each: replica
            for each in self.servers
            if each.server and (replica := each.server.replicas.get(group)) and not replica.closed
        }

    def leader(self, group: int) -> ServerMachine | None:
        """Return the server that leads `group` in the latest term in which any does."""
        terms = {each: replica.leading_term for each, replica in self.replicas(group).items()}
        return max(filter(terms.get, terms), key=terms.__getitem__, default=None)

    def offer(self, group: int, server: ServerMachine) -> None:
        leader, replicas = self.leader(group), self.replicas(group)
        if leader and leader is not server and server in replicas:
            replicas[leader].engine.transfer_leadership(replicas[server].id)
            leader.machine.process.context.run(replicas[leader].schedule)

    async def elect(self, group: int, server: ServerMachine) -> None:
        """Hand `group` over to `server`, as soon as that can be done."""

        def has_taken_over() -> bool:
            self.offer(group, server)
            return self.leader(group) is server

        await until(has_taken_over)

    def isolate(self, *servers: ServerMachine) -> None:
        """Cut `servers` off from the others. Routers still reach them."""
        for inside in servers:
            for outside in self.servers:
                if outside not in servers:
                    ends = inside.name, outside.name
                    self.world.network.cuts |= {ends, ends[::-1]}

    def _choose_engine(self) -> EngineFactory:
        # A server that is a cluster by itself may change engines at any start.
        if len(self.servers) == 1 and not self.shape.may_grow and self.world.random.random() < 0.5:
            return Solo
        return self._raft


def _address(server_id: int) -> str:
    return f"server-{server_id}:7800"


async def until(condition: Callable[[], object], timeout_seconds: float = 30) -> None:
    async with asyncio.timeout(timeout_seconds):
        while not condition():
            await asyncio.sleep(_POLL_SECONDS)
