"""Links to servers over `NodeService.Exchange`."""

import asyncio
import logging
from contextlib import suppress
from itertools import count
from typing import Final, TypeAlias

import grpc

from cairngraph.errors import OutcomeUnknown, Unavailable
from cairngraph.internal.v1.node_service_pb2 import (
    Call,
    ExchangeRequest,
    ExchangeResponse,
    RaftMessage,
    Reply,
)
from cairngraph_core.rpc.outbox import Outbox
from cairngraph_core.tasks import Tasks, gather, settle

logger = logging.getLogger(__name__)

_METHOD: Final = "/cairngraph.internal.v1.NodeService/Exchange"
_OPTIONS: Final = (
    ("grpc.max_receive_message_length", -1),
    ("grpc.enable_http_proxy", 0),
    ("grpc.enable_retries", 0),
    # A shared subchannel would remember its backoff, and keep a restarted server out of reach.
    ("grpc.use_local_subchannel_pool", 1),
)
_RECONNECT_SECONDS: Final = 0.05
_PING_SECONDS: Final = 0.5
_SILENT_PINGS_MAX: Final = 4
_BACKLOG_MAX_BYTES: Final = 256 * 1024 * 1024

_Stream: TypeAlias = "grpc.aio.StreamStreamCall[bytes, ExchangeResponse]"


class GrpcNetwork:
    def __init__(self) -> None:
        self._links: dict[str, GrpcLink] = {}
        self._tasks = Tasks(lambda error: logger.error("a link failed", exc_info=error))

    def link(self, address: str) -> "GrpcLink":
        if address not in self._links:
            self._links[address] = GrpcLink(address, self._tasks)
        return self._links[address]

    async def close(self) -> None:
        await self._tasks.close()


class GrpcLink:
    """Connects when there is something to send. A connection that fails takes its calls with it."""

    def __init__(self, address: str, tasks: Tasks) -> None:
        self._address = address
        self._tasks = tasks
        self._ids = count(1)
        self._connection: _Connection | None = None
        self._down = False

    async def call(self, call: Call) -> Reply:
        connection = self._connect()
        if connection.outbox.size_bytes > _BACKLOG_MAX_BYTES:
            raise Unavailable(f"{self._address} is not keeping up")
        call_id = call.id = next(self._ids)
        future: asyncio.Future[Reply] = asyncio.get_running_loop().create_future()
        connection.waiting[call_id] = future
        connection.outbox.put(ExchangeRequest(calls=[call]))
        try:
            return await future
        finally:
            if connection.waiting.pop(call_id, None):
                connection.outbox.put(ExchangeRequest(cancelled=[call_id]))

    def send(self, message: RaftMessage) -> bool:
        connection = self._connect()
        if connection.outbox.size_bytes > _BACKLOG_MAX_BYTES:
            return False
        connection.outbox.put(ExchangeRequest(messages=[message]))
        return connection.established or not self._down

    def _connect(self) -> "_Connection":
        if self._connection is None:
            self._connection = _Connection()
            self._tasks.spawn(self._run(self._connection))
        return self._connection

    async def _run(self, connection: "_Connection") -> None:
        try:
            if self._down:
                await asyncio.sleep(_RECONNECT_SECONDS)
            async with grpc.aio.insecure_channel(self._address, _OPTIONS) as channel:
                stream: _Stream = channel.stream_stream(
                    _METHOD, None, ExchangeResponse.FromString
                )()
                with suppress(grpc.RpcError, ConnectionError, asyncio.InvalidStateError):
                    await connection.run(stream)
        finally:
            self._connection, self._down = None, True
            if connection.established:
                logger.debug("lost the connection to %s", self._address)
            for future in connection.waiting.values():
                if connection.established:
                    settle(future, OutcomeUnknown(f"lost the connection to {self._address}"))
                else:
                    settle(future, Unavailable(f"cannot reach {self._address}"))
            connection.waiting.clear()


class _Connection:
    def __init__(self) -> None:
        self.outbox = Outbox()
        self.waiting: dict[int, asyncio.Future[Reply]] = {}
        self.established = False  # until then, nothing from the outbox has been sent
        self._silent_pings = 0

    async def run(self, stream: _Stream) -> None:
        await gather([self._converse(stream), self._watch()])

    async def _converse(self, stream: _Stream) -> None:
        await stream.write(b"")
        await self._read(stream)
        self.established = True
        await gather([self.outbox.drain(stream.write), self._read_for_ever(stream)])

    async def _read_for_ever(self, stream: _Stream) -> None:
        while True:
            await self._read(stream)

    async def _read(self, stream: _Stream) -> None:
        frame = await stream.read()
        if not isinstance(frame, ExchangeResponse):
            raise ConnectionError("the server ended the stream")
        self._silent_pings = 0
        for reply in frame.replies:
            if future := self.waiting.pop(reply.id, None):
                settle(future, reply)

    async def _watch(self) -> None:
        # Pings are counted, not timed, so that a stall in this process is not held against another.
        while self._silent_pings <= _SILENT_PINGS_MAX:
            if self._silent_pings:
                self.outbox.put(ExchangeRequest())
            self._silent_pings += 1
            await asyncio.sleep(_PING_SECONDS)
        raise ConnectionError("the server is silent")
