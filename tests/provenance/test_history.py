"""History, ledgers, contributions and analytics, whichever way the graph was written."""

import math
from concurrent.futures import ThreadPoolExecutor

import pytest

from cairngraph import errors

from .stories import by, outline, totals, touched


def test_an_id_is_followed_through_deletion_and_reuse(engine):
    engine.add_node("n", ["A"], {"x": 1}, **by("maker"))
    engine.query("MATCH (n:A) SET n:B, n.x = 1.0", **by("cypher"))
    engine.delete_node("n", **by("remover"))
    engine.add_node("n")
    with engine.transaction(**by("swapper")) as tx:
        tx.delete_node("n")
        tx.add_node("n", properties={"y": 2})
    history = engine.nodes.get_history("n", include_snapshots=True)
    assert outline(history) == [
        ("created", 1, "maker"),
        ("updated", 2, "cypher"),
        ("deleted", 3, "remover"),
        ("created", 1, None),
        ("deleted", 2, "swapper"),
        ("created", 1, "swapper"),
    ]
    _, updated, deleted, *_ = history["items"]
    assert updated["changed_labels"] == {"old": ["A"], "new": ["A", "B"]}
    assert repr(updated["changed_fields"]) == "{'x': {'old': 1, 'new': 1.0}}"
    assert deleted["changed_fields"] == {"x": {"old": 1.0, "new": None}}
    assert deleted["snapshot"]["labels"] == ["A", "B"]
    assert totals(engine) == {"cypher": 1, "maker": 1, "remover": 1, "swapper": 2}
    later = engine.nodes.get_history("n", since=deleted["timestamp"])
    assert outline(later) == outline(history)[3:]
    assert totals(engine, since=deleted["timestamp"]) == {"swapper": 2}


def test_edges_have_a_history_and_each_deletion_has_its_own_agent(engine):
    ids = engine.add_nodes(list("abcdef"))
    engine.add_edges(["a"] * 5, ids[1:], "T", edge_ids=[f"a{i}" for i in ids[1:]], **by("linker"))
    engine.update_edge("ab", {"w": 1}, **by("weigher"))
    with engine.transaction(**by("owner")) as tx:
        tx.delete_edge("ab", **by("first"))
        tx.delete_node("c", detach=True, **by("second"))
        tx.query("MATCH (n) WHERE elementId(n) = 'd' DETACH DELETE n", **by("third"))
        tx.delete_edge("ae")
    history = engine.edges.get_history("ab", include_snapshots=True)
    assert outline(history) == [
        ("created", 1, "linker"),
        ("updated", 2, "weigher"),
        ("deleted", 3, "first"),
    ]
    assert history["items"][1]["snapshot"]["target_id"] == "b"
    assert engine.edges.get_ledger("ab")["total_agents"] == 3
    assert [touched(engine, agent) for agent in ("second", "third", "owner")] == [
        ["ac", "c"],
        ["ad", "d"],
        ["ae"],
    ]
    assert totals(engine)["linker"] == 5  # though most are stored on several shards


def test_an_aborted_transaction_leaves_no_trace(engine):
    engine.query("CREATE INDEX FOR (n:A) ON (n.x)")
    engine.add_node("n", ["A"], {"x": 1}, **by("maker"))

    def traces():
        return (
            engine.nodes.get_history("n"),
            engine.nodes.get_ledger("n"),
            engine.analytics.agents(),
            engine.agents.get_contributions("quitter"),
            [engine.nodes.list({"x": x}, node_type="A") for x in (1, 2)],
        )

    before = traces()
    for conflicts in (False, True):
        tx = engine.transaction(**by("quitter"))
        tx.get_node("rival")
        tx.update_node("n", {"x": 2})
        tx.delete_node("n")
        if conflicts:
            engine.add_node("rival")
            with pytest.raises(errors.Conflict):
                tx.commit()
        else:
            tx.rollback()
        assert traces() == before


def test_agents_that_patch_one_map_at_once_all_leave_their_part(engine):
    engine.nodes.create(node_id="n")

    def patch(number):
        engine.nodes.update("n", metadata={"votes": {str(number): True}}, **by(f"agent-{number}"))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(patch, range(8)))
    assert len(engine.nodes.get("n")["metadata"]["votes"]) == 8
    assert engine.nodes.get_ledger("n")["total_agents"] == 8


def read_in_pages(call, field=None):
    items, token = [], None
    while True:
        page = call(limit=3, page_token=token)
        items += page[field] if field else page
        if not (token := page["next_page_token"] if field else page.next_page_token):
            return items
        assert len(items) % 3 == 0


def test_every_list_is_paged(engine):
    engine.add_nodes([f"n{number}" for number in range(11)], **by("bulk"))
    for number in range(9):
        engine.update_node("n0", {"x": number}, **by(f"agent-{number}"))
        engine.logging.agent_error(f"agent-{number + 5}", "Oops")
    for call, field, count in [
        (lambda **more: engine.nodes.get_history("n0", **more), "items", 10),
        (lambda **more: engine.nodes.get_ledger("n0", **more), "agents", 10),
        (lambda **more: engine.agents.get_contributions("bulk", **more), None, 11),
        (engine.analytics.agents, "agents", 15),
        (engine.agents.get_errors, None, 9),
    ]:
        whole = call()[field] if field else call()
        assert len(whole) == count and read_in_pages(call, field) == whole
        with pytest.raises(errors.InvalidArgument, match="page_token"):
            call(page_token="not a token")


def test_long_and_large_lists_are_whole(engine):
    count = 21_000  # more than a shard sums up at once
    engine.add_nodes(properties={"n": range(count)}, **by("bulk", confidence_score=0.25))
    assert engine.analytics.agents()["agents"][0]["avg_confidence"] == 0.25
    assert totals(engine) == {"bulk": count}
    assert len({each["node_id"] for each in engine.agents.get_contributions("bulk", 1500)}) == 1500
    engine.add_node("large")
    for letter in "abcd":
        engine.update_node("large", {"text": letter * 1_500_000})
    items = engine.nodes.get_history("large", include_snapshots=True)["items"]
    assert [each["snapshot"]["text"][0] for each in items[1:]] == list("abcd")


def test_odd_claims_are_kept_and_not_counted(engine):
    for score in (math.nan, math.inf, "high", True, None, 0.5):
        engine.add_node(**by("odd", confidence_score=score, agent_name=7))
    engine.add_node(
        properties={"agent_id": "a property"}, agent_metadata={"run": {"agent_id": "x"}}
    )
    (agent,) = engine.analytics.agents()["agents"]
    assert (agent["total_contributions"], agent["avg_confidence"], agent["agent_name"]) == (
        6,
        0.5,
        None,
    )


@pytest.mark.parametrize("agent_id", [7, "", "a\0b", "x" * 257])
def test_a_bad_agent_id_is_refused(engine, agent_id):
    with pytest.raises(errors.InvalidArgument, match="agent_id"):
        engine.add_node(**by(agent_id))


def test_bad_calls_are_refused(engine):
    for call in (engine.nodes.get_history, engine.edges.get_ledger, engine.purge):
        with pytest.raises(errors.NotFound):
            call("unknown")
    for call in (
        lambda: engine.nodes.get_history(""),
        lambda: engine.nodes.list(limit=0),
        lambda: engine.logging.agent_error("a", "E", "x" * 70_000),
        lambda: engine.purge("n", edge_id="e"),
        lambda: engine.purge(error_id="consumer:mine"),
        lambda: engine.set_retention(0),
        lambda: engine.set_retention(2**60),
    ):
        with pytest.raises(errors.InvalidArgument):
            call()


def test_a_resent_report_is_recorded_once(engine):
    first, second = (engine.logging.agent_error("a", "E", request_id="once") for _ in range(2))
    assert engine.agents.get_errors() == [first] == [second]
