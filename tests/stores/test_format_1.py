"""Every release opens the store that the first one wrote, and restores its backup.

1/write.py shows what is in them. If a test here fails, mend the code and never the archive.
"""

import json
import tarfile
from datetime import date, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from cairngraph import GraphEngine, errors
from cairngraph.journey import JourneyEngine
from cairngraph_ops.local.launch import launch_server
from harness import cairngraph


@pytest.fixture(scope="module", params=["opened", "restored"])
def old(request, tmp_path_factory):
    """The target of a server that has the old data, and the facts that were noted with it."""
    root = tmp_path_factory.mktemp(request.param)
    with tarfile.open(Path(__file__).parent / "1/store.tar.xz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)  # new in 3.11.4
        archive.extractall(root)
    restored = request.param == "restored"
    data, shards = (root / "new", 3) if restored else (root / "data", 2)
    with launch_server(data, shards=shards) as server:
        if restored:
            cairngraph("restore", "--at", server.target, "--from", root / "backup")
        yield server.target, json.loads((root / "facts.json").read_text())
        assert "Traceback" not in server.output()


@pytest.fixture
def target(old):
    return old[0]


@pytest.fixture
def facts(old):
    return old[1]


@pytest.fixture
def engine(target):
    with GraphEngine(target, tenant="acme") as engine:
        yield engine


def ids(found):
    return [each.node_id for each in found]


def test_the_graph(engine, target):
    rows = engine.query("""
        MATCH (r:Runbook)-[:COVERS]->(s:Service) OPTIONAL MATCH (s)-[c:CALLS]->(called)
        RETURN elementId(r), s.tier, c.per_second, elementId(called) ORDER BY elementId(r)
    """)
    assert [tuple(row.values()) for row in rows] == [
        ("drain", 1, 25, "ledger"),
        ("evict", None, None, None),
    ]
    reached = engine.traverse("ledger", ["CALLS", "COVERS"], "inbound", max_hops=2)
    assert reached.node_ids == ["checkout", "drain"]
    assert engine.get_node("memo").properties == {"text": "Written by itself"}
    assert engine.get_node("fax") is None and engine.get_edge("faxes") is None
    with GraphEngine(target) as other_tenant:
        (namesake,) = other_tenant.query(filters={}).nodes
    assert (namesake.node_id, *namesake.labels) == ("checkout", "Elsewhere")


def test_values(engine):
    properties = engine.get_node("values").properties
    assert properties == {
        "flag": True,
        "integer": -(2**63),
        "float": 0.1,
        "text": "cairn \N{ROCK}",
        "bytes": b"\x00\xff",
        "nested": {"list": [1, None, {"deep": "er"}]},
        "date": date(1815, 12, 10),
        "moment": datetime(2001, 7, 1, 12, 30, tzinfo=ZoneInfo("Europe/London")),
        "duration": timedelta(days=1, microseconds=5),
    }
    assert properties["moment"].tzinfo.key == "Europe/London"


def test_indexes_and_constraints(engine):
    assert {index.name for index in engine.list_indexes()} >= {
        "by_team",
        "Runbook_embedding_vector",
        "Runbook_layout_vector",
        "Runbook_text",
    }
    assert [row["name"] for row in engine.query("SHOW CONSTRAINTS")] == ["one_port"]
    shop = engine.query(filters={"node_type": "Service", "team": "shop"})
    assert ids(shop.nodes) == ["checkout", "search"]
    for taken in (443, 9200):
        with pytest.raises(errors.ConstraintViolation):
            engine.add_node(labels=["Service"], properties={"port": taken})
    engine.add_node("modem", ["Service"], {"port": 4559})  # the deleted node's


def test_vectors_and_text(engine):
    assert ids(engine.vector_search([1, 0, 0.1], k=3)) == ["drain", "restart", "evict"]
    assert engine.vector_search([0, 0], property="layout")[0].score == -5
    with pytest.raises(errors.InvalidArgument, match="dimensions"):
        engine.add_node(labels=["Runbook"], embedding=[1, 2])
    assert sorted(ids(engine.fulltext_search("connections, caches"))) == ["drain", "evict"]
    assert engine.fulltext_search("platform") == []  # the text index leaves that property out


def test_history(engine, facts):
    before = facts["transaction"] - 1
    assert ids(engine.query(filters={}, as_of=facts["first_write"]).nodes) == ["checkout"]
    assert sorted(engine.traverse("checkout", "CALLS", as_of=before).node_ids) == ["fax", "ledger"]
    assert engine.get_edge("calls", as_of=before).properties == {"per_second": 10}

    created, updated = engine.nodes.get_history("checkout")["items"]
    assert (created["agent_id"], created["timestamp"]) == ("surveyor", facts["first_write"])
    assert (updated["agent_id"], updated["timestamp"]) == ("reviewer", facts["transaction"])
    assert updated["changed_fields"] == {"tier": {"old": 2, "new": 1}}
    _, surveyor = engine.analytics.agents()["agents"]  # in order of id
    assert (surveyor["total_contributions"], surveyor["total_errors"]) == (1, 1)

    (mark,) = engine.nodes.get_history("customer")["items"]
    assert mark["change_type"] == "purged" and engine.get_node("customer", as_of=before) is None


def test_keys_and_tenants(engine, target, facts):
    assert sorted(key.name for key in engine.list_keys()) == ["officer", "reader", "revoked"]
    with GraphEngine(target, api_key=facts["reader_secret"]) as reader:
        assert ids(reader.query(filters={}).nodes) == ["drain", "evict", "restart"]
        with pytest.raises(errors.PermissionDenied):
            reader.add_node(labels=["Runbook"])
    with (
        GraphEngine(target, api_key=facts["revoked_secret"]) as revoked,
        pytest.raises(errors.Unauthenticated),
    ):
        revoked.count_nodes()
    rates = {tenant.name: tenant.calls_per_second for tenant in engine.list_tenants()}
    assert rates["acme"] == 100_000


def test_a_consumer_and_a_cursor_go_on_where_they_were(engine, facts):
    batch = engine.poll_changes(consumer="mailer", limit=4)
    assert [(event.event_type, event.entity_id) for event in batch.events] == [
        ("node_added", "fax"),
        ("node_deleted", "fax"),
        ("node_updated", "checkout"),
        ("node_added", "search"),
    ]
    assert engine.poll_changes(facts["cursor"], labels="Service", limit=4).events == batch.events

    engine.acknowledge("mailer", batch.cursor)
    engine.add_node("new", ["Service"])
    assert engine.poll_changes(consumer="mailer").events[-1].entity_id == "new"


def test_journeys_that_wait_at_a_gate_go_on_to_their_end(engine, target, facts):
    journeys = JourneyEngine(engine)
    tasks = journeys.list_hitl()
    assert [(task.instance_id, task.stage) for task in tasks] == [
        ("early", "review"),
        ("late", "review"),
    ]
    with pytest.raises(errors.FailedPrecondition):
        journeys.advance("early", "paying")
    with GraphEngine(target, api_key=facts["officer_secret"]) as officer:
        for task in tasks:
            JourneyEngine(officer).resolve_hitl(task.task_id, "approve", to_stage="paying")
    journeys.work({"paying": lambda step: {"sum": step.input["amount"]}}, "refund", until_idle=True)
    assert [journeys.status(name).stage for name in ("early", "late")] == ["paid", "paid"]

    trail = engine.query("""
        MATCH (:JourneyInstance {id: 'early'})-[move:ADVANCED_TO]->()
        RETURN move.to_stage AS stage, move.key_id AS key ORDER BY move.timestamp
    """)
    assert [row["stage"] for row in trail] == ["review", "paying", "paid"]
    assert trail[1]["key"] == facts["officer_key_id"]
    events = list(journeys.watch("early"))
    assert [event.sequence for event in events] == list(range(1, len(events) + 1))

    small = journeys.start("refund", context={"amount": 5})
    assert journeys.advance(small.instance_id).stage == "declined"  # by the stored guard
