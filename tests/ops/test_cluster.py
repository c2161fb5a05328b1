"""`cluster up` and `cluster status`."""

import os
import signal
import subprocess

import pytest

from cairngraph import GraphEngine, errors
from cairngraph_ops.local.launch import launch_cluster, launch_server
from harness import cairngraph, cluster_status, eventually, is_running, require_raft

pytestmark = pytest.mark.long

FREE_PORTS = ["--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"]


@pytest.fixture(autouse=True)
def _raft():
    require_raft()


def children_of(pid):
    listing = subprocess.run(["ps", "-A", "-o", "pid=,ppid="], capture_output=True, text=True)
    pairs = [line.split() for line in listing.stdout.splitlines()]
    return {int(child) for child, parent in pairs if int(parent) == pid}


def test_status_as_json_and_as_tables(cluster):
    status = cluster_status(cluster.target)
    assert set(status) == {"nodes", "shards", "settled"}
    node_fields = {"id", "address", "pid", "up", "draining"}
    assert [set(node) for node in status["nodes"]] == [node_fields] * 3
    assert [set(shard) for shard in status["shards"]] == [{"id", "leader", "replicas"}] * 4
    assert all(sorted(shard["replicas"]) == [1, 2, 3] for shard in status["shards"])
    tables = cairngraph("cluster", "status", "--at", cluster.data).stdout
    assert all(node["address"] in tables for node in status["nodes"])


def test_a_killed_node_comes_back_at_its_address(cluster):
    before = cluster_status(cluster.target)["nodes"][0]
    os.kill(before["pid"], signal.SIGKILL)

    def restarted():
        node = cluster_status(cluster.target)["nodes"][0]
        return node["up"] and node["pid"] != before["pid"] and node

    assert eventually(restarted)["address"] == before["address"]


def test_a_killed_router_comes_back_at_its_address(cluster):
    with GraphEngine(cluster.target) as engine:
        engine.add_node("before")
        node_pids = {server.pid for server in engine.cluster_status().servers}
        (router_pid,) = children_of(cluster.pid) - node_pids
        os.kill(router_pid, signal.SIGKILL)
        assert engine.get_node("before") is not None


def test_children_die_with_it_and_the_data_comes_back(tmp_path):
    ids = [f"n{number}" for number in range(50)]
    with launch_cluster(tmp_path, shards=2) as cluster:
        with GraphEngine(cluster.target) as engine:
            engine.add_nodes(ids)
        children = children_of(cluster.pid)
        assert len(children) == 4
        cluster.kill()
        eventually(lambda: not any(map(is_running, children)))

    for flags in (["--nodes", 5], ["--shards", 4]):
        result = cairngraph("cluster", "up", "--data", tmp_path, *flags, *FREE_PORTS, status=1)
        assert "--nodes 3 --shards 2" in result.stderr
    assert "cluster up" in cairngraph("serve", "--data", tmp_path, *FREE_PORTS, status=1).stderr
    with pytest.raises(errors.FailedPrecondition, match="holds a cluster"):
        GraphEngine(tmp_path)

    with launch_cluster(tmp_path, shards=2) as cluster:
        with GraphEngine(cluster.target) as engine:
            assert {node.node_id for node in engine.query(filters={}).nodes} == set(ids)
        children = children_of(cluster.pid)
        assert cluster.stop() == 0
        assert not any(map(is_running, children))


def test_it_rebuilds_one_damaged_node_but_gives_up_with_two(tmp_path):
    with launch_cluster(tmp_path, shards=1):
        pass
    (tmp_path / "node-1/identity").write_text("damaged")
    with launch_cluster(tmp_path, shards=1) as cluster, GraphEngine(cluster.target) as engine:
        engine.add_node("a")
        eventually(lambda: engine.cluster_status().settled)
    for node in ("node-1", "node-2"):
        (tmp_path / node / "identity").write_text("damaged")
    stderr = cairngraph("cluster", "up", "--data", tmp_path, *FREE_PORTS, status=1).stderr
    assert "node-2/identity" in stderr
    assert "The cluster cannot start" in stderr


def test_a_single_servers_directory_is_refused(tmp_path):
    with launch_server(tmp_path):
        pass
    result = cairngraph("cluster", "up", "--data", tmp_path, *FREE_PORTS, status=1)
    assert "cairngraph serve" in result.stderr
