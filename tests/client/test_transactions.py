"""Transactions see their own writes, commit whole, and behave as if run one at a time."""

import random

import pytest

from cairngraph import errors


def ids(nodes):
    return [node.node_id for node in nodes]


def test_every_read_sees_the_transactions_own_writes_and_nobody_else_does(engine):
    def view(graph):
        return {
            "get": [node and node.properties["state"] for node in map(graph.get_node, "abcd")],
            "edge": graph.get_edge("ab") is not None,
            "open": ids(graph.query(filters={"state": "open"}).nodes),
            "first": ids(graph.query(limit=2).nodes),
            "counts": (graph.count_nodes({"state": "open"}), graph.count_edges("T")),
            "walk": graph.traverse("a", max_hops=3).node_ids,
            "walk_back": graph.traverse("c", direction="inbound", ids_only=True).node_ids,
            "near": ids(graph.vector_search([1, 0], k=2)),
        }

    engine.add_nodes(
        list("abc"), "Doc", {"state": ["open"] * 3}, embeddings=[[9, 1], [9, 2], [1, 9]]
    )
    engine.add_edge("a", "b", "T", edge_id="ab")
    before = view(engine)
    with engine.transaction() as tx:
        assert view(tx) == before
        tx.delete_node("b", detach=True)
        tx.update_node("a", {"state": "done"}, embedding=[-1, 0])
        assert tx.add_node("d", "Doc", {"state": "open"}, embedding=[1, 0]).timestamp == 0
        tx.add_edges(["a", "d"], ["d", "c"], "T")
        inside = view(tx)
        assert view(engine) == before
    assert view(engine) == inside
    assert inside == {
        "get": ["done", None, "open", "open"],
        "edge": False,
        "open": ["c", "d"],
        "first": ["a", "c"],
        "counts": (2, 2),
        "walk": ["d", "c"],
        "walk_back": ["d"],
        "near": ["d", "c"],
    }


def test_a_commit_has_one_timestamp_and_makes_one_version(engine):
    with engine.transaction(agent_metadata={"id": "planner"}) as tx:
        tx.add_nodes([str(n) for n in range(12)])
        tx.update_node("0", {"x": 1})
        tx.add_node("own", agent_metadata={"id": "helper"})
        tx.add_node("fleeting")
        tx.delete_node("fleeting")
    nodes = engine.query().nodes
    assert {(node.timestamp, node.version) for node in nodes} == {(tx.commit_timestamp, 1)}
    assert [node.agent_metadata["id"] for node in nodes] == ["planner"] * 12 + ["helper"]
    assert engine.count_nodes(as_of=tx.commit_timestamp - 1) == 0


def test_an_exception_or_a_rollback_discards_everything(engine):
    with pytest.raises(ZeroDivisionError), engine.transaction() as failed:
        failed.add_node("a")
        raise ZeroDivisionError
    with engine.transaction() as abandoned:
        abandoned.add_node("b")
        abandoned.rollback()
    assert engine.count_nodes() == 0
    for tx in (failed, abandoned):
        assert tx.commit_timestamp is None
        for call in (tx.add_node, tx.count_nodes, tx.commit):
            with pytest.raises(errors.FailedPrecondition, match="rolled back"):
                call()


def test_a_refused_write_leaves_the_transaction_as_it_was(engine):
    engine.add_node("taken")
    with engine.transaction() as tx:
        tx.add_node("kept")
        with pytest.raises(errors.AlreadyExists):
            tx.add_nodes(["lost", "taken"])
        with pytest.raises(errors.VersionConflict):
            tx.update_node("taken", {"x": 1}, expected_version=9)
        with pytest.raises(errors.InvalidArgument, match="as_of"):
            tx.get_node("kept", as_of=1)
    assert ids(engine.query().nodes) == ["kept", "taken"]


def test_a_write_repeated_inside_a_transaction_is_applied_once(engine):
    with engine.transaction() as tx:
        assert tx.add_node(request_id="r") == tx.add_node(request_id="r")
    assert engine.count_nodes() == 1


def test_a_reader_keeps_its_snapshot_and_never_conflicts(engine):
    first = engine.add_node("a")
    with engine.transaction() as tx:
        engine.update_node("a", {"x": 1})
        engine.add_node("b")
        assert tx.query().nodes == [tx.get_node("a")] == [first]


def test_write_skew_is_a_conflict(engine):
    doctors = engine.add_nodes(["alice", "bob"], properties={"on_call": [True, True]})
    first, second = engine.transaction(), engine.transaction()
    for tx, doctor in zip((first, second), doctors, strict=True):
        assert all(tx.get_node(each).properties["on_call"] for each in doctors)
        tx.update_node(doctor, {"on_call": False})
    first.commit()
    with pytest.raises(errors.Conflict):
        second.commit()
    assert engine.count_nodes({"on_call": True}) == 1


READS = {
    "absence": lambda tx: tx.get_node("new"),
    "filter": lambda tx: tx.query(filters={"node_type": "Seat"}),
    "count": lambda tx: tx.count_nodes({"node_type": "Seat"}),
    "edge count": lambda tx: tx.count_edges("IN"),
    "traversal": lambda tx: tx.traverse("hall", direction="inbound"),
    "search": lambda tx: tx.vector_search([1, 0]),
}


@pytest.mark.parametrize("read", READS)
def test_a_phantom_is_a_conflict(engine, read):
    engine.add_node("hall", "Hall", embedding=[0, 1])
    tx = engine.transaction()
    READS[read](tx)
    tx.add_node("conclusion")
    engine.add_node("new", "Seat", embedding=[1, 0])
    engine.add_edge("new", "hall", "IN")
    with pytest.raises(errors.Conflict):
        tx.commit()
    assert engine.get_node("conclusion") is None


def test_writes_that_miss_what_was_read_are_no_conflict(engine):
    engine.add_nodes(["hub", "a", "b"])
    with engine.transaction() as tx:
        tx.count_nodes({"node_type": "Seat"})
        tx.add_edge("a", "hub", "T")
        engine.add_node("table", "Table")
        engine.add_edge("b", "hub", "T")
        engine.update_node("hub", {"busy": True})
    assert engine.count_edges() == 2


@pytest.mark.parametrize("winner", [0, 1])
def test_an_edge_never_outlives_its_endpoint(engine, winner):
    engine.add_nodes(["a", "b"])
    racers = engine.transaction(), engine.transaction()
    racers[0].add_edge("a", "b", "T")
    racers[1].delete_node("b")
    racers[winner].commit()
    with pytest.raises(errors.Conflict):
        racers[1 - winner].commit()
    assert (engine.count_nodes(), engine.count_edges()) == [(2, 1), (1, 0)][winner]


def test_count_then_add_never_overbooks(engine, background):
    def book(tx):
        return tx.count_nodes({"node_type": "Seat"}) < 3 and bool(tx.add_node(node_type="Seat"))

    bookings = [background(engine.transact, book) for _ in range(8)]
    assert sum(booking.result() for booking in bookings) == engine.count_nodes() == 3


def test_transfers_keep_the_total_at_every_moment(engine, background):
    accounts = engine.add_nodes(list("abcdefgh"), properties={"balance": [100] * 8})

    def transfer_many(seed):
        rng = random.Random(seed)

        def transfer(tx):
            for account, change in zip(rng.sample(accounts, 2), (-7, 7), strict=True):
                balance = tx.get_node(account).properties["balance"]
                tx.update_node(account, {"balance": balance + change})

        for _ in range(10):
            engine.transact(transfer)

    workers = [background(transfer_many, seed) for seed in range(4)]
    while not all(worker.done() for worker in workers):
        assert sum(node.properties["balance"] for node in engine.query().nodes) == 800
    assert [worker.result() for worker in workers] == [None] * 4
    assert sum(node.version - 1 for node in engine.query().nodes) == 2 * 40


def test_transact_reruns_after_a_conflict_but_not_a_version_conflict(engine):
    engine.add_node("a")
    seen = []

    def meddled_with_once(tx):
        seen.append(tx.get_node("a").version)
        if len(seen) == 1:
            engine.update_node("a", {"x": 1})
        tx.update_node("a", {"x": 2})
        return "result"

    assert engine.transact(meddled_with_once) == "result"
    assert seen == [1, 2]

    def stale(tx):
        seen.append("stale")
        tx.update_node("a", {"x": 3}, expected_version=1)

    with pytest.raises(errors.VersionConflict):
        engine.transact(stale)
    assert seen.count("stale") == 1
