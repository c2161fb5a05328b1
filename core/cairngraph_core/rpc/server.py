"""A gRPC server with health and reflection, and the serving side of a multiplexed stream."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping
from contextlib import asynccontextmanager
from typing import Any, Final, TypeVar
from weakref import WeakSet

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from cairngraph.errors import CairnGraphError, FailedPrecondition, Internal
from cairngraph_core.rpc.outbox import Outbox
from cairngraph_core.rpc.tls import Certificate

logger = logging.getLogger(__name__)

Frame = TypeVar("Frame")
Handlers = Mapping[str, "grpc.RpcMethodHandler[Any, Any]"]

_HEALTH_SECONDS: Final = 0.2
_STOP_GRACE_SECONDS: Final = 0.2
_UNWIND_MAX_SECONDS: Final = 2


@asynccontextmanager
async def listen(
    address: str,
    services: Mapping[str, Handlers],
    is_ready: Callable[[], bool],
    message_max_bytes: int,
    certificate: Certificate | None = None,
) -> AsyncIterator[str]:
    """Serve `services`, which are named in full, and yield the address that was bound."""
    server = grpc.aio.server(
        options=(
            ("grpc.max_receive_message_length", message_max_bytes),
            ("grpc.so_reuseport", 0),  # or two servers could share a port, unaware
            # Finds clients that vanished without closing, and lets them look for us.
            ("grpc.keepalive_time_ms", 60_000),
            ("grpc.keepalive_permit_without_calls", 1),
            ("grpc.http2.min_ping_interval_without_data_ms", 1000),
        )
    )
    calls = _Calls()
    handlers = [grpc.method_handlers_generic_handler(n, dict(services[n])) for n in services]
    server.add_generic_rpc_handlers([calls, *handlers])
    health_service = health.aio.HealthServicer()
    health_pb2_grpc.add_HealthServicer_to_server(health_service, server)
    reflection.enable_server_reflection(
        [*services, health.SERVICE_NAME, reflection.SERVICE_NAME], server
    )
    try:
        if certificate is None:
            port = server.add_insecure_port(address)
        else:
            port = server.add_secure_port(address, certificate.server_credentials())
    except RuntimeError:
        raise FailedPrecondition(
            f"cannot listen on {address}: it is in use, or is not an address of this machine"
        ) from None
    reporter = asyncio.create_task(_report_health(health_service, ["", *services], is_ready))
    await server.start()
    try:
        yield address if address.startswith("unix:") else f"{address.rpartition(':')[0]}:{port}"
    finally:
        reporter.cancel()
        await server.stop(_STOP_GRACE_SECONDS)
        await calls.wait()


class _Calls(grpc.GenericRpcHandler):
    """Handles nothing, and notes the task of each call.

    gRPC's `stop` returns before those tasks end, and it prints a traceback for each that the event
    loop then cancels on its way out, which buries the reason that the process gives for stopping.
    """

    def __init__(self) -> None:
        self._tasks: WeakSet[asyncio.Task[Any]] = WeakSet()

    def service(self, handler_call_details: grpc.HandlerCallDetails) -> None:
        if task := asyncio.current_task():
            self._tasks.add(task)

    async def wait(self) -> None:
        if tasks := list(self._tasks):
            await asyncio.wait(tasks, timeout=_UNWIND_MAX_SECONDS)


async def _report_health(service: Any, names: list[str], is_ready: Callable[[], bool]) -> None:
    statuses, reported = health_pb2.HealthCheckResponse, None
    while True:
        if (ready := is_ready()) != reported:
            for name in names:
                await service.set(name, statuses.SERVING if ready else statuses.NOT_SERVING)
            reported = ready
        await asyncio.sleep(_HEALTH_SECONDS)


def as_reportable(error: Exception) -> CairnGraphError:
    """Return what to tell a caller about `error`. One that was not meant is logged."""
    if isinstance(error, CairnGraphError):
        return error
    logger.error("a call failed unexpectedly", exc_info=error)
    return Internal(f"the server failed with {type(error).__name__}; its log has the cause")


class Multiplexer:
    """Runs the calls of one stream at once. They end when the stream does."""

    def __init__(self) -> None:
        self.outbox = Outbox()
        self._running: dict[asyncio.Task[None], int] = {}
        self._by_id: dict[int, asyncio.Task[None]] = {}

    def start(self, call_id: int, work: Coroutine[Any, Any, None]) -> None:
        task = self._by_id[call_id] = asyncio.create_task(work)
        self._running[task] = call_id
        task.add_done_callback(self._finished)

    def cancel(self, call_id: int) -> None:
        if task := self._by_id.get(call_id):
            task.cancel()

    async def serve(
        self,
        frames: AsyncIterator[Frame],
        context: "grpc.aio.ServicerContext[Frame, bytes]",
        receive: Callable[[Frame], None],
    ) -> None:
        writer = asyncio.create_task(self._write(context))
        try:
            async for frame in frames:
                receive(frame)
                # A caller that reads no replies gets no more of them made.
                await self.outbox.wait_for_room()
            if self._running:  # the caller has said all that it will, and still listens
                await asyncio.wait(list(self._running))
            self.outbox.close()
            await writer
        finally:
            for task in (writer, *self._running):
                task.cancel()

    async def _write(self, context: "grpc.aio.ServicerContext[Any, bytes]") -> None:
        try:
            await self.outbox.drain(context.write)
        except (grpc.aio.BaseError, grpc.RpcError):
            logger.debug("a caller went away")  # gRPC cancels `serve` next

    def _finished(self, task: asyncio.Task[None]) -> None:
        self._by_id.pop(self._running.pop(task), None)
