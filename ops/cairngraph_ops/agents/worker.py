"""`cairngraph worker`: builds' steps and on-entry advice from one tenant's outbox."""

import asyncio
import logging
import os
import signal
from collections.abc import Coroutine
from dataclasses import dataclass
from typing import Any

from cairngraph import AsyncGraphEngine
from cairngraph.builder import Builder, Sandbox
from cairngraph.genai import Provider
from cairngraph.journey import AsyncJourneyEngine, JourneyAIAdvisor
from cairngraph_ops.agents.equipment import sandbox_warnings
from cairngraph_ops.process import addresses
from cairngraph_ops.process.http_port import HttpPort
from cairngraph_ops.process.probes import Probes
from cairngraph_ops.process.traces import export_traces

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Duties:
    """What a worker takes on.

    Attributes:
        journey_type: The only one to advise on, if any.
        concurrency: How many steps, and how many pieces of advice, it works on at once.
    """

    builds: bool
    advice: bool
    journey_type: str | None
    instructions: str
    concurrency: int
    lease_seconds: float
    sandbox: Sandbox | None


async def serve(engine: AsyncGraphEngine, provider: Provider, duties: Duties, http: str) -> None:
    """Work until a signal, and finish what is in hand. A second signal does not wait for that."""
    stop, has_connected = asyncio.Event(), False

    def on_signal() -> None:
        if stop.is_set() or not has_connected:
            os._exit(0)
        _log.info("Stopping after the steps in hand. Signal again to stop now")
        stop.set()

    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, on_signal)
    probes = Probes("worker", lambda: has_connected and not stop.is_set())
    with export_traces("worker"), HttpPort(http, probes, None, frozenset()) as port:
        for warning in sandbox_warnings(duties.sandbox) if duties.builds and duties.sandbox else ():
            _log.warning("%s", warning)
        async with engine:
            await engine.whoami()
            has_connected = True
            print(
                f"CairnGraph worker ready on {addresses.url(port.address, tls=False)}", flush=True
            )
            loops = [asyncio.create_task(each) for each in _loops(engine, provider, duties, stop)]
            try:
                await asyncio.gather(*loops)
            finally:  # one has met what no retry mends, such as a revoked key
                for loop in loops:
                    loop.cancel()
                await asyncio.gather(*loops, return_exceptions=True)


def _loops(
    engine: AsyncGraphEngine, provider: Provider, duties: Duties, stop: asyncio.Event
) -> list[Coroutine[Any, Any, int]]:
    builder, seconds = Builder(engine), duties.lease_seconds
    journeys = AsyncJourneyEngine(engine)
    advisor = JourneyAIAdvisor(journeys, provider, instructions=duties.instructions)
    loops = []
    for _ in range(duties.concurrency):
        if duties.builds:
            loops.append(
                builder.work(provider, sandbox=duties.sandbox, lease_seconds=seconds, stop=stop)
            )
        if duties.advice:
            loops.append(advisor.work(duties.journey_type, lease_seconds=seconds, stop=stop))
    return loops
