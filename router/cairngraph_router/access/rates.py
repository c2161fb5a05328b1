"""Holds each tenant to its rate of calls, in this router."""

import asyncio
import logging
from dataclasses import dataclass
from typing import Final

from cairngraph.errors import CairnGraphError, Overloaded
from cairngraph.v1.graph_pb2 import Filter
from cairngraph_core.host import Clock
from cairngraph_core.model.own_graphs import CLUSTER_GRAPH
from cairngraph_core.tasks import Tasks
from cairngraph_router.access.records import TENANTS_EDITION, Edition, TenantRecord
from cairngraph_router.routing.entities import NODE
from cairngraph_router.transactions import queries
from cairngraph_router.transactions.transaction import Backend, Transaction

logger = logging.getLogger(__name__)

_LOOK_EVERY_NS: Final = 10**9
_LOOK_MAX_SECONDS: Final = 30
_RETRY_MIN_SECONDS: Final = 0.001  # the unit of the wire, on which zero is no hint


@dataclass(slots=True)
class _Bucket:
    settings: TenantRecord
    calls: float  # that may be made now
    filled_at_ns: int


class Rates:
    def __init__(self, clock: Clock, backend: Backend, tasks: Tasks) -> None:
        self._clock = clock
        self._backend = backend
        self._tasks = tasks
        self._buckets: dict[str, _Bucket] = {}
        self._edition = 0  # the timestamp up to which settings are known
        self._look_at_ns: float = 0

    def charge(self, tenant: str) -> None:
        now_ns = self._clock.monotonic_ns()
        if now_ns >= self._look_at_ns:  # so an idle router asks nothing
            self._look_at_ns = float("inf")
            self._tasks.spawn(self._look())
        if (bucket := self._buckets.get(tenant)) is None:
            return
        rate = bucket.settings.calls_per_second
        earned = rate * (now_ns - bucket.filled_at_ns) / 1e9
        bucket.calls = min(bucket.settings.burst_calls, bucket.calls + earned)
        bucket.filled_at_ns = now_ns
        if bucket.calls < 1:
            raise Overloaded(
                f"tenant {tenant!r} is limited to {rate:g} calls a second",
                retry_after_seconds=max(_RETRY_MIN_SECONDS, (1 - bucket.calls) / rate),
            )
        bucket.calls -= 1

    def learn(self, settings: TenantRecord) -> None:
        bucket = self._buckets.pop(settings.name, None)
        if settings.calls_per_second:
            if bucket is None or bucket.settings != settings:
                bucket = _Bucket(settings, settings.burst_calls, self._clock.monotonic_ns())
            self._buckets[settings.name] = bucket

    async def _look(self) -> None:
        try:
            async with asyncio.timeout(_LOOK_MAX_SECONDS):
                edition_id = Edition.node_id(TENANTS_EDITION)
                edition = await self._backend.latest(NODE, CLUSTER_GRAPH, edition_id)
                if edition and edition.timestamp > self._edition:
                    for settings in await read_settings(self._backend):
                        self.learn(settings)
                    self._edition = edition.timestamp
        except (CairnGraphError, TimeoutError) as error:
            logger.debug("the settings of tenants could not be read: %s", type(error).__name__)
        finally:
            self._look_at_ns = self._clock.monotonic_ns() + _LOOK_EVERY_NS


async def read_settings(backend: Backend) -> list[TenantRecord]:
    batches = queries.scan(Transaction(backend, CLUSTER_GRAPH), Filter(label=TenantRecord.label))
    return [TenantRecord.of(node.record) async for batch in batches for node in batch]
