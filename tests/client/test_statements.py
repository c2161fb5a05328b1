"""Cypher through the SDK: results, streams, transactions and repeated requests."""

import asyncio

import pytest

from cairngraph import AsyncGraphEngine, errors
from harness import calls_in_flight, eventually

ENDLESS = "UNWIND range(1, 100000) AS a UNWIND range(1, 100000) AS b RETURN a, b"


def test_a_result_has_rows_entities_and_statistics(engine):
    made = engine.query(
        "CREATE p = (a:Person {name: $name})-[r:KNOWS]->(b) RETURN a, r, p, [b, a] AS both",
        {"name": "Ada"},
        agent_metadata={"agent_id": "writer"},
    )
    (row,) = made
    assert made.columns == ["a", "r", "p", "both"]
    assert (made.statistics.nodes_created, made.statistics.edges_created) == (2, 1)
    assert row["a"] == engine.get_node(row["a"].node_id)
    assert row["r"] == engine.get_edge(row["r"].edge_id)
    assert (row["a"].timestamp, row["a"].agent_metadata) == (made.timestamp, {"agent_id": "writer"})
    assert list(row["p"].nodes) == made.nodes == row["both"][::-1]

    nothing = engine.query("MATCH (n) RETURN n", as_of=made.timestamp - 1)
    assert (nothing, nothing.columns, bool(nothing.statistics)) == ([], ["n"], False)


def test_lists_of_texts_come_back_whole(engine):
    lists = [
        [],
        ["", "\0"],
        ["a", "\N{ROCK}"],
        ["a", 1],
        *(["a", "x" * n] for n in range(124, 130)),
    ]
    assert engine.query("RETURN $lists AS lists", {"lists": lists}) == [{"lists": lists}]


def test_a_stream_gives_every_row_in_order(engine):
    with engine.query_stream("UNWIND range(1, 30000) AS n RETURN n") as stream:
        assert (stream.columns, next(stream)) == (["n"], {"n": 1})
        with pytest.raises(errors.FailedPrecondition, match="every row"):
            _ = stream.statistics
        assert engine.query("RETURN 1 AS n") == [{"n": 1}]  # a paused stream holds up no call
        batches = list(stream.batches())
    assert len(batches) > 1
    assert [row["n"] for batch in batches for row in batch] == list(range(2, 30001))
    assert not stream.statistics


def test_closing_a_stream_stops_the_statement(engine, deployment):
    with engine.query_stream(ENDLESS) as stream:
        assert next(stream) == {"a": 1, "b": 1}
        assert calls_in_flight(deployment) == 1
    eventually(lambda: calls_in_flight(deployment) == 0)
    with pytest.raises(errors.FailedPrecondition, match="closed"):
        next(stream)


def test_a_fault_late_in_a_stream_is_raised(engine):
    stream = engine.query_stream("UNWIND range(20000, 0, -1) AS n RETURN 1 / n")
    with pytest.raises(errors.InvalidArgument) as raised:
        list(stream)
    assert raised.value.query.at_runtime


def test_asyncio_streams_and_cancels(deployment, tenant):
    async def main():
        async with AsyncGraphEngine(deployment.target, tenant=tenant) as engine:
            stream = engine.query_stream("UNWIND range(1, 10000) AS n RETURN n")
            assert [row["n"] async for row in stream] == list(range(1, 10001))
            running = asyncio.ensure_future(engine.query(ENDLESS.replace("a, b", "sum(a % b)")))
            await asyncio.to_thread(eventually, lambda: calls_in_flight(deployment) == 1)
            running.cancel()
            await asyncio.to_thread(eventually, lambda: calls_in_flight(deployment) == 0)

    asyncio.run(main())


def test_a_repeated_request_gives_the_same_rows_and_writes_once(engine):
    engine.add_node("counter", ["Counter"], {"count": 0})
    statement = """
        MATCH (c:Counter) SET c.count = c.count + 1
        CREATE (e:Event {at: datetime(), token: randomUUID(), draw: rand()})
        RETURN c.count, e"""
    first = engine.query(statement, request_id="once")
    engine.query(statement)
    assert engine.query(statement, request_id="once") == first
    assert engine.get_node("counter").properties == {"count": 2}
    with pytest.raises(errors.InvalidArgument, match="once"):
        engine.query("CREATE ()", request_id="once")


def test_statements_share_a_transaction_with_other_calls(engine):
    with engine.transaction() as tx:
        tx.add_node("a", ["Item"], {"n": 1})
        tx.query("MATCH (i:Item) CREATE (i)-[:NEXT]->(:Item {n: i.n + 1})")
        with pytest.raises(errors.InvalidArgument):
            tx.query("UNWIND [1, 0] AS n CREATE (:Item {n: 1 / n})")  # leaves nothing behind
        for row in tx.query_stream("MATCH (i:Item) RETURN i"):
            tx.update_node(row["i"].node_id, {"seen": True})
        assert engine.count_nodes() == 0
    rows = engine.query("MATCH (i:Item) RETURN i.n AS n, i.seen AS seen ORDER BY n")
    assert rows == [{"n": 1, "seen": True}, {"n": 2, "seen": True}]


def test_a_read_only_statement_cannot_write(engine):
    for options in ({"read_only": True}, {"as_of": engine.add_node().timestamp}):
        with pytest.raises(errors.InvalidArgument, match=next(iter(options))):
            engine.query("CREATE ()", **options)
    assert engine.count_nodes() == 1
