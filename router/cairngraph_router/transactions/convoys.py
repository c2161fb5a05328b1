"""Sends the insertions that are made at the same moment to their shard together.

They share a call and a log entry, which cost more than an insertion does. Each is still a commit of
its own, with its own timestamp and outcome. Nothing waits for company: a convoy leaves in the event
loop's next turn.

A convoy is sent once, and only ever says that a row has committed. Whatever else becomes of a row,
its transaction goes on as any other would, and that is where retries and errors are worked out.
"""

import asyncio
from typing import Final, TypeAlias

import msgspec

from cairngraph.errors import CairnGraphError, Overloaded, Unavailable
from cairngraph.internal.v1.node_service_pb2 import Call
from cairngraph.internal.v1.state_pb2 import Schema
from cairngraph_core.cluster.directory import Directory, Doubt
from cairngraph_core.model.insertions import Insertion, fill_columns
from cairngraph_core.tasks import Tasks, settle

_Route: TypeAlias = tuple[int, str, int]  # a shard, a tenant, and the version of its schema

# A replica applies an entry without a pause.
_ROWS_MAX: Final = 128
_FULL_BYTES: Final = 64 * 1024


class _Seat(msgspec.Struct):
    row: Insertion
    doubt: Doubt
    arrival: asyncio.Future[int]


class _Convoy(msgspec.Struct):
    loop: asyncio.AbstractEventLoop
    seats: list[_Seat] = []
    size_bytes: int = 0


class Convoys:
    def __init__(self, directory: Directory, tasks: Tasks) -> None:
        self._directory = directory
        self._tasks = tasks
        self._forming: dict[_Route, _Convoy] = {}

    def join(
        self, shard: int, tenant: str, schema: Schema, row: Insertion, doubt: Doubt
    ) -> asyncio.Future[int]:
        """Return the timestamp of the row's commit, or 0 if it is not known to have committed."""
        route = shard, tenant, schema.version
        convoy = self._forming.get(route)
        if convoy is None:
            convoy = self._forming[route] = _Convoy(asyncio.get_running_loop())
            self._tasks.spawn(self._send(route, convoy))
        arrival: asyncio.Future[int] = convoy.loop.create_future()
        convoy.seats.append(_Seat(row, doubt, arrival))
        convoy.size_bytes += len(row.record)
        if len(convoy.seats) == _ROWS_MAX or convoy.size_bytes >= _FULL_BYTES:
            del self._forming[route]
        return arrival

    async def _send(self, route: _Route, convoy: _Convoy) -> None:
        if self._forming.get(route) is convoy:
            del self._forming[route]
        # A caller who has given up may have been told that nothing was written.
        seats = [seat for seat in convoy.seats if not seat.arrival.done()]
        if not seats:
            return
        shard, tenant, schema_version = route
        call = Call(group=shard)
        call.insert.tenant, call.insert.schema_version = tenant, schema_version
        fill_columns(call.insert, [seat.row for seat in seats])
        for seat in seats:
            seat.doubt.unanswered += 1
        try:
            timestamps = await self._call(call)
            for seat, timestamp in zip(seats, timestamps, strict=True):
                seat.doubt.unanswered -= not timestamp
                settle(seat.arrival, timestamp)
        except CairnGraphError:
            pass  # they may yet commit, so the doubt stays
        finally:
            for seat in seats:
                settle(seat.arrival, 0)

    async def _call(self, call: Call) -> list[int]:
        try:
            reply = await self._directory.call_server(self._directory.leader_of(call.group), call)
        except (Unavailable, Overloaded):
            return [0] * len(call.insert.node_ids)
        return list(reply.insert.timestamps[:])
