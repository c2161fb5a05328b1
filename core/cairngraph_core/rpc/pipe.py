"""Joins one end of a lone stream to a socket, on the event loop."""

import asyncio
from collections.abc import Callable
from typing import Final, NoReturn, cast

from google.protobuf.message import DecodeError

from cairngraph._transport.http2 import End, ProtocolError

_UNSENT_MAX_BYTES: Final = 1024 * 1024


class Pipe(asyncio.Protocol):
    """Hands each frame that arrives to `receive`, with no task or thread in between."""

    def __init__(self, end: End, receive: Callable[[bytes], None]) -> None:
        self.receive = receive
        self._end = end
        self._is_congested = False
        self._has_room = asyncio.Event()
        self._lost = asyncio.Event()
        self._failure: OSError | None = None

    async def write(self, frame: bytes) -> None:
        """Return once the peer may be sent more."""
        self._end.send(frame)
        self.flush()
        while self._is_congested or self._end.blocked:
            self._has_room.clear()
            await self._has_room.wait()

    def try_write(self, frame: bytes) -> bool:
        if self._is_congested or self._end.blocked:
            return False
        self._end.send(frame)
        self.flush()
        return True

    def flush(self) -> None:
        output = self._end.output
        if output and not self.transport.is_closing():
            self.transport.write(bytes(output))
        output.clear()

    async def wait_until_lost(self) -> NoReturn:
        await self._lost.wait()
        raise self._failure or ConnectionResetError("it closed the connection")

    def abort(self, failure: OSError | None = None) -> None:
        self._failure = self._failure or failure
        self.transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.transport.set_write_buffer_limits(_UNSENT_MAX_BYTES)
        self.flush()

    def take(self, frames: list[bytearray]) -> None:
        try:
            for frame in frames:
                self.receive(bytes(frame))
        except (ProtocolError, DecodeError) as error:
            self.abort(ConnectionResetError(str(error)))

    def data_received(self, data: bytes) -> None:
        end, was_blocked = self._end, self._end.blocked
        try:
            self._on_frames(end.receive(data))
        except ProtocolError as error:
            self.abort(ConnectionResetError(str(error)))
        if end.ended:
            self.abort(ConnectionResetError("it ended the stream"))
        self.flush()
        if was_blocked:
            self._has_room.set()

    def _on_frames(self, frames: list[bytearray]) -> None:
        self.take(frames)

    def pause_writing(self) -> None:
        self._is_congested = True

    def resume_writing(self) -> None:
        self._is_congested = False
        self._has_room.set()

    def connection_lost(self, exc: Exception | None) -> None:
        if isinstance(exc, OSError):
            self._failure = self._failure or exc
        self._lost.set()
