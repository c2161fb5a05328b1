"""Lost replies, lost routers and restarts, against real servers."""

import os
import signal
import subprocess
import sys

import pytest

from cairngraph import GraphEngine, errors
from cairngraph_ops.local.launch import launch_server
from harness import eventually, is_running


@pytest.fixture
def proxy(deployment, make_proxy):
    return make_proxy(deployment.address)


@pytest.fixture
def client(proxy, deployment, tenant):
    """An engine that calls through `proxy`, and knows the direct way too."""
    with GraphEngine(f"{proxy.target},{deployment.address}", tenant=tenant) as client:
        client.count_nodes()
        yield client


def test_a_write_whose_reply_is_lost_is_applied_once(engine, client, proxy, background):
    proxy.lose_replies = True
    write = background(client.add_node, properties={"n": 1})
    eventually(engine.count_nodes)
    proxy.close()
    assert [write.result()] == engine.query().nodes


def test_a_write_that_is_lost_on_the_way_is_applied_once(engine, client, proxy):
    proxy.lose_requests = True
    with pytest.raises(errors.OutcomeUnknown) as raised:
        client.add_node(timeout_seconds=0.3)
    assert [client.add_node(request_id=raised.value.request_id)] == engine.query().nodes


def test_an_unknown_outcome_is_settled_by_its_request_id(engine, client, proxy):
    engine.add_node("a")
    proxy.lose_replies = True
    with pytest.raises(errors.OutcomeUnknown) as raised:
        client.update_node("a", {"n": 1}, expected_version=1, timeout_seconds=0.5)
    again = engine.update_node("a", {"n": 1}, 1, request_id=raised.value.request_id)
    assert again == engine.get_node("a")
    assert again.version == 2


def test_a_commit_whose_reply_is_lost_is_found_to_have_committed(engine, client, proxy, background):
    tx = client.transaction()
    tx.add_nodes(properties={"n": range(10)})
    proxy.lose_replies = True
    commit = background(tx.commit)
    eventually(engine.count_nodes)
    proxy.close()
    assert [node.timestamp for node in engine.query().nodes] == [commit.result()] * 10


def test_transact_starts_again_when_its_router_is_lost(engine, client, proxy):
    runs = []

    def add_two(tx):
        runs.append(tx.add_node())
        proxy.close()
        tx.add_node()

    client.transact(add_two)
    assert len(runs) == engine.count_nodes() == 2


def test_the_http_port_is_not_mistaken_for_a_router(server):
    with GraphEngine(f"grpc://{server.http_address}") as engine, pytest.raises(errors.Unavailable):
        engine.add_node(timeout_seconds=0.3)


def test_an_engine_and_its_commits_survive_a_killed_server(tmp_path, make_proxy, background):
    with launch_server(tmp_path) as first:
        proxy = make_proxy(first.address)
        engine, proxied = GraphEngine(first.target), GraphEngine(proxy.target)
        open_one, committed, unheard = engine.transaction(), *(proxied.transaction() for _ in "12")
        for tx, node_id in [(open_one, "open"), (committed, "committed"), (unheard, "unheard")]:
            tx.add_node(node_id)
        proxy.lose_replies = True
        commits = [background(committed.commit)]
        eventually(lambda: engine.get_node("committed"))
        proxy.lose_requests = True
        commits.append(background(unheard.commit))
        first.kill()

    write = background(engine.add_node, "during")
    with launch_server(tmp_path, listen=first.address), engine, proxied:
        proxy.cut()
        assert commits[0].result() == engine.get_node("committed").timestamp
        assert isinstance(commits[1].exception(), errors.Conflict)
        with pytest.raises(errors.Conflict):
            open_one.commit()
        write.result()
        assert [node.node_id for node in engine.query().nodes] == ["committed", "during"]


def test_a_directory_is_shared_and_its_server_is_started_again(tmp_path, connect):
    def kill_server():
        (server,) = engine.cluster_status().servers
        os.kill(server.pid, signal.SIGKILL)
        eventually(lambda: not is_running(server.pid))

    engine = connect(tmp_path / "data")
    try:
        engine.add_node("mine")
        script = "import cairngraph; cairngraph.GraphEngine(data_dir='data').add_node('theirs')"
        subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, timeout=120)
        kill_server()
        assert [node.node_id for node in engine.query().nodes] == ["mine", "theirs"]
    finally:
        kill_server()


def test_a_file_is_not_a_data_directory(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(errors.FailedPrecondition, match="file"):
        GraphEngine(tmp_path / "file")
