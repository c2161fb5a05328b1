"""Exports spans through the OpenTelemetry SDK, which reads the OTEL_* variables for itself.

The provider is not made global, so no library in the process adds spans, with prompts or
statements in them, to ours.
"""

import os
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Final

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from cairngraph.errors import InvalidArgument
from cairngraph_core.telemetry import tracing

_FLUSH_SECONDS: Final = 2
_W3C: Final = TraceContextTextMapPropagator()


class _Record:
    def __init__(self, span: trace.Span) -> None:
        self._span = span
        ids = span.get_span_context()
        self.traceparent = f"00-{ids.trace_id:032x}-{ids.span_id:016x}-{ids.trace_flags:02x}"

    def note(self, event: str) -> None:
        self._span.add_event(event)

    def end(self, error: str | None) -> None:
        if error:
            self._span.set_attribute("error.type", error)
            self._span.set_status(trace.StatusCode.ERROR)
        self._span.end()


class _OnlyOurs(trace.TracerProvider):
    """A global provider, where the SDK looks for one, that records nothing for other libraries."""

    def __init__(self, tracer: trace.Tracer) -> None:
        self._tracer = tracer

    def get_tracer(
        self, instrumenting_module_name: str, *details: object, **more: object
    ) -> trace.Tracer:
        return self._tracer if instrumenting_module_name == "cairngraph" else trace.NoOpTracer()


@contextmanager
def exporting(protocol: str, service: str, version: str, *, of_sdk: bool = False) -> Iterator[None]:
    """Record spans for the length of a `with` block, and send the last of them as it ends.

    With `of_sdk`, the SDK's spans are among them. A process can ask for that only once.
    """
    defaults = {
        "service.name": service,
        "service.version": version,
        "service.instance.id": f"{socket.gethostname()}:{os.getpid()}",
    }
    resource = Resource.create(defaults).merge(OTELResourceDetector().detect())
    try:
        provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        provider.add_span_processor(BatchSpanProcessor(_exporter(protocol)))
    except (ValueError, OSError) as error:
        raise InvalidArgument(f"An OTEL_* variable cannot be used: {error}") from None
    tracer = provider.get_tracer("cairngraph", version)
    if of_sdk:
        trace.set_tracer_provider(_OnlyOurs(tracer))

    def record(
        name: str, kind: tracing.Kind, parent: str, attributes: tracing.Attributes
    ) -> _Record:
        context = _W3C.extract({"traceparent": parent}) if parent else Context()
        span_kind = trace.SpanKind.INTERNAL if kind is tracing.Kind.STEP else trace.SpanKind.SERVER
        return _Record(tracer.start_span(name, context, span_kind, attributes))

    tracing.recorder = record
    try:
        yield
    finally:
        tracing.recorder = None
        # A collector that is down is tried again and again, which must not hold up a restart.
        flush = threading.Thread(target=provider.shutdown, name="last spans", daemon=True)
        flush.start()
        flush.join(_FLUSH_SECONDS)


def _exporter(protocol: str) -> SpanExporter:
    if protocol == "grpc":
        from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as over_grpc

        return over_grpc.OTLPSpanExporter()
    from opentelemetry.exporter.otlp.proto.http import trace_exporter as over_http

    return over_http.OTLPSpanExporter()
