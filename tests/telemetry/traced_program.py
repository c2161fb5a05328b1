"""A user's program with OpenTelemetry set up. It prints the id of each of its traces, by name."""

import asyncio
import json
import sys
import threading
from contextlib import contextmanager, suppress

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from cairngraph import AsyncGraphEngine, GraphEngine
from cairngraph.errors import AlreadyExists
from cairngraph.workers import work

provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
trace.set_tracer_provider(provider)
target, traces, stop = sys.argv[1], {}, threading.Event()


@contextmanager
def story(name):
    with provider.get_tracer("program").start_as_current_span(name) as span:
        traces[name] = f"{span.get_span_context().trace_id:032x}"
        yield


def summarise(claim):
    stop.set()
    claim.complete(properties={"state": "private-done"}).commit()


async def at_once():
    async def write(number):
        with story(f"batched {number}"):
            await engine.add_node(node_type="Note", properties={"number": number})

    async with AsyncGraphEngine(target) as engine:
        await asyncio.gather(*map(write, range(8)))


with GraphEngine(target, tenant="private-tenant") as engine:
    with story("across shards"):
        engine.query(
            "UNWIND range(1, 20) AS n CREATE (:PrivateLabel {id: 'private-' + n, key: $value})",
            {"value": "private-value"},
        )
    engine.add_node(node_type="Job", properties={"state": "private-new"}, node_id="private-job")
    with story("refused"), suppress(AlreadyExists):
        engine.add_node(node_type="Job", node_id="private-job")
    with story("worker"):
        work(engine, {"state": "private-new"}, summarise, stop=stop)
asyncio.run(at_once())
print(json.dumps(traces))
