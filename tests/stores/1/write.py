"""Wrote store.tar.xz, with release 0.1.0. Kept to show what is in it; it refuses to write again.

    data/        a server's directory, with two shards
    backup/      a backup of all that is in it
    facts.json   what the server chose: timestamps, ids, secrets and a cursor

The first run stops cleanly, so its writes are in RocksDB's files. The second is killed, so its
writes are only in the log. Nothing in the store expires.
"""

import json
import subprocess
import sys
import tarfile
import tempfile
from datetime import date, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

from cairngraph import GraphEngine
from cairngraph.journey import JourneyEngine, StageSpec, StepContract, Transition
from cairngraph_ops.local.launch import launch_server

ARCHIVE = Path(__file__).with_name("store.tar.xz")


def write_flushed(engine):
    engine.query("CREATE INDEX by_team FOR (s:Service) ON (s.team)")
    engine.query("CREATE CONSTRAINT one_port FOR (s:Service) REQUIRE s.port IS UNIQUE")
    engine.create_vector_index("Runbook", 2, "l2", property="layout")
    engine.create_text_index("Runbook", ["text"], language="english")
    first = engine.add_node(
        "checkout",
        ["Service"],
        {"team": "shop", "port": 443, "tier": 2},
        agent_metadata={"agent_id": "surveyor", "confidence_score": 0.5},
    )
    engine.add_node("ledger", ["Service"], {"team": "money", "port": 5432})
    engine.add_node("fax", ["Service"], {"team": "shop", "port": 4559})
    engine.add_node("customer", ["Person"], {"name": "To be forgotten"})
    engine.add_node(
        "values",
        ["Sample"],
        {
            "flag": True,
            "integer": -(2**63),
            "float": 0.1,
            "text": "cairn \N{ROCK}",
            "bytes": b"\x00\xff",
            "nested": {"list": [1, None, {"deep": "er"}]},
            "date": date(1815, 12, 10),
            "moment": datetime(2001, 7, 1, 12, 30, tzinfo=ZoneInfo("Europe/London")),
            "duration": timedelta(days=1, microseconds=5),
        },
    )
    engine.add_nodes(
        ["drain", "restart"],
        labels=["Runbook"],
        properties={
            "text": ["Drain the connection pool", "Restart a hanging replica"],
            "owner": ["platform", "platform"],
        },
        embeddings=[[1, 0, 0], [0.8, 0.6, 0]],
    )
    engine.update_node("drain", {"layout": [3, 4]})
    engine.add_edge("checkout", "ledger", "CALLS", {"per_second": 10}, edge_id="calls")
    engine.add_edge("checkout", "fax", "CALLS", edge_id="faxes")
    engine.add_edge("drain", "checkout", "COVERS", edge_id="covers")

    journeys = JourneyEngine(engine)
    journeys.define_journey(
        "refund",
        [
            StageSpec("requested", [Transition("review", "context.amount > 100"), "declined"]),
            StageSpec("review", ["paying", "declined"], requires_hitl=True),
            StageSpec("paying", ["paid"], step=StepContract(output_schema={"required": ["sum"]})),
            StageSpec("paid"),
            StageSpec("declined"),
        ],
    )
    journeys.start("refund", entity_id="checkout", instance_id="early", context={"amount": 120})
    journeys.advance("early", notes="Above the limit")

    reader = engine.create_key(["node:read"], labels=["Runbook"], name="reader")
    revoked = engine.create_key(["node:read"], name="revoked")
    engine.create_consumer("mailer", from_start=True, labels="Service")
    cursor = engine.poll_changes(consumer="mailer", limit=2).cursor
    engine.acknowledge("mailer", cursor)
    return {
        "first_write": first.timestamp,
        "reader_secret": reader.secret,
        "revoked_secret": revoked.secret,
        "revoked_key_id": revoked.key_id,
        "cursor": cursor,
    }


def write_logged(engine, facts):
    with engine.transaction(agent_metadata={"agent_id": "reviewer"}) as tx:
        tx.update_node("checkout", {"tier": 1})
        tx.update_edge("calls", {"per_second": 25})
        tx.delete_node("fax", detach=True)
        tx.add_node("search", ["Service"], {"team": "shop", "port": 9200})
        tx.add_node("evict", ["Runbook"], {"text": "Evict the cache"}, embedding=[0, 0, 1])
        tx.add_edge("evict", "search", "COVERS", edge_id="covers-search")
    engine.add_node("memo", ["Memo"], {"text": "Written by itself"})
    engine.purge("customer")
    engine.logging.agent_error("surveyor", "Timeout", "The scan took too long", {})

    journeys = JourneyEngine(engine)
    journeys.start("refund", entity_id="search", instance_id="late", context={"amount": 300})
    journeys.advance("late")

    engine.revoke_key(facts["revoked_key_id"])
    officer = engine.create_key(["hitl:resolve"], name="officer")
    engine.set_tenant("acme", calls_per_second=100_000, burst_calls=200_000)
    return {
        "transaction": tx.commit_timestamp,
        "officer_secret": officer.secret,
        "officer_key_id": officer.key_id,
    }


def write(root):
    data = root / "data"
    with launch_server(data, shards=2) as server:
        with GraphEngine(server.target, tenant="acme") as engine:
            facts = write_flushed(engine)
        with GraphEngine(server.target) as engine:
            engine.add_node("checkout", ["Elsewhere"])
    flushed = set(data.rglob("*.sst"))
    with launch_server(data, shards=2) as server:
        with GraphEngine(server.target, tenant="acme") as engine:
            facts |= write_logged(engine, facts)
        backup = ["backup", f"--at={server.target}", f"--to={root / 'backup'}"]
        subprocess.run([sys.executable, "-m", "cairngraph_ops", *backup], check=True)
        server.kill()
    assert set(data.rglob("*.sst")) == flushed, "the second run must not flush"
    (root / "facts.json").write_text(json.dumps(facts, indent=2))


def without_the_machine(member):
    """Leave out what is no data and names paths: run/, and RocksDB's diagnostic log."""
    if member.name == "data/run" or Path(member.name).name.startswith("LOG"):
        return None
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, tarfile.open(ARCHIVE, "x:xz") as archive:
        write(Path(folder))
        for name in ("data", "backup", "facts.json"):
            archive.add(Path(folder, name), name, filter=without_the_machine)
