"""Building and sending the requests of JourneyService, which are all much alike."""

import numbers
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias, TypedDict, TypeVar

from cairngraph._calls import arguments
from cairngraph._calls.arguments import AsOf
from cairngraph._calls.effects import Steps
from cairngraph._calls.scope import Scope
from cairngraph._provenance_results import Page
from cairngraph.errors import InvalidArgument
from cairngraph.journey._results import Step, word
from cairngraph.limits import PAGE_MAX_ITEMS
from cairngraph.v1.session_service_pb2 import Call, Reply

T = TypeVar("T")
State: TypeAlias = Mapping[str, Any] | None


class Writing(TypedDict, total=False):
    """What every write takes, as on the engine."""

    agent_metadata: Mapping[str, Any] | None
    request_id: str | None
    timeout_seconds: float | None


def fill_text(request: Any, **fields: object) -> None:
    """Set the string fields that are not None."""
    request.SetInParent()
    for name, value in fields.items():
        if value is not None:
            setattr(request, name, arguments.text(value, name))


def fill_maps(request: Any, **fields: State) -> None:
    for name, value in fields.items():
        arguments.fill_map(value, getattr(request, name), name)


def fill_claim(request: Any, step: Step) -> None:
    if not isinstance(step, Step):
        message = f"step must be a Step from claim_step, not {type(step).__name__}"
        raise InvalidArgument(message, field="step")
    request.claim.CopyFrom(step.claim)


def fraction(value: object, field: str) -> float:
    if isinstance(value, numbers.Real) and not isinstance(value, bool) and 0 <= float(value) <= 1:
        # By way of its text, so that numpy's float32(0.6) is still 0.6.
        return float(value) if isinstance(value, numbers.Rational) else float(str(value))
    raise InvalidArgument(f"{field} must be a number from 0 to 1, not {value!r:.80}", field=field)


def code(enumeration: Any, given: object, field: str) -> Any:
    """Return the enum's value for one of the SDK's words."""
    codes = {word(enumeration, number): number for number in enumeration.values() if number}
    if not isinstance(given, str) or given not in codes:
        message = f"{field} must be one of {', '.join(codes)}, not {given!r:.80}"
        raise InvalidArgument(message, field=field)
    return codes[given]


def send(scope: Scope, call: Call, timeout_seconds: float | None) -> Steps[Reply]:
    """Make a call that is no part of any transaction."""
    return (yield from scope.delivery(call, timeout_seconds).run()).replies[0]


def write(scope: Scope, call: Call, request: Any, writing: Writing) -> Steps[Reply]:
    if unknown := writing.keys() - Writing.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    metadata, request_id = writing.get("agent_metadata"), writing.get("request_id")
    return scope.write(call, request.options, metadata, request_id, writing.get("timeout_seconds"))


def pages(
    scope: Scope,
    call: Call,
    request: Any,
    take: Callable[[Reply], tuple[list[T], str]],
    limit: int | None,
    as_of: AsOf,
    timeout_seconds: float | None,
) -> Steps[Page[T]]:
    """Return a whole list, or its next `limit` items. `take` gives a page and its token."""
    found, most = Page[T](), arguments.limit(limit)
    while True:
        request.page_size = min(most - len(found), PAGE_MAX_ITEMS)
        replies = yield from scope.read(call, request.options, as_of, timeout_seconds)
        items, request.page_token = take(replies[0])
        found += items
        if not request.page_token or len(found) >= most:
            found.next_page_token = request.page_token or None
            return found
