"""The worker processes of one router: started when first needed, and ended when idle."""

import asyncio
import os
import socket
import subprocess
import sys
from collections import Counter
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from typing import Final

from prometheus_client import Gauge

from cairngraph.errors import ResourceExhausted
from cairngraph.limits import ROUTER_MAX_ANALYSES, TENANT_MAX_ANALYSES
from cairngraph_core.tasks import Tasks
from cairngraph_router.analytics.jobs import LENGTH

_IDLE_SECONDS: Final = 300
_REAP_POLL_SECONDS: Final = 0.05
_BUFFER_BYTES: Final = 4 * 1024 * 1024
# One thread makes an algorithm repeatable, and leaves the other cores to the database.
_ONE_THREAD: Final = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
# Left alone, glibc hands each large array back to the kernel, and a job spends a third of its time
# on getting those pages again.
_KEPT_MEMORY: Final = {
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(128 << 20),
}

_RUNNING: Final = Gauge("cairngraph_analytics_running", "Analytics jobs that have a worker")


class Worker:
    def __init__(self) -> None:
        self._socket, theirs = socket.socketpair()
        with theirs:
            self._socket.setblocking(False)
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _BUFFER_BYTES)
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", f"{__package__}.worker"],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                env=os.environ | _ONE_THREAD | _KEPT_MEMORY,
            )
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None
        self.is_busy = False  # it has been given a job, and its answer has not been read

    async def exchange(self, frames: Iterable[bytes]) -> bytes:
        self.is_busy = True
        try:
            self._streams = self._streams or await asyncio.open_unix_connection(sock=self._socket)
            reader, writer = self._streams
            for frame in frames:
                writer.writelines([LENGTH.pack(len(frame)), frame])
                await writer.drain()
            (length,) = LENGTH.unpack(await reader.readexactly(LENGTH.size))
            answer = await reader.readexactly(length)
        except (asyncio.IncompleteReadError, ConnectionError):
            raise ResourceExhausted(
                "the process that ran the algorithm has died, most likely for lack of memory; give"
                " the router more, or narrow the subgraph"
            ) from None
        self.is_busy = False
        return answer

    def kill(self) -> None:
        self.process.kill()
        if self._streams:
            self._streams[1].transport.abort()
        else:
            self._socket.close()


class Pool:
    def __init__(self, tasks: Tasks) -> None:
        self._tasks = tasks
        self._idle: dict[Worker, asyncio.Task[None]] = {}  # with what will end it
        self._turns = asyncio.Semaphore(ROUTER_MAX_ANALYSES)
        self._tenants_turns: dict[str, asyncio.Semaphore] = {}
        self._callers: Counter[str] = Counter()

    @asynccontextmanager
    async def lend(self, tenant: str) -> AsyncIterator[Worker]:
        """Wait for a worker. One that is left in the middle of a job is killed."""
        async with self._turn_of(tenant), self._turns:
            worker = self._take()
            try:
                with _RUNNING.track_inprogress():
                    yield worker
            finally:
                if worker.is_busy:
                    self._end(worker)
                else:
                    self._idle[worker] = self._tasks.spawn(self._retire(worker))

    def close(self) -> None:
        while self._idle:
            worker, retirement = self._idle.popitem()
            retirement.cancel()
            worker.kill()

    @asynccontextmanager
    async def _turn_of(self, tenant: str) -> AsyncIterator[None]:
        turns = self._tenants_turns.setdefault(tenant, asyncio.Semaphore(TENANT_MAX_ANALYSES))
        self._callers[tenant] += 1
        try:
            async with turns:
                yield
        finally:
            self._callers[tenant] -= 1
            if not self._callers[tenant]:
                del self._callers[tenant], self._tenants_turns[tenant]

    def _take(self) -> Worker:
        while self._idle:
            worker, retirement = self._idle.popitem()  # the latest, so that the others can retire
            retirement.cancel()
            if worker.process.poll() is None:
                return worker
            worker.kill()
        return Worker()

    async def _retire(self, worker: Worker) -> None:
        await asyncio.sleep(_IDLE_SECONDS)
        del self._idle[worker]
        self._end(worker)

    def _end(self, worker: Worker) -> None:
        async def reap() -> None:
            while worker.process.poll() is None:
                await asyncio.sleep(_REAP_POLL_SECONDS)

        worker.kill()
        self._tasks.spawn(reap())
