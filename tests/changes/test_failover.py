"""Streams and cursors outlive servers, routers, their own reader, and the store itself."""

import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from random import Random

import pytest

from cairngraph import GraphEngine, errors
from cairngraph_ops import backups
from cairngraph_ops.local.children import stop_children
from cairngraph_ops.local.launch import launch_server
from changes import mirror
from changes.reading import poll_all, story, take
from harness import eventually, require_raft
from harness.fleet import Fleet

pytestmark = pytest.mark.long

PASSING = (errors.Conflict, errors.Unavailable, errors.OutcomeUnknown)


def churn(engine, seed, stop):
    random = Random(seed)
    while not stop.wait(0.01):
        one, other = (f"n{number}" for number in random.sample(range(12), 2))
        with suppress(*PASSING), engine.transaction() as tx:
            for node_id in (one, other):
                if tx.get_node(node_id):
                    tx.update_node(node_id, {"value": random.random()})
                else:
                    tx.add_node(node_id, ["N"])
            tx.add_edge(one, other, "E", {"value": random.random()})
            if random.random() < 0.2:
                tx.delete_node(one, detach=True)


class Mirror:
    def __init__(self, target, path):
        self._command = [sys.executable, mirror.__file__, target, path]
        self._path = path
        self._process = subprocess.Popen(self._command)

    def kill(self):
        self._process.kill()
        self._process.wait()

    def restart(self):
        assert self._process.poll() is None
        self.kill()
        self._process = subprocess.Popen(self._command)

    def rows(self, query):
        with closing(sqlite3.connect(self._path)) as copy:
            return copy.execute(query).fetchall()

    def wait_until_past(self, timestamp):
        def is_past():
            if self._process.poll() is not None:
                raise RuntimeError("the consumer has failed")
            return self.rows(f"SELECT 1 FROM progress WHERE timestamp >= {timestamp}")

        eventually(is_past, ignoring=[sqlite3.OperationalError])


def test_a_restarted_consumer_rebuilds_the_graph_while_the_cluster_fails_over(tmp_path):
    require_raft()
    stop = threading.Event()
    with Fleet(tmp_path) as fleet, ThreadPoolExecutor(2) as threads:
        engine = fleet.engine
        first_router, first_target = fleet.start_router()
        copy = Mirror(f"{first_target},{fleet.target}", tmp_path / "copy.sqlite")
        fleet.callback(copy.kill)
        writers = [threads.submit(churn, engine, seed, stop) for seed in range(2)]

        def keeps_up():
            copy.wait_until_past(engine.add_node(None, ["Marker"]).timestamp)

        try:
            keeps_up()
            leader = engine.cluster_status().meta.leader
            fleet.kill(leader)
            keeps_up()
            first_router.kill()
            keeps_up()
            restarted = fleet.start_node(leader)
            copy.restart()
            fleet.wait_until_ready(restarted)
            fleet.kill(leader % 3 + 1)
            copy.restart()
            keeps_up()
        finally:
            stop.set()
        for writer in writers:
            writer.result()
        keeps_up()
        nodes = [row["n"] for row in engine.query("MATCH (n) RETURN n")]
        edges = [row["e"] for row in engine.query("MATCH ()-[e]->() RETURN e")]
        graph = [("node", node.node_id, mirror.state_of(node)) for node in nodes]
        graph += [("edge", edge.edge_id, mirror.state_of(edge)) for edge in edges]
        assert edges
        assert sorted(copy.rows("SELECT * FROM entities")) == sorted(graph)


def test_a_stream_outlives_a_restart_and_its_cursor_a_restore_onto_other_shards(tmp_path):
    ids = [f"n{number:02}" for number in range(30)]
    with launch_server(tmp_path / "old", shards=3) as old, GraphEngine(old.target) as engine:
        engine.create_consumer("reader")
        stream = engine.changes(consumer="reader")
        engine.add_node("first")
        assert next(stream).entity_id == "first"
        stop_children([old.process])
        assert old.process.returncode == 0

        with launch_server(tmp_path / "old", shards=3, listen=old.address):
            engine.add_nodes(ids)
            assert [event.entity_id for event in take(stream, 10)] == ids[:10]
            cursor = stream.acknowledge().cursor
            engine.add_edges(ids[:-1], ids[1:], "NEXT")
            engine.delete_node(ids[5], detach=True)
            rest, _ = poll_all(engine, cursor)
            backups.back_up(old.target, tmp_path / "backup", lambda _: None)

    with launch_server(tmp_path / "new", shards=2) as new, GraphEngine(new.target) as engine:
        backups.restore(new.target, tmp_path / "backup", lambda _: None)
        with engine.changes(consumer="reader") as stream:
            engine.add_node("last")
            *restored, last = take(stream, len(rest) + 1)
        assert (restored, story([last])) == (rest, [("node_added", "last")])
        assert [(e.cursor, e.before, e.after) for e in restored] == [
            (e.cursor, e.before, e.after) for e in rest
        ]
