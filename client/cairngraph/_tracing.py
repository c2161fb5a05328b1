"""Spans through the program's own OpenTelemetry set-up. Without one, this imports nothing."""

import functools
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from opentelemetry.trace import Span, Tracer, TracerProvider


def find_tracer() -> "Tracer | None":
    if "opentelemetry.trace" not in sys.modules:
        return None
    import opentelemetry.trace

    return _tracer_of(opentelemetry.trace.get_tracer_provider())


@functools.lru_cache(maxsize=1)
def _tracer_of(provider: "TracerProvider") -> "Tracer | None":
    from opentelemetry import trace

    if isinstance(provider, trace.ProxyTracerProvider | trace.NoOpTracerProvider):
        return None
    return provider.get_tracer("cairngraph")


@contextmanager
def call_span(tracer: "Tracer", operation: str) -> Iterator[str]:
    """Yield the traceparent of a new span. It is not made current: a call may outlast its task."""
    from opentelemetry.trace import SpanKind

    attributes = {"db.system.name": "cairngraph", "db.operation.name": operation}
    with _ending(tracer.start_span(operation, kind=SpanKind.CLIENT, attributes=attributes)) as span:
        ids = span.get_span_context()
        yield f"00-{ids.trace_id:032x}-{ids.span_id:016x}-{ids.trace_flags:02x}"


@contextmanager
def handler_span(tracer: "Tracer", name: str, attributes: Mapping[str, str]) -> Iterator[None]:
    from opentelemetry.trace import SpanKind, use_span

    span = tracer.start_span(name, kind=SpanKind.CONSUMER, attributes=attributes)
    with _ending(span), use_span(span, record_exception=False, set_status_on_exception=False):
        yield


@contextmanager
def _ending(span: "Span") -> Iterator["Span"]:
    """An error's message may quote the graph, so only its class is recorded."""
    from opentelemetry.trace import StatusCode

    try:
        yield span
    except Exception as error:
        span.set_attribute("error.type", type(error).__name__)
        span.set_status(StatusCode.ERROR)
        raise
    finally:
        span.end()
