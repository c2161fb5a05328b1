"""Bounds the work in a router, and lets it finish that work before it stops."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Sized
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from typing import Final

from prometheus_client import Gauge

from cairngraph.errors import Overloaded, Unavailable
from cairngraph.limits import (
    ROUTER_MAX_BYTES,
    ROUTER_MAX_CALLS,
    ROUTER_MAX_STREAMS,
    TENANT_MAX_STREAMS,
)
from cairngraph_core.host import Clock

_RETRY_AFTER_SECONDS: Final = 0.2
_DRAIN_SECONDS: Final = 5
_DRAIN_POLL_SECONDS: Final = 0.02

_IN_FLIGHT: Final = Gauge("cairngraph_calls_in_flight", "Calls of the public API being worked on")
_STANDING: Final = Gauge("cairngraph_calls_standing", "Change streams, and other calls that wait")

_stood_ns: Final = ContextVar("stood_ns", default=0)


def take_stood_ns() -> int:
    """Return how long the call that is ending has stood. That is no part of its latency."""
    if stood_ns := _stood_ns.get():
        _stood_ns.set(0)
    return stood_ns


class Admission:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.is_draining = False
        self._calls = 0
        self._bytes = 0
        self._standing: dict[asyncio.Timeout, None] = {}
        self._standing_by_tenant: Counter[str] = Counter()
        _IN_FLIGHT.set_function(lambda: self._calls)
        _STANDING.set_function(lambda: len(self._standing))

    def enter(self, size: int, *, continues: bool) -> None:
        """Let in a request of `size` bytes, or raise. One that `continues` is in a transaction."""
        if self.is_draining and not continues:
            raise Unavailable("this router is stopping")
        if self._calls >= ROUTER_MAX_CALLS or self._bytes + size > ROUTER_MAX_BYTES:
            raise Overloaded(
                f"this router is full, with {self._calls:,} calls of {self._bytes >> 20} MiB in"
                " flight",
                retry_after_seconds=_RETRY_AFTER_SECONDS,
            )
        self._calls += 1
        self._bytes += size

    def leave(self, size: int) -> None:
        self._calls -= 1
        self._bytes -= size

    @asynccontextmanager
    async def standing(self, tenant: str) -> AsyncIterator[None]:
        """Count a call that has entered, and may now wait for ever, apart from those that work.

        A drain does not wait for it, but ends it with `Unavailable`.
        """
        if self.is_draining:
            raise Unavailable("this router is stopping")
        if len(self._standing) >= ROUTER_MAX_STREAMS:
            raise Overloaded(
                f"this router has {ROUTER_MAX_STREAMS:,} streams and waiting calls already",
                retry_after_seconds=_RETRY_AFTER_SECONDS,
            )
        if self._standing_by_tenant[tenant] >= TENANT_MAX_STREAMS:
            raise Overloaded(
                f"this tenant has {TENANT_MAX_STREAMS:,} streams and waiting calls on this router"
                " already",
                retry_after_seconds=_RETRY_AFTER_SECONDS,
            )
        self._standing_by_tenant[tenant] += 1
        ending = asyncio.timeout(None)
        self._standing[ending] = None
        self._calls -= 1
        since_ns = self._clock.monotonic_ns()
        try:
            async with ending:
                yield
        except TimeoutError:
            if ending.expired():
                raise Unavailable("this router is stopping") from None
            raise
        finally:
            _stood_ns.set(_stood_ns.get() + self._clock.monotonic_ns() - since_ns)
            self._calls += 1
            del self._standing[ending]
            self._standing_by_tenant[tenant] -= 1
            if not self._standing_by_tenant[tenant]:
                del self._standing_by_tenant[tenant]

    async def drain(self, open_transactions: Sized) -> None:
        """Send new callers elsewhere, and give those that are here a little while to finish."""
        self.is_draining = True
        for ending in self._standing:
            if not ending.expired():
                ending.reschedule(asyncio.get_running_loop().time())
        with suppress(TimeoutError):
            async with asyncio.timeout(_DRAIN_SECONDS):
                while self._calls or len(open_transactions):
                    await asyncio.sleep(_DRAIN_POLL_SECONDS)
