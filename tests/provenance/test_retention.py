"""Retention removes the past, says so, and leaves the present as it is: also in a backup."""

import datetime as dt
import gzip

import pytest

from cairngraph import GraphEngine, errors
from cairngraph_ops.local.launch import launch_server
from harness import cairngraph, eventually

from .stories import by, outline, totals


def forget_up_to(engine, timestamp):
    """Have every shard remove what was replaced by then, and go back to keeping history."""
    engine.set_retention(dt.timedelta(seconds=1))
    eventually(lambda: engine.get_retention().horizon >= timestamp)
    engine.set_retention(None)


def test_reads_below_the_horizon_fail_and_the_present_stays(engine):
    engine.query("CREATE CONSTRAINT FOR (p:Person) REQUIRE p.mail IS UNIQUE")
    old = engine.add_node("ann", ["Person"], {"mail": "old"}, **by("maker")).timestamp
    engine.add_node("idle", **by("maker"))
    engine.add_edge("ann", "idle", "T", edge_id="gone")
    cursor = engine.poll_changes().cursor
    counting, absent, present, late = (engine.transaction() for _ in range(4))
    counting.add_node(properties={"count": counting.count_nodes()})
    absent.add_node(properties={"type": absent.get_edge("gone").edge_type})
    present.update_node("idle", {"x": 1})
    engine.delete_edge("gone")
    engine.update_node("ann", {"mail": "older"})
    page = engine.nodes.get_history("ann", limit=1)
    ann = engine.update_node("ann", {"mail": "new"}, **by("editor"))
    forget_up_to(engine, ann.timestamp)

    for read in (
        lambda: engine.get_node("ann", as_of=old),
        lambda: engine.query("MATCH (n) RETURN n", as_of=old),
        lambda: engine.nodes.get_history("ann", since=old),
        lambda: engine.nodes.get_history("ann", page_token=page["next_page_token"]),
        lambda: engine.agents.get_contributions("maker", since=old),
        lambda: engine.poll_changes(cursor),
        lambda: late.get_node("ann"),
    ):
        with pytest.raises(errors.FailedPrecondition, match="retention"):
            read()
    for tx in (counting, absent):
        with pytest.raises(errors.Conflict):
            tx.commit()
    assert engine.get_node("ann") == engine.get_node("ann", as_of=ann.timestamp) == ann
    history = engine.nodes.get_history("idle")
    assert (history["items"], history["history_from"]) == ([], ann.timestamp)
    assert totals(engine) == {}

    present.commit()
    engine.update_node("ann", {"x": 1}, **by("editor"))
    (item,) = engine.nodes.get_history("ann")["items"]
    assert (item["version"], list(item["changed_fields"])) == (4, ["x"])
    engine.add_node(labels=["Person"], properties={"mail": "old"})
    with pytest.raises(errors.AlreadyExists):
        engine.add_node(labels=["Person"], properties={"mail": "new"})


def test_reported_errors_expire(engine):
    old = engine.logging.agent_error("a", "E")
    engine.set_retention(1)
    eventually(lambda: not engine.agents.get_errors())
    new = engine.logging.agent_error("a", "E")
    engine.set_retention(None)
    assert engine.agents.get_errors() == [new] != [old]


def test_a_backup_has_the_marks_and_the_horizon_and_nothing_that_was_removed(tmp_path):
    def picture(engine):
        return (
            sorted(map(repr, engine.query("MATCH (n) OPTIONAL MATCH (n)-[r]-() RETURN n, r"))),
            [engine.nodes.get_history(node_id, True) for node_id in "abcd"],
            [engine.edges.get_history(edge_id, True) for edge_id in ("ab", "ac", "bd")],
            engine.analytics.agents(),
            engine.get_retention(),
        )

    with launch_server(tmp_path / "first") as server, GraphEngine(server.target) as engine:
        engine.query("CREATE CONSTRAINT FOR (p:P) REQUIRE p.mail IS UNIQUE")
        mails = {"mail": ["expired-a", "kept-b", "private-c", "kept-d"]}
        engine.add_nodes(list("abcd"), "P", mails, **by("maker"))
        whys = {"why": ["expired-ab", "private-ac", "kept-bd"]}
        engine.add_edges(list("aab"), list("bcd"), "T", whys, ["ab", "ac", "bd"], **by("maker"))
        engine.update_edge("ab", {"why": "kept-ab"})
        forget_up_to(engine, engine.update_node("a", {"mail": "kept-a"}).timestamp)
        engine.purge("c", **by("officer"))
        with engine.transaction(**by("owner")) as tx:
            tx.delete_node("d", detach=True, **by("remover"))
            tx.update_node("b", {"x": 1})
        expected = picture(engine)
        cairngraph("backup", "--at", server.target, "--to", tmp_path / "backup")
    saved = b"".join(gzip.decompress(path.read_bytes()) for path in tmp_path.glob("backup/*.gz"))
    assert b"kept-d" in saved and b"expired" not in saved and b"private" not in saved
    with launch_server(tmp_path / "second", shards=3) as server:
        cairngraph("restore", "--at", server.target, "--from", tmp_path / "backup")
        with GraphEngine(server.target) as engine:
            assert picture(engine) == expected
            assert outline(engine.edges.get_history("bd")) == [("deleted", 2, "remover")]
            with pytest.raises(errors.FailedPrecondition, match="retention"):
                engine.get_node("a", as_of=expected[-1].horizon - 1)
            engine.add_nodes(None, "P", {"mail": ["expired-a", "private-c", "kept-d"]})
            with pytest.raises(errors.AlreadyExists):
                engine.add_node(labels=["P"], properties={"mail": "kept-a"})


def test_replicas_agree_while_and_after_they_remove_history(cluster):
    with GraphEngine(cluster.target) as engine:
        ids = engine.add_nodes(labels="N", properties={"x": range(1500)}, **by("maker"))
        engine.add_edges(ids, ids[1:] + ids[:1], "NEXT", **by("maker"))
        engine.query("MATCH (n:N)-[r]->() SET n.x = 0, r.x = 0", **by("editor"))
        engine.set_retention(1)
        purged_at = engine.purge(ids[0])
        assert engine.verify_cluster().consistent
        eventually(lambda: engine.get_retention().horizon and engine.verify_cluster().consistent)
        assert (engine.count_nodes(), engine.count_edges()) == (1499, 1498)
        eventually(lambda: totals(engine) == {})
        assert [item["timestamp"] for item in engine.nodes.get_history(ids[0])["items"]] == [
            purged_at
        ]
