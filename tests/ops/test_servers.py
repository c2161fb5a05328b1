"""`serve`, `node` and `router`, run as a user runs them."""

import os
import re
import signal
import socket
import subprocess
from contextlib import ExitStack, contextmanager

import pytest

from cairngraph import GraphEngine
from cairngraph_ops.local.launch import launch_server
from cairngraph_ops.process import addresses
from harness import cairngraph, cluster_status, eventually, http_get, require_raft
from harness.commands import COMMAND

pytestmark = pytest.mark.long

FREE_PORTS = ["--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"]


@contextmanager
def running(*arguments, env=None):
    with subprocess.Popen(
        [*COMMAND, *map(str, arguments)],
        stdout=subprocess.PIPE,
        text=True,
        env={**os.environ, **(env or {})},
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def announced(process):
    """Return the gRPC and HTTP addresses that a process prints once it is ready."""
    return re.search(r"ready on (\S+) and http://(\S+)", process.stdout.readline()).groups()


def refusal(*arguments, env=None):
    """Run a command that must fail, and return its one line."""
    stderr = cairngraph(*arguments, env=env, status=1).stderr
    assert "Traceback" not in stderr
    assert stderr.splitlines()[-1].startswith("error: ")
    return stderr.splitlines()[-1]


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_serve_takes_its_flags_from_the_environment_and_stops_on_a_signal(tmp_path, stop):
    env = {
        "CAIRNGRAPH_DATA": str(tmp_path),
        "CAIRNGRAPH_LISTEN": "127.0.0.1:0",
        "CAIRNGRAPH_HTTP": "127.0.0.1:0",
        "CAIRNGRAPH_SHARDS": "2",
    }
    with running("serve", env=env) as process:
        target, _ = announced(process)
        with GraphEngine(target) as engine:
            assert len(engine.cluster_status().shards) == 2
            engine.add_node("a")
            process.send_signal(stop)  # with a session open
            assert process.wait(60) == 0


def test_serve_keeps_its_data_and_its_shard_count(tmp_path):
    with launch_server(tmp_path, shards=2) as server, GraphEngine(server.target) as engine:
        engine.add_node("kept")
        server.kill()
    assert "shard" in refusal("serve", "--data", tmp_path, "--shards", 3, *FREE_PORTS)
    with running("serve", "--data", tmp_path, *FREE_PORTS) as process:
        with GraphEngine(announced(process)[0]) as engine:
            assert engine.get_node("kept") is not None
        assert len(cluster_status(tmp_path)["shards"]) == 2


def test_probes_and_metrics(deployment):
    assert http_get(deployment.http_address, "/livez")[0] == 200
    assert http_get(deployment.http_address, "/readyz")[0] == 200
    status, text = http_get(deployment.http_address, "/metrics")
    samples = [line for line in text.splitlines() if not line.startswith("#")]
    assert status == 200
    assert samples
    assert [sample for sample in samples if not sample.startswith("cairngraph_")] == []


def test_a_directory_in_use_is_refused(server):
    message = refusal("serve", "--data", server.data, *FREE_PORTS)
    assert f"in use by process {server.pid}" in message


@pytest.mark.parametrize("flag", ["--listen", "--http"])
def test_a_port_in_use_is_refused(tmp_path, flag):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        assert address in refusal("serve", "--data", tmp_path, *FREE_PORTS, flag, address)


def test_bad_flags_are_named(tmp_path):
    (tmp_path / "file").touch()
    node = ["node", "--data", tmp_path, "--id", 2, *FREE_PORTS, "--peers"]
    assert "HOST:PORT" in refusal("serve", "--data", tmp_path, *FREE_PORTS, "--listen", "7800")
    assert "data directory" in refusal("serve", "--data", tmp_path / "file", *FREE_PORTS)
    assert "ID=HOST:PORT" in refusal(*node, "127.0.0.1:1")
    assert "this node too" in refusal(*node, "1=127.0.0.1:1")
    assert "cannot dial" in refusal(*node, "1=127.0.0.1:1", "--join-as", "0.0.0.0:2")
    assert "has 1=127.0.0.1:1" in refusal(*node, "1=127.0.0.1:1", "--join-as", "127.0.0.1:1")
    assert "not a CairnGraph data directory" in refusal("cluster", "status", "--at", tmp_path / "x")
    assert not (tmp_path / "x").exists()


def test_nodes_and_a_router_started_by_hand(tmp_path):
    require_raft()
    with ExitStack() as stack:
        reserved = [addresses.bind("127.0.0.1:0") for _ in range(7)]
        for placeholder, _ in reserved:
            placeholder.close()
        *node_addresses, router_http = [address for _, address in reserved]
        listens, https = node_addresses[:3], node_addresses[3:]
        peers = ",".join(f"{index + 1}={address}" for index, address in enumerate(listens))

        def start_node(index):
            flags = ["--id", index + 1, "--listen", listens[index], "--http", https[index]]
            data = ["--data", tmp_path / str(index), "--shards", 2]
            return stack.enter_context(running("node", "--peers", peers, *flags, *data))

        flags = ["--nodes", ",".join(listens), "--listen", "127.0.0.1:0", "--http", router_http]
        router = stack.enter_context(running("router", *flags))
        nodes = [start_node(0)]
        for http in (router_http, https[0]):
            eventually(lambda http=http: http_get(http, "/livez")[0] == 200, ignoring=[OSError])
            assert http_get(http, "/readyz")[0] == 503  # one node of three is no quorum

        nodes += [start_node(1), start_node(2)]
        with GraphEngine(announced(router)[0]) as engine:
            engine.add_node("a")
            assert engine.count_nodes() == 1
        for node, listen, http in zip(nodes, listens, https, strict=True):
            assert announced(node) == (listen, http)
            assert 'role="node"' in http_get(http, "/metrics")[1]
        for process in (router, *nodes):
            process.terminate()
            assert process.wait(60) == 0
