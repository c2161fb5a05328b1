"""An event bus on top of change streams, for asyncio programs.

A subscription is a stream of its own, which starts when it is entered and reconnects by itself. So
it hears of every writer's changes, and one that reads slowly holds up no other and misses nothing.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from functools import partial
from typing import Final, Self

from cairngraph._async_engine import AsyncGraphEngine, _AsyncGraph
from cairngraph._calls.arguments import Names
from cairngraph._calls.changes import changes
from cairngraph._change_results import ChangeEvent, EventType
from cairngraph._change_streams import AsyncChangeStream
from cairngraph._engine import GraphEngine
from cairngraph._transport.asynchronous import AsyncTransport
from cairngraph.errors import FailedPrecondition, InvalidArgument

__all__ = ["CDCEmitter", "ChangeEvent", "EventBus", "EventQueue", "EventType"]

_QUEUE_MAX_EVENTS: Final = 1000


class EventQueue:
    """A subscription's events. If its stream fails for good, that is raised after the last one."""

    def __init__(self) -> None:
        self._items: asyncio.Queue[ChangeEvent | Exception] = asyncio.Queue(_QUEUE_MAX_EVENTS)
        self._failure: Exception | None = None

    async def get(self) -> ChangeEvent:
        return self._unwrap(self._failure or await self._items.get())

    def get_nowait(self) -> ChangeEvent:
        """Return an event that has arrived, or raise `asyncio.QueueEmpty`."""
        return self._unwrap(self._failure or self._items.get_nowait())

    def empty(self) -> bool:
        return self._items.empty()

    def qsize(self) -> int:
        return self._items.qsize()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> ChangeEvent:
        return await self.get()

    def _unwrap(self, item: ChangeEvent | Exception) -> ChangeEvent:
        if isinstance(item, ChangeEvent):
            return item
        self._failure = item
        if not self._items.full():
            self._items.put_nowait(item)  # for the next task that is waiting
        raise item

    async def _fill(self, stream: AsyncChangeStream, tenant_id: str | None) -> None:
        try:
            async for event in stream:
                event._message.tenant_id = tenant_id or event.tenant_id
                await self._items.put(event)
        except Exception as failure:
            await self._items.put(failure)


class EventBus:
    """Brings the changes of one or more `CDCEmitter`s to subscribers."""

    def __init__(self) -> None:
        self._emitters: list[CDCEmitter] = []

    @contextlib.asynccontextmanager
    async def subscribe(
        self,
        tenant_id: str | None = None,
        event_types: Names = None,
        *,
        labels: Names = None,
        edge_types: Names = None,
    ) -> AsyncIterator[EventQueue]:
        """Yield a queue of every change that commits from now on, for the length of the block.

        They come from the emitters that the bus has now: those for `tenant_id`, or else all. The
        filters are those of `GraphEngine.changes`.
        """
        emitters = [e for e in self._emitters if tenant_id in (None, e.tenant_id or "default")]
        if not emitters:
            whose = "" if tenant_id is None else f" for tenant {tenant_id!r}"
            raise FailedPrecondition(f"the bus has no CDCEmitter{whose}; make one first")
        queue = EventQueue()
        async with contextlib.AsyncExitStack() as stack:
            transport = AsyncTransport()  # its own, because an emitter's engine may be blocking
            stack.push_async_callback(transport.close)
            for emitter in emitters:
                scope = emitter._scope
                begin = partial(
                    changes, scope, None, False, event_types, labels=labels, edge_types=edge_types
                )
                stream = AsyncChangeStream(begin, _AsyncGraph(scope, transport)._run)
                await stack.enter_async_context(stream)
                filling = asyncio.create_task(queue._fill(stream, emitter.tenant_id))
                stack.push_async_callback(asyncio.wait, [filling])
                stack.callback(filling.cancel)
            yield queue


class CDCEmitter:
    """Puts the changes of an engine's graph on a bus.

    Args:
        engine: Blocking or async. Subscriptions use its address, tenant and key.
        bus: Whose later subscriptions hear of the changes.
        tenant_id: The name that subscribers ask for, and that the events carry. It is the engine's
            tenant if that was given, and otherwise only a name.
    """

    def __init__(
        self, engine: GraphEngine | AsyncGraphEngine, bus: EventBus, tenant_id: str | None = None
    ) -> None:
        own = dict(engine._scope.routers.current.metadata).get("cairngraph-tenant")
        if own and tenant_id and own != tenant_id:
            raise InvalidArgument(
                f"the engine is on tenant {own!r}, not {tenant_id!r}", field="tenant_id"
            )
        self.tenant_id = tenant_id or own
        self._scope = engine._scope
        self._bus = bus
        bus._emitters.append(self)

    def close(self) -> None:
        """Leave the bus. Subscriptions that are open run on."""
        with contextlib.suppress(ValueError):
            self._bus._emitters.remove(self)
