"""What is the same for every tool: listing, arguments, the size of results, and telemetry."""

import json
import re
import uuid

import jsonschema
import pytest

from cairngraph import errors
from cairngraph.limits import MCP_RESULT_MAX_BYTES
from harness import eventually
from harness.agents import agent_of
from harness.commands import http_get
from harness.web import client

from .conftest import ADMIN_KEY

CALL = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "graph.add_node"}}
HEADERS = {"Authorization": f"Bearer {ADMIN_KEY}", "Accept": "application/json, text/event-stream"}


def test_tools_describe_themselves_in_plain_schemas(agent):
    for tool in agent.tools().values():
        jsonschema.Draft202012Validator.check_schema(tool.input_schema)
        assert tool.input_schema["type"] == "object" and "$ref" not in str(tool.input_schema)
        assert tool.description.endswith(".")


def test_the_starter_profile(server, tenant):
    with agent_of(server, ADMIN_KEY, tenant, profile="starter") as agent:
        assert len(agent.tools()) == 11
        with pytest.raises(errors.NotFound, match="profile"):
            agent("graph.delete_node", node_id="a")


@pytest.mark.parametrize(
    ("tool", "arguments", "field", "advice"),
    [
        ("graph.add_node", {"status": "new"}, "status", "goes inside properties"),
        ("graph.get_node", {}, "node_id", "takes node_id, as_of"),
        ("graph.get_node", {"node_id": "a", "as_of": 2024}, "as_of", "such as"),
        ("graph.query", {"limit": 10**6}, "limit", "<= 200"),
        ("graph.query", {"filter": {}, "filters": {}}, "filters", "twice"),
        ("graph.query", {"filters": {"a": {"$like": 1}}}, "filters", "use one of"),
        ("graph.query", {"query": "RETURN 1", "page_token": "x"}, "page_token", "not one"),
        ("graph.add_node", {"properties": {"a": {"$date": "soon"}}}, "properties", "ISO 8601"),
        ("graph.traverse", {"node_id": "a", "direction": "up"}, "direction", "'up'"),
        ("graph.renew_claim", {"claim_id": "f" * 16 + ":a"}, "claim_id", "graph.claim"),
        ("graph.pagerank", {"community_id": 3}, "community_id", "0 communities"),
        ("memory.history", {"entity_id": "a", "page_token": "9" * 19 + "+0"}, "page_token", "not"),
        ("data.ingest_file", {"content": "%PDF-1.7 1 0 obj"}, "content", "text"),
        ("data.ingest_file", {"content": "JVBERi0xLjcK"}, "content", "base64"),
        ("graph.add_node", {"properties": "{broken"}, "properties", "object"),
        ("feedback.summary", {}, "thread_id", "either"),
    ],
)
def test_a_bad_argument_is_named(agent, tool, arguments, field, advice):
    with pytest.raises(errors.InvalidArgument, match=advice) as refusal:
        agent(tool, **arguments)
    assert refusal.value.field == field


def test_arguments_as_models_spell_them(agent, engine):
    agent("graph.add_node", node_id="[1]", label='["Hut", "Open"]', properties='{"sign": "[2]"}')
    hut = engine.get_node("[1]")
    assert (sorted(hut.labels), hut.properties) == (["Hut", "Open"], {"sign": "[2]"})
    loop = {"source_id": "[1]", "target_id": "[1]", "edge_type": "RISK"}
    agent("graph.add_edge", **loop, weight=0.8)
    (edge,) = agent("graph.traverse", entity="[1]", edge_types=["RISK"], hops=2)["edges"]
    assert edge["properties"] == {"weight": 0.8}
    with pytest.raises(errors.InvalidArgument, match="twice"):
        agent("graph.add_edge", **loop, weight=0.8, properties={"weight": 0.1})
    agent("data.ingest_file", filename=r"C:\notes\day_one.txt", text="Rain.")
    assert engine.get_node(r"C:\notes\day_one.txt").properties["title"] == "day one"


def test_a_misspelt_tool_gets_a_suggestion(agent):
    with pytest.raises(errors.NotFound, match=r"try graph\.add_node"):
        agent("graph_add_node")


def test_vectors_are_left_out(agent, engine):
    agent("graph.add_node", node_id="a", node_type="Hut", embedding=[0.125, 0.5])
    agent("graph.add_node", node_id="b", node_type="Hut", properties={"embedding": [0.125, 0.5]})
    assert len(engine.vector_search([1, 4])) == 2
    for result in (
        agent("graph.query", filters={}),
        agent("graph.query", query="MATCH p = (n) RETURN p, n, n.embedding, properties(n)"),
        agent("graph.history", node_id="a"),
        agent("memory.history", entity_id="b"),
        agent("graph.poll_changes"),
        agent("rag.hybrid_query", query="", query_embedding=[1, 4], mode="vector"),
    ):
        assert "[0.125" not in json.dumps(result) and "note" not in result


def test_long_values_are_cut_and_pages_are_not(agent, engine):
    long = {"text": "rope " * 20_000, "sizes": list(range(20_000))}
    assert "note" in agent("graph.add_node", node_id="first", properties=long)
    engine.add_nodes([f"n{n}" for n in range(30)], properties={"text": ["soup " * 2000] * 30})
    page = agent("graph.query", filters={})
    assert len(page["nodes"]) == 31 and "…" in page["nodes"][0]["properties"]["sizes"][-1]
    assert len(json.dumps(page, separators=",:", ensure_ascii=False)) <= MCP_RESULT_MAX_BYTES
    assert agent("graph.get_node", node_id="n0")["properties"] == {"text": "soup " * 2000}

    columns = ", ".join(f"n AS column_number_{n}" for n in range(40))
    rows = "UNWIND range(1, 200) AS n "
    written = agent("graph.query", query=f"{rows} CREATE () RETURN {columns}", limit=200)
    assert "succeeded" in written["note"] and engine.count_nodes() == 231
    engine.add_edges(["n0"] * 200, ["n1"] * 200, "TO", edge_ids=[f"{n:01000}" for n in range(200)])
    with pytest.raises(errors.ResourceExhausted, match="lower the limit"):
        agent("graph.traverse", node_id="n0", limit=200)


def test_a_request_needs_no_session_but_passes_the_guard(server, tenant, engine):
    with client(server, tenant) as web:
        assert web.post("/mcp", json=CALL).status_code == 401
        foreign = HEADERS | {"Origin": "https://elsewhere.example"}
        assert web.post("/mcp", json=CALL, headers=foreign).status_code == 403
        assert web.post("/mcp?profile=tiny", json=CALL, headers=HEADERS).status_code == 400
        assert web.post("/mcp", json=[1], headers=HEADERS).status_code == 400
        assert engine.count_nodes() == 0
        answer = web.post("/mcp", json=CALL, headers=HEADERS)
    assert "mcp-session-id" not in answer.headers
    assert engine.get_node(answer.json()["result"]["structuredContent"]["node_id"])


def test_calls_are_counted_and_traced(server, tenant, agent, collector):
    def count(series):
        found = re.search(rf"^{series} (.*)", http_get(server.http_address, "/metrics")[1], re.M)
        return float(found[1]) if found else 0

    missing = 'cairngraph_mcp_call_errors_total{error="NotFound",operation="graph.get_edge"}'
    before, by_meta, by_header = count(missing), uuid.uuid4().hex, uuid.uuid4().hex
    with pytest.raises(errors.NotFound):
        agent("graph.get_edge", {"traceparent": f"00-{by_meta}-{'1' * 16}-01"}, edge_id="none")
    assert count(missing) == before + 1
    with client(server, tenant) as web:
        traced = HEADERS | {"traceparent": f"00-{by_header}-{'1' * 16}-01"}
        web.post("/mcp", json=CALL, headers=traced)
    eventually(lambda: collector.names(by_meta, "router get_edge")[:1] == ["mcp graph.get_edge"])
    chain = ["http mcp", "mcp graph.add_node", "router add_node"]
    eventually(lambda: collector.names(by_header, "router add_node") == chain)
