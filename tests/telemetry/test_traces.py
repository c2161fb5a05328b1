"""Traces, as an OTLP receiver gets them from real processes."""

import json
import os
import subprocess
import sys
import uuid
from pathlib import Path

import grpc
import pytest

from cairngraph import GraphEngine
from cairngraph.v1 import change_service_pb2, change_service_pb2_grpc, graph_service_pb2_grpc
from cairngraph.v1.graph_service_pb2 import AddNodeRequest
from cairngraph_ops.local.launch import launch_cluster, launch_server
from harness import cairngraph, eventually, require_raft
from harness.web import client
from telemetry.collector import Collector

PARENT = "00f067aa0ba902b7"
TO_THE_COMMIT = ["router add_node", "node commit", "raft commit"]


@pytest.fixture(scope="module")
def collector():
    with Collector() as collector:
        yield collector


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, collector):
    require_raft()
    env = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": collector.http_endpoint,
        "OTEL_BSP_SCHEDULE_DELAY": "100",
        "OTEL_RESOURCE_ATTRIBUTES": "deployment.environment.name=test",
        "CAIRNGRAPH_LOG_FORMAT": "json",
        "CAIRNGRAPH_LOG_LEVEL": "debug",
    }
    with launch_cluster(tmp_path_factory.mktemp("cluster"), env=env) as cluster:
        with GraphEngine(cluster.target) as engine:
            eventually(lambda: len({s.leader for s in engine.cluster_status().shards}) == 3)
        yield cluster
        print(cluster.output())


@pytest.fixture(scope="module")
def traces(cluster, collector):
    program = subprocess.run(
        [sys.executable, "-P", Path(__file__).with_name("traced_program.py"), cluster.target],
        env={**os.environ, "OTEL_EXPORTER_OTLP_ENDPOINT": collector.http_endpoint},
        stdout=subprocess.PIPE,
        check=True,
    )
    return json.loads(program.stdout)


def add_node(deployment, traceparent):
    with grpc.insecure_channel(deployment.address) as channel:
        stub = graph_service_pb2_grpc.GraphServiceStub(channel)
        stub.AddNode(AddNodeRequest(), metadata=[("traceparent", traceparent)])


def test_an_http_request_joins_its_callers_trace(cluster, collector):
    trace_id = uuid.uuid4().hex
    with client(cluster) as web:
        web.post("/nodes", headers={"traceparent": f"00-{trace_id}-{PARENT}-01"})
    eventually(
        lambda: collector.names(trace_id, "raft commit") == ["http add_node", *TO_THE_COMMIT]
    )


def test_one_trace_runs_from_the_caller_through_a_cluster_to_the_commit(collector, traces):
    trace_id = traces["across shards"]
    to_node = ["across shards", "query", "router query", "node commit"]
    eventually(lambda: collector.names(trace_id, "raft commit") == [*to_node, "raft commit"])
    for step in ("node prepare", "node resolve"):
        eventually(lambda step=step: collector.names(trace_id, step) == [*to_node, step])

    _, caller, router, node, commit = collector.chain(trace_id, "raft commit")
    assert caller.attributes["db.system.name"] == "cairngraph"
    assert router.resource["service.name"] == "cairngraph-router"
    assert node.resource["service.name"] == "cairngraph-node"
    assert node.resource["deployment.environment.name"] == "test"
    assert commit.events == ["proposed"]
    assert commit.attributes["cairngraph.shard"] == node.attributes["cairngraph.shard"]

    def processes():
        return {span.resource["service.instance.id"] for span in collector.trace(trace_id)}

    eventually(lambda: len(processes()) >= 4)  # the caller, the router, and two nodes or three


def test_calls_that_share_a_batch_keep_their_own_traces(collector, traces):
    for name in [f"batched {number}" for number in range(8)]:
        wanted = [name, "add_node", *TO_THE_COMMIT]
        eventually(lambda w=wanted: collector.names(traces[w[0]], "raft commit") == w)
        assert [span.name for span in collector.trace(traces[name])].count("add_node") == 1


def test_what_a_handler_calls_is_inside_its_span(collector, traces):
    wanted = ["worker", "claim summarise", "complete_claim", "router complete_claim"]
    eventually(lambda: collector.names(traces["worker"], wanted[-1]) == wanted)


def test_spans_and_logs_name_errors_and_hold_no_data(cluster, collector, traces):
    _, caller, router = eventually(
        lambda: len(chain := collector.chain(traces["refused"], "router add_node")) == 3 and chain
    )
    assert caller.attributes["error.type"] == router.attributes["error.type"] == "AlreadyExists"
    assert b"private" not in collector.received.lower()
    lines = [json.loads(line) for line in cluster.output().splitlines()]
    assert {"cluster", "node 1"} <= {line["process"] for line in lines}
    assert not [line for line in lines if "private" in line["message"].lower()]


def test_any_grpc_client_joins_by_metadata_and_decides_what_is_kept(cluster, collector):
    dropped, garbled, kept = (uuid.uuid4().hex for _ in range(3))
    add_node(cluster, f"00-{dropped}-{PARENT}-00")
    for text in (f"00-{garbled}-{PARENT}-01-more", f"00-{garbled}-{'0' * 16}-01", "x" * 999):
        add_node(cluster, text)
    add_node(cluster, f"00-{kept}-{PARENT}-01")
    eventually(lambda: collector.names(kept, "raft commit") == TO_THE_COMMIT)
    assert collector.chain(kept, "raft commit")[0].parent_id == PARENT
    assert collector.trace(dropped) == collector.trace(garbled) == []


def test_the_span_of_a_stream_ends_once_it_is_open(cluster, collector):
    trace_id = uuid.uuid4().hex
    with grpc.insecure_channel(cluster.address) as channel, GraphEngine(cluster.target) as engine:
        stream = change_service_pb2_grpc.ChangeServiceStub(channel).StreamChanges(
            change_service_pb2.StreamChangesRequest(),
            metadata=[("traceparent", f"00-{trace_id}-{PARENT}-01")],
        )
        next(stream)
        engine.add_node(node_type="Note")
        next(response for response in stream if response.events)
        eventually(lambda: collector.chain(trace_id, "router stream_changes"))
    assert "node wait_for_commit" not in {span.name for span in collector.spans}


def test_one_server_exports_over_grpc_and_sends_its_last_spans_as_it_stops(tmp_path, collector):
    env = {
        "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": collector.grpc_endpoint,
        "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc",
        "OTEL_BSP_SCHEDULE_DELAY": "600000",
        "OTEL_SERVICE_NAME": "memory",
    }
    trace_id = uuid.uuid4().hex
    with launch_server(tmp_path, env=env) as server:
        add_node(server, f"00-{trace_id}-{PARENT}-01")
        assert server.stop() == 0
    eventually(lambda: collector.names(trace_id, "raft commit") == TO_THE_COMMIT)
    assert {span.resource["service.name"] for span in collector.trace(trace_id)} == {"memory"}


def test_an_exporter_that_we_lack_is_refused(tmp_path):
    env = {"OTEL_TRACES_EXPORTER": "zipkin"}
    refused = cairngraph("serve", "--data", tmp_path, env=env, status=1)
    assert "OTEL_TRACES_EXPORTER must be otlp or none" in refused.stderr
