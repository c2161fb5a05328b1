"""Deadlines for calls, most of which end long before theirs.

A timer costs about as much as a small call's own work. So a call gets one only if it is still
running when the one timer that they share goes off.
"""

import asyncio
from typing import Final

from cairngraph_core.telemetry.tracing import untraced

_SHARED_SECONDS: Final = 0.5


class Deadlines:
    def __init__(self) -> None:
        self._unset: dict[asyncio.Timeout, float] = {}
        self._ticking_on: asyncio.AbstractEventLoop | None = None  # while the shared timer is set

    def set(self, timeout: asyncio.Timeout, seconds: float) -> None:
        """Have `timeout`, which has been entered, expire after `seconds`. `forget` must follow."""
        loop = self._ticking_on or asyncio.get_running_loop()
        if seconds <= _SHARED_SECONDS:
            timeout.reschedule(loop.time() + seconds)
            return
        self._unset[timeout] = loop.time() + seconds
        if self._ticking_on is None:
            self._ticking_on = loop
            loop.call_later(_SHARED_SECONDS, self._give_timers, context=untraced())

    def forget(self, timeout: asyncio.Timeout) -> None:
        self._unset.pop(timeout, None)

    def _give_timers(self) -> None:
        unset, self._unset, self._ticking_on = self._unset, {}, None
        for timeout, when in unset.items():
            if timeout.when() is None:  # or else it has been cut short
                timeout.reschedule(when)
