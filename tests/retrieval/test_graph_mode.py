"""Spreading from the best hits along edges."""

from itertools import pairwise

from cairngraph import GraphEngine

from .library import DOCUMENTS, QUESTION, ids, links


def test_it_finds_the_second_hop_that_words_and_vectors_miss(engine):
    engine.add_documents(DOCUMENTS)
    assert "mira" not in ids(engine.hybrid_search(QUESTION, k=5, mode="hybrid"))
    hits = engine.hybrid_search(QUESTION, k=12)
    assert ids(hits)[:2] == ["firm", "mira"]
    assert [list(hit.path) for hit in hits[:2]] == [
        ["firm"],
        ["firm", "named:mira ostrand", "mira"],
    ]
    assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)
    edges = {(frozenset((a, b)), edge_type) for a, edge_type, b in links(engine)}
    for hit in hits:
        steps = zip(map(frozenset, pairwise(hit.path)), hit.path_edge_types, strict=True)
        assert hit.path[-1] == hit.node_id and edges.issuperset(steps)


def outage(engine):
    engine.add_node("alert", ["Alert"], {"summary": "checkout latency"})
    engine.add_node("service", ["Service"], {"name": "payments"})
    engine.add_node("team", ["Team"], {"name": "blue"})
    engine.add_node("apart", ["Team"], {"name": "red"})
    engine.add_edge("alert", "service", "RAISED_ON")
    engine.add_edge("team", "service", "OWNS")


def test_it_follows_any_edge_both_ways_and_needs_no_model(engine, endpoint):
    outage(engine)
    assert ids(engine.hybrid_search("latency")) == ["alert", "service", "team"]
    assert list(engine.hybrid_search("latency")[2].path_edge_types) == ["RAISED_ON", "OWNS"]
    assert ids(engine.hybrid_search("payments", label="Service")) == ["service"]
    assert ids(engine.hybrid_search("zebra", label="Team", seed_nodes="alert")) == ["team"]
    with engine.transaction() as tx:
        tx.add_edge("alert", "apart", "PAGED")
        assert "apart" in ids(tx.hybrid_search("latency"))
    assert endpoint.embedded == []


def test_no_path_passes_what_a_key_may_not_read(engine, server):
    outage(engine)
    for key in (
        engine.create_key("*", labels=["Alert", "Team"]),
        engine.create_key("node:read"),
    ):
        with GraphEngine(server.target, api_key=key.secret) as limited:
            assert ids(limited.hybrid_search("latency")) == ["alert"]


def test_a_hub_is_not_left_by_its_many_edges(engine):
    outage(engine)
    many = engine.add_nodes([f"call-{n}" for n in range(2100)], "Call")
    engine.add_edges(list(many), ["service"] * len(many), "HIT")
    assert ids(engine.hybrid_search("payments")) == ["service", "alert", "team"]
