"""The front on a cluster, from the first request to the router's end."""

import signal
import subprocess
import sys

import pytest
from websockets.exceptions import ConnectionClosed

from cairngraph import GraphEngine
from cairngraph.errors import InvalidArgument
from cairngraph_ops.process.addresses import parse_origins
from harness import cairngraph, eventually, http_get
from harness.web import client, events_in, message, socket


def test_a_cluster_serves_and_a_router_that_stops_sends_its_clients_elsewhere(cluster, tenant):
    with (
        client(cluster, tenant) as web,
        GraphEngine(cluster.target, tenant=tenant) as graph,
        socket(cluster, f"tenant_id={tenant}") as changes,
        web.stream("GET", "/changes") as events,
    ):
        assert len(web.get("/cluster/status").json()["nodes"]) == 3
        created = web.post("/query", json={"query": "CREATE (n:Stone) RETURN elementId(n) AS id"})
        assert [{"id": message(changes)["entity_id"]}] == created.json()["rows"]

        with graph.transaction():  # which keeps the router draining
            cluster.process.send_signal(signal.SIGTERM)
            eventually(lambda: http_get(cluster.http_address, "/readyz")[0] == 503)
            refusal = web.post("/query", json={"query": "CREATE (:Stone)"})
        assert (refusal.status_code, refusal.headers["connection"]) == (503, "close")
        assert refusal.headers["retry-after"] == "1"
        with pytest.raises(ConnectionClosed, match="1012"):
            message(changes)
        *_, last = events_in(events)
        assert (last.name, last.data["error"]["type"]) == ("stream_error", "Unavailable")
    assert cluster.process.wait(60) == 0
    assert "Traceback" not in cluster.output()


def test_the_port_is_not_opened_to_others_without_keys(tmp_path):
    (tmp_path / "file").touch()  # even without the guard, nothing could listen
    flags = [f"--data={tmp_path / 'file' / 'data'}", "--http=0.0.0.0:0"]
    refusal = cairngraph("serve", *flags, status=1).stderr
    assert "Anyone who can reach 0.0.0.0:0" in refusal


def test_origins_are_read_as_browsers_write_them():
    given = "HTTPS://App.example:443/, http://localhost:5173"
    assert parse_origins(given) == {"https://app.example", "http://localhost:5173"}
    for wrong in ("*", "null", "app.example", "https://app.example/page"):
        with pytest.raises(InvalidArgument, match="not an origin"):
            parse_origins(wrong)


def test_a_server_starts_without_importing_the_routes():
    program = "import sys, cairngraph_ops.process.foreground; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"cairngraph_router.http_front.routes", "websockets"} & set(imported)
