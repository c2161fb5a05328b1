"""Sends the insertions that are made at the same moment to their shard together.

They share a call and a log entry, which cost more than an insertion does. Each is still a commit of
its own, with its own timestamp and outcome. Nothing waits for company: a convoy leaves in the event
loop's next turn.

A convoy is sent once, and only ever says that a row has committed. Whatever else becomes of a row,
its transaction goes on as any other would, and that is where retries and errors are worked out.
"""

import asyncio
from functools import partial
from typing import Final, TypeAlias

import msgspec

from cairngraph.errors import CairnGraphError, Overloaded, Unavailable
from cairngraph.internal.v1.node_service_pb2 import Call
from cairngraph_core.cluster.directory import Directory, Doubt
from cairngraph_core.model.insertions import Insertion, fill_columns
from cairngraph_core.tasks import Tasks, settle

Route: TypeAlias = tuple[int, str, int]  # a shard, a tenant, and the version of its schema

# Convoys are small, because a replica applies an entry without a pause.
_FULL_ROWS: Final = 128
_FULL_BYTES: Final = 64 * 1024


class _Seat(msgspec.Struct):
    row: Insertion
    doubt: Doubt
    arrival: asyncio.Future[int]


class _Convoy(msgspec.Struct):
    seats: list[_Seat]
    sending: asyncio.Task[None]
    size_bytes: int = 0


class Convoys:
    def __init__(self, directory: Directory, tasks: Tasks) -> None:
        self._directory = directory
        self._tasks = tasks
        self._forming: dict[Route, _Convoy] = {}

    async def insert(self, route: Route, row: Insertion, doubt: Doubt) -> int:
        """Return the timestamp of the row's commit, or 0 if it is not known to have committed."""
        convoy = self._forming.get(route)
        if convoy is None or len(convoy.seats) == _FULL_ROWS or convoy.size_bytes >= _FULL_BYTES:
            convoy = self._form(route)
        arrival: asyncio.Future[int] = convoy.sending.get_loop().create_future()
        convoy.seats.append(_Seat(row, doubt, arrival))
        convoy.size_bytes += len(row.record) + len(row.agent_metadata)
        try:
            return await arrival
        except asyncio.CancelledError:
            if all(seat.arrival.done() for seat in convoy.seats):
                convoy.sending.cancel()
            raise

    async def let_leave(self) -> None:
        """Wait for the convoys that are forming, so that an edge does not overtake its ends."""
        if self._forming:
            await asyncio.sleep(0)

    def _form(self, route: Route) -> _Convoy:
        seats: list[_Seat] = []
        convoy = self._forming[route] = _Convoy(seats, self._tasks.spawn(self._send(route, seats)))
        convoy.sending.add_done_callback(partial(self._disband, route, seats))
        return convoy

    async def _send(self, route: Route, seats: list[_Seat]) -> None:
        self._close(route, seats)
        # A caller who has given up may have been told that nothing was written.
        seats = [seat for seat in seats if not seat.arrival.done()]
        if not seats:
            return
        shard, tenant, schema_version = route
        call = Call(group=shard)
        call.insert.tenant, call.insert.schema_version = tenant, schema_version
        fill_columns(call.insert, [seat.row for seat in seats])
        for seat in seats:
            seat.doubt.unanswered += 1  # and stays so, unless the row is known to be unwritten
        try:
            reply = await self._directory.call_server(self._directory.leader_of(shard), call)
            timestamps = reply.insert.timestamps[:]
        except (Unavailable, Overloaded):
            timestamps = [0] * len(seats)
        except CairnGraphError:
            return
        for seat, timestamp in zip(seats, timestamps, strict=True):
            if not timestamp:
                seat.doubt.unanswered -= 1
            settle(seat.arrival, timestamp)

    def _close(self, route: Route, seats: list[_Seat]) -> None:
        if (latest := self._forming.get(route)) and latest.seats is seats:
            del self._forming[route]

    def _disband(self, route: Route, seats: list[_Seat], _: object) -> None:
        self._close(route, seats)  # if it was cancelled before it left
        for seat in seats:
            settle(seat.arrival, 0)
