"""Metrics and spans of a program's workers. The metrics are in prometheus_client's own registry."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Final, Self

import prometheus_client as prometheus

from cairngraph._tracing import find_tracer, handler_span
from cairngraph.errors import FailedPrecondition, InvalidArgument

__all__ = ["MetricsServer", "handling", "serve_metrics"]

_LABELS: Final = ("kind", "handler")
_RUNS: Final = prometheus.Counter(
    "cairngraph_worker_runs", "Runs of a handler that have ended", [*_LABELS, "outcome"]
)
_RUNNING: Final = prometheus.Gauge("cairngraph_worker_running", "Runs under way", _LABELS)
_SECONDS: Final = prometheus.Histogram(
    "cairngraph_worker_run_seconds",
    "Runs of a handler, by time",
    _LABELS,
    buckets=(0.005, 0.025, 0.1, 0.5, 1, 2.5, 10, 30, 60, 300, 1800),
)


@contextmanager
def handling(kind: str, handler: str) -> Iterator[None]:
    """Count, time and trace one run of a handler. Both names become labels, so keep them few."""
    tracer = find_tracer()
    attributes = {"cairngraph.worker.kind": kind, "cairngraph.worker.handler": handler}
    span = handler_span(tracer, f"{kind} {handler}", attributes) if tracer else nullcontext()
    started, outcome = time.monotonic(), "raised"
    try:
        with span, _RUNNING.labels(kind, handler).track_inprogress():
            yield
        outcome = "returned"
    finally:
        _RUNS.labels(kind, handler, outcome).inc()
        _SECONDS.labels(kind, handler).observe(time.monotonic() - started)


class MetricsServer:
    """From `serve_metrics`. It serves until it is closed, or the program ends.

    Attributes:
        port: The port that it listens on.
    """

    def __init__(self, port: int, host: str) -> None:
        if not isinstance(port, int) or not 0 <= port < 2**16:
            raise InvalidArgument(f"port must be from 0 to 65535, not {port!r}", field="port")
        try:
            self._server, _ = prometheus.start_http_server(port, host)
        except OSError as error:
            raise FailedPrecondition(f"cannot listen on {host}:{port}: {error.strerror}") from None
        self.port: int = self._server.server_port

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def serve_metrics(port: int, host: str = "127.0.0.1") -> MetricsServer:
    """Serve this program's Prometheus metrics from a thread. Port 0 picks a free one."""
    return MetricsServer(port, host)
