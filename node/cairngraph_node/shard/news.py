"""Wakes those who wait for a tenant's next commit on one replica.

It only says when to look. What is then read rests on safe time, so news that is early, late or
about nothing costs time and never a change.
"""

import asyncio
from typing import Final

from cairngraph_core.tasks import settle
from cairngraph_node.shard import keys
from cairngraph_node.storage.store import Store

_WAIT_SECONDS: Final = 5  # after which the caller asks again, of whoever leads by then


class News:
    def __init__(self, store: Store) -> None:
        last = store.floor(keys.commit(keys.LATEST))
        # Any tenant's commit may be the last that was applied before this process began.
        self._unknown_through = (
            int.from_bytes(last[0][-8:]) if last and last[0].startswith(keys.COMMITS) else 0
        )
        self._latest: dict[str, int] = {}
        self._waiting: dict[str, dict[asyncio.Future[None], None]] = {}

    def latest(self, tenant: str) -> int:
        return self._latest.get(tenant, self._unknown_through)

    def announce(self, tenant: str, timestamp: int) -> None:
        # A prepared commit can be applied after one with a later timestamp.
        self._latest[tenant] = max(timestamp, self.latest(tenant))
        for future in self._waiting.get(tenant, ()):
            settle(future, None)

    async def wait(self, tenant: str, after: int) -> int:
        """Return `latest`: once it is past `after`, or sooner."""
        if self.latest(tenant) <= after:
            future: asyncio.Future[None] = asyncio.get_running_loop().create_future()
            waiting = self._waiting.setdefault(tenant, {})
            waiting[future] = None
            try:
                await asyncio.wait([future], timeout=_WAIT_SECONDS)
            finally:
                del waiting[future]
                if not waiting:
                    del self._waiting[tenant]
        return self.latest(tenant)

    def close(self) -> None:
        for waiting in self._waiting.values():
            for future in waiting:
                settle(future, None)
