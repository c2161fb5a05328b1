"""What each tool does, as the SDK sees it. `test_patterns` has the rest."""

import re
from pathlib import Path

import pytest

from cairngraph import errors
from cairngraph.journey import JourneyEngine
from cairngraph_router.mcp_front.tools import TOOLS
from genai.scripts import citing


def test_every_tool_is_tested_and_documented():
    here = Path(__file__).parent
    tests = "".join(path.read_text() for path in here.glob("test_*.py"))
    assert set(re.findall(r'(?:agent|officer|pages)\(\s*"(\w+\.\w+)"', tests)) >= set(TOOLS)
    manual = (here.parents[1] / "docs/mcp.md").read_text()
    assert not [name for name in TOOLS if f"`{name}`" not in manual]


def test_nodes_and_their_history(agent, engine):
    me = {"agent_metadata": {"agent_id": "scout"}}
    first = agent("graph.add_node", node_type="Hut", properties={"beds": 4}, request_id="1", **me)
    assert (
        agent("graph.add_node", node_type="Hut", properties={"beds": 4}, request_id="1", **me)
        == first
    )
    hut = {"node_id": first["node_id"]}
    agent("graph.update_node", **hut, properties={"beds": 6}, expected_version=1)
    with pytest.raises(errors.VersionConflict) as refusal:
        agent("graph.update_node", **hut, properties={"beds": 8}, expected_version=1)
    assert "Read it again" in refusal.value.hint
    assert engine.get_node(**hut).properties == agent("graph.get_node", **hut)["properties"]
    assert agent("graph.get_node", **hut, as_of=first["timestamp"]) == first

    agent("graph.delete_node", **hut)
    assert engine.count_nodes() == 0
    with pytest.raises(errors.NotFound):
        agent("graph.get_node", **hut)
    (created,), (updated,), (deleted,) = agent.pages("graph.history", "items", **hut, limit=1)
    assert (created["agent_id"], created["timestamp"]) == ("scout", first["timestamp"])
    assert updated["changed_fields"] == {"beds": {"old": 4, "new": 6}}
    assert deleted["change_type"] == "deleted"


def test_edges(agent, engine):
    engine.add_nodes(["a", "b"])
    agent("graph.add_edge", source_id="a", target_id="b", edge_type="TO", edge_id="e")
    agent("graph.update_edge", edge_id="e", properties={"on": {"$date": "2025-01-02"}})
    assert engine.query("MATCH ()-[e]->() RETURN e.on.day AS day") == [{"day": 2}]
    assert agent("graph.get_edge", edge_id="e")["properties"] == {"on": {"$date": "2025-01-02"}}
    agent("graph.delete_edge", edge_id="e")
    assert engine.count_edges() == 0
    assert len(agent("graph.history", edge_id="e")["items"]) == 3


def test_pages_have_everything_once(agent, engine):
    ids = [f"n{n:02}" for n in range(25)]
    engine.add_nodes(["hub", *ids], "Item", {"leaf": [False] + [True] * 25})
    engine.add_edges(["hub"] * 25, ids, "HAS")
    statement = "MATCH (n {leaf: $leaf}) RETURN elementId(n) AS node_id ORDER BY node_id"
    for pages in (
        agent.pages("graph.query", "nodes", filters={"leaf": True}, limit=10),
        agent.pages("graph.query", "rows", query=statement, params={"leaf": True}, limit=10),
        agent.pages("graph.traverse", "nodes", node_id="hub", limit=10),
    ):
        assert [[item["node_id"] for item in page] for page in pages] == [
            ids[:10], ids[10:20], ids[20:]
        ]  # fmt: skip
    far = agent("graph.query", query="UNWIND range(0, 99999) AS n RETURN n", page_token="1990")
    assert [row["n"] for row in far["rows"]] == list(range(1990, 2040))


def test_a_profile_has_its_plan_on_the_first_page(agent):
    page = agent("graph.query", query="PROFILE UNWIND range(1, 5) AS n RETURN n", limit=1)
    assert page["plan"] and page["next_page_token"]


def test_a_second_page_never_writes_again(agent, engine):
    writing = "UNWIND range(1, 5) AS n CREATE (:Row) RETURN n"
    page = agent("graph.query", query=writing, limit=2)
    assert (len(page["rows"]), page["row_count"], page["next_page_token"]) == (2, 5, None)
    assert page["statistics"]["nodes_created"] == 5
    with pytest.raises(errors.InvalidArgument, match="Do not repeat it"):
        agent("graph.query", query=writing, page_token="2")
    assert engine.count_nodes() == 5
    deleted = agent("graph.query", query="MATCH (n) DELETE n")
    assert deleted["statistics"] == {"nodes_deleted": 5}


def test_the_schema(agent, engine):
    engine.add_nodes(["a", "b"], "Hut", {"name": ["A", "B"], "beds": [None, 2]})
    engine.add_edge("a", "b", "NEAR")
    engine.query("CREATE CONSTRAINT names FOR (h:Hut) REQUIRE h.name IS UNIQUE")
    schema = agent("graph.schema")
    assert schema["labels"] == [{"label": "Hut", "count": 2, "properties": ["name", "beds"]}]
    assert schema["edge_types"] == ["NEAR"]
    assert [each["name"] for each in schema["constraints"]] == ["names"]


def test_polling_resumes_at_its_cursor(agent, engine):
    engine.add_node("a")
    first = agent("graph.poll_changes")
    engine.add_node("b")
    engine.delete_node("a")
    rest = agent("graph.poll_changes", cursor=first["cursor"], event_types="node_added")
    assert [event["entity_id"] for event in first["events"] + rest["events"]] == ["a", "b"]


def test_analytics(agent, engine):
    engine.add_nodes(list("abcdefg"), properties={"text": ["rope"] * 3 + ["soup"] * 4})
    engine.add_edges(list("abcdefgdc"), list("bcaefgdfd"), "TO")
    found = agent("graph.communities", members=2)["communities"]
    assert [(each["size"], each["nodes"]) for each in found] == [(4, ["d", "e"]), (3, ["a", "b"])]
    pages = agent.pages("graph.pagerank", "scores", community_id=0, limit=3)
    assert [tuple(x) for page in pages for x in page] == engine.pagerank(list("defg")).scores
    assert agent("graph.betweenness")["scores"][0][0] == "d"
    assert agent("graph.shortest_path", source_id="b", target_id="f")["path"] == list("bcdf")
    assert agent("graph.shortest_path", source_id="f", target_id="b")["path"] is None
    assert {hit["node_id"] for hit in agent("rag.attend", query="rope")["hits"]} == set("abc")
    inference = agent("rag.record_inference", question="?", answer="!", evidence={"a": 0.5})
    (edge,) = engine.traverse(inference["node_id"], "DERIVED_FROM").edges
    assert (edge.target_id, edge.properties["weight"]) == ("a", 0.5)


@pytest.mark.parametrize("mode", ["text", "graph"])
def test_a_search_keeps_near_its_seeds(agent, engine, mode):
    engine.add_nodes(list("abcdefg"), properties={"text": ["rope"] * 7})
    engine.add_edges(list("abcdef"), list("bcdefg"), "TO")
    near = {"query": "rope", "seed_nodes": ["a", "g"], "mode": mode}
    for hops, expected in ((0, "ag"), (1, "abfg"), (None, "abcefg")):
        hits = agent("rag.hybrid_query", **near, seed_hops=hops)["hits"]
        assert {hit["node_id"] for hit in hits} == set(expected)
    with pytest.raises(errors.NotFound, match="nowhere"):
        agent("rag.hybrid_query", query="rope", seed_nodes=["a", "nowhere"])
    with pytest.raises(errors.InvalidArgument, match="needs seed_nodes"):
        engine.hybrid_search("rope", seed_hops=1)


def test_claims(agent, engine):
    engine.add_node("job:1", ["Job"], {"status": "new"})
    new = {"filters": {"status": "new"}}
    first = agent("graph.claim", **new, lease_seconds=600)
    assert agent("graph.claim", **new)["claim_id"] is None
    renewed = agent("graph.renew_claim", claim_id=first["claim_id"], lease_seconds=900)
    assert renewed["expires_at"] > first["expires_at"]
    agent("graph.release_claim", claim_id=first["claim_id"], error="no rope")
    second = agent("graph.claim", **new)
    assert (second["attempt"], second["last_error"]) == (2, "no rope")

    done = {"properties": {"status": "done"}, "nodes": [{"node_id": "report"}]}
    edge = {"source_id": "job:1", "target_id": "report", "edge_type": "MADE"}
    with pytest.raises(errors.LeaseLost):
        agent("graph.complete_claim", claim_id=first["claim_id"], **done)
    with pytest.raises(errors.NotFound):
        broken = [edge | {"target_id": "nowhere"}]
        agent("graph.complete_claim", claim_id=second["claim_id"], **done, edges=broken)
    assert engine.count_nodes() == engine.count_nodes(**new) == 1
    agent("graph.complete_claim", claim_id=second["claim_id"], **done, edges=[edge])
    assert engine.get_node("job:1").properties == {"status": "done"}
    assert engine.traverse("job:1").node_ids == ["report"]


def test_documents_are_ingested_and_answered_from(agent, engine, model):
    order = {"filename": "notes/order.md", "content": "\ufeff# Order\r\nThe hut gets forty ropes."}
    assert agent("data.ingest_file", **order, properties={"year": 2025})["added"] == 1
    assert agent("data.ingest_file", **order, properties={"year": 2025})["unchanged"] == 1
    stored = engine.get_node("notes/order.md").properties
    assert stored == {"title": "Order", "text": "# Order\nThe hut gets forty ropes.", "year": 2025}

    lines = '{"id": 1, "text": "Soup is served."}\n\n{"_id": "two", "text": "Beds.", "n": 2}\n'
    with pytest.raises(errors.InvalidArgument, match="line 4"):
        agent("data.ingest_file", filename="menu.jsonl", content=lines + "{")
    with pytest.raises(errors.InvalidArgument, match="lines 1 and 4 have the same id, '1'"):
        agent("data.ingest_file", filename="menu.jsonl", content=lines + '{"id": "1", "text": ""}')
    assert engine.get_node("1") is None
    added = agent("data.ingest_file", filename="menu.jsonl", content=lines, labels="Menu")
    assert added["document_ids"] == ["1", "two"]
    (hit,) = agent("rag.hybrid_query", query="soup", label="Menu", k=1)["hits"]
    assert (hit["node_id"], hit["passage"]) == ("1", "Soup is served.")

    model.script(citing("forty ropes"))
    answer = agent("rag.ask", question="How many ropes?")
    assert [citation["node_id"] for citation in answer["citations"]] == ["notes/order.md"]
    assert engine.get_node(answer["inference_id"]).labels == ["Inference"]


def test_ingesting_opens_no_file(agent, engine, tmp_path):
    (file := tmp_path / "own.txt").write_text("on the server's disk")
    with pytest.raises(errors.InvalidArgument, match="takes content"):
        agent("data.ingest_file", path=str(file))
    for content, fault in [("", "is empty"), ("%PDF-1.7", "a PDF"), ("a\nb\0", "line 2 has a NUL")]:
        with pytest.raises(errors.InvalidArgument, match=fault):
            agent("data.ingest_file", filename=str(file), content=content)
    agent("data.ingest_file", filename=str(file), content=str(file))
    assert engine.get_node(str(file)).properties["text"] == str(file)


def test_journeys(agent, engine):
    journeys = JourneyEngine(engine)
    stages = [
        {"name": "vote", "parliament": {"assessors": ["legal"]}},
        {"name": "human_review", "requires_hitl": True, "allowed_transitions": ["approved"]},
        {"name": "approved"},
        {"name": "rejected"},
    ]
    assert agent("journey.define", journey_type="loan", stages=stages)["version"] == 1
    (definition,) = agent("journey.list_definitions")["definitions"]
    assert definition == journeys.get_definition("loan").to_dict()
    for name in ("one", "two"):
        agent("journey.start", journey_type="loan", instance_id=name, context={"sum": 5})
    assert agent("journey.status", instance_id="one")["context"] == {"sum": 5}

    agent("journey.record_advice", instance_id="one", action_type="hold", reasoning="early")
    assert engine.query("MATCH ()-[a:AI_ADVISED]->() RETURN a.reasoning AS why") == [
        {"why": "early"}
    ]
    agent("journey.assess", instance_id="one", assessor="legal", score=0.1)
    agent("journey.cancel", instance_id="two", reason="withdrawn")
    assert (journeys.status("one").stage, journeys.status("two").status) == (
        "approved",
        "cancelled",
    )
    pages = agent.pages("journey.list", "instances", journey_type="loan", limit=1)
    assert [each["instance_id"] for page in pages for each in page] == ["one", "two"]


def test_feedback_is_remembered(agent, engine):
    engine.add_node("acme")
    thread = {"thread_id": agent("feedback.open", entity_id="acme", topic="rating")["thread_id"]}
    agent("feedback.record", **thread, verdict="disagree", comment="an embargo", score=0.25)
    agent("feedback.resolve", **thread, outcome="overturned")
    assert engine.feedback.summary(**thread).threads[0].outcome == "overturned"
    summary = agent("feedback.summary", subject_id="acme")
    assert (summary["verdicts"], summary["mean_score"]) == ({"disagree": 1}, 0.25)
    (hit,) = agent("memory.search", query="embargoes")["hits"]
    trail = agent("memory.history", entity_id=hit["about"])["items"]
    assert [item["event_type"] for item in trail] == [
        "node_added", "feedback_opened", "feedback_recorded", "feedback_resolved"
    ]  # fmt: skip
