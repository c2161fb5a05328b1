"""The stream of changes, as a WebSocket and as server-sent events."""

from collections.abc import AsyncIterator
from typing import Annotated

import msgspec

from cairngraph import AsyncChangeStream, AsyncGraphEngine, ChangeEvent
from cairngraph_router.http_front.answers import EVENT_STREAM, Event, Events
from cairngraph_router.http_front.route import Arguments, Moment, route


class Resumable(Arguments, kw_only=True):
    cursor: Annotated[
        str | None, msgspec.Meta(description="Go on after this. `Last-Event-ID` overrides it.")
    ] = None


class Following(Resumable, kw_only=True):
    from_start: bool = False
    after: Moment | None = None
    event_type: list[str] = msgspec.field(default_factory=list)
    label: list[str] = msgspec.field(default_factory=list)
    edge_type: list[str] = msgspec.field(default_factory=list)

    def open(self, engine: AsyncGraphEngine) -> AsyncChangeStream:
        return engine.changes(
            event_types=[name for given in self.event_type for name in given.split(",")],
            labels=self.label,
            edge_types=self.edge_type,
            **self.keywords("event_type", "label", "edge_type", "heartbeats"),
        )


class Socket(Following, kw_only=True):
    heartbeats: bool = False


@route("WEBSOCKET", "/ws/changes", returns=ChangeEvent)
async def changes_socket(engine: AsyncGraphEngine, given: Socket) -> Events:
    """Follow changes, each as a message. With `heartbeats`, an idle stream sends its cursor."""
    return Events(_batches(await given.open(engine), given.heartbeats))


@route("GET", "/changes", returns=ChangeEvent, media_type=EVENT_STREAM)
async def follow_changes(engine: AsyncGraphEngine, given: Following) -> Events:
    """Follow changes, each once and in the order of commit: from now, unless told otherwise."""
    return Events(_batches(await given.open(engine), heartbeats=False))


async def _batches(stream: AsyncChangeStream, heartbeats: bool) -> AsyncIterator[list[Event]]:
    def place(cursor: str) -> list[Event]:
        return [
            Event(cursor, "", {"event_type": "heartbeat", "cursor": cursor} if heartbeats else None)
        ]

    yield place(stream.cursor)
    async for batch in stream.batches():
        yield [Event(e.cursor, e.event_type, e) for e in batch.events] or place(batch.cursor)
