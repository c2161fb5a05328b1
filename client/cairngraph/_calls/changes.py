"""Change streams, polls and named consumers."""

import numbers

from cairngraph._calls import arguments
from cairngraph._calls.arguments import AsOf, Names
from cairngraph._calls.effects import Steps
from cairngraph._calls.resuming import Resuming
from cairngraph._calls.scope import Scope
from cairngraph._change_results import (
    EVENT_CODES,
    EVENT_TYPES,
    ChangeBatch,
    ChangeEvent,
    Consumer,
    EventType,
)
from cairngraph._transport.session import Attempt
from cairngraph.errors import (
    InvalidArgument,
)
from cairngraph.limits import POLL_MAX_WAIT_SECONDS
from cairngraph.v1 import change_service_pb2 as pb
from cairngraph.v1.session_service_pb2 import Call, Reply


def changes(
    scope: Scope,
    cursor: str | None = None,
    from_start: bool = False,
    event_types: Names = None,
    *,
    labels: Names = None,
    edge_types: Names = None,
    after: AsOf = None,
    consumer: str | None = None,
    timeout_seconds: float | None = None,
) -> Steps["Follower"]:
    """Return an endless stream of changes, each once and in the order of commit.

    It starts now, or else after `cursor`, `from_start`, `after` a timestamp, or where `consumer`
    last acknowledged. The timeout bounds only its opening. From then on it reconnects for as long
    as that takes, and goes on where it was.
    """
    request = pb.StreamChangesRequest(
        start=_start(cursor, from_start, after),
        filter=_filter(event_types, labels, edge_types),
        consumer=_consumer_name(consumer),
    )
    follower = Follower(scope, request)
    yield from follower.open(timeout_seconds)
    return follower


class Follower(Resuming[ChangeBatch]):
    """A stream of changes, across all the calls that carry it."""

    def __init__(self, scope: Scope, request: pb.StreamChangesRequest) -> None:
        super().__init__(scope, Call(stream_changes=request), "a change stream")
        self._request = self._call.stream_changes

    @property
    def cursor(self) -> str:
        """That of the last batch taken."""
        return self._request.start.cursor

    def acknowledge(self, cursor: str) -> Steps[Consumer]:
        if not self._request.consumer:
            raise InvalidArgument("this stream was opened without consumer=", field="consumer")
        return acknowledge(self._scope, self._request.consumer, cursor)

    def _opened(self, attempt: Attempt) -> None:
        self._accept(attempt)  # the first response only says where the stream starts

    def _read(self, reply: Reply) -> ChangeBatch:
        response = reply.stream_changes
        self._request.start.cursor = response.cursor
        return ChangeBatch([ChangeEvent(each) for each in response.events], response.cursor, True)


def poll_changes(
    scope: Scope,
    cursor: str | None = None,
    limit: int = 1000,
    *,
    event_types: Names = None,
    labels: Names = None,
    edge_types: Names = None,
    after: AsOf = None,
    consumer: str | None = None,
    wait_seconds: float = 0,
    timeout_seconds: float | None = None,
) -> Steps[ChangeBatch]:
    """Return up to `limit` changes that follow `cursor`, and the cursor for the next call.

    Without a cursor it begins at the start, or else as `changes` does with `after` or `consumer`.
    If there is no change yet it waits for up to `wait_seconds`, on top of the timeout.
    """
    if not arguments.whole_number(limit, "limit"):
        raise InvalidArgument("limit must be at least 1", field="limit")
    if not (isinstance(wait_seconds, numbers.Real) and 0 <= wait_seconds <= POLL_MAX_WAIT_SECONDS):
        raise InvalidArgument(
            f"wait_seconds must be from 0 to {POLL_MAX_WAIT_SECONDS}", field="wait_seconds"
        )
    request = pb.PollChangesRequest(
        start=_start(cursor, False, after),
        filter=_filter(event_types, labels, edge_types),
        consumer=_consumer_name(consumer),
        limit=limit,
        wait_milliseconds=round(1000 * wait_seconds),
    )
    delivery = scope.delivery(Call(poll_changes=request), timeout_seconds)
    delivery.retries.deadline += wait_seconds
    response = (yield from delivery.run()).replies[0].poll_changes
    return ChangeBatch([ChangeEvent(e) for e in response.events], response.cursor, response.more)


def create_consumer(
    scope: Scope,
    name: str,
    *,
    cursor: str | None = None,
    from_start: bool = False,
    after: AsOf = None,
    event_types: Names = None,
    labels: Names = None,
    edge_types: Names = None,
    exist_ok: bool = False,
    request_id: str | None = None,
    timeout_seconds: float | None = None,
) -> Steps[Consumer]:
    """Have the server keep a start and a filter, which are as in `changes`, under a name.

    With `exist_ok`, a consumer that has this name and filter already is returned as it is.
    """
    call = Call(
        create_consumer=pb.CreateConsumerRequest(
            name=arguments.text(name, "name"),
            start=_start(cursor, from_start, after),
            filter=_filter(event_types, labels, edge_types),
            if_not_exists=bool(exist_ok),
        )
    )
    options = call.create_consumer.options
    reply = yield from scope.write(call, options, None, request_id, timeout_seconds)
    return _consumer(reply.create_consumer.consumer)


def acknowledge(
    scope: Scope, consumer: str, cursor: str, *, timeout_seconds: float | None = None
) -> Steps[Consumer]:
    """Note that `consumer` is done with everything up to `cursor`. It never moves back."""
    call = Call()
    request = call.acknowledge_changes
    request.consumer = arguments.text(consumer, "consumer")
    request.cursor = arguments.text(cursor, "cursor")
    reply = yield from scope.write(call, request.options, None, None, timeout_seconds)
    return _consumer(reply.acknowledge_changes.consumer)


def list_consumers(scope: Scope, *, timeout_seconds: float | None = None) -> Steps[list[Consumer]]:
    """Return the tenant's consumers, in order of name."""
    found, request = list[Consumer](), pb.ListConsumersRequest()
    while True:
        delivery = scope.delivery(Call(list_consumers=request), timeout_seconds)
        response = (yield from delivery.run()).replies[0].list_consumers
        found += map(_consumer, response.consumers)
        if not response.next_page_token:
            return found
        request.page_token = response.next_page_token


def delete_consumer(
    scope: Scope, name: str, *, request_id: str | None = None, timeout_seconds: float | None = None
) -> Steps[None]:
    """Forget a consumer. A stream that is open under its name runs on until it reconnects."""
    call = Call()
    call.delete_consumer.name = arguments.text(name, "name")
    yield from scope.write(call, call.delete_consumer.options, None, request_id, timeout_seconds)


def _start(cursor: str | None, from_start: bool, after: AsOf) -> pb.ChangeStart:
    """A cursor overrides the others, so that a program can pass whatever it has saved, or None."""
    if cursor is not None:
        return pb.ChangeStart(cursor=arguments.text(cursor, "cursor"))
    if after is None:
        return pb.ChangeStart(from_start=True) if from_start else pb.ChangeStart()
    if from_start:
        raise InvalidArgument("give from_start or after, not both", field="after")
    return pb.ChangeStart(after=arguments.timestamp(after, "after"))


def _filter(event_types: Names, labels: Names, edge_types: Names) -> pb.ChangeFilter:
    names = arguments.names(event_types, "event_types")
    if unknown := [name for name in names if name not in EVENT_CODES]:
        raise InvalidArgument(
            f"{unknown[0]!r:.100} is not an event type; they are {', '.join(EventType)}",
            field="event_types",
        )
    return pb.ChangeFilter(
        event_types=[EVENT_CODES[EventType(name)] for name in names],
        labels=arguments.names(labels, "labels"),
        edge_types=arguments.names(edge_types, "edge_types"),
    )


def _consumer_name(consumer: str | None) -> str:
    if consumer == "":  # which on the wire is no consumer at all
        raise InvalidArgument("consumer must not be empty", field="consumer")
    return "" if consumer is None else arguments.text(consumer, "consumer")


def _consumer(message: pb.Consumer) -> Consumer:
    return Consumer(
        name=message.name,
        cursor=message.cursor,
        acknowledged_through=message.acknowledged_through,
        event_types=[EVENT_TYPES[code] for code in message.filter.event_types],
        labels=message.filter.labels[:],
        edge_types=message.filter.edge_types[:],
        key_id=message.key_id or None,
    )
