"""Gives out timestamps, which follow the wall clock and never go back."""

import asyncio
from typing import Any, Final

from cairngraph.internal.v1.log_pb2 import MetaCommand
from cairngraph.internal.v1.node_service_pb2 import Witness
from cairngraph_core.host import Clock
from cairngraph_node.consensus.replica import Replica
from cairngraph_node.meta.state import MetaState

_WINDOW_NS: Final = 10**9  # also how far ahead of the wall clock a new leader can start
_PACE_WHEN_AHEAD: Final = 0.95  # slow enough for the wall clock to catch up; leases still run out


class Oracle:
    """A leader gives out only what it reserved in its own term, above all earlier reservations."""

    def __init__(self, replica: Replica, state: MetaState, clock: Clock) -> None:
        self._replica = replica
        self._state = state
        self._clock = clock
        self._term = 0
        self._last = 0
        self._last_monotonic_ns = 0
        self._reserving: asyncio.Future[Any] | None = None

    async def take(self, count: int, after: int, witness: Witness) -> int:
        """Return the first of `count` consecutive timestamps, which are all later than `after`."""
        await self._replica.confirm(witness)  # or a later leader may have given out later ones
        while True:
            term = self._replica.require_leadership()
            now, monotonic_ns = self._read_clocks(term, after)
            room = self._state.reserved_through - count
            if now > room - _WINDOW_NS // 2:
                reserving = self._reserve(now + count + _WINDOW_NS)
                if now > room:
                    await asyncio.shield(reserving)
                    # A reservation may take longer than it lasts. Its start is still good.
                    now = max(now, self._last + 1)
                    room = self._state.reserved_through - count
                    if now > room or self._replica.leading_term != term:
                        continue
            self._last, self._last_monotonic_ns = now + count - 1, monotonic_ns
            return now

    def take_at_once(self, count: int) -> int | None:
        """As `take`, unless there is a vote to confirm or a reservation to renew."""
        if not self._replica.is_alone:
            return None
        now, monotonic_ns = self._read_clocks(self._replica.leading_term, 0)
        if now > self._state.reserved_through - count - _WINDOW_NS // 2:
            return None
        self._last, self._last_monotonic_ns = now + count - 1, monotonic_ns
        return now

    def _read_clocks(self, term: int, after: int) -> tuple[int, int]:
        """Return the next timestamp, which may not be reserved, and the monotonic time."""
        monotonic_ns = self._clock.monotonic_ns()
        if term != self._term:
            self._term, self._last = term, self._state.reserved_through
            self._last_monotonic_ns = monotonic_ns
        paced = self._last + int(_PACE_WHEN_AHEAD * (monotonic_ns - self._last_monotonic_ns))
        return max(self._clock.wall_ns(), paced, self._last + 1, after + 1), monotonic_ns

    def _reserve(self, through: int) -> asyncio.Future[Any]:
        if self._reserving is None or self._reserving.done():
            command = MetaCommand(reserve_through=through)
            self._reserving = self._replica.propose(command.SerializeToString())
        return self._reserving
