"""Graph-grounded attention: step by step as an agent would write it, and in one call."""

import uuid

import pytest

from cairngraph import errors
from cairngraph.core import GraphEngine

TOPICS = {"pump": [1, 0, 0], "tax": [0, 1, 0], "bird": [0, 0, 1]}


@pytest.fixture
def engine(server, tenant):
    """Three topics of eight notes, which cite the next and their topic's first."""
    with GraphEngine(server.target, tenant=tenant) as engine:
        with engine.transaction() as tx:
            for topic, axis in TOPICS.items():
                for n in range(8):
                    near = [component + 0.01 * n for component in axis]
                    tx.add_node(
                        f"{topic}{n}", "Note", {"text": f"{topic} {n}", "n": n}, embedding=near
                    )
                for n in range(1, 8):
                    tx.add_edge(f"{topic}{n}", f"{topic}0", "CITES")
                    tx.add_edge(f"{topic}{n}", f"{topic}{n % 7 + 1}", "CITES")
            tx.add_edges(["pump7", "tax7"], ["tax7", "bird7"], "CITES")
        yield engine


def ids(hits):
    return [hit.node_id for hit in hits]


def test_an_agent_can_take_the_steps_itself(engine):
    cached = []

    def graph_grounded_query(engine, question):
        communities = engine.detect_communities()
        cached.append(communities.cached)
        relevant_community = next(c for c in communities if f"{question}0" in c.nodes)
        pagerank = engine.pagerank(nodes=[n for n in relevant_community.nodes], damping=0.85)  # noqa: C416
        seed_nodes = sorted(pagerank.scores, key=lambda x: x[1], reverse=True)[:5]
        hits = engine.graph_guided_search(
            seed_node_id=seed_nodes[0][0], query_embedding=TOPICS[question], hops=2, k=10
        )
        top_score = hits[0].score if hits else 0.0
        answer = [h.node for h in hits][0].properties["text"]  # noqa: RUF015
        output_node = engine.add_node(
            node_id=str(uuid.uuid4()),
            labels=["Inference"],
            properties={"question": question, "answer": answer, "confidence": top_score},
        )
        for seed_id, rank_score in seed_nodes[:3]:
            engine.add_edge(
                edge_id=f"{output_node.node_id}->derived->{seed_id}",
                edge_type="DERIVED_FROM",
                source_id=output_node.node_id,
                target_id=seed_id,
                properties={"weight": rank_score * top_score},
            )
        return answer

    answers = [graph_grounded_query(engine, topic) for topic in ("tax", "bird", "tax")]

    assert (answers, cached) == (["tax 0", "bird 0", "tax 0"], [False, True, True])
    assert engine.count_edges("DERIVED_FROM") == 9


def test_a_question_is_answered_from_its_community_alone(engine):
    engine.add_node("lookalike", "Note", {"text": "tax"}, embedding=[0.02, 1, 0.02])
    engine.add_edges(["lookalike"] * 2, ["bird0", "bird1"], "CITES")
    assert "lookalike" in ids(engine.vector_search([0, 1, 0], k=4))
    taxes = [f"tax{n}" for n in range(8)]

    found = engine.attend(query_embedding=[0, 1, 0])

    assert sorted(ids(found.hits)) == taxes
    assert found.hits[0].node.properties["text"] == "tax 0"
    assert found.communities == [engine.detect_communities().membership["tax0"]]
    assert (found.node_count, found.central[0][0]) == (8, "tax0")
    assert sorted(ids(engine.attend("tax 3 5", query_embedding=[0, 1, 0]).hits)) == taxes
    assert "lookalike" in ids(engine.attend(query_embedding=[0, 1, 0], communities=2).hits)
    chosen = engine.attend(query_embedding=[0, 1, 0], k=2, filters={"n": {"$gte": 5}})
    assert len(chosen.hits) == 2 and set(ids(chosen.hits)) < {"tax5", "tax6", "tax7"}
    nothing = engine.attend(query_embedding=[0, 1, 0], label="Absent")
    assert (nothing.hits, nothing.communities, nothing.node_count) == ([], [], 0)


def test_evidence_that_is_used_often_comes_to_the_fore(engine):
    for twin in ("left", "right"):
        engine.add_node(twin, "Note", embedding=[1, -0.1, -0.1])
        engine.add_edge(twin, "pump0", "CITES")
    engine.attend(query_embedding=[1, -0.1, -0.1])

    for favourite, times in (("right", 1), ("left", 3)):
        for _ in range(times):
            engine.record_inference(
                "?", "!", [favourite], properties={"embedding": [1, -0.1, -0.1]}
            )
        found = engine.attend(query_embedding=[1, -0.1, -0.1], k=30)
        assert (found.hits[0].node_id, found.cached) == (favourite, True)
        assert {hit.node.labels[0] for hit in found.hits} == {"Note"}
    assert len(engine.attend(query_embedding=[1, 0, 0], label="Inference").hits) == 4


def test_stale_communities_are_used_only_when_allowed_and_show_nothing_that_has_gone(engine):
    def attend(**more):
        return engine.attend(query_embedding=[1, 0, 0], **more)

    assert not attend(max_staleness_seconds=600).cached
    engine.delete_node("pump1", detach=True)
    engine.add_node("new", "Fresh", embedding=[1, 0, 0])
    engine.add_edge("new", "pump0", "CITES")

    stale = attend(max_staleness_seconds=600)
    assert (stale.cached, stale.node_count) == (True, 7)
    assert not {"pump1", "new"} & {*ids(stale.hits), *dict(stale.central)}
    assert ids(attend(max_staleness_seconds=600, label="Fresh").hits) == ["new"]
    assert "new" in ids(attend(max_staleness_seconds=1e-9).hits)


def test_an_inference_is_written_with_its_evidence_once_or_not_at_all(engine):
    hits = engine.attend(query_embedding=[0, 0, 1], k=2).hits
    evidence = [*hits, ("tax1", 0.25), "pump1", hits[0].node]
    more = {"confidence": 0.5, "properties": {"model": "m"}, "agent_metadata": {"agent_id": "a"}}

    node, again = (
        engine.record_inference("Q", "A", evidence, request_id="r", **more) for _ in "12"
    )

    assert node == again == engine.get_node(node.node_id)
    assert node.properties == {"question": "Q", "answer": "A", "confidence": 0.5, "model": "m"}
    edges = engine.traverse(node.node_id, "DERIVED_FROM").edges
    assert sorted(
        (e.properties["position"], e.target_id, e.properties["weight"]) for e in edges
    ) == [
        (0, hits[0].node_id, hits[0].score),
        (1, hits[1].node_id, hits[1].score),
        (2, "tax1", 0.25),
        (3, "pump1", 1),
    ]
    with engine.transaction() as tx:
        for graph in (engine, tx):
            with pytest.raises(errors.NotFound, match="missing"):
                graph.record_inference("Q", "A", ["tax1", "missing"])
    assert engine.count_nodes({"node_type": "Inference"}) == 1


def test_bad_input_is_refused_by_name(engine):
    for field, call in {
        "query_embedding": lambda: engine.attend(""),
        "communities": lambda: engine.attend("tax", communities=0),
        "resolution": lambda: engine.attend("tax", resolution=-1),
        "max_staleness_seconds": lambda: engine.attend("tax", max_staleness_seconds=float("nan")),
        "confidence": lambda: engine.record_inference("Q", "A", [], confidence=2),
        "evidence": lambda: engine.record_inference("Q", "A", {"tax1": -1}),
        "properties": lambda: engine.record_inference("Q", "A", [], properties={"answer": "B"}),
    }.items():
        with pytest.raises(errors.InvalidArgument) as refused:
            call()
        assert refused.value.field == field


def test_a_profile_shares_its_communities(engine):
    engine.profile_collection()

    assert engine.attend(query_embedding=[1, 0, 0]).cached and engine.detect_communities().cached


def test_suggestions_follow_the_data(engine):
    engine.add_nodes(
        [f"m{n}" for n in range(600)], "Manual", {"text": ["One step.\n\n" * 200] * 600}
    )
    engine.add_node("picture", "Picture", embedding=[1, 1])

    notes, manuals, pictures, none = map(
        engine.profile_collection, ("Note", "Manual", "Picture", "Absent")
    )

    assert (notes.node_count, notes.embedding_share, notes.linked_share) == (24, 1, 1)
    assert (notes.community_count, notes.mean_degree) == (3, pytest.approx(2 * 44 / 24))
    assert (manuals.node_count, manuals.sampled, manuals.median_text_bytes) == (600, 500, 2200)
    assert [
        (s.chunk_size, s.retrieval_k, s.mode, s.hops, s.attend)
        for s in (notes.suggestions, manuals.suggestions, pictures.suggestions)
    ] == [(256, 20, "graph", 3, True), (128, 19, "hybrid", 1, False), (256, 1, "vector", 1, False)]
    assert set(notes.suggestions.reasons) == {"chunk_size", "retrieval_k", "mode", "hops", "attend"}
    assert (none.node_count, none.suggestions.attend) == (0, False)
