"""The HTTP address of every process: /livez, /readyz and /metrics.

It has a thread and a loop of its own, so it answers while a long recovery holds the main loop.
"""

import asyncio
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Final, TypeVar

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
_MAIN_LOOP_SECONDS: Final = 2

_Result = TypeVar("_Result")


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
    _register_process_metrics(role, is_ready)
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
    async def on_main_loop(function: Callable[[], _Result]) -> _Result | None:
        """Call `function` where the servers' state is at rest; None if that loop is held up."""

        async def call() -> _Result:
            return function()

        answer = asyncio.wrap_future(asyncio.run_coroutine_threadsafe(call(), main_loop))
        await asyncio.wait([answer], timeout=_MAIN_LOOP_SECONDS)
        return answer.result() if answer.done() else None

    async def livez(_: Request) -> Response:
        return PlainTextResponse("ok\n")

    async def readyz(_: Request) -> Response:
        if await on_main_loop(is_ready):
            return PlainTextResponse("ok\n")
        return PlainTextResponse("not ready\n", status_code=503)

    async def metrics(_: Request) -> Response:
        # A stall is when the metrics are most wanted, so then they are read from here.
        text = await on_main_loop(prometheus.generate_latest) or prometheus.generate_latest()
        return Response(text, media_type=prometheus.CONTENT_TYPE_PLAIN_0_0_4)

    return Starlette(
        routes=[Route("/livez", livez), Route("/readyz", readyz), Route("/metrics", metrics)]
    )


def _register_process_metrics(role: str, is_ready: Callable[[], bool]) -> None:
    # The library's own collectors lack our prefix.
    prometheus.REGISTRY.unregister(prometheus.GC_COLLECTOR)
    prometheus.REGISTRY.unregister(prometheus.PLATFORM_COLLECTOR)
    prometheus.REGISTRY.unregister(prometheus.PROCESS_COLLECTOR)
    prometheus.ProcessCollector(namespace="cairngraph")
    prometheus.disable_created_metrics()  # type: ignore[no-untyped-call]
    build = prometheus.Info("cairngraph_build", "What this process runs")
    build.info({"role": role, "version": installed_version()})
    ready = prometheus.Gauge("cairngraph_ready", "1 if this process can serve", ["role"])
    ready.labels(role).set_function(is_ready)
