"""Agents that refine a node together, through the calls that return dicts, on both engines."""

import asyncio
import datetime as dt
import json

import pytest

from cairngraph import AsyncGraphEngine, errors

from .conftest import ADMIN_KEY


class Awaiting:
    """Makes an async engine's grouped calls look like a blocking one's."""

    def __init__(self, target, run):
        self._target, self._run = target, run

    def __getattr__(self, name):
        return Awaiting(getattr(self._target, name), self._run)

    def __call__(self, *args, **kwargs):
        return self._run(self._target(*args, **kwargs))


@pytest.fixture(params=["blocking", "async"])
def client(request, engine, locked, tenant):
    if request.param == "blocking":
        yield engine
        return
    with asyncio.Runner() as runner:
        waiting = Awaiting(
            AsyncGraphEngine(locked.target, api_key=ADMIN_KEY, tenant=tenant), runner.run
        )
        yield waiting
        waiting.close()


def signed(agent_id, **more):
    metadata = {"agent_id": agent_id, "agent_name": f"{agent_id.title()} 1.0", **more}
    return {"agent_metadata": metadata, "last_modified_by_agent_id": agent_id}


@pytest.fixture
def node(client):
    """A node that one agent has drafted, another edited twice, and a third approved."""
    node = client.nodes.create(
        title="Pump stalls",
        node_type="INCIDENT",
        meaning_level="LOW",
        metadata={"properties": {"when": {"day": "2031-03-04"}, "site": "east"}},
        **signed(
            "drafter",
            agent_type="extractor",
            agent_version="1.0.0",
            confidence_score=0.5,
            processing_time_ms=40,
            source_models=["small"],
            session_id="shift-1",
            validation_status="pending",
        ),
    )
    client.nodes.update(
        node_id=node["id"],
        title="Pump 4 stalls",
        meaning_level="HIGH",
        metadata={"properties": {"when": {"hour": 6}, "site": None, "cause": "silt"}},
        **signed("editor", confidence_score=0.625, contribution_details={"fields": ["title"]}),
    )
    client.nodes.update(node["id"], title="Pump 4 stalled", **signed("editor", confidence_score=1))
    return client.nodes.update(
        node_id=node["id"], **signed("judge", confidence_score=0.9, validation_status="verified")
    )


def test_updates_merge_nested_metadata_and_the_last_agent_signs(client, node):
    assert node["metadata"] == {
        "properties": {"when": {"day": "2031-03-04", "hour": 6}, "cause": "silt"}
    }
    assert (node["title"], node["node_type"], node["version"]) == ("Pump 4 stalled", "INCIDENT", 4)
    assert node["last_modified_by_agent_id"] == "judge"
    assert node["agent_metadata"]["validation_status"] == "verified"
    assert json.loads(json.dumps(client.nodes.get(node["id"]))) == node


def test_the_ledger_has_every_agent(client, node):
    ledger = client.nodes.get_ledger(node_id=node["id"])
    assert (ledger["node_id"], ledger["total_agents"]) == (node["id"], 3)
    assert [
        (a["agent_name"], a["agent_type"], a["contribution_count"]) for a in ledger["agents"]
    ] == [
        ("Drafter 1.0", "extractor", 1),
        ("Editor 1.0", None, 2),
        ("Judge 1.0", None, 1),
    ]
    assert ledger["agents"][-1]["last_contribution"] == node["updated_at"]


def test_history_has_versions_deltas_and_snapshots(client, node):
    items = client.nodes.get_history(node_id=node["id"], include_snapshots=False)["items"]
    assert [
        (each["version"], each["change_type"], list(each["changed_fields"].keys()))
        for each in items
    ] == [
        (1, "created", ["meaning_level", "metadata", "title"]),
        (2, "updated", ["meaning_level", "metadata", "title"]),
        (3, "updated", ["title"]),
        (4, "updated", []),
    ]
    assert items[2]["changed_fields"]["title"] == {"old": "Pump 4 stalls", "new": "Pump 4 stalled"}
    assert [each["agent_metadata"]["confidence_score"] for each in items] == [0.5, 0.625, 1, 0.9]
    times = [dt.datetime.fromisoformat(each["changed_at"]) for each in items]
    assert times == sorted(times) and times[0].tzinfo == dt.UTC
    assert not any(each["snapshot"] for each in items)
    whole = client.nodes.get_history(node["id"], include_snapshots=True)["items"]
    assert (whole[0]["snapshot"]["title"], whole[-1]["snapshot"]) == ("Pump stalls", node)


def test_contributions_come_newest_first(client, node):
    found = client.agents.get_contributions(agent_id="editor", limit=50)
    assert [
        (each["node_id"], each["contribution_type"], each["field_name"], each["confidence_score"])
        for each in found
    ] == [
        (node["id"], "updated", "title", 1),
        (node["id"], "updated", "meaning_level, metadata, title", 0.625),
    ]
    assert client.agents.get_contributions("nobody") == []


def test_nodes_are_listed_by_what_their_last_agent_said(client, node):
    for title, score in (("a", 0.25), ("b", 0.75)):
        data = {"title": title, "node_type": "NOTE"}
        client.nodes.create(**data, **signed("drafter", session_id="s2", confidence_score=score))

    def titles(wanted, **more):
        return sorted(each["title"] for each in client.nodes.list(filter_metadata=wanted, **more))

    assert titles({"agent_metadata.session_id": "s2"}) == ["a", "b"]
    assert titles({"agent_metadata.confidence_score": {"$gte": 0.9}}) == [node["title"]]
    assert titles({"agent_metadata.confidence_score": {"$lt": 0.7}}) == ["a"]
    assert titles({"agent_metadata.validation_status": "verified"}) == [node["title"]]
    assert titles({"metadata.properties.when.hour": 6}) == [node["title"]]
    assert titles(None, node_type="NOTE") == ["a", "b"]
    first = client.nodes.list(limit=2)
    rest = client.nodes.list(limit=2, page_token=first.next_page_token)
    assert first + rest == client.nodes.list() and (len(rest), rest.next_page_token) == (1, None)


def test_reported_errors_count_against_an_agent(client, node):
    with pytest.raises(errors.InvalidArgument) as failure:
        client.nodes.create(title="x", node_type="", agent_metadata={"agent_id": "drafter"})
    for agent_id in ("drafter", "drafter", "drafter", "idler"):
        report = client.logging.agent_error(
            agent_id=agent_id,
            error_type=type(failure.value).__name__,
            error_message=str(failure.value),
            context={"step": "create", "input": {"title": "x"}},
        )
    assert client.agents.get_errors("idler") == [report]
    assert report["context"] == {"step": "create", "input": {"title": "x"}}
    names = "agent_name total_contributions avg_confidence avg_processing_time_ms success_rate"
    assert [
        [each[name] for name in names.split()] for each in client.analytics.agents()["agents"]
    ] == [
        ["Drafter 1.0", 1, 0.5, 40, 0.25],
        ["Editor 1.0", 2, 0.8125, None, 1],
        [None, 0, None, None, 0],
        ["Judge 1.0", 1, 0.9, None, 1],
    ]
    assert len(client.nodes.list()) == 1


def test_an_agent_id_is_given_once_or_given_alike(client):
    made = client.nodes.create(last_modified_by_agent_id="a")
    assert (made["agent_metadata"], made["title"]) == ({"agent_id": "a"}, None)
    with pytest.raises(errors.InvalidArgument, match="last_modified_by_agent_id"):
        client.nodes.create(agent_metadata={"agent_id": "a"}, last_modified_by_agent_id="b")
    with pytest.raises(errors.InvalidArgument, match="node_type"):
        client.nodes.update(made["id"], node_type="OTHER")
