"""A machine's clock and threads, and the one process that runs on it at a time."""

import asyncio
from collections.abc import Callable
from random import Random
from typing import Final, TypeVar

from cairngraph_core.host import Host
from cairngraph_core.tasks import settle
from cairngraph_ops.chaos.simulation.loop import Loop, Process
from cairngraph_ops.chaos.simulation.network import Network, Port

T = TypeVar("T")

_EPOCH_NS: Final = 1_800_000_000 * 10**9


class Clock:
    def __init__(self, loop: Loop, random: Random) -> None:
        self._loop = loop
        self._booted_ns = random.randrange(10**15)
        self.error_ns = random.randrange(-(10**7), 10**7)  # of the wall clock

    def wall_ns(self) -> int:
        return _EPOCH_NS + int(self._loop.now * 1e9) + self.error_ns

    def monotonic_ns(self) -> int:
        return self._booted_ns + int(self._loop.now * 1e9)


class Machine:
    def __init__(self, name: str, loop: Loop, network: Network, random: Random) -> None:
        self.name = name
        self.clock = Clock(loop, random)
        self.work_seconds = 0.001  # the mean time that a thread takes to wait for the disk
        self.process = Process(loop, name)
        self.process.kill()
        self._loop = loop
        self._network = network
        self._random = random

    def new_process(self) -> Host:
        assert not self.process.alive
        self.process = Process(self._loop, self.name)
        random = Random(self._random.getrandbits(64))
        return Host(Port(self._network, self.process), self.clock, random, self._offload)

    def kill(self, *, silently: bool = False) -> None:
        """End the process. Its peers are told, unless the whole machine stops."""
        self.process.kill()
        if not silently:
            self._network.hang_up(self.process)

    def _offload(self, work: Callable[[], T], /) -> asyncio.Future[T]:
        """As a thread does, `work` goes on even if its caller stops waiting."""
        future: asyncio.Future[T] = self._loop.create_future()

        def run() -> None:
            result: T | Exception
            try:
                result = work()
            except Exception as error:
                result = error
            self._loop.call_later(self._half_of_work(), settle, future, result)

        self._loop.call_later(self._half_of_work(), run)
        return future

    def _half_of_work(self) -> float:
        return self.work_seconds * self._random.expovariate(2)
