"""Whatever stops, and however, every acknowledged write is there afterwards, exactly once."""

import pytest

from cairngraph.errors import Unavailable
from cairngraph_ops.chaos.cluster.orders import Disk
from cairngraph_ops.chaos.cluster.rig import id_on_shard

pytestmark = pytest.mark.long


def test_kill_a_leader_and_then_every_process(rig, load, anomalies):
    rig.nodes[rig.leader_of(0)].kill()
    load.wait_for_progress(operations=5)  # on the two that are left

    for process in rig.processes:
        process.kill()

    assert anomalies() == []


@pytest.mark.parametrize("tear_seed", [None, 1], ids=["whole", "torn"])
def test_every_node_loses_what_it_has_not_synced(rig, load, anomalies, tear_seed):
    while not rig.cut_power(tear_seed):  # by chance, nothing was in flight
        rig.heal()
        load.wait_for_progress()

    assert anomalies() == []


@pytest.mark.parametrize(
    ("disk", "reason"), [(Disk.FAILING, "cannot sync"), (Disk.FULL, "File too large")]
)
def test_a_leader_whose_disk_fails_stops_and_says_why(rig, load, anomalies, disk, reason):
    leader = rig.leader_of(1)
    node = rig.nodes[leader]

    node.impose(disk=disk)

    node.may_stop = True
    assert node.wait_for_exit(60)
    last_words = node.output().splitlines()[-1]
    assert node.exit_status == 1
    assert reason in last_words and str(rig.data(leader)) in last_words
    load.wait_for_progress()
    assert anomalies() == []


def test_nodes_restart_in_reverse_order_at_new_addresses(rig, graph):
    ids = graph.add_nodes([f"n{number}" for number in range(100)], "Note")
    old_addresses = {node.address for node in rig.nodes.values()}
    for process in rig.processes:
        process.terminate()
    for process in rig.processes:
        assert process.wait_for_exit(60) and process.exit_status == 0

    for node in rig.nodes.values():
        node.move()
    for node in reversed(rig.nodes.values()):
        node.start()
        assert node.status() is not None
    rig.heal()

    addresses = {server.address for server in graph.cluster_status().servers}
    assert addresses == {node.address for node in rig.nodes.values()}
    assert not addresses & old_addresses
    assert {node.node_id for node in graph.query(filters={"node_type": "Note"}).nodes} == set(ids)
    graph.add_edges(ids[:-1], ids[1:], "NEXT")
    assert graph.count_edges() == 99


def test_one_client_outlives_a_restart_of_everything(rig, graph):
    before = graph.add_node(id_on_shard(1, "before"))
    for process in rig.processes:
        process.kill()
    with pytest.raises(Unavailable):
        graph.get_node(before.node_id, timeout_seconds=1)

    rig.heal()

    # Were it to sit out a growing backoff, or cling to the dead connection, this would time out.
    assert graph.get_node(before.node_id, timeout_seconds=5) == before
    assert graph.add_node(id_on_shard(2, "after")).timestamp > before.timestamp


def test_the_past_is_the_same_after_a_restart(rig, graph):
    source, target = graph.add_nodes([id_on_shard(1, "source"), id_on_shard(2, "target")])
    moments = []
    for life in range(2):
        moments.append(graph.add_edge(source, target, "TO", {"life": life}, "edge").timestamp)
        moments.append(graph.update_edge("edge", {"worn": True}).timestamp)
        graph.delete_edge("edge")
        moments.append(graph.update_node(source, {"large": bytes(1_500_000)}).timestamp)
    graph.add_edge(source, target, "TO", {}, "edge")

    def recall():
        return [graph.traverse(source, as_of=moment).edges for moment in (*moments, None)]

    before = recall()
    rig.wait_until_trimmed()  # so that it comes from the stores, and not from the logs
    for node in rig.nodes.values():
        node.kill()
    rig.heal()

    assert [len(edges) for edges in before] == [1, 1, 0, 1, 1, 0, 1]
    assert recall() == before
