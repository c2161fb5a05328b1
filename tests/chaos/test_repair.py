"""A replica that is damaged, wiped or left behind never misleads, and is rebuilt from its peers."""

import shutil
from random import Random

import pytest

from cairngraph.errors import Unavailable
from cairngraph_ops.chaos.cluster import damage
from cairngraph_ops.chaos.cluster.catch_up import catch_up
from cairngraph_ops.chaos.cluster.rig import SHARDS, id_on_shard
from harness import eventually

pytestmark = pytest.mark.long

# The first is the one that the meta group prefers as its leader.
WITNESS, LAGGARD, SUBJECT = 1, 2, 3


def write_without_the_laggard(rig, graph, name):
    """Stop the laggard, and return the ids of writes that put it behind in every group."""
    rig.nodes[LAGGARD].kill()
    ids = [id_on_shard(shard, name) for shard in range(1, SHARDS + 1)]
    first = graph.add_node().timestamp
    eventually(lambda: graph.add_node().timestamp > first + 10**9)  # past what was reserved
    return graph.add_nodes(ids, "Mark")


def make_the_subject_lead(rig, graph):
    """Leave a majority in which only the subject can win an election, in any group."""
    ids = write_without_the_laggard(rig, graph, "lead")
    rig.nodes[WITNESS].kill()
    rig.nodes[LAGGARD].start()
    assert all(map(graph.get_node, ids))
    assert rig.leader_of(0) == SUBJECT


@pytest.mark.parametrize(
    "harm",
    [damage.flip_bit, damage.truncate, None],
    ids=["bit flipped mid-log", "log truncated", "volume wiped"],
)
def test_a_node_that_lost_data_cannot_help_to_elect_a_leader_without_it(rig, graph, harm):
    subject, data = rig.nodes[SUBJECT], rig.data(SUBJECT)
    ids = write_without_the_laggard(rig, graph, "precious")
    rig.nodes[WITNESS].kill()  # now the only sound copy
    subject.kill()

    if harm:
        # In the last segment, where it could be taken for a torn write.
        path = max(each for each in damage.files_in_use(data) if each.suffix == ".segment")
        harm(path, Random(1))
        subject.start()
        assert subject.wait_for_exit(60) and subject.exit_status == 1
        assert f"{path} is damaged" in subject.output().splitlines()[-1]
    else:
        shutil.rmtree(data)
    for node in (subject, rig.nodes[LAGGARD]):
        node.start()
    assert subject.status() and rig.nodes[LAGGARD].status()

    with pytest.raises(Unavailable):
        graph.get_node(ids[0], timeout_seconds=2.5)
    rig.heal()
    assert rig.verify().consistent
    make_the_subject_lead(rig, graph)
    assert all(map(graph.get_node, ids))


def test_a_bit_flipped_in_a_store_is_found_and_the_replica_rebuilt(rig, graph):
    subject, data = rig.nodes[SUBJECT], rig.data(SUBJECT)
    content = Random(1).randbytes(100_000)
    node = graph.add_node(id_on_shard(2, "blob"), "Blob", {"content": content})
    rig.wait_until_trimmed()
    subject.kill()
    sample = content[50_000:50_064]
    paths = [path for path in data.glob("groups/2.*/*.sst") if sample in path.read_bytes()]
    for path in paths:  # two, if the kill interrupted a compaction
        path.write_bytes(path.read_bytes().replace(sample, bytes([sample[0] ^ 1]) + sample[1:]))
    logged = len(subject.output())

    subject.start()
    rig.damaged.add(subject)
    rig.heal()

    assert rig.verify().consistent
    assert any(path.name in subject.output()[logged:] for path in paths)
    assert graph.get_node(node.node_id) == node


def test_deletes_reach_a_follower_that_the_log_has_left_behind(rig, graph):
    subject = rig.nodes[SUBJECT]
    ids = [f"note-{number:03}" for number in range(110)]
    graph.add_nodes(ids, "Note", embeddings=[[1, number] for number in range(110)])
    graph.add_edges(ids[:-1], ids[1:], "NEXT")
    assert rig.verify().consistent  # so the follower has them
    subject.kill()
    deleted, kept = ids[:100], ids[100:]
    for node_id in deleted:
        graph.delete_node(node_id, detach=True)
    rig.wait_until_trimmed()
    logged = len(subject.output())

    rig.heal()

    assert rig.verify().consistent
    assert subject.output()[logged:].count("from a snapshot") >= SHARDS
    make_the_subject_lead(rig, graph)
    assert not any(map(graph.get_node, deleted))
    rig.sever(rig.routers, [rig.nodes[LAGGARD]])  # or it might be the one to answer
    assert [node.node_id for node in graph.query(filters={"node_type": "Note"}).nodes] == kept
    assert sorted(hit.node_id for hit in graph.vector_search([1, 0], k=50)) == kept
    assert graph.count_edges() == len(kept) - 1


def test_a_follower_is_sent_two_snapshots_at_once_under_writes(rig):
    caught_up = catch_up(rig, shard_bytes=8 * 2**20)

    assert caught_up.consistent
    assert caught_up.snapshots >= 2
