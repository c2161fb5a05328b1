"""Reads the changes that follow a position, from the fewest servers, and merges them."""

import asyncio
from bisect import bisect_right
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, Final

from prometheus_client import Counter

from cairngraph.errors import Unavailable
from cairngraph.internal.v1.changes_pb2 import ChangePage
from cairngraph.internal.v1.node_service_pb2 import Call, ReadChangesRequest, View
from cairngraph_core.model.change_order import Position, Step
from cairngraph_router.changes.events import Change, Origin
from cairngraph_router.routing.entities import EDGE, NODE, Kind
from cairngraph_router.routing.fanout import Fanout

_PATIENCE_SECONDS: Final = 15
_PAGES: Final = Counter("cairngraph_change_pages", "Pages of changes read from the servers")

_position_of: Final = attrgetter("position")


@dataclass(frozen=True, slots=True)
class Page:
    """Every change after `start`, up to and including `end`."""

    start: Position
    end: Position
    changes: list[Change[Any]]
    size_bytes: int  # as the servers sent it

    def after(self, position: Position) -> list[Change[Any]]:
        return self.changes[bisect_right(self.changes, position, key=_position_of) :]


@asynccontextmanager
async def patiently() -> AsyncIterator[None]:
    """Bound a stream's wait for the servers. Another router may be able to reach them."""
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            yield
    except TimeoutError:
        raise Unavailable("this router cannot read the changes of every shard") from None


async def read_page(fanout: Fanout, tenant: str, start: Position, through: int) -> Page:
    """Return the first changes after `start`, of those up to a time that has been given out."""

    def make_call(shards: list[int]) -> Call:
        view = View(tenant=tenant, timestamp=through, shards=shards)
        return Call(read_changes=ReadChangesRequest(view=view, after=start.to_proto()))

    async with patiently():
        replies = await fanout.read(range(1, fanout.directory.shard_count + 1), make_call, set())
    _PAGES.inc()
    shares = [reply.read_changes for reply in replies]
    # Past the place where one server stopped, the changes of the others are read again next time.
    end = min(Position.from_proto(share.reached) for share in shares)
    changes = [c for share in shares for c in _changes_in(share, tenant) if c.position <= end]
    changes.sort(key=_position_of)
    return Page(start, end, changes, sum(share.ByteSize() for share in shares))


def _changes_in(share: ChangePage, tenant: str) -> Iterator[Change[Any]]:
    for run in share.runs:
        origin = Origin(tenant, run.request_id, run.key_id, run.purges)
        rows = zip(
            run.records, run.records_before, run.timestamps_before, run.deleters, strict=True
        )
        for step, entity_id, row in zip(run.steps, run.entity_ids, rows, strict=True):
            kind: Kind[Any] = NODE if step in (Step.DELETE_NODES, Step.WRITE_NODES) else EDGE
            yield Change(Position(run.timestamp, step, entity_id), origin, kind, *row)
