"""An instance's events: adding to them, listing them and following them."""

from collections import deque
from typing import Unpack

from cairngraph._calls.effects import Steps
from cairngraph._calls.resuming import Resuming
from cairngraph._calls.scope import Scope
from cairngraph._provenance_results import Page
from cairngraph.journey import _results
from cairngraph.journey._calls.requests import (
    State,
    Writing,
    fill_claim,
    fill_maps,
    fill_text,
    pages,
    write,
)
from cairngraph.journey._results import JourneyEvent, Step
from cairngraph.v1.journey_service_pb2 import WatchJourneyResponse
from cairngraph.v1.session_service_pb2 import Call, Reply


def append_event(
    scope: Scope,
    instance_id: str,
    event_type: str,
    data: State = None,
    *,
    step: Step | None = None,
    actor: str | None = None,
    **writing: Unpack[Writing],
) -> Steps[JourneyEvent]:
    """Add an event of your own to an instance's stream. With `step`, only while its lease holds."""
    call = Call()
    request = call.append_journey_event
    fill_text(request, instance_id=instance_id, event_type=event_type, actor=actor)
    fill_maps(request, data=data)
    if step is not None:
        fill_claim(request, step)
    reply = yield from write(scope, call, request, writing)
    return _results.event(reply.append_journey_event.event)


def list_events(
    scope: Scope,
    instance_id: str,
    *,
    limit: int | None = None,
    page_token: str | None = None,
    timeout_seconds: float | None = None,
) -> Steps[Page[JourneyEvent]]:
    """Return an instance's events in order. An event's cursor serves as a `page_token`."""

    def take(reply: Reply) -> tuple[list[JourneyEvent], str]:
        page = reply.list_journey_events
        return list(map(_results.event, page.events)), page.next_page_token

    call = Call()
    request = call.list_journey_events
    fill_text(request, instance_id=instance_id, page_token=page_token)
    return pages(scope, call, request, take, limit, None, timeout_seconds)


class Watcher(Resuming[WatchJourneyResponse]):
    """One instance's events, across all the calls that carry them.

    Attributes:
        cursor: That of the last event handed out.
    """

    def __init__(self, scope: Scope, instance_id: str, cursor: str | None) -> None:
        call = Call()
        fill_text(call.watch_journey, instance_id=instance_id, cursor=cursor)
        super().__init__(scope, call, "a journey's stream")
        self.cursor = cursor
        self._pending: deque[JourneyEvent] = deque()
        self._ended = False

    def next_event(self) -> Steps[JourneyEvent | None]:
        """Return the next event, or None once the journey has ended or the stream is closed."""
        while not (self._pending or self._ended):
            response = yield from self.take()
            if response is None:
                return None
            self._pending += map(_results.event, response.events)
            self._ended = response.ended
        if self.closed or not self._pending:
            self.close()
            return None
        event = self._pending.popleft()
        self.cursor = event.cursor
        return event

    def _read(self, reply: Reply) -> WatchJourneyResponse:
        if events := reply.watch_journey.events:
            self._call.watch_journey.cursor = events[-1].cursor
        return reply.watch_journey
