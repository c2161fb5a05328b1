"""Attention, the relay and the parliament, by the official client alone and on each transport."""

import pytest

from cairngraph import GraphEngine, errors
from cairngraph.journey import JourneyEngine, StageSpec
from cairngraph_ops.local.launch import launch_cluster
from harness.agents import agent_of

from .conftest import ADMIN_KEY

AGENT = "node:* edge:* query:* journey:read journey:run"


@pytest.mark.parametrize("transport", ["http", "legacy", "stdio"])
def test_the_three_patterns(server, engine, transport):
    with (
        agent_of(server, engine.create_key(AGENT).secret, transport=transport) as agent,
        agent_of(server, engine.create_key("hitl:resolve").secret, transport=transport) as officer,
    ):
        attention(engine, agent)
        relay(engine, agent)
        parliament(engine, agent, officer)


def test_the_three_patterns_on_a_cluster(environment, tmp_path):
    with (
        launch_cluster(tmp_path, shards=2, env=environment) as cluster,
        GraphEngine(cluster.target, api_key=ADMIN_KEY) as engine,
    ):
        test_the_three_patterns(cluster, engine, "http")


def attention(engine, agent):
    for topic in ("merger", "lease"):
        engine.add_node(topic, ["Clause"], {"text": f"{topic} terms"})
        for n in range(4):
            text = f"{topic} contract" + " with a change of control clause" * (n == 2)
            engine.add_node(f"{topic}{n}", ["Contract"], {"text": text})
            engine.add_edge(f"{topic}{n}", topic, "REFERENCES")

    suggested = agent("rag.profile_collection")["suggestions"]
    clusters = [each["nodes"] for each in agent("graph.communities")["communities"]]
    (cluster,) = (nodes for nodes in clusters if "merger" in nodes)
    assert cluster == ["merger", "merger0", "merger1", "merger2", "merger3"]
    (seed, rank), *_ = agent("graph.pagerank", nodes=cluster)["scores"]
    assert seed == "merger"
    hits = agent(
        "rag.hybrid_query", query="change of control", seed_nodes=[seed], k=suggested["retrieval_k"]
    )["hits"]
    found = [hit["node_id"] for hit in hits]
    assert found[0] == "merger2" and set(found) <= set(cluster)  # though lease2 has its words too
    written = agent("graph.add_node", labels=["Inference"], properties={"answer": "merger2"})
    agent(
        "graph.add_edge",
        source_id=written["node_id"],
        target_id=seed,
        edge_type="DERIVED_FROM",
        properties={"weight": rank},
    )
    (edge,) = engine.traverse(written["node_id"], "DERIVED_FROM").edges
    assert (edge.target_id, edge.properties) == (seed, {"weight": rank})


def relay(engine, agent):
    handed = {"status": "complete", "handoff_to": "enricher"}
    (document,) = agent("data.ingest_file", filename="memo.txt", content="A memo.")["document_ids"]
    agent("graph.add_node", node_id="extraction", properties=handed | {"document": document})

    for node in agent("graph.query", filter=handed)["nodes"]:
        for target in (node["properties"]["document"], "merger"):
            agent("graph.add_edge", source_id=node["node_id"], target_id=target, edge_type="CITES")
        patch = {"status": "enriched", "handoff_to": None}
        agent("graph.update_node", node_id=node["node_id"], properties=patch)

    assert engine.get_node("extraction").properties == {"status": "enriched", "document": document}
    assert set(engine.traverse("extraction").node_ids) == {"memo.txt", "merger"}
    assert agent("graph.query", filter=handed)["nodes"] == []


def parliament(engine, agent, officer):
    journeys, ends = JourneyEngine(engine), ["approved", "rejected"]
    stages = [
        StageSpec("aggregation", ["human_review", *ends]),
        StageSpec("human_review", ends, requires_hitl=True),
        *map(StageSpec, ends),
    ]
    journeys.define_journey("supplier", stages)
    engine.add_node("acme", ["Supplier"])
    engine.add_edge("acme", "lease0", "HAS_CONTRACT")
    journeys.start("supplier", "acme", "run")

    contracts = agent("graph.traverse", node_id="acme", edge_type="HAS_CONTRACT")["nodes"]
    assert [node["node_id"] for node in contracts] == ["lease0"]
    for score in (0.2, 0.9):
        ends = {"source_id": "acme", "target_id": "acme"}
        agent("graph.add_edge", **ends, edge_type="RISK_ASSESSMENT", properties={"weight": score})
    votes = agent("graph.traverse", node_id="acme", edge_type="RISK_ASSESSMENT")["edges"]
    assert sorted(edge["properties"]["weight"] for edge in votes) == [0.2, 0.9]
    agent("journey.advance", instance_id="run", stage="human_review")

    (task,) = officer("journey.list_hitl")["tasks"]
    decision = {"task_id": task["task_id"], "decision": "approve", "to_stage": "approved"}
    assert "journey.resolve_hitl" not in agent.tools()
    with pytest.raises(errors.PermissionDenied, match="hitl:resolve") as refusal:
        agent("journey.resolve_hitl", **decision)
    assert "tell the user" in refusal.value.hint
    with pytest.raises(errors.FailedPrecondition):
        agent("journey.advance", instance_id="run", to_stage="approved")
    with pytest.raises(errors.PermissionDenied):
        agent("journey.cancel", instance_id="run")
    with pytest.raises(errors.PermissionDenied):
        agent("graph.update_node", node_id=task["task_id"], properties={"status": "resolved"})
    assert journeys.status("run").stage == "human_review"

    assert set(officer.tools()) == {"journey.list_hitl", "journey.resolve_hitl"}
    assert officer("journey.resolve_hitl", **decision, rationale="insured")["status"] == "resolved"
    assert journeys.status("run").stage == "approved"
