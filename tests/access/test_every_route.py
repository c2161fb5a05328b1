"""Every HTTP route, with every kind of key.

A new route needs a row in `TABLE`, which has the statuses that the read-only key and the limited
key get. The keys and the graph are those of `test_every_rpc`, and so is what holds for all rows.
"""

import asyncio
import json
from dataclasses import dataclass
from urllib.parse import quote, urlencode

import httpx
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from cairngraph.builder import Builder
from cairngraph.journey import JourneyEngine, Parliament, StageSpec
from cairngraph_router.http_front.routes import ROUTES
from harness.web import client, events_in, message, socket

from .test_every_rpc import HIDDEN, READ_ONLY, fill

PATCH = {"properties": {"note": "changed"}}
TO_VAULT = {"source_id": "door", "target_id": "vault", "edge_type": "LINK"}


@dataclass
class Row:
    read_only: int
    limited: int
    admin: int = 200
    given: dict | None = None  # its body, or its query string
    stage: str = "plain"  # where the journey is


def of_journeys(admin=200, stage="plain", **given):
    """Neither the read-only key nor the limited one has any right to journeys."""
    return Row(403, 403, admin, given, stage)


TABLE = {
    "query": Row(403, 200, given={"query": "MATCH (n) SET n.note = n.note + '!' RETURN n"}),
    "add_node": Row(403, 403, 201, {"labels": ["Secret"]}),
    "get_node": Row(200, 404),
    "update_node": Row(403, 404, given=PATCH),
    "delete_node": Row(403, 404, 204, {"detach": "true"}),
    "traverse": Row(200, 404),
    "get_node_history": Row(403, 404),
    "get_node_ledger": Row(403, 404),
    "add_edge": Row(403, 404, 201, TO_VAULT),
    "get_edge": Row(200, 404),
    "update_edge": Row(403, 404, given=PATCH),
    "delete_edge": Row(403, 404, 204),
    "get_edge_history": Row(403, 404),
    "get_edge_ledger": Row(403, 404),
    "search": Row(200, 200, given={"text": "classify public", "mode": "text"}),
    "vector_search": Row(200, 200, given={"query_embedding": [1, 0]}),
    "ask": Row(403, 403, 409, {"question": "public?"}),  # this server has no model
    "changes_socket": Row(403, 101, 101, {"from_start": "true"}),
    "follow_changes": Row(403, 200, given={"from_start": "true"}),
    "define_journey": of_journeys(journey_type="other", stages=[{"name": "only"}]),
    "list_definitions": of_journeys(),
    "get_definition": of_journeys(),
    "start_journey": of_journeys(201, journey_type="audit"),
    "list_journeys": of_journeys(),
    "get_journey": of_journeys(),
    "update_journey_state": of_journeys(context={"note": "changed"}),
    "advance_journey": of_journeys(),
    "cancel_journey": of_journeys(),
    "assess": of_journeys(stage="vote", assessor="legal", score=0),
    "list_journey_events": of_journeys(),
    "watch_journey": of_journeys(),
    "watch_journeys": Row(403, 200),
    "list_tasks": of_journeys(stage="human_review"),
    "get_task": of_journeys(stage="human_review"),
    "assign_task": of_journeys(stage="human_review", assignee="kim"),
    "claim_task": of_journeys(stage="human_review"),
    "resolve_task": of_journeys(stage="human_review", decision="approve", to_stage="approved"),
    "start_build": of_journeys(prompt="A clock"),
    "get_build": of_journeys(),
    "follow_build": of_journeys(),
    "resume_build": of_journeys(),
    "get_build_files": of_journeys(),
    "get_build_archive": of_journeys(),
    "whoami": Row(200, 200),
    "cluster_status": Row(403, 403),
}


@pytest.fixture(scope="module")
def web(locked):
    with client(locked) as web:
        yield web


def bearer(key):
    return {"Authorization": f"Bearer {key}"} if key else {}


def start_audit(admin, stage):
    """Bring a journey about the vault to `stage`, and return what paths call its parts."""
    journeys, ends = JourneyEngine(admin), ["approved", "rejected"]
    stages = [
        StageSpec("plain", ["vote"]),
        StageSpec("vote", parliament=Parliament(["legal"])),
        StageSpec("human_review", ends, requires_hitl=True),
        *map(StageSpec, ends),
    ]
    journeys.define_journey("audit", stages)
    instance = journeys.start("audit", "vault", context={"note": "classified"})
    for name in {"plain": [], "vote": ["vote"]}.get(stage, ["vote", stage]):
        instance = journeys.advance(instance.instance_id, name)
    task_id = instance.active[stage].task_id or ""
    return {"journey_type": "audit", "instance_id": instance.instance_id, "task_id": task_id}


def test_every_route_has_a_row():
    assert sorted(route.name for route in ROUTES) == sorted(TABLE)


@pytest.mark.parametrize("route", ROUTES, ids=lambda route: route.name)
def test_each_key_gets_what_it_may(route, web, locked, admin, admin_key, tenant):
    row, names = TABLE[route.name], {"node_id": "vault", "edge_id": "door-vault"}
    fill(admin)
    if "journey" in route.path or "task" in route.path:
        names |= start_audit(admin, row.stage)
    if "{build_id}" in route.path:
        names["build_id"] = asyncio.run(Builder(admin).start("A classified clock")).build_id
    path = route.path.format_map({name: quote(text, safe="") for name, text in names.items()})
    revoked = admin.create_key("*")
    admin.revoke_key(revoked.key_id)
    stranger = admin.create_key("*", tenant=f"{tenant}-other").secret

    def exchange(headers, is_live):
        """Return the status and the answer. Of a stream that `is_live`, the first event."""
        if route.method == "WEBSOCKET":
            try:
                with socket(locked, urlencode(row.given), additional_headers=headers) as changes:
                    return 101, json.dumps(is_live and message(changes))
            except InvalidStatus as refusal:
                return refusal.response.status_code, refusal.response.body.decode()
        given = {"json" if route.has_body else "params": row.given}
        with web.stream(route.method, path, headers=headers, **given) as response:
            if response.headers.get("content-type") != "text/event-stream":
                return response.status_code, response.read().decode(errors="replace")
            sent = (event.data for event in events_in(response) if event.data)
            return 200, json.dumps(is_live and "from_start" in (row.given or {}) and next(sent))

    def attempt(key, named=None, keeping=()):
        headers = bearer(key) | ({"Cairngraph-Tenant": named} if named else {})
        status, shown = exchange(headers, is_live=key != stranger)
        asked = f"{path}{row.given}".encode()
        assert not [word for word in keeping if word in shown.encode() and word not in asked]
        return status

    def picture(labels):
        found = admin.query(f"MATCH (n:{labels}) OPTIONAL MATCH (n)<-[r]-() RETURN n, r")
        return sorted(map(repr, found))

    before = picture("Secret"), picture("Open")
    assert attempt(None, tenant) == 401
    assert attempt(revoked.secret) == 401
    assert attempt(stranger, tenant) == 403
    assert attempt(stranger, keeping=[*HIDDEN, b"door", b"public"]) < 500
    assert attempt(admin.create_key(READ_ONLY).secret) == row.read_only
    assert (picture("Secret"), picture("Open")) == before
    assert attempt(admin.create_key("*", labels="Open").secret, keeping=HIDDEN) == row.limited
    assert picture("Secret") == before[0]
    assert attempt(admin_key, tenant) == row.admin


def test_an_agents_key_cannot_resolve_a_gate(web, admin):
    task_id = quote(start_audit(admin, "human_review")["task_id"], safe="")
    agent = bearer(admin.create_key("journey:* node:* edge:* query:*").secret)
    decision = {"decision": "approve", "to_stage": "approved"}
    refusal = web.post(f"/tasks/{task_id}/resolve", json=decision, headers=agent)
    assert refusal.status_code == 403 and "hitl:resolve" in refusal.text


def test_a_key_learns_what_it_may_do(web, admin, tenant):
    key = admin.create_key("query:* node:read", labels="Open")
    caller = web.get("/whoami", headers=bearer(key.secret)).json()
    assert (caller["key_id"], caller["tenant"], caller["operator"]) == (key.key_id, tenant, False)
    held = {each["name"]: each["labels"] for each in caller["permissions"]}
    assert held == {name: ["Open"] for name in ("node:read", "query:read", "query:write")}


def test_a_browser_offers_its_key_as_a_subprotocol_and_is_cut_off_with_it(locked, admin):
    key = admin.create_key("*")
    with socket(locked, "", subprotocols=["cairngraph", f"bearer.{key.secret}"]) as changes:
        assert changes.subprotocol == "cairngraph"
        admin.add_node("seen")
        assert message(changes)["entity_id"] == "seen"
        admin.revoke_key(key.key_id)
        admin.add_node("unseen")
        with pytest.raises(ConnectionClosed, match=r"4401.*revoked"):
            message(changes)


@pytest.mark.parametrize("path", ["/changes", "/journeys/{instance_id}/stream"])
def test_a_revoked_key_ends_its_events(web, admin, path):
    key, path = admin.create_key("*"), path.format_map(start_audit(admin, "plain"))
    with web.stream("GET", path, headers=bearer(key.secret)) as response:
        admin.revoke_key(key.key_id)
        *_, last = events_in(response)
    assert (last.name, last.data["error"]["type"]) == ("stream_error", "Unauthenticated")


def test_a_server_with_keys_answers_to_any_name(locked, admin_key):
    headers = {"Host": "graph.example.com", "Origin": "https://graph.example.com"}
    url = f"http://{locked.http_address}/whoami"
    assert httpx.get(url, headers=headers | bearer(admin_key), trust_env=False).status_code == 200
