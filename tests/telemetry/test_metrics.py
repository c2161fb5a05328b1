"""What /metrics says of calls, shards, streams and workers."""

import subprocess
import sys
import threading
import time
from contextlib import suppress

import pytest
from prometheus_client.parser import text_string_to_metric_families

from cairngraph import GraphEngine
from cairngraph.errors import AlreadyExists, FailedPrecondition
from cairngraph.telemetry import serve_metrics
from cairngraph.workers import work
from harness import eventually
from harness.commands import http_get


@pytest.fixture
def engine(server, tenant):
    with GraphEngine(server.target, tenant=tenant) as engine:
        yield engine


def samples(address, name, **labels):
    families = text_string_to_metric_families(http_get(address, "/metrics")[1])
    return [
        sample
        for family in families
        for sample in family.samples
        if sample.name == f"cairngraph_{name}" and labels.items() <= sample.labels.items()
    ]


def total(address, name, **labels):
    return sum(sample.value for sample in samples(address, name, **labels))


def test_calls_are_counted_and_timed_under_no_name_of_a_user(server, engine, tenant):
    at, edges = server.http_address, {"operation": "add_edge"}
    engine.add_node(node_type="PrivateLabel", node_id="private")
    for _ in range(3):
        with suppress(AlreadyExists):
            engine.add_edge("private", "private", "PRIVATE", edge_id="private")
    assert total(at, "calls_total", **edges) == 3
    assert total(at, "call_errors_total", **edges, error="AlreadyExists") == 2
    assert total(at, "call_seconds_bucket", **edges, le="+Inf") == 3
    assert total(at, "call_seconds_sum", **edges) > 0
    assert total(at, "node_calls_total", operation="commit") >= 3
    assert total(at, "node_calls_total", operation="insert") >= 1
    assert total(at, "log_sync_seconds_count") >= 2
    text = http_get(at, "/metrics")[1].lower()
    assert "private" not in text
    assert tenant not in text


def test_waiting_for_work_is_not_latency(server, engine):
    started = time.monotonic()
    assert engine.claim({"state": "new"}, wait_seconds=1) is None
    elapsed = time.monotonic() - started
    assert total(server.http_address, "call_seconds_sum", operation="claim_node") < elapsed - 0.1


def test_each_shard_reports_its_leader_and_term(server):
    for name in ("shard_is_leader", "shard_leader_id", "shard_term", "cluster_shard_has_leader"):
        found = {each.labels["shard"]: each.value for each in samples(server.http_address, name)}
        assert found.keys() == {"meta", "1", "2", "3", "4"}
        assert min(found.values()) >= 1


def test_a_reader_that_stops_shows_as_lag(server, engine):
    def lag():
        return total(server.http_address, "change_stream_lag_seconds")

    for _ in range(12):
        engine.add_node(node_type="Note", properties={"text": "x" * 500_000})
    written = time.monotonic()
    with engine.changes(from_start=True) as stream:
        next(stream)
        waited = time.monotonic() - written
        assert lag() >= waited
        assert total(server.http_address, "change_delay_seconds_count") >= 1
    eventually(lambda: lag() == 0)


def test_a_worker_serves_the_metrics_of_its_handler(engine):
    stop = threading.Event()

    def second_time_lucky(claim):
        if claim.attempt == 1:
            raise RuntimeError("not yet")
        stop.set()
        claim.complete(properties={"state": "done"}).commit()

    engine.add_node(node_type="Job", properties={"state": "new"})
    work(engine, {"state": "new"}, second_time_lucky, retry_delay_seconds=0, stop=stop)
    with serve_metrics(0) as metrics:
        runs = samples(
            f"127.0.0.1:{metrics.port}", "worker_runs_total", handler="second_time_lucky"
        )
        assert {run.labels["outcome"]: run.value for run in runs} == {"raised": 1, "returned": 1}
        with pytest.raises(FailedPrecondition, match="cannot listen"):
            serve_metrics(metrics.port)


def test_with_tracing_off_nothing_imports_opentelemetry(server):
    program = (
        "import sys, cairngraph, cairngraph.workers, cairngraph_ops.process.foreground as serving\n"
        f"with serving.export_traces('server'), cairngraph.GraphEngine({server.target!r}) as db:\n"
        "    db.get_node('a')\n"
        "assert 'opentelemetry' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
