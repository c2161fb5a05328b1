"""Fires the timers of every tenant's journeys.

A router keeps one call waiting at each shard's leader, which answers when a timer is due. So timers
that are not due cost nothing, however many there are.
"""

import asyncio
import logging
from contextlib import suppress
from typing import Final

from cairngraph.errors import CairnGraphError, NotFound
from cairngraph.internal.v1.node_service_pb2 import Call
from cairngraph.internal.v1.timers_pb2 import TakeTimersRequest
from cairngraph.v1.journey_service_pb2 import AdvanceJourneyRequest
from cairngraph_core.tasks import Tasks
from cairngraph_router.journeys.editing import edit
from cairngraph_router.journeys.journey import CLOCK, Journey
from cairngraph_router.operations.context import Context
from cairngraph_router.router import Router

logger = logging.getLogger(__name__)

_FIRING_MAX: Final = 32  # at once, for each shard
_SILENCE_SECONDS: Final = 7  # a leader that lives answers sooner, if only to say that none is due
_FIRING_MAX_SECONDS: Final = 30
_RETRY_SECONDS: Final = 1


class Timekeeper:
    def __init__(self, router: Router) -> None:
        self._router = router
        self._tasks = Tasks(lambda error: logger.error("a timer failed", exc_info=error))

    def start(self) -> None:
        self._tasks.spawn(self._run())

    async def stop(self) -> None:
        await self._tasks.close()

    async def _run(self) -> None:
        directory = self._router.directory
        await directory.formed.wait()
        for shard in range(1, directory.shard_count + 1):
            self._tasks.spawn(self._keep(shard))

    async def _keep(self, shard: int) -> None:
        firing: dict[tuple[str, str], asyncio.Task[None]] = {}
        while True:
            if len(firing) >= _FIRING_MAX:
                await asyncio.wait(firing.values(), return_when=asyncio.FIRST_COMPLETED)
            firing = {key: task for key, task in firing.items() if not task.done()}
            call = Call(group=shard, take_timers=TakeTimersRequest(limit=_FIRING_MAX - len(firing)))
            try:
                async with asyncio.timeout(_SILENCE_SECONDS):
                    reply = await self._router.directory.call_leader(call)
            except TimeoutError:
                continue
            except CairnGraphError:
                await asyncio.sleep(_RETRY_SECONDS)
                continue
            for timer in reply.take_timers.timers:
                key = timer.tenant, timer.instance_id
                if key not in firing or firing[key].done():
                    firing[key] = self._tasks.spawn(self._fire(*key))

    async def _fire(self, tenant: str, instance_id: str) -> None:
        """If this fails, the timer is still due, and is handed out again."""
        request = AdvanceJourneyRequest(instance_id=instance_id)
        with suppress(TimeoutError, NotFound):
            async with asyncio.timeout(_FIRING_MAX_SECONDS):
                context = Context(self._router, tenant)
                await edit(context, request, instance_id, _nothing_more, actor=CLOCK.actor)


async def _nothing_more(_: Journey) -> None:
    """Every transaction on an instance begins by firing what is due."""
