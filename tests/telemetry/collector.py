"""An OTLP receiver on loopback, over HTTP and gRPC."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as pb
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc as stubs


@dataclass(frozen=True)
class Span:
    name: str
    trace_id: str
    span_id: str
    parent_id: str
    attributes: dict
    events: list
    resource: dict


def _plain(attributes):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in attributes}


class Collector(ExitStack):
    def __init__(self):
        super().__init__()
        self.spans = []
        self.received = b""
        self._lock = threading.Lock()
        export = self.Export

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                assert self.path == "/v1/traces"
                body = self.rfile.read(int(self.headers["Content-Length"]))
                export(pb.ExportTraceServiceRequest.FromString(body), None)
                self.send_response(200)
                self.send_header("Content-Length", "0")
                self.end_headers()

            def log_message(self, *_):
                pass

        http = self.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=http.serve_forever, daemon=True).start()
        self.callback(http.shutdown)
        self.http_endpoint = f"http://127.0.0.1:{http.server_port}"

        server = grpc.server(ThreadPoolExecutor(1))
        stubs.add_TraceServiceServicer_to_server(self, server)
        self.grpc_endpoint = f"http://127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
        server.start()
        self.callback(server.stop, None)

    def Export(self, request, _):
        with self._lock:
            self.received += request.SerializeToString()
            self.spans += [
                Span(
                    span.name,
                    span.trace_id.hex(),
                    span.span_id.hex(),
                    span.parent_span_id.hex(),
                    _plain(span.attributes),
                    [event.name for event in span.events],
                    _plain(process.resource.attributes),
                )
                for process in request.resource_spans
                for scope in process.scope_spans
                for span in scope.spans
            ]
        return pb.ExportTraceServiceResponse()

    def trace(self, trace_id):
        return [span for span in self.spans if span.trace_id == trace_id]

    def chain(self, trace_id, name):
        """Return the spans from the top of a trace down to the last one named, as far as known."""
        spans = self.trace(trace_id)
        by_id = {span.span_id: span for span in spans}
        chain = [span for span in spans if span.name == name][-1:]
        while chain and chain[0].parent_id in by_id:
            chain.insert(0, by_id[chain[0].parent_id])
        return chain

    def names(self, trace_id, name):
        return [span.name for span in self.chain(trace_id, name)]
