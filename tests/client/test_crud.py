"""Creating, reading, changing and deleting, one at a time and in batches, now and in the past."""

import asyncio
import datetime as dt
import pickle

import numpy as np
import pyarrow as pa
import pytest

from cairngraph import AsyncGraphEngine, GraphEngine, Vector, errors
from cairngraph.temporal import LocalDateTime


def test_the_life_of_a_node(engine):
    added = engine.add_node("ada", ["Person"], {"born": 1815, "title": None, "city": "London"})
    assert (added.node_id, added.labels, added.version) == ("ada", ["Person"], 1)
    assert added.properties == {"born": 1815, "city": "London"}
    assert engine.get_node("ada") == added == pickle.loads(pickle.dumps(added))

    updated = engine.update_node("ada", {"city": None, "field": "computing"})
    assert updated.properties == {"born": 1815, "field": "computing"}
    assert updated.version == 2
    assert updated.timestamp > added.timestamp
    assert engine.get_node("ada") == updated

    engine.delete_node("ada")
    assert engine.get_node("ada") is None
    assert engine.add_node("ada").properties == {}


@pytest.mark.parametrize("edge_id", [None, "chosen"])
def test_the_life_of_an_edge(engine, edge_id):
    engine.add_nodes(["a", "b"])
    added = engine.add_edge("a", "b", "KNOWS", {"since": 1833}, edge_id)
    assert (added.source_id, added.target_id, added.edge_type) == ("a", "b", "KNOWS")
    assert added.edge_id == (edge_id or added.edge_id)
    assert engine.get_edge(added.edge_id) == added

    updated = engine.update_edge(added.edge_id, {"since": None, "well": True}, expected_version=1)
    assert (updated.properties, updated.version) == ({"well": True}, 2)
    assert (
        engine.traverse("a").edges == engine.traverse("b", direction="inbound").edges == [updated]
    )

    engine.delete_edge(added.edge_id)
    assert engine.get_edge(added.edge_id) is None
    assert engine.count_edges() == 0
    assert engine.traverse("b", direction="both").edges == []


def test_ids_are_generated_and_node_type_is_a_label(engine):
    first, second = (
        engine.add_node(node_type="Task"),
        engine.add_node(None, "Task", node_type="Hot"),
    )
    assert first.node_id != second.node_id
    assert engine.get_node(first.node_id).labels == ["Task"]
    assert sorted(engine.get_node(second.node_id).labels) == ["Hot", "Task"]


def test_a_node_with_edges_is_deleted_only_with_them(engine):
    engine.add_nodes(["hub", "a", "b"])
    edge_ids = engine.add_edges(["hub", "a", "hub", "a"], ["a", "hub", "hub", "b"], "T")
    with pytest.raises(errors.FailedPrecondition, match="detach"):
        engine.delete_node("hub")
    engine.delete_node("hub", detach=True)
    assert [engine.get_edge(each) is None for each in edge_ids] == [True, True, True, False]
    assert engine.count_edges() == 1
    assert engine.traverse("a", direction="both").node_ids == ["b"]


def test_expected_version_lets_one_of_many_writers_win(engine, background):
    engine.add_node("task")
    tries = [background(engine.update_node, "task", {"owner": n}, 1) for n in range(8)]
    losses = [each.exception() for each in tries]
    assert sum(isinstance(loss, errors.VersionConflict) for loss in losses) == 7
    assert engine.get_node("task").properties == {"owner": losses.index(None)}


def test_each_version_keeps_its_writers_metadata(engine):
    first = engine.add_node("a", agent_metadata={"agent_id": "scout", "run": {"n": 1}})
    engine.update_node("a", {"x": 1}, agent_metadata={"agent_id": "editor"})
    edge = engine.add_edge("a", "a", "T", agent_metadata={"agent_id": "linker"})
    assert engine.get_node("a").agent_metadata == {"agent_id": "editor"}
    assert engine.get_node("a", first.timestamp).agent_metadata["run"] == {"n": 1}
    assert engine.get_edge(edge.edge_id).agent_metadata == {"agent_id": "linker"}


def test_tenants_do_not_see_each_other(engine, deployment, tenant):
    engine.add_node("a", "Doc", embedding=[1, 0])
    engine.add_edge("a", "a", "T", request_id="shared")
    with GraphEngine(deployment.target, tenant=f"{tenant}-2") as other:
        assert (other.get_node("a"), other.count_nodes(), other.count_edges()) == (None, 0, 0)
        other.add_node("a", "Doc", embedding=[1, 0, 0], request_id="shared")
    assert engine.get_node("a").properties == {"embedding": [1, 0]}


def test_every_read_can_look_at_the_past(engine):
    first = engine.add_node("a", "Doc", {"state": "draft"}, embedding=[1, 0])
    engine.add_node("b", "Doc", embedding=[1, 1])
    edge = engine.add_edge("a", "b", "CITES")
    engine.update_node("a", {"state": "final"}, embedding=[0, 1])
    engine.delete_node("b", detach=True)

    then = edge.timestamp
    assert engine.get_node("a", as_of=first.timestamp - 1) is None
    assert engine.get_node("a", as_of=then) == first
    assert engine.get_edge(edge.edge_id, as_of=then) == edge
    assert engine.get_edge(edge.edge_id, as_of=then - 1) is None
    assert engine.query(filters={"state": "draft"}, as_of=then).nodes == [first]
    assert (engine.count_nodes(as_of=then), engine.count_edges(as_of=then)) == (2, 1)
    assert engine.traverse("a", as_of=then).edges == [edge]
    assert [hit.node_id for hit in engine.vector_search([1, 0], as_of=then)] == ["a", "b"]
    assert (engine.count_nodes(), engine.count_edges(), engine.traverse("a").edges) == (1, 0, [])

    moment = dt.datetime.fromtimestamp(0, dt.UTC) + dt.timedelta(microseconds=then // 1000 + 1)
    assert engine.get_node("a", as_of=moment) == first
    assert engine.count_nodes(as_of=dt.datetime(2001, 1, 1, tzinfo=dt.UTC)) == 0


def test_a_repeated_request_is_applied_once_and_answered_alike(engine):
    def write_everything():
        node = engine.add_node(properties={"a": 1, "b": {"c": 2, "d": 3}}, request_id="node")
        batch = engine.add_nodes(properties={"n": range(9)}, request_id="nodes")
        edge = engine.add_edge(node.node_id, batch[0], "T", request_id="edge")
        edges = engine.add_edges(batch[1:], batch[:-1], "T", request_id="edges")
        updated = engine.update_node(node.node_id, {"a": 2}, 1, request_id="update")
        engine.delete_edge(edges[0], request_id="delete")
        return node, batch, edge, edges, updated

    assert write_everything() == write_everything()
    assert (engine.count_nodes(), engine.count_edges()) == (10, 8)


def test_the_order_of_properties_is_no_part_of_a_request(engine):
    pairs = [(f"p{n}", n) for n in range(40)]
    first = engine.add_node(properties=dict(pairs), request_id="r")
    assert engine.add_node(properties=dict(reversed(pairs)), request_id="r") == first


def test_racing_copies_of_a_request_are_applied_once(engine, background):
    copies = [background(engine.add_node, request_id="once") for _ in range(8)]
    assert len({copy.result() for copy in copies}) == engine.count_nodes() == 1


def test_a_request_id_cannot_be_reused_for_something_else(engine):
    engine.add_node("a", properties={"n": 1}, request_id="r")
    with pytest.raises(errors.InvalidArgument, match="request"):
        engine.add_node("a", properties={"n": 2}, request_id="r")
    assert engine.get_node("a").properties == {"n": 1}


def test_a_batch_takes_lists_numpy_and_arrow(engine):
    ids = engine.add_nodes(
        pa.array(["a", "b", "c"]),
        [["X"], [], ["X", "Y"]],
        {
            "list": [1, None, 2**63 - 1],
            "mixed": [1, 2.5, {"k": [True]}],
            "absent": [None] * 3,
            "floats": np.array([0.1, 0.2, 0.3]),
            "flags": np.array([True, False, True]),
            "moment": np.array([1, "NaT", 1000], "datetime64[ns]"),
            "arrow": pa.chunked_array([[2**53 + 1], [None, 3]]),
            "text": pa.array(["x", "y", ""]),
            "point": np.eye(3, dtype=np.float32),
        },
        embeddings=pa.array([[1, 0], None, [0, 1]], pa.list_(pa.float32())),
    )
    assert ids == ["a", "b", "c"]
    a, b, c = engine.query().nodes
    assert [node.labels for node in (a, b, c)] == [["X"], [], ["X", "Y"]]
    assert a.properties["moment"] == LocalDateTime(0, 1)
    assert a.properties["arrow"] == 2**53 + 1
    assert b.properties == {
        "mixed": 2.5,
        "floats": 0.2,
        "flags": False,
        "text": "y",
        "point": Vector([0, 1, 0]),
    }
    assert c.properties["list"] == 2**63 - 1
    assert c.properties["mixed"] == {"k": [True]}
    assert c.properties["embedding"] == Vector([0, 1])


def test_a_batch_returns_generated_ids_in_row_order(engine):
    nodes = engine.add_nodes(labels=["N"], properties={"row": range(20)})
    edges = engine.add_edges(nodes[:-1], nodes[1:], ["A"] * 9 + ["B"] * 10, {"row": np.arange(19)})
    assert [engine.get_node(each).properties["row"] for each in nodes] == list(range(20))
    assert [engine.get_edge(each).properties["row"] for each in edges] == list(range(19))
    assert [engine.count_edges(types) for types in ("A", ["A", "B"], "C")] == [9, 19, 0]
    assert engine.add_nodes([]) == engine.add_edges([], [], "T") == []


def test_cluster_status_lists_servers_and_shards(engine):
    status = engine.cluster_status()
    servers = {server.id for server in status.servers}
    assert len(status.shards) == 4
    assert all(server.up and server.pid for server in status.servers)
    assert all(set(group.replicas) == servers for group in [*status.shards, status.meta])


def test_the_async_engine_does_the_same(deployment, tenant):
    async def count_up(tx):
        node = await tx.get_node("0")
        return await tx.update_node("0", {"n": node.properties["n"] + 1})

    async def main():
        async with AsyncGraphEngine(deployment.target, tenant=tenant) as engine:
            nodes = await asyncio.gather(
                *(engine.add_node(str(n), "N", {"n": n}, embedding=[1, n]) for n in range(64))
            )
            assert [node.properties["n"] for node in nodes] == list(range(64))
            await asyncio.gather(*(engine.transact(count_up) for _ in range(6)))
            assert (await engine.get_node("0")).properties["n"] == 6

            async with engine.transaction() as tx:
                await asyncio.gather(*(tx.add_edge("0", str(n), "T") for n in range(1, 9)))
            with pytest.raises(errors.NotFound):
                async with engine.transaction() as tx:
                    await tx.delete_node("63")
                    await tx.delete_node("nobody")

            assert await engine.count_nodes() == 64
            assert len((await engine.traverse("0")).nodes) == 8
            assert (await engine.vector_search([1, 1], k=1))[0].node_id == "1"
            assert len((await engine.cluster_status()).shards) == 4

    asyncio.run(main())
