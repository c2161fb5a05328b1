"""A purge leaves a mark, and nothing else, on every path."""

import pytest

from cairngraph import errors

from .stories import by, outline, totals, touched


@pytest.fixture
def moments(engine):
    """Times in the life of `ann`, of whom everything says "private"."""
    engine.query("CREATE CONSTRAINT FOR (p:Person) REQUIRE p.mail IS UNIQUE")
    engine.add_nodes(["bob", "cat", "dan"], "Person", embeddings=[[0, 1]] * 3, **by("clerk"))
    engine.add_edge("bob", "cat", "KNOWS", edge_id="kept", **by("clerk"))
    writes = [
        lambda: engine.add_node(
            "ann", ["Person"], {"mail": "private"}, embedding=[1, 0], **by("clerk")
        ),
        lambda: engine.update_node("ann", {"mail": "private too"}, **by("private")),
        lambda: engine.add_edge("ann", "bob", "KNOWS", {"why": "private"}, "live", **by("clerk")),
        lambda: engine.add_edge("cat", "ann", "KNOWS", {"why": "private"}, "dead"),
        lambda: engine.add_edge("ann", "dan", "KNOWS", {"why": "private"}, "reused"),
    ]
    found = [write().timestamp for write in writes]
    engine.delete_edge("dead", **by("private"))
    engine.delete_edge("reused")
    return [*found, engine.add_edge("cat", "dan", "KNOWS", edge_id="reused").timestamp]


@pytest.mark.parametrize("deleted_first", [False, True])
def test_a_node_goes_with_every_edge_that_it_ever_had(engine, moments, deleted_first):
    cursor = engine.poll_changes().cursor
    if deleted_first:
        engine.delete_node("ann", detach=True, **by("private"))
    purged_at = engine.purge("ann", **by("officer", ticket=7))
    for as_of in (*moments, None):
        assert engine.get_node("ann", as_of) is None
        assert "ann" not in [hit.node_id for hit in engine.vector_search([1, 0], as_of=as_of)]
        edges = engine.query("MATCH (a)-[r]-(b) RETURN a, r, b", as_of=as_of)
        assert "private" not in repr(list(edges)) and len(edges) == 2 * engine.count_edges(
            as_of=as_of
        )
    assert engine.count_edges(as_of=moments[-2]) == 1
    marks = [
        engine.nodes.get_history("ann", True),
        *map(engine.edges.get_history, ["live", "dead"]),
    ]
    for history in marks:
        (mark,) = history["items"]
        assert (mark["change_type"], mark["timestamp"], mark["snapshot"]) == (
            "purged",
            purged_at,
            None,
        )
        assert mark["agent_metadata"] == {"agent_id": "officer", "ticket": 7}
    assert outline(engine.edges.get_history("reused")) == [("created", 1, None)]
    assert engine.nodes.get_ledger("ann")["total_agents"] == 0
    assert totals(engine) == {"clerk": 4} and touched(engine, "clerk") == [
        "bob",
        "cat",
        "dan",
        "kept",
    ]
    assert "private" not in repr([(e.data, e.agent_metadata) for e in engine.poll_changes().events])
    assert {(e.event_type, e.entity_id) for e in engine.poll_changes(cursor).events} == {
        ("node_deleted", "ann"),
        ("edge_deleted", "live"),
        ("edge_deleted", "dead"),
    }
    engine.add_node("ann", ["Person"], {"mail": "private too"})
    assert outline(engine.nodes.get_history("ann")) == [
        ("purged", None, "officer"),
        ("created", 1, None),
    ]


def test_an_edge_goes_in_all_its_lives_and_its_ends_stay(engine, moments):
    engine.purge(edge_id="reused")
    for as_of in (*moments, None):
        assert engine.traverse("dan", direction="both", as_of=as_of).edges == []
    assert outline(engine.edges.get_history("reused")) == [("purged", None, None)]
    assert engine.get_node("ann").version == 2


def test_a_repeated_request_does_not_purge_the_next_node(engine):
    engine.add_node("n")
    first = engine.purge("n", request_id="once")
    engine.add_node("n")
    assert engine.purge("n", request_id="once") == first and engine.get_node("n")


def test_a_transaction_that_saw_what_was_purged_conflicts(engine):
    engine.add_nodes(["a", "b"], "Person")
    counting, reading, apart = (engine.transaction() for _ in range(3))
    counting.add_node(properties={"people": counting.count_nodes({"node_type": "Person"})})
    reading.add_node(properties={"labels": reading.get_node("a").labels})
    apart.update_node("b", {"x": 1})
    engine.purge("a")
    for tx in (counting, reading):
        with pytest.raises(errors.Conflict):
            tx.commit()
    apart.commit()


def test_a_hub_with_a_long_history_goes_in_many_steps(engine):
    others = engine.add_nodes(["hub", *"abcdefg"])[1:]
    engine.add_edges(["hub"] * 2100, others * 300, "T", **by("linker"))
    for number in range(12):
        before = engine.update_node(
            "hub", {"text": str(number) * 200_000}, **by("editor")
        ).timestamp
    engine.purge("hub")
    assert engine.count_edges(as_of=before) == 0 and totals(engine) == {}
    assert outline(engine.nodes.get_history("hub")) == [("purged", None, None)]


def test_a_reported_error_can_be_purged(engine):
    kept, private = (engine.logging.agent_error("a", "E", text) for text in ("kept", "private"))
    engine.purge(error_id=private["id"])
    assert engine.agents.get_errors() == [kept]


def test_a_write_that_is_sent_again_after_a_purge_is_known_to_have_been_applied(engine):
    engine.add_node("ann")
    engine.update_node("ann", {"mail": "private"}, request_id="earlier")
    engine.purge("ann")
    later = engine.add_node("ann")
    with pytest.raises(errors.FailedPrecondition, match="was applied"):
        engine.update_node("ann", {"mail": "private"}, request_id="earlier")
    assert engine.get_node("ann") == later
