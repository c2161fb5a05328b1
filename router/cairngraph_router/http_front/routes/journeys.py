"""Journeys: their definitions, their instances and their events."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Final, Generic, Literal, TypeVar

import msgspec

from cairngraph import AsyncChangeStream, AsyncGraphEngine, ChangeEvent, Page
from cairngraph.journey import (
    AsyncJourneyEngine,
    AsyncJourneyWatch,
    JourneyDefinition,
    JourneyEvent,
    JourneyInstance,
    StageSpec,
)
from cairngraph_router.http_front.answers import EVENT_STREAM, Event, Events
from cairngraph_router.http_front.route import Arguments, Map, Paging, Writing, route
from cairngraph_router.http_front.routes.changes import Resumable
from cairngraph_router.http_front.routes.graph import Snapshot

T = TypeVar("T")

_OF_NODES: Final = ("node_added", "node_updated", "node_deleted")


@dataclass(frozen=True)
class Listed(Generic[T]):
    """One page. Unless it is the last, `next_page_token` is the `page_token` for the next."""

    items: list[T]
    next_page_token: str | None


def listed(page: Page[T]) -> Listed[T]:
    return Listed(page, page.next_page_token)


@dataclass(frozen=True, slots=True)
class JourneyChange:
    """An instance has changed. All but its id are null if it was purged."""

    instance_id: str
    journey_type: str | None
    status: str | None
    stage: str | None


class Acting(Writing, kw_only=True):
    actor: str | None = None


class NewDefinition(Writing, kw_only=True):
    journey_type: str
    stages: list[StageSpec]
    description: str | None = None
    expected_version: int | None = None


class Version(Arguments, kw_only=True):
    version: int | None = None


class Start(Acting, kw_only=True):
    journey_type: str
    entity_id: str | None = None
    instance_id: str | None = None
    context: Map | None = None


class Instances(Paging, kw_only=True):
    journey_type: str | None = None
    entity_id: str | None = None
    status: Literal["running", "completed", "cancelled"] | None = None
    stage: str | None = None


class Advance(Acting, kw_only=True):
    to_stage: str | None = None
    context: Map | None = None
    notes: str | None = None
    from_stage: str | None = None
    reject: bool = False


class Cancellation(Acting, kw_only=True):
    reason: str | None = None


class StatePatch(Acting, kw_only=True):
    context: Map | None = None
    shared_state: Map | None = None


class Vote(Writing, kw_only=True):
    assessor: str
    score: float
    hard_stop: bool = False
    confidence: float | None = None
    rationale: str | None = None
    factors: list[str] = msgspec.field(default_factory=list)
    stage: str | None = None


@route("POST", "/journey-definitions")
async def define_journey(engine: AsyncGraphEngine, given: NewDefinition) -> JourneyDefinition:
    """Store the next version of a definition, unless it equals the latest."""
    return await AsyncJourneyEngine(engine).define_journey(**given.keywords())


@route("GET", "/journey-definitions")
async def list_definitions(engine: AsyncGraphEngine, given: Paging) -> Listed[JourneyDefinition]:
    """List the latest version of each definition."""
    return listed(await AsyncJourneyEngine(engine).list_definitions(**given.keywords()))


@route("GET", "/journey-definitions/{journey_type}")
async def get_definition(
    engine: AsyncGraphEngine, given: Version, journey_type: str
) -> JourneyDefinition:
    """Read one version of a definition, by default the latest."""
    return await AsyncJourneyEngine(engine).get_definition(journey_type, **given.keywords())


@route("POST", "/journeys", status=201)
async def start_journey(engine: AsyncGraphEngine, given: Start) -> JourneyInstance:
    """Start an instance, in the first stage of the latest version."""
    return await AsyncJourneyEngine(engine).start(**given.keywords())


@route("GET", "/journeys")
async def list_journeys(engine: AsyncGraphEngine, given: Instances) -> Listed[JourneyInstance]:
    """List instances by id, without their state and outputs."""
    return listed(await AsyncJourneyEngine(engine).list_instances(**given.keywords()))


@route("GET", "/journeys/{instance_id}")
async def get_journey(
    engine: AsyncGraphEngine, given: Snapshot, instance_id: str
) -> JourneyInstance:
    """Read an instance, as it is or as it was."""
    return await AsyncJourneyEngine(engine).status(instance_id, **given.keywords())


@route("PATCH", "/journeys/{instance_id}")
async def update_journey_state(
    engine: AsyncGraphEngine, given: StatePatch, instance_id: str
) -> JourneyInstance:
    """Patch the state of this run, or of all runs for its entity. Null removes a key."""
    return await AsyncJourneyEngine(engine).update_state(instance_id, **given.keywords())


@route("POST", "/journeys/{instance_id}/advance")
async def advance_journey(
    engine: AsyncGraphEngine, given: Advance, instance_id: str
) -> JourneyInstance:
    """Take a transition: to `to_stage`, or else the first whose guard holds."""
    return await AsyncJourneyEngine(engine).advance(instance_id, **given.keywords())


@route("POST", "/journeys/{instance_id}/cancel")
async def cancel_journey(
    engine: AsyncGraphEngine, given: Cancellation, instance_id: str
) -> JourneyInstance:
    """End an instance where it is."""
    return await AsyncJourneyEngine(engine).cancel(instance_id, **given.keywords())


@route("POST", "/journeys/{instance_id}/assessments")
async def assess(engine: AsyncGraphEngine, given: Vote, instance_id: str) -> JourneyInstance:
    """Cast one assessor's vote in a parliament: a risk from 0 to 1."""
    return await AsyncJourneyEngine(engine).assess(instance_id, **given.keywords())


@route("GET", "/journeys/{instance_id}/events")
async def list_journey_events(
    engine: AsyncGraphEngine, given: Paging, instance_id: str
) -> Listed[JourneyEvent]:
    """List an instance's events in order."""
    return listed(await AsyncJourneyEngine(engine).list_events(instance_id, **given.keywords()))


@route("GET", "/journeys/{instance_id}/stream", returns=JourneyEvent, media_type=EVENT_STREAM)
async def watch_journey(engine: AsyncGraphEngine, given: Resumable, instance_id: str) -> Events:
    """Follow an instance's events, from the first or after `cursor`, until it has ended."""
    return Events(_events(await AsyncJourneyEngine(engine).watch(instance_id, **given.keywords())))


@route("GET", "/journey-changes", returns=JourneyChange, media_type=EVENT_STREAM)
async def watch_journeys(engine: AsyncGraphEngine, given: Resumable) -> Events:
    """Hear of each change to any instance, from now or after `cursor`.

    This is the stream of changes, so it needs changes:read, and node:read for JourneyInstance.
    """
    stream = engine.changes(labels="JourneyInstance", event_types=_OF_NODES, **given.keywords())
    return Events(_changes(await stream))


async def _events(watch: AsyncJourneyWatch) -> AsyncIterator[list[Event]]:
    async for event in watch:
        yield [Event(event.cursor, event.event_type, event)]


async def _changes(stream: AsyncChangeStream) -> AsyncIterator[list[Event]]:
    yield [Event(stream.cursor)]
    async for batch in stream.batches():
        yield list(map(_change, batch.events)) or [Event(batch.cursor)]


def _change(event: ChangeEvent) -> Event:
    now = event.data["properties"]
    change = JourneyChange(event.entity_id, *map(now.get, ("journey_type", "status", "stage")))
    return Event(event.cursor, "journey_changed", change)
