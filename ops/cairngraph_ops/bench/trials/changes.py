"""How soon a reader that is waiting hears of a write, when nothing else is going on."""

import asyncio
import time
import uuid
from collections.abc import Iterator
from typing import Final, Protocol

from cairngraph import AsyncChangeStream
from cairngraph_ops.bench.trials.sample import Sample, Timing, expect
from cairngraph_ops.bench.trials.writes import Writer
from cairngraph_ops.bench.workload import Workload

_WRITES: Final = 100
_IDLE_SECONDS: Final = 0.02  # before each


class Announcer(Writer, Protocol):
    def changes(self) -> AsyncChangeStream: ...


def hear(system: Announcer, workload: Workload, ours: Sample | None) -> Iterator[Sample]:
    while True:
        yield Sample(system.loop.run(_time_events(system)).median_milliseconds)


async def _time_events(system: Announcer) -> Timing:
    """The clock starts when a write is sent: its event may come before its acknowledgement."""
    seconds = []
    async with system.changes() as stream:
        for _ in range(_WRITES):
            await asyncio.sleep(_IDLE_SECONDS)
            key, started = uuid.uuid4().hex, time.perf_counter()
            _, (heard_of, heard_at) = await asyncio.gather(system.write(key, {}), _next(stream))
            expect("the next event", heard_of, key)
            seconds.append(heard_at - started)
    return Timing(seconds)


async def _next(stream: AsyncChangeStream) -> tuple[str, float]:
    return (await anext(stream)).entity_id, time.perf_counter()
