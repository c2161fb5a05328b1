"""The SDK's async engine inside a router, for the fronts that are written against the SDK.

Its calls end in `Operation.run`, so they meet the permissions, limits, metrics and traces of gRPC.
It retries as any engine does, with two exceptions: a router that is full or stopping says so at
once, because only the front's own caller can slow down or go elsewhere.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Final

from google.protobuf.message import Message

from cairngraph._async_engine import AsyncGraphEngine
from cairngraph._calls.effects import Effect, PlainCall, Sleep
from cairngraph._transport.asynchronous import AsyncTransport
from cairngraph._transport.session import Attempt
from cairngraph.errors import CairnGraphError, FailedPrecondition, Overloaded, Unavailable
from cairngraph.v1.session_service_pb2 import Call, Reply, SessionRequest
from cairngraph_router.access.credentials import Credentials
from cairngraph_router.operations.table import OPERATIONS, Operation
from cairngraph_router.router import Router

_BY_METHOD: Final = {operation.method: operation for operation in OPERATIONS.values()}


class InProcessEngine(AsyncGraphEngine):
    """One caller's engine, for the router's own loop. It is cheap enough to make for each request.

    Closing it ends its streams.
    """

    def __init__(self, router: Router, credentials: Credentials, traceparent: str = "") -> None:
        super().__init__("grpc://this-router")
        self._router = router
        self._transport = self._direct = _Direct(router, credentials, traceparent)

    async def _perform(self, effect: Effect) -> object:
        if isinstance(effect, Sleep) and self._router.admission.is_draining:
            raise Unavailable("this router is stopping")
        if isinstance(effect, PlainCall):
            operation = _BY_METHOD[effect.method]
            return await self._direct.run(operation, effect.request, effect.timeout_seconds)
        return await super()._perform(effect)


async def _no_parts(_: Message) -> None:
    raise AssertionError("a plain call has one response")


class _Direct(AsyncTransport):
    def __init__(self, router: Router, credentials: Credentials, traceparent: str) -> None:
        super().__init__()
        self._router = router
        self._credentials = credentials
        self._traceparent = traceparent
        self._streams: set[asyncio.Task[None]] = set()

    def run(
        self,
        operation: Operation,
        request: Message,
        seconds: float,
        send_part: Callable[[Message], Awaitable[None]] = _no_parts,
    ) -> Awaitable[Message]:
        return operation.run(
            self._router, self._credentials, request, seconds, send_part, self._traceparent
        )

    async def exchange(self, attempt: Attempt) -> None:
        if attempt.carrier is None:
            (call,) = SessionRequest.FromString(attempt.request).calls
            attempt.sent = True
            attempt.carrier = carrier = _Carrier(self, attempt, call)
            self._streams.add(carrier.task)
            carrier.task.add_done_callback(self._streams.discard)
        error = await attempt.carrier.exchange(attempt)
        if error and (isinstance(error, Overloaded) or self._must_leave(error)):
            raise error

    def _must_leave(self, error: CairnGraphError) -> bool:
        return isinstance(error, Unavailable) and self._router.admission.is_draining

    async def close(self) -> None:
        await super().close()
        for task in self._streams:
            task.cancel()
        if self._streams:
            await asyncio.wait(self._streams)


class _Carrier:
    """Runs one attempt, and gives it parts no faster than its caller takes them."""

    def __init__(self, transport: _Direct, attempt: Attempt, call: Call) -> None:
        self._attempt = attempt
        self._window = asyncio.Semaphore(call.window) if call.window else None
        self._news = asyncio.Event()
        self._error: CairnGraphError | None = None
        self.task = asyncio.create_task(self._run(transport, call))

    async def exchange(self, attempt: Attempt) -> CairnGraphError | None:
        """Return when `attempt` is ready or late, with its error if that is all there is."""
        while self._window and attempt.consumed:
            self._window.release()
            attempt.consumed -= 1
        try:
            await asyncio.sleep(0)  # or a stream whose parts are waiting would starve other tasks
            with suppress(TimeoutError):
                async with asyncio.timeout(attempt.deadline - time.monotonic()):
                    while not attempt.ready:
                        self._news.clear()
                        await self._news.wait()
        finally:
            if not attempt.ready and attempt.stoppable:
                self.task.cancel()
        return self._error if len(attempt.replies) == 1 else None

    def cancel(self, attempt: Attempt) -> None:
        with suppress(RuntimeError):  # the loop is closed
            self.task.get_loop().call_soon_threadsafe(self.task.cancel)

    async def _run(self, transport: _Direct, call: Call) -> None:
        operation, attempt = OPERATIONS[call.WhichOneof("request") or ""], self._attempt

        def reply(part: Message, *, more: bool) -> None:
            attempt.replies.append(sent := Reply(id=call.id, more=more))
            getattr(sent, operation.name).CopyFrom(part)

        async def send_part(part: Message) -> None:
            if self._window:
                await self._window.acquire()
            reply(part, more=True)
            attempt.answered = attempt.streams
            self._news.set()

        request, seconds = getattr(call, operation.name), call.timeout_milliseconds / 1000
        try:
            reply(await transport.run(operation, request, seconds, send_part), more=False)
            attempt.answered = True
        except CairnGraphError as error:
            attempt.replies.append(Reply(id=call.id, error=error.to_detail()))
            attempt.answered, self._error = True, error
        except asyncio.CancelledError:
            attempt.failure = FailedPrecondition("the call was closed before its end")
            raise
        finally:
            self._news.set()
