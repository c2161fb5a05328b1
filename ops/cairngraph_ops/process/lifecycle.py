"""What every server process does between start and exit, whoever started it."""

import asyncio
import gc
import logging
import os
import signal
import threading
import time
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, Final

from cairngraph.errors import Internal

if TYPE_CHECKING:
    from cairngraph_ops.wiring import Service

_log = logging.getLogger(__name__)

_SHUTDOWN_SECONDS: Final = 20
_READY_POLL_SECONDS: Final = 0.01
# A request allocates many small objects that die by reference count. At Python's default of a
# collection per 700, a large batch spends much of its time searching them for cycles.
_GC_THRESHOLDS: Final = (50_000, 20, 100)


class Lifecycle:
    """Starts a process's servers, and stops them on a signal, on a fault or when asked."""

    def __init__(self) -> None:
        self._service: Service | None = None
        self._stopping = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: os._exit(0))

    def is_ready(self) -> bool:
        return self._service is not None and self._service.is_ready()

    async def run(
        self,
        servers: "AbstractAsyncContextManager[Service]",
        while_ready: "Callable[[Service], Awaitable[None]]",
    ) -> None:
        """Serve until a signal comes or `while_ready` returns; raise if the servers fail.

        `while_ready` starts when the servers first are ready, and is cancelled before they stop.
        """
        gc.set_threshold(*_GC_THRESHOLDS)
        async with servers as service:
            self._service = service
            # Until now a signal ended the process at once, which a long recovery cannot delay.
            for number in (signal.SIGTERM, signal.SIGINT):
                asyncio.get_running_loop().add_signal_handler(number, self._stopping.set)
            gc.freeze()
            fault = asyncio.ensure_future(service.wait_failed())
            duties = asyncio.create_task(self._when_ready(service, while_ready))
            tasks = [fault, duties, asyncio.create_task(self._stopping.wait())]
            done, pending = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            self._service = None
            _limit_shutdown()
            for task in pending:
                task.cancel()
            await asyncio.gather(*pending, return_exceptions=True)
            if fault in done:
                raise Internal(f"Stopped on a fault: {describe(fault.result())}")
            if duties in done:
                duties.result()

    @staticmethod
    async def _when_ready(service: "Service", then: "Callable[[Service], Awaitable[None]]") -> None:
        while not service.is_ready():
            await asyncio.sleep(_READY_POLL_SECONDS)
        await then(service)


def describe(error: BaseException) -> str:
    """Return `error` as one line."""
    return " ".join(str(error).split()) or type(error).__name__


def configure_logging(name: str, level: str) -> None:
    """Log to standard error in UTC. `name` tells apart processes that share a terminal."""
    logging.Formatter.converter = time.gmtime
    logging.basicConfig(
        level=level.upper(),
        format=f"%(asctime)s.%(msecs)03dZ %(levelname)s [{name}] %(message)s",
        datefmt="%Y-%m-%dT%H:%M:%S",
    )


def exit_when_stdin_closes() -> None:
    """Tie this process to the parent that holds the other end of its standard input.

    The kernel closes that end however the parent dies, even by SIGKILL.
    """

    def watch() -> None:
        while os.read(0, 4096):
            pass
        os._exit(1)

    threading.Thread(target=watch, name="lifeline", daemon=True).start()


def _limit_shutdown() -> None:
    def give_up() -> None:
        _log.error("Still stopping after %d seconds; exiting now", _SHUTDOWN_SECONDS)
        os._exit(1)

    timer = threading.Timer(_SHUTDOWN_SECONDS, give_up)
    timer.daemon = True
    timer.start()
