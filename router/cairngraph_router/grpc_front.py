"""Serves the operations over gRPC: each as an RPC of its own, and all of them in a session."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, Final, NoReturn, TypeAlias

import grpc
from google.protobuf.message import Message
from google.rpc import error_details_pb2, status_pb2
from grpc_status import rpc_status

from cairngraph._transport.http2 import field
from cairngraph._transport.session import METHOD
from cairngraph.errors import CairnGraphError, InvalidArgument
from cairngraph.v1 import session_service_pb2 as pb
from cairngraph_core.rpc.multiplexer import LoneStream, Multiplexer, Receive
from cairngraph_core.rpc.server import Handlers
from cairngraph_router.access.credentials import Credentials
from cairngraph_router.access.gate import credentials_in
from cairngraph_router.operations.table import OPERATIONS, Operation
from cairngraph_router.router import Router

_Rpc: TypeAlias = "grpc.aio.ServicerContext[Any, Any]"

_DEADLINE_SHARE: Final = 0.95  # the rest is for saying why the call failed
_STATUS_TEXT_MAX: Final = 400  # characters; a status must fit in 8 KiB of trailers
_REPLY_FIELDS: Final = {each.name: each.number for each in pb.Reply.DESCRIPTOR.fields}
_HANDLERS: Final[dict[tuple[bool, bool], Any]] = {  # by whether requests and responses stream
    (False, False): grpc.unary_unary_rpc_method_handler,
    (False, True): grpc.unary_stream_rpc_method_handler,
    (True, False): grpc.stream_unary_rpc_method_handler,
}


class GrpcFront:
    def __init__(self, router: Router) -> None:
        self._router = router
        self.stream = LoneStream(METHOD, self._open_session)
        self._open_rpcs = 0
        self._idle_since_ns = router.host.clock.monotonic_ns()

    def idle_seconds(self) -> float:
        if self._open_rpcs:
            return 0
        return (self._router.host.clock.monotonic_ns() - self._idle_since_ns) / 1e9

    def services(self) -> dict[str, Handlers]:
        services: dict[str, dict[str, Any]] = {}
        for operation in OPERATIONS.values():
            make_handler = _HANDLERS[operation.takes_stream, operation.streams]
            services.setdefault(operation.service, {})[operation.method] = make_handler(
                partial(self._call, operation),
                operation.request_type.FromString,
                operation.response_type.SerializeToString,
            )
        services[pb.DESCRIPTOR.services_by_name["SessionService"].full_name] = {
            "Session": grpc.stream_stream_rpc_method_handler(self._session)
        }
        return dict(services)

    async def _call(self, operation: Operation, request: Any, rpc: _Rpc) -> Message | None:
        remaining_seconds: float | None = rpc.time_remaining()
        timeout_seconds = remaining_seconds and remaining_seconds * _DEADLINE_SHARE
        with self._in_use():
            try:
                metadata = _metadata_of(rpc)
                credentials, trace = credentials_in(metadata), metadata.get("traceparent", "")
                response = await operation.run(
                    self._router, credentials, request, timeout_seconds, rpc.write, trace
                )
            except CairnGraphError as error:
                await _abort(rpc, error)
            if not operation.streams:
                return response
            await rpc.write(response)
            return None

    async def _session(self, frames: AsyncIterator[bytes], rpc: _Rpc) -> None:
        stream = Multiplexer()
        try:
            with self._open_session(stream, _metadata_of(rpc)) as receive:
                await stream.serve(frames, rpc, receive)
        except CairnGraphError as error:
            await _abort(rpc, error)

    @contextmanager
    def _open_session(self, stream: Multiplexer, metadata: Mapping[str, str]) -> Iterator[Receive]:
        with self._in_use():
            yield _Session(stream, self._router, credentials_in(metadata)).receive

    @contextmanager
    def _in_use(self) -> Iterator[None]:
        self._open_rpcs += 1
        try:
            yield
        finally:
            self._open_rpcs -= 1
            self._idle_since_ns = self._router.host.clock.monotonic_ns()


class _Session:
    def __init__(self, stream: Multiplexer, router: Router, credentials: Credentials) -> None:
        self.stream = stream
        self._router = router
        self._credentials = credentials  # judged anew for each call
        self._windows: dict[int, asyncio.Semaphore] = {}  # how many more parts each call may send

    def receive(self, encoded: bytes) -> None:
        frame = pb.SessionRequest.FromString(encoded)
        calls, cancelled, consumed = frame.calls[:], frame.cancelled[:], frame.consumed[:]
        if not (calls or cancelled or consumed):
            self.stream.outbox.put(pb.SessionResponse())
        for call in calls:
            operation = OPERATIONS.get(call.WhichOneof("request") or "")
            if operation is None:
                self._refuse(call, InvalidArgument("the call is empty, or newer than this router"))
            else:
                self.stream.start(call.id, self._answer(operation, call))
        for call_id in cancelled:
            self.stream.cancel(call_id)
        for call_id in consumed:
            if window := self._windows.get(call_id):
                window.release()

    async def _answer(self, operation: Operation, call: pb.Call) -> None:
        window = asyncio.Semaphore(call.window) if call.window else None

        async def send_part(part: Message) -> None:
            if window:
                self._windows[call.id] = window
                await window.acquire()
            self._reply(pb.Reply(id=call.id, more=True), operation, part)
            await self.stream.outbox.wait_for_room()

        request, seconds = getattr(call, operation.name), call.timeout_milliseconds / 1000
        try:
            last = await operation.run(
                self._router, self._credentials, request, seconds, send_part, call.traceparent
            )
        except CairnGraphError as error:
            self._refuse(call, error)
        else:
            self._reply(pb.Reply(id=call.id), operation, last)
        finally:
            self._windows.pop(call.id, None)

    def _refuse(self, call: pb.Call, error: CairnGraphError) -> None:
        reply = pb.Reply(id=call.id, error=error.to_detail())
        stopping = self._router.admission.is_draining
        self.stream.outbox.put(pb.SessionResponse(replies=[reply], stopping=stopping))

    def _reply(self, head: pb.Reply, operation: Operation, part: Message) -> None:
        response = field(_REPLY_FIELDS[operation.name], part.SerializeToString())
        self.stream.outbox.put_field(
            pb.SessionResponse.REPLIES_FIELD_NUMBER,
            head.SerializeToString() + response,
            is_alone=self.stream.has_one_call,
        )


def _metadata_of(rpc: _Rpc) -> dict[str, str]:
    return {key: str(value) for key, value in rpc.invocation_metadata() or ()}


async def _abort(rpc: _Rpc, error: CairnGraphError) -> NoReturn:
    detail = error.to_detail()
    detail.message = detail.message[:_STATUS_TEXT_MAX]
    detail.field = detail.field[:_STATUS_TEXT_MAX]
    text = detail.message.encode("ascii", "backslashreplace")[:_STATUS_TEXT_MAX].decode()
    status = status_pb2.Status(code=error.status.value[0], message=text)
    status.details.add().Pack(detail)
    if detail.retry_after_milliseconds:  # also in the form that gRPC's own libraries know
        retry = error_details_pb2.RetryInfo()
        retry.retry_delay.FromMilliseconds(detail.retry_after_milliseconds)
        status.details.add().Pack(retry)
    await rpc.abort(error.status, text, rpc_status.to_status(status).trailing_metadata)
