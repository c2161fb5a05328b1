"""Transactions stay strictly serializable across shards, routers, failovers and wrong clocks."""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from cairngraph import GraphEngine, errors
from cairngraph_ops.chaos.cluster.rig import SHARDS, id_on_shard
from cairngraph_ops.chaos.workloads.bank import Audit, Transfer
from harness import eventually

pytestmark = pytest.mark.long

HOUR_SECONDS = 3600
ON_EVERY_SHARD = [id_on_shard(shard, "n") for shard in range(1, SHARDS + 1)]


@pytest.fixture
def graphs(rig, tenant):
    """An engine for each router, which it does not leave."""
    first, second = (f"grpc://{router.address}" for router in rig.routers)
    with GraphEngine(first, tenant=tenant) as one, GraphEngine(second, tenant=tenant) as other:
        yield one, other


def at_once(*functions):
    """Return what each function returned, or the CairnGraphError that it raised."""
    barrier = Barrier(len(functions))

    def run(function):
        barrier.wait()
        try:
            return function()
        except errors.CairnGraphError as error:
            return error

    with ThreadPoolExecutor(len(functions)) as pool:
        return list(pool.map(run, functions))


@pytest.mark.parametrize("load", [["bank"]], indirect=True)
def test_transfers_between_shards_keep_the_total(load, anomalies):
    load.wait_for_progress(operations=200)

    assert anomalies() == []
    done = [each.action for each in load.workloads[0].history.operations if each.ok]
    audits = [action for action in done if isinstance(action, Audit)]
    assert any(isinstance(action, Transfer) for action in done)
    assert len({tuple(audit.balances.values()) for audit in audits}) > 10


@pytest.mark.parametrize("shards", [(1, 1), (1, 2), (3, 4)])
def test_write_skew(graphs, shards):
    def go_off_duty(graph, doctor, doctors):
        transaction = graph.transaction()
        assert all(transaction.get_node(each).properties["on_duty"] for each in doctors)
        transaction.update_node(doctor, {"on_duty": False})
        return transaction

    for round_number, race in enumerate([False, *[True] * 5]):
        doctors = [
            id_on_shard(s, f"{name}{round_number}") for name, s in zip("ab", shards, strict=True)
        ]
        graphs[0].add_nodes(doctors, "Doctor", {"on_duty": [True, True]})
        rivals = [go_off_duty(*pair, doctors) for pair in zip(graphs, doctors, strict=True)]

        winners = commit_both(rivals, race)

        on_duty = [graphs[0].get_node(each).properties["on_duty"] for each in doctors]
        assert on_duty == [not won for won in winners]


def test_phantoms(graphs):
    for round_number, race in enumerate([False, *[True] * 5]):
        label = f"Seat{round_number}"
        rivals = [graph.transaction() for graph in graphs]
        for transaction in rivals:
            assert transaction.count_nodes({"node_type": label}) == 0
            transaction.add_node(labels=[label])

        winners = commit_both(rivals, race)

        assert graphs[0].count_nodes({"node_type": label}) == sum(winners)


def commit_both(rivals, race):
    """Return which committed. In turn, the first does. In a race, each may stop the other."""
    commits = [transaction.commit for transaction in rivals]
    results = at_once(*commits) if race else [at_once(commit)[0] for commit in commits]
    assert all(isinstance(result, int | errors.Conflict) for result in results)
    winners = [isinstance(result, int) for result in results]
    assert sum(winners) <= 1 if race else winners == [True, False]
    return winners


@pytest.mark.parametrize("detach", [False, True])
def test_an_edge_is_added_while_its_target_is_deleted(graphs, detach):
    one, other = graphs
    source = one.add_node(id_on_shard(1, "source")).node_id
    for number in range(20):
        target = one.add_node(id_on_shard(1 + number % SHARDS, f"target{number}")).node_id

        edge, deletion = at_once(
            lambda target=target: one.add_edge(source, target, "TO"),
            lambda target=target: other.delete_node(target, detach),
        )

        if deletion is not None:
            assert not detach and isinstance(deletion, errors.FailedPrecondition)
            assert one.traverse(target, direction="inbound").edges == [edge]
            other.delete_node(target, detach=True)
        elif not detach:
            assert isinstance(edge, errors.NotFound)
        assert one.count_edges() == 0
        assert one.traverse(source).edges == []


@pytest.mark.parametrize("load", [["edges"]], indirect=True)
def test_edges_across_shards_while_leaders_change(rig, load, anomalies):
    for group in (1, 0):
        leader = rig.nodes[rig.leader_of(group)]
        leader.kill()
        load.wait_for_progress(operations=30)
        rig.heal()

    assert anomalies() == []


def test_a_paused_leader_serves_no_stale_read(rig, graphs):
    stale, fresh = graphs
    leader_id = rig.leader_of(0)
    leader = rig.nodes[leader_id]
    others = [node for node in rig.nodes.values() if node is not leader]
    stale.add_nodes(ON_EVERY_SHARD, "Note", {"value": [1] * SHARDS})
    assert all(map(stale.get_node, ON_EVERY_SHARD))

    # The first router keeps to the old leader, which wakes to no news of its successor.
    rig.sever(rig.routers[:1], others)
    rig.sever([leader], others)
    leader.pause()
    for node_id in ON_EVERY_SHARD:
        assert fresh.get_node(node_id).properties == {"value": 1}  # from a leader just elected
        fresh.update_node(node_id, {"value": 2})
    leader.resume()

    def read_one(node_id):
        return lambda: stale.get_node(node_id, timeout_seconds=1)

    def scan():
        return stale.query(filters={"node_type": "Note"}, timeout_seconds=1)

    answers = at_once(scan, *map(read_one, ON_EVERY_SHARD))
    assert all(isinstance(answer, errors.Unavailable) for answer in answers), answers
    rig.heal()
    assert [stale.get_node(each).properties["value"] for each in ON_EVERY_SHARD] == [2] * SHARDS


def test_a_write_whose_reply_is_lost_is_applied_once(rig, graph, graphs):
    _, witness = graphs
    source, target = graph.add_nodes(ON_EVERY_SHARD[:2])
    first = graph.add_edge(source, target, "FIRST", request_id="request")
    leader = rig.nodes[rig.leader_of(1)]

    # With generated ids and no read first, a repeat can be told from a new write only by its id.
    rig.routers[0].impose(cannot_hear=frozenset(node.address for node in rig.nodes.values()))
    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(graph.add_nodes, None, "Note", {"number": list(range(20))})
        written = eventually(lambda: witness.query(filters={"node_type": "Note"}).nodes)
        assert not writing.done()
        leader.kill()
        rig.routers[0].kill()
        ids = writing.result()

    assert sorted(ids) == [node.node_id for node in written]
    assert witness.query(filters={"node_type": "Note"}).nodes == written
    assert witness.add_edge(source, target, "FIRST", request_id="request") == first
    assert witness.count_edges() == 1


def test_clocks_jump_an_hour_each_way(rig, graph, load, anomalies):
    timestamps = []

    def write_everywhere():
        load.wait_for_progress(operations=3)
        timestamps.extend(graph.add_node().timestamp for _ in range(8))

    write_everywhere()
    for offset in (-HOUR_SECONDS, HOUR_SECONDS, -HOUR_SECONDS):
        for process in rig.processes:
            process.impose(clock_offset_seconds=offset)
        write_everywhere()
    rig.nodes[rig.leader_of(0)].kill()  # its successor has never given out a time so late
    write_everywhere()

    assert all(earlier < later for earlier, later in itertools.pairwise(timestamps))
    assert timestamps[-1] > time.time_ns() + HOUR_SECONDS // 2 * 10**9
    assert anomalies() == []
