"""Many small writes at once, each of a new record and each synced before it is acknowledged."""

import asyncio
import itertools
import time
from collections.abc import Iterator
from typing import Final, Protocol

from cairngraph_ops.bench.trials.sample import Sample, expect
from cairngraph_ops.bench.workload import Properties, Workload

IN_FLIGHT: Final = 64


class Writer(Protocol):
    @property
    def loop(self) -> asyncio.Runner:
        """The event loop that the system's client is bound to."""

    async def write(self, key: str, properties: Properties) -> None: ...

    def count_written(self) -> int: ...


class ReplicatedWriter(Writer, Protocol):
    def kill_leader(self) -> float:
        """Sends SIGKILL to the leader, and returns the `time.perf_counter()` of doing so."""

    def heal(self) -> None:
        """Returns once every member is back and has a leader."""


def write(system: Writer, workload: Workload, ours: Sample | None) -> Iterator[Sample]:
    load = Load(system, workload)
    load.write(4 * IN_FLIGHT)
    while True:
        started = time.perf_counter()
        load.write(workload.write_count)
        seconds = time.perf_counter() - started
        load.check()
        yield Sample(workload.write_count / seconds)


def fail_over(
    system: ReplicatedWriter, workload: Workload, ours: Sample | None
) -> Iterator[Sample]:
    load = Load(system, workload)
    while True:
        load.write(4 * IN_FLIGHT)
        killed = system.kill_leader()
        # Enough keys to touch every shard: writes have resumed only when all of them have.
        load.write(IN_FLIGHT)
        seconds = time.perf_counter() - killed
        system.heal()
        load.check()
        yield Sample(seconds)


class Load:
    """Writes records that the system does not have yet, and knows how many it should hold."""

    def __init__(self, system: Writer, workload: Workload) -> None:
        self._system = system
        self._records = itertools.cycle([workload.properties(row) for row in workload.start_rows])
        self._written = system.count_written()

    def write(self, count: int) -> None:
        numbers = iter(range(self._written, self._written + count))

        async def write_one_at_a_time() -> None:
            for number in numbers:
                await self._system.write(f"w{number}", next(self._records))

        async def write_all() -> None:
            await asyncio.gather(*(write_one_at_a_time() for _ in range(IN_FLIGHT)))

        self._system.loop.run(write_all())
        self._written += count

    def check(self) -> None:
        expect("records after all were acknowledged", self._system.count_written(), self._written)
