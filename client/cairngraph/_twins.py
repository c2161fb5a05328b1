"""Lets async code take either kind of engine."""

import contextlib
from collections.abc import AsyncIterator

from cairngraph._async_engine import AsyncGraphEngine
from cairngraph._engine import GraphEngine


@contextlib.asynccontextmanager
async def as_async(engine: GraphEngine | AsyncGraphEngine) -> AsyncIterator[AsyncGraphEngine]:
    """Yield `engine` if it is async, and otherwise a twin with its address, tenant and key."""
    if isinstance(engine, AsyncGraphEngine):
        yield engine
        return
    engine._transport.require_open()
    twin = AsyncGraphEngine.__new__(AsyncGraphEngine)
    twin._open(engine._scope)
    async with twin:
        yield twin
