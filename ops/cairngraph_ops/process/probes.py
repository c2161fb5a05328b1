"""What every process answers over HTTP, with no key: /livez, /readyz and /metrics."""

import asyncio
from collections.abc import Callable
from typing import Final, TypeVar

import prometheus_client as prometheus
from starlette.responses import PlainTextResponse, Response
from starlette.types import Receive, Scope, Send

from cairngraph_core.version import installed_version

PATHS: Final = ("/livez", "/readyz", "/metrics")

# A main loop that takes longer than this to answer is not ready.
_MAIN_LOOP_SECONDS: Final = 2

_Result = TypeVar("_Result")


class Probes:
    """An ASGI application for any loop. `is_ready` is called on the one where this is made."""

    def __init__(self, role: str, is_ready: Callable[[], bool]) -> None:
        self._role = role
        self._is_ready = is_ready
        self._main_loop = asyncio.get_running_loop()
        _register_process_metrics(role, is_ready)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        response = await self._answer(scope["method"], scope["path"])
        await response(scope, receive, send)

    async def _answer(self, method: str, path: str) -> Response:
        if path not in PATHS:
            if self._role in ("node", "worker"):
                return PlainTextResponse(f"a {self._role} serves only {', '.join(PATHS)}\n", 404)
            return PlainTextResponse("not ready\n", 503, {"retry-after": "1"})
        if method not in ("GET", "HEAD"):
            return PlainTextResponse("use GET\n", 405, {"allow": "GET, HEAD"})
        if path == "/metrics":
            # A stall is when the metrics are most wanted, so then they are read from here.
            read = prometheus.generate_latest
            text = await self._on_main_loop(read) or read()
            return Response(text, media_type=prometheus.CONTENT_TYPE_PLAIN_0_0_4)
        if path == "/livez" or await self._on_main_loop(self._is_ready):
            return PlainTextResponse("ok\n")
        return PlainTextResponse("not ready\n", 503)

    async def _on_main_loop(self, function: Callable[[], _Result]) -> _Result | None:
        """Call `function` where the servers' state is at rest; None if that loop is held up."""

        async def call() -> _Result:
            return function()

        answer = asyncio.wrap_future(asyncio.run_coroutine_threadsafe(call(), self._main_loop))
        await asyncio.wait([answer], timeout=_MAIN_LOOP_SECONDS)
        return answer.result() if answer.done() else None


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
