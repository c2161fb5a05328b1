"""Storing, checking, reading and comparing definitions."""

from collections.abc import Iterable
from typing import Unpack

from cairngraph._calls import arguments
from cairngraph._calls.effects import Steps
from cairngraph._calls.scope import Scope
from cairngraph._provenance_results import Page
from cairngraph._results import decode_value
from cairngraph.errors import InvalidArgument
from cairngraph.journey import _results
from cairngraph.journey._calls.requests import Writing, fill_text, pages, send, write
from cairngraph.journey._definition import JourneyDefinition
from cairngraph.journey._differences import DefinitionChange
from cairngraph.journey._results import SoundnessFault
from cairngraph.journey._specs import StageSpec
from cairngraph.v1 import journey_definition_pb2
from cairngraph.v1.session_service_pb2 import Call, Reply


def define_journey(
    scope: Scope,
    journey_type: str | JourneyDefinition,
    stages: Iterable[StageSpec] | None = None,
    *,
    description: str | None = None,
    expected_version: int | None = None,
    **writing: Unpack[Writing],
) -> Steps[JourneyDefinition]:
    """Store the next version of a definition, unless it equals the latest, and return it.

    Give a type and its stages, or a `JourneyDefinition`. One that is unsound raises
    `InvalidArgument`, with a path to the fault. `expected_version=0` demands that it be the first.
    """
    call = Call()
    request = call.define_journey
    request.definition.CopyFrom(_message(journey_type, stages, description))
    if expected_version is not None:
        request.expected_version = arguments.whole_number(expected_version, "expected_version")
    reply = yield from write(scope, call, request, writing)
    return JourneyDefinition.from_message(reply.define_journey.definition)


def check_definition(
    scope: Scope,
    journey_type: str | JourneyDefinition,
    stages: Iterable[StageSpec] | None = None,
    *,
    timeout_seconds: float | None = None,
) -> Steps[list[SoundnessFault]]:
    """Return what is unsound in a definition, and store nothing."""
    call = Call()
    call.check_journey_definition.definition.CopyFrom(_message(journey_type, stages, None))
    reply = yield from send(scope, call, timeout_seconds)
    return list(map(_results.fault, reply.check_journey_definition.faults))


def get_definition(
    scope: Scope,
    journey_type: str,
    version: int | None = None,
    *,
    timeout_seconds: float | None = None,
) -> Steps[JourneyDefinition]:
    """Return one version of a definition, by default the latest. Raises `NotFound`."""
    call = Call()
    request = call.get_journey_definition
    fill_text(request, journey_type=journey_type)
    request.version = arguments.whole_number(version or 0, "version")
    replies = yield from scope.read(call, request.options, None, timeout_seconds)
    return JourneyDefinition.from_message(replies[0].get_journey_definition.definition)


def diff_definitions(
    scope: Scope,
    journey_type: str,
    from_version: int | None = None,
    to_version: int | None = None,
    *,
    timeout_seconds: float | None = None,
) -> Steps[list[DefinitionChange]]:
    """Return what changed between two versions, by default the last two."""
    call = Call()
    request = call.diff_journey_definitions
    fill_text(request, journey_type=journey_type)
    request.from_version = arguments.whole_number(from_version or 0, "from_version")
    request.to_version = arguments.whole_number(to_version or 0, "to_version")
    reply = yield from send(scope, call, timeout_seconds)
    return [
        DefinitionChange(change.path, decode_value(change.before), decode_value(change.after))
        for change in reply.diff_journey_definitions.changes
    ]


def list_definitions(
    scope: Scope,
    *,
    limit: int | None = None,
    page_token: str | None = None,
    timeout_seconds: float | None = None,
) -> Steps[Page[JourneyDefinition]]:
    """Return the latest version of each definition: all of them, or the next `limit`."""

    def take(reply: Reply) -> tuple[list[JourneyDefinition], str]:
        page = reply.list_journey_definitions
        return list(map(JourneyDefinition.from_message, page.definitions)), page.next_page_token

    call = Call()
    request = call.list_journey_definitions
    fill_text(request, page_token=page_token)
    return pages(scope, call, request, take, limit, None, timeout_seconds)


def _message(
    given: str | JourneyDefinition, stages: Iterable[StageSpec] | None, description: str | None
) -> journey_definition_pb2.JourneyDefinition:
    if isinstance(given, JourneyDefinition) and stages is None and description is None:
        return given.to_message()
    if isinstance(given, str) and isinstance(stages, Iterable):
        return JourneyDefinition(given, list(stages), description).to_message()
    message = "give a journey_type and its stages, or a JourneyDefinition alone"
    raise InvalidArgument(message, field="stages")
