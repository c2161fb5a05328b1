"""The answers that take a while, and how they are sent.

Each is made no faster than its reader takes it, because sending waits for the socket.
"""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Final

from starlette.types import Send

from cairngraph.errors import CairnGraphError, Unavailable
from cairngraph_router.http_front.statuses import Failure, status_of
from cairngraph_router.json_forms import Error, encode

JSON: Final = "application/json"
EVENT_STREAM: Final = "text/event-stream"

_END: Final = "stream_end"
_ERROR: Final = "stream_error"
_PIECE_BYTES: Final = 64 * 1024
_HEARTBEAT_SECONDS: Final = 15  # proxies give up on a stream that is silent for a minute
_REASON_MAX_BYTES: Final = 123
_CLOSE_RESTARTING: Final = 1012
_CLOSE_WITH_STATUS: Final = 4000


@dataclass(frozen=True, slots=True)
class Body:
    """Bytes as they are: `first`, and then the `rest`."""

    first: bytes
    rest: AsyncIterator[bytes] | None = None
    media_type: str = JSON
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Event:
    """`cursor` resumes after it. One that has no `data` only moves the cursor."""

    cursor: str
    name: str = ""
    data: object = None


@dataclass(frozen=True, slots=True)
class Events:
    """A stream that has been opened, so that all which could refuse it has had its say."""

    batches: AsyncIterator[Sequence[Event]]


async def send_body(send: Send, status: int, body: Body) -> None:
    headers = {"content-type": body.media_type, **body.headers} if status != 204 else {}
    if body.rest is None and status != 204:
        headers["content-length"] = str(len(body.first))
    await _begin(send, status, headers)
    await _write(send, body.first)
    if body.rest is not None:
        async for more in body.rest:
            await _write(send, more)
    await send({"type": "http.response.body", "body": b""})


async def send_events(send: Send, events: Events) -> None:
    """Send server-sent events, of which the last says how the stream ended. Raises its error."""
    await _begin(send, 200, {"content-type": EVENT_STREAM, "x-accel-buffering": "no"})
    await _write(send, b"retry: 1000\n\n")
    try:
        while (batch := await _next_batch(send, events)) is not None:
            await _write(send, b"".join(map(_event_frame, batch)))
    except CairnGraphError as error:
        await send({"type": "http.response.body", "body": _frame(_ERROR, Failure(Error.of(error)))})
        raise
    await send({"type": "http.response.body", "body": _frame(_END, {})})


async def _next_batch(send: Send, events: Events) -> Sequence[Event] | None:
    async def beat() -> None:
        while True:
            await asyncio.sleep(_HEARTBEAT_SECONDS)
            await _write(send, b":\n\n")

    beating = asyncio.create_task(beat())
    try:
        return await anext(events.batches, None)
    finally:
        beating.cancel()


async def send_messages(send: Send, events: Events, subprotocol: str | None) -> None:
    """Accept a WebSocket, and send each event's data as a message. Raises the stream's error."""
    await send({"type": "websocket.accept", "subprotocol": subprotocol})
    try:
        async for batch in events.batches:
            for event in batch:
                if event.data is not None:
                    await send({"type": "websocket.send", "text": encode(event.data).decode()})
    except CairnGraphError as error:
        code = _CLOSE_WITH_STATUS + status_of(error)
        reason = error.to_detail().message.encode()[:_REASON_MAX_BYTES].decode(errors="ignore")
        code = _CLOSE_RESTARTING if isinstance(error, Unavailable) else code
        await send({"type": "websocket.close", "code": code, "reason": reason})
        raise
    await send({"type": "websocket.close"})


def _event_frame(event: Event) -> bytes:
    place = f"id: {event.cursor}\n".encode()
    if event.data is None:
        return place + b"\n"
    # Users name events too. One that could end its line, or pass for ours, goes as a "message".
    is_safe = event.name.isprintable() and event.name not in (_END, _ERROR, "error", "open")
    return place + _frame(event.name if is_safe else "message", event.data)


def _frame(name: str, data: object) -> bytes:
    return b"event: %b\ndata: %b\n\n" % (name.encode(), encode(data))


async def _begin(send: Send, status: int, headers: Mapping[str, str]) -> None:
    headers = {"cache-control": "no-store", "x-content-type-options": "nosniff", **headers}
    await send({"type": "http.response.start", "status": status, "headers": raw(headers)})


async def _write(send: Send, data: bytes) -> None:
    for start in range(0, len(data), _PIECE_BYTES):
        piece = data[start : start + _PIECE_BYTES]
        await send({"type": "http.response.body", "body": piece, "more_body": True})


def raw(headers: Mapping[str, str]) -> list[tuple[bytes, bytes]]:
    return [(name.encode(), value.encode("latin-1")) for name, value in headers.items()]
