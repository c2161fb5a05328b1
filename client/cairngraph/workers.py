"""Loops that claim nodes one at a time, and keep each lease alive while a handler works.

A handler ends with `claim.complete`. If it raises, or returns without completing or releasing, the
node is released with the error. The loops outlast outages, and end at any other error of their own.
"""

import asyncio
import logging
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Final

from cairngraph._async_engine import AsyncGraphEngine
from cairngraph._calls.filters import Filters
from cairngraph._claims import AsyncClaim, Claim
from cairngraph._engine import GraphEngine
from cairngraph.errors import CairnGraphError, LeaseLost, Overloaded, Unavailable
from cairngraph.telemetry import handling

logger = logging.getLogger(__name__)

_OUTAGES: Final = (Unavailable, Overloaded)
_RENEWALS_PER_LEASE: Final = 3
_WAIT_SECONDS: Final = 1  # and so how soon an idle worker sees that it should stop
_UNFINISHED: Final = "the handler returned without completing its claim"


def work(
    engine: GraphEngine,
    filters: Filters,
    handler: Callable[[Claim], object],
    *,
    lease_seconds: float = 30,
    max_attempts: int = 5,
    retry_delay_seconds: float = 1,
    stop: threading.Event | None = None,
) -> None:
    """Call `handler` with a claim on each node that `filters` admits, until `stop` is set."""
    while not (stop and stop.is_set()):
        try:
            claim = engine.claim(
                filters, lease_seconds, wait_seconds=_WAIT_SECONDS, max_attempts=max_attempts
            )
            if claim and (error := _handle(claim, handler, lease_seconds)):
                claim.release(error, delay_seconds=retry_delay_seconds)
        except _OUTAGES as outage:
            logger.warning("the store cannot be reached: %s", outage)


async def work_async(
    engine: AsyncGraphEngine,
    filters: Filters,
    handler: Callable[[AsyncClaim], Awaitable[object]],
    *,
    lease_seconds: float = 30,
    max_attempts: int = 5,
    retry_delay_seconds: float = 1,
    stop: asyncio.Event | None = None,
) -> None:
    """As `work`. A handler that blocks the event loop also blocks the renewal of its lease."""
    while not (stop and stop.is_set()):
        try:
            claim = await engine.claim(
                filters, lease_seconds, wait_seconds=_WAIT_SECONDS, max_attempts=max_attempts
            )
            if claim and (error := await _handle_async(claim, handler, lease_seconds)):
                await claim.release(error, delay_seconds=retry_delay_seconds)
        except _OUTAGES as outage:
            logger.warning("the store cannot be reached: %s", outage)


def _handle(
    claim: Claim, handler: Callable[[Claim], object], lease_seconds: float
) -> str | Exception | None:
    done = threading.Event()

    def keep_alive() -> None:
        with suppress(CairnGraphError):  # the handler hears of it when it completes
            while not done.wait(lease_seconds / _RENEWALS_PER_LEASE):
                with suppress(*_OUTAGES):
                    claim.renew(timeout_seconds=lease_seconds)

    threading.Thread(target=keep_alive, name="cairngraph-lease", daemon=True).start()
    try:
        with handling("claim", _name_of(handler)):
            handler(claim)
    except Exception as error:
        return _reason_to_release(claim, error)
    finally:
        done.set()
    return _reason_to_release(claim, None)


async def _handle_async(
    claim: AsyncClaim, handler: Callable[[AsyncClaim], Awaitable[object]], lease_seconds: float
) -> str | Exception | None:
    async def keep_alive() -> None:
        with suppress(CairnGraphError):
            while True:
                await asyncio.sleep(lease_seconds / _RENEWALS_PER_LEASE)
                with suppress(*_OUTAGES):
                    await claim.renew(timeout_seconds=lease_seconds)

    renewing = asyncio.create_task(keep_alive())
    try:
        with handling("claim", _name_of(handler)):
            await handler(claim)
    except Exception as error:
        return _reason_to_release(claim, error)
    finally:
        renewing.cancel()
    return _reason_to_release(claim, None)


def _name_of(handler: object) -> str:
    return getattr(handler, "__name__", type(handler).__name__)


def _reason_to_release(
    claim: Claim | AsyncClaim, error: Exception | None
) -> str | Exception | None:
    reason = error or (None if claim.is_finished else _UNFINISHED)
    if reason:
        traced = None if isinstance(error, LeaseLost) else error
        logger.warning("%r failed: %s", claim, reason, exc_info=traced)
    return None if claim.is_finished else reason
