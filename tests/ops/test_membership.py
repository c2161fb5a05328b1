"""Nodes come, go, lose their disks and are told to stop, while clients notice nothing."""

import json
import shutil
from collections import Counter

import pytest
import rocksdict

from cairngraph import GraphEngine, errors
from harness import bank, cairngraph, eventually, require_raft
from harness.fleet import Fleet

pytestmark = pytest.mark.long


@pytest.fixture
def fleet(tmp_path):
    require_raft()
    with Fleet(tmp_path) as fleet:
        yield fleet


def manage(fleet, command, *flags, status=0):
    return cairngraph("cluster", command, "--at", fleet.target, *flags, status=status)


def spread(fleet):
    """Return how many groups each node holds, and how many it leads."""
    status = fleet.engine.cluster_status()
    groups = [status.meta, *status.shards]
    held = Counter(server for group in groups for server in group.replicas)
    return held, Counter(group.leader for group in groups)


def test_growing_to_four_nodes_and_draining_one_fails_no_call(fleet):
    engine = fleet.engine
    with bank.transfers(engine):
        with pytest.raises(errors.FailedPrecondition, match="add a server first"):
            engine.drain_server(1)
        fleet.wait_until_ready(fleet.start_node(4))
        manage(fleet, "add-node", "--id", 4, "--address", fleet.addresses[4])
        assert sorted(spread(fleet)[0].values()) == [3, 4, 4, 4]
        eventually(lambda: sorted(spread(fleet)[1][node] for node in (1, 2, 3, 4)) == [1, 1, 1, 2])
        assert engine.verify_cluster().consistent

        assert "drain it" in manage(fleet, "remove-node", "--id", 1, status=1).stderr
        manage(fleet, "drain", "--id", 1)
        assert spread(fleet)[0] == {2: 5, 3: 5, 4: 5}
        eventually(lambda: not list((fleet.data(1) / "groups").iterdir()))
        manage(fleet, "remove-node", "--id", 1)
        fleet.kill(1)
        assert [server.id for server in fleet.settle().servers] == [2, 3, 4]
        fleet.kill(2)  # so that the new node must vote
    fleet.kill(4)
    fleet.start_node(4)
    assert sum(bank.balances(engine).values()) == bank.TOTAL


def test_a_dead_node_is_replaced(fleet):
    engine = fleet.engine
    engine.add_nodes([f"n{number}" for number in range(200)])
    for server_id, address, error, reason in [
        (4, "nonsense", errors.InvalidArgument, "host:port"),
        (70_000, fleet.addresses[1], errors.InvalidArgument, "id is from 1"),
        (4, fleet.addresses[1], errors.FailedPrecondition, "has id 1"),
        (4, fleet.target.removeprefix("grpc://"), errors.FailedPrecondition, "no server of this"),
    ]:
        with pytest.raises(error, match=reason):
            engine.add_server(server_id, address)
    with pytest.raises(errors.NotFound):
        engine.drain_server(9)

    fleet.kill(2)
    fleet.wait_until_ready(fleet.start_node(4))
    engine.add_server(4, fleet.addresses[4])
    engine.drain_server(2)
    fleet.settle()
    engine.remove_server(2)
    fleet.kill(1)
    assert engine.count_nodes() == 200


def test_wiped_and_damaged_nodes_are_rebuilt(fleet):
    with bank.transfers(fleet.engine, workers=1):
        fleet.kill(1)  # the one that founds clusters
        shutil.rmtree(fleet.data(1))
        fleet.wait_until_ready(fleet.start_node(1))
        fleet.settle()

        fleet.kill(2)
        segment = min((fleet.data(2) / "log").glob("*.segment"))
        content = bytearray(segment.read_bytes())
        content[40] ^= 1
        segment.write_bytes(content)
        assert fleet.start_node(2).wait(60) == 1
        assert f"{segment} is damaged" in fleet.log(2)
        fleet.wait_until_ready(fleet.start_node(2))
        assert (fleet.data(2) / "set-aside/log" / segment.name).read_bytes() == content
        fleet.settle()
        assert fleet.engine.verify_cluster().consistent
        fleet.kill(3)  # all that is left has been rebuilt


def test_sigterm_hands_over_and_verify_finds_a_replica_that_differs(fleet):
    engine = fleet.engine
    engine.add_nodes([f"n{number}" for number in range(100)])
    assert "All replicas agree" in manage(fleet, "verify").stdout
    eventually(lambda: spread(fleet)[1][2])
    fleet.nodes[2].terminate()
    assert fleet.nodes[2].wait(60) == 0
    assert "is handed to server" in fleet.log(2)
    assert {r.server_id for r in engine.verify_cluster().replicas if r.error} == {2}

    (path,) = (fleet.data(2) / "groups").glob("3.*")
    store = rocksdict.Rdict(str(path), rocksdict.Options(raw_mode=True))
    store.delete(next(key for key in store.keys() if key[2:3] == b"n"))  # noqa: SIM118
    store.close()
    fleet.wait_until_ready(fleet.start_node(2))
    report = json.loads(manage(fleet, "verify", "--json", status=1).stdout)
    counts = Counter(replica["checksum"] for replica in report["replicas"])
    odd = [(r["shard"], r["server_id"]) for r in report["replicas"] if counts[r["checksum"]] == 1]
    assert odd == [(3, 2)]


def test_a_router_told_to_stop_lets_an_open_transaction_finish(fleet):
    other, other_target = fleet.start_router()
    fleet.wait_until_ready(other)
    with GraphEngine(f"{fleet.target},{other_target}") as engine:
        with engine.transaction() as tx:
            tx.add_node("inside")
            fleet.router.terminate()
            with pytest.raises(errors.Unavailable, match="stopping"):
                while True:
                    fleet.engine.get_node("any", timeout_seconds=0.5)
            tx.add_node("still inside")
        engine.add_node("elsewhere")
        assert fleet.router.wait(60) == 0
        assert engine.count_nodes() == 3
