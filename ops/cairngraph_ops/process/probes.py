"""The HTTP address of every process: /livez, /readyz and /metrics.

It has a thread and a loop of its own, so it answers while a long recovery holds the main loop.
"""

import asyncio
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Final

import prometheus_client as prometheus
import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from cairngraph.errors import FailedPrecondition
from cairngraph_ops.process import addresses
from cairngraph_ops.process.installation import installed_version

# A main loop that takes longer than this to answer is not ready.
_READY_SECONDS: Final = 2


class _QuietServer(uvicorn.Server):
    """Sleeps until told to stop, where uvicorn would wake ten times a second and take the GIL."""

    def __init__(self, config: uvicorn.Config) -> None:
        super().__init__(config)
        self.stopping = threading.Event()

    async def main_loop(self) -> None:
        await asyncio.to_thread(self.stopping.wait)


@contextmanager
def serve_probes(address: str, role: str, is_ready: Callable[[], bool]) -> Iterator[str]:
    """Serve on `address` and yield it as bound. `is_ready` is called on the running loop."""
    listener, bound_address = addresses.bind(address)
    try:
        listener.listen()
    except OSError as error:
        raise FailedPrecondition(f"Cannot listen on {address}: {error.strerror}") from error
    _register_process_metrics(role)
    config = uvicorn.Config(
        _application(asyncio.get_running_loop(), is_ready),
        lifespan="off",
        ws="none",
        log_config=None,
        log_level="warning",
        access_log=False,
        date_header=False,
        timeout_graceful_shutdown=1,
    )
    server = _QuietServer(config)
    thread = threading.Thread(target=server.run, args=([listener],), name="probes", daemon=True)
    thread.start()
    try:
        yield bound_address
    finally:
        server.stopping.set()
        thread.join()


def _application(main_loop: asyncio.AbstractEventLoop, is_ready: Callable[[], bool]) -> Starlette:
    async def ask() -> bool:
        return is_ready()

    async def livez(_: Request) -> Response:
        return PlainTextResponse("ok\n")

    async def readyz(_: Request) -> Response:
        answer = asyncio.wrap_future(asyncio.run_coroutine_threadsafe(ask(), main_loop))
        await asyncio.wait([answer], timeout=_READY_SECONDS)
        if answer.done() and answer.result():
            return PlainTextResponse("ok\n")
        return PlainTextResponse("not ready\n", status_code=503)

    async def metrics(_: Request) -> Response:
        return Response(
            prometheus.generate_latest(), media_type=prometheus.CONTENT_TYPE_PLAIN_0_0_4
        )

    return Starlette(
        routes=[Route("/livez", livez), Route("/readyz", readyz), Route("/metrics", metrics)]
    )


def _register_process_metrics(role: str) -> None:
    # The library's own collectors lack our prefix.
    prometheus.REGISTRY.unregister(prometheus.GC_COLLECTOR)
    prometheus.REGISTRY.unregister(prometheus.PLATFORM_COLLECTOR)
    prometheus.REGISTRY.unregister(prometheus.PROCESS_COLLECTOR)
    prometheus.ProcessCollector(namespace="cairngraph")
    prometheus.disable_created_metrics()  # type: ignore[no-untyped-call]
    build = prometheus.Info("cairngraph_build", "What this process runs")
    build.info({"role": role, "version": installed_version()})
