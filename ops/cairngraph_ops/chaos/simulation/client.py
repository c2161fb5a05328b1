"""The real SDK, with its retries and its judgement of errors, on the simulated network."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from random import Random
from types import SimpleNamespace
from unittest.mock import patch

from cairngraph import AsyncGraphEngine
from cairngraph._calls import delivery, scope, transactions
from cairngraph._transport.asynchronous import AsyncTransport
from cairngraph._transport.session import Attempt
from cairngraph.errors import CairnGraphError, OutcomeUnknown, Unavailable
from cairngraph.v1.session_service_pb2 import SessionRequest
from cairngraph_ops.chaos.simulation.loop import Loop, Process
from cairngraph_ops.chaos.simulation.network import Network


@contextmanager
def sdk_on_virtual_time(loop: Loop, random: Random) -> Iterator[None]:
    """Replace the SDK's clock and randomness, which unlike a server's are not passed in."""
    clock = SimpleNamespace(monotonic=loop.time)
    request_ids = SimpleNamespace(take=lambda: random.randbytes(8).hex())
    with (
        patch.multiple(delivery, time=clock, _jitter=random),
        patch.multiple(transactions, time=clock),
        patch.multiple(scope, _request_ids=request_ids),
    ):
        yield


def connect(
    network: Network, process: Process, routers: Sequence[str], timeout_seconds: float
) -> AsyncGraphEngine:
    engine = AsyncGraphEngine(f"grpc://{','.join(routers)}", timeout_seconds=timeout_seconds)
    engine._transport = _Transport(network, process)
    return engine


class _Transport(AsyncTransport):
    def __init__(self, network: Network, process: Process) -> None:
        super().__init__()
        self._network = network
        self._process = process

    async def exchange(self, attempt: Attempt) -> None:
        (call,) = SessionRequest.FromString(attempt.request).calls
        address = str(attempt.router.place).partition(":")[0]
        attempt.sent = True
        with suppress(TimeoutError):
            try:
                async with asyncio.timeout_at(attempt.deadline):
                    attempt.replies = await self._network.call(self._process, address, call)
                attempt.answered = True
            except CairnGraphError as error:
                attempt.failure = Unavailable(error.message)
                attempt.sent = isinstance(error, OutcomeUnknown)
                attempt.unreachable = not attempt.sent
