"""Builds. These routes start and follow them; a worker does their steps."""

from collections.abc import AsyncIterator
from contextlib import aclosing
from dataclasses import dataclass
from typing import Annotated

import msgspec

from cairngraph import AsyncGraphEngine
from cairngraph.builder import Build, Builder
from cairngraph.errors import InvalidArgument
from cairngraph.journey import AsyncJourneyEngine
from cairngraph_router.http_front.answers import EVENT_STREAM, Body, Event, Events
from cairngraph_router.http_front.route import Arguments, Map, route
from cairngraph_router.http_front.routes.changes import Resumable


class NewBuild(Resumable, kw_only=True):
    prompt: str
    checkpoints: Annotated[
        bool | list[str], msgspec.Meta(description="The phases that a person must approve, or all.")
    ] = False
    domain: str | None = None
    max_reruns: int = 2
    build_id: str | None = None


@dataclass(frozen=True, slots=True)
class Files:
    """The text of each file, by its path."""

    files: dict[str, str]


@route("POST", "/api/pipeline/v2/stream", returns=Map, media_type=EVENT_STREAM)
async def start_build(engine: AsyncGraphEngine, given: NewBuild) -> Events:
    """Start a build, and follow its events. It goes on if the client leaves.

    With the id of an event as `cursor` or `Last-Event-ID`, this starts nothing, and goes on there.
    """
    if given.cursor:
        return await _follow(engine, given.cursor.partition("/")[0], given.cursor)
    build = await Builder(engine).start(**given.keywords("cursor", "timeout_seconds"))
    return await _follow(engine, build.build_id, None)


@route("GET", "/builds/{build_id}")
async def get_build(engine: AsyncGraphEngine, _: Arguments, build_id: str) -> Build:
    """Say where a build stands."""
    return await Builder(engine).status(build_id)


@route("GET", "/builds/{build_id}/stream", returns=Map, media_type=EVENT_STREAM)
async def follow_build(engine: AsyncGraphEngine, given: Resumable, build_id: str) -> Events:
    """Follow a build's events, from the first or after `cursor`, until it has ended."""
    return await _follow(engine, build_id, given.cursor)


@route("POST", "/builds/{build_id}/resume")
async def resume_build(engine: AsyncGraphEngine, _: Arguments, build_id: str) -> Build:
    """Let workers try the step of a stalled build again."""
    return await Builder(engine).resume(build_id)


@route("GET", "/builds/{build_id}/files")
async def get_build_files(engine: AsyncGraphEngine, _: Arguments, build_id: str) -> Files:
    """Read the files so far."""
    return Files(await Builder(engine).files(build_id))


@route("GET", "/builds/{build_id}/archive", returns=bytes, media_type="application/zip")
async def get_build_archive(engine: AsyncGraphEngine, _: Arguments, build_id: str) -> Body:
    """Download the files so far as a ZIP."""
    headers = {"content-disposition": 'attachment; filename="build.zip"'}
    return Body(await Builder(engine).archive(build_id), None, "application/zip", headers)


async def _follow(engine: AsyncGraphEngine, build_id: str, event_id: str | None) -> Events:
    """An event's id names its build, so a client that repeats its POST starts no second one."""
    builder, prefix = Builder(engine), f"{build_id}/"
    if event_id and not event_id.startswith(prefix):
        raise InvalidArgument("cursor is not the id of an event of this build", field="cursor")
    cursor = event_id.removeprefix(prefix) if event_id else None
    await builder.status(build_id)
    async with AsyncJourneyEngine(engine).watch(build_id, cursor):
        pass  # so that a bad cursor is refused before the answer begins

    async def batches() -> AsyncIterator[list[Event]]:
        async with aclosing(builder.follow(build_id, cursor)) as events:
            async for event in events:
                yield [Event(prefix + event.cursor, event.event_type, event.data)]

    return Events(batches())
