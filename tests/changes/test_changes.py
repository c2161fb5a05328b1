"""What a reader of changes is told, by stream, by poll, as a consumer and on the bus."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import grpc
import pytest

from cairngraph import AsyncGraphEngine, GraphEngine, errors, limits
from cairngraph.cdc import CDCEmitter, EventBus, EventType
from cairngraph.v1 import change_service_pb2 as pb
from cairngraph.v1.change_service_pb2_grpc import ChangeServiceStub
from changes.reading import poll_all, story, take
from harness import calls_in_flight, eventually, metric


def test_an_event_has_both_images_and_says_who_wrote_it(engine, tenant):
    with engine.changes() as stream:
        first = engine.add_node("a", ["Task"], {"due": date(2030, 1, 2), "n": 1})
        second = engine.update_node(
            "a", {"n": 2}, agent_metadata={"agent_id": "planner"}, request_id="bump"
        )
        edge = engine.add_edge("a", "a", "AFTER", {"w": 0.5}, "e")
        engine.update_edge("e", {"w": None})
        engine.delete_node("a", detach=True, agent_metadata={"agent_id": "sweeper"})
        events = added, updated, linked, relinked, unlinked, deleted = take(stream, 6)

    assert story(events) == [
        ("node_added", "a"),
        ("node_updated", "a"),
        ("edge_added", "e"),
        ("edge_updated", "e"),
        ("edge_deleted", "e"),
        ("node_deleted", "a"),
    ]
    assert [event.last_in_transaction for event in events] == [True] * 4 + [False, True]
    assert added.data == {"properties": first.properties, "before": None, "labels": ["Task"]}
    assert (updated.before, updated.after) == (first, second)
    assert (updated.agent_metadata, updated.request_id) == ({"agent_id": "planner"}, "bump")
    assert (updated.tenant_id, updated.entity_kind, updated.key_id) == (tenant, "node", None)
    assert updated.commit_timestamp == second.timestamp
    assert updated.timestamp == second.timestamp / 10**9 == pytest.approx(time.time(), abs=600)
    assert (linked.after, linked.entity_kind) == (edge, "edge")
    assert relinked.data == {
        "properties": {},
        "before": {"w": 0.5},
        "edge_type": "AFTER",
        "source_id": "a",
        "target_id": "a",
    }
    assert unlinked.commit_timestamp == deleted.commit_timestamp
    assert (deleted.before, deleted.after, deleted.purged) == (second, None, False)
    assert deleted.data == {"properties": {}, "before": second.properties, "labels": ["Task"]}
    assert deleted.agent_metadata == {"agent_id": "sweeper"}
    assert len({event.event_id for event in events}) == 6
    assert engine.poll_changes().events == events


def test_a_transaction_comes_in_an_order_that_leaves_no_edge_dangling(engine):
    engine.add_nodes(["a", "b", "c"])
    engine.add_edge("a", "b", "OLD", edge_id="old")
    with engine.changes() as stream, engine.transaction() as tx:
        tx.add_node("z")
        tx.add_edge("z", "c", "NEW", edge_id="new")
        tx.update_node("c", {"n": 1})
        tx.delete_node("a", detach=True, agent_metadata={"agent_id": "sweeper"})
        tx.add_node("a", ["Again"])
        tx.add_node("brief")
        tx.delete_node("brief")
        tx.commit()
        events = take(stream, 6)
    assert story(events) == [
        ("edge_deleted", "old"),
        ("node_deleted", "a"),
        ("node_added", "a"),
        ("node_updated", "c"),
        ("node_added", "z"),
        ("edge_added", "new"),
    ]
    assert [event.agent_metadata for event in events] == [{"agent_id": "sweeper"}] * 2 + [{}] * 4
    assert {event.commit_timestamp for event in events} == {tx.commit_timestamp}
    assert [event.last_in_transaction for event in events] == [False] * 5 + [True]


def test_a_transaction_that_aborts_leaves_no_trace(engine):
    engine.query("CREATE INDEX FOR (t:Task) ON (t.status)")
    engine.add_node("a", ["Task"], {"status": "new"})
    engine.add_node("b")
    _, cursor = poll_all(engine)
    with engine.changes() as stream:
        with engine.transaction() as tx:
            tx.update_node("a", {"status": "done"})
            tx.delete_node("a")
            tx.rollback()
        with pytest.raises(errors.Conflict), engine.transaction() as tx:
            tx.get_node("b")
            tx.update_node("a", {"status": "done"})
            tx.delete_node("a")
            tx.add_nodes([f"lost-{n}" for n in range(20)])  # so that other shards prepare
            engine.update_node("b", {"n": 1})
        engine.add_node("end")
        expected = [("node_updated", "b"), ("node_added", "end")]
        assert story(take(stream, 2)) == story(poll_all(engine, cursor)[0]) == expected
    by_status = "MATCH (t:Task {status: $status}) RETURN elementId(t) AS id"
    assert list(engine.query(by_status, {"status": "new"})) == [{"id": "a"}]
    assert list(engine.query(by_status, {"status": "done"})) == []


def test_where_a_stream_starts(engine):
    one, _ = engine.add_node("one"), engine.add_node("two")
    with engine.changes() as now, engine.changes(from_start=True) as everything:
        engine.add_node("three")
        assert next(now).entity_id == "three"
        first = next(everything)
        assert (first.entity_id, everything.cursor) == ("one", first.cursor)
    for start in ({"cursor": first.cursor, "from_start": True}, {"after": one.timestamp}):
        with engine.changes(**start) as stream:
            assert [event.entity_id for event in take(stream, 2)] == ["two", "three"]


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({"event_types": "node_updated"}, ["b", "a"]),
        ({"event_types": [EventType.EDGE_ADDED]}, ["e", "f"]),
        ({"labels": "A"}, ["a", "a"]),  # which it had before the update
        ({"labels": ["B"], "event_types": ["node_added"]}, ["b"]),
        ({"edge_types": "E"}, ["e"]),
        ({"labels": "B", "edge_types": "F"}, ["b", "f", "b"]),
    ],
)
def test_filters(engine, filters, expected):
    with engine.transaction() as tx:
        tx.add_node("a", ["A"])
        tx.add_node("b", ["B"])
        tx.add_edge("a", "b", "E", edge_id="e")
        tx.add_edge("a", "b", "F", edge_id="f")
    engine.update_node("b", {"n": 1})
    engine.query("MATCH (a:A) REMOVE a:A")
    events, _ = poll_all(engine, **filters)
    assert [event.entity_id for event in events] == expected
    last = {event.commit_timestamp: event for event in events}
    assert [event for event in events if event.last_in_transaction] == list(last.values())
    with engine.changes(from_start=True, **filters) as stream:
        assert take(stream, len(events)) == events


def test_a_cursor_resumes_inside_a_huge_transaction(engine):
    ids = sorted(f"n{number}" for number in range(3000))
    engine.add_nodes(ids, ["Bulk"])
    first = engine.poll_changes(limit=1234)
    assert (len(first.events), first.more) == (1234, True)
    with engine.changes(first.cursor) as stream:
        events = first.events + take(stream, 500)
    rest, cursor = poll_all(engine, stream.cursor, limit=700)
    events += rest
    assert [event.entity_id for event in events] == ids
    assert [event for event in events if event.last_in_transaction] == events[-1:]
    assert engine.poll_changes(cursor).events == []


def test_the_cursor_of_a_rare_event_type_moves_on_while_others_flow(engine):
    engine.add_node("hub")
    with engine.changes(event_types="edge_added") as stream:
        opened_at, batches = stream.cursor, stream.batches()
        engine.add_nodes([f"other-{number}" for number in range(50)])
        while engine.poll_changes(stream.cursor).events:
            assert next(batches).events == []
    assert stream.cursor != opened_at
    engine.add_edge("hub", "hub", "RARE", edge_id="rare")
    with engine.changes(stream.cursor) as unfiltered:
        assert next(unfiltered).entity_id == "rare"


def test_a_reader_that_stops_is_sent_nothing_more_and_misses_nothing(server, engine):
    """Pages are all that a stream holds in memory, so its memory is flat if none is read."""
    ids = [f"n{number:03}" for number in range(160)]
    with engine.changes() as stream:
        for node_id in ids[:80]:
            engine.add_node(node_id, properties={"blob": bytes(100_000)})
        pages = metric(server, "cairngraph_change_pages_total")
        for node_id in ids[80:]:
            engine.add_node(node_id, properties={"blob": bytes(100_000)})
        assert metric(server, "cairngraph_change_pages_total") == pages
        assert [event.entity_id for event in take(stream, len(ids))] == ids


def test_streams_share_their_reads_and_take_no_place_among_calls(server, tenant):
    async def main():
        async with AsyncGraphEngine(server.target, tenant=tenant) as engine:
            streams = [await engine.changes() for _ in range(50)]
            await engine.add_node("first")
            await asyncio.gather(*map(anext, streams))
            assert calls_in_flight(server) == 0
            pages = metric(server, "cairngraph_change_pages_total")
            for number in range(5):
                await engine.add_node(f"n{number}")
                events = await asyncio.gather(*map(anext, streams))
                assert {event.entity_id for event in events} == {f"n{number}"}
            assert metric(server, "cairngraph_change_pages_total") - pages < len(streams)

    asyncio.run(main())
    eventually(lambda: metric(server, "cairngraph_calls_standing") == 0)


def test_an_async_stream_outlives_a_cancelled_wait(server, tenant):
    async def main():
        async with AsyncGraphEngine(server.target, tenant=tenant) as engine:
            async with engine.changes() as stream:
                with pytest.raises(TimeoutError):
                    await asyncio.wait_for(anext(stream), 0.05)
                await engine.add_node("a")
                assert (await anext(stream)).entity_id == "a"
                waiting = asyncio.create_task(anext(stream, "closed"))
                await asyncio.sleep(0.05)
            assert await waiting == "closed"

    asyncio.run(main())


def test_another_thread_can_write_beside_a_stream_and_close_it(server, engine):
    stream = engine.changes()
    with ThreadPoolExecutor(1) as thread:
        reading = thread.submit(list, stream)
        engine.add_node("a")
        eventually(lambda: not engine.poll_changes(stream.cursor).events)
        stream.close()
        assert story(reading.result(30)) == [("node_added", "a")]
    eventually(lambda: metric(server, "cairngraph_calls_standing") == 0)


def test_a_poll_can_wait(server, engine):
    empty = engine.poll_changes(wait_seconds=0.05)
    assert (empty.events, empty.more) == ([], False)
    with ThreadPoolExecutor(1) as thread:
        polling = thread.submit(engine.poll_changes, empty.cursor, wait_seconds=30)
        eventually(lambda: metric(server, "cairngraph_calls_standing") == 1)
        engine.add_node("a")
        assert story(polling.result().events) == [("node_added", "a")]


def test_tenants_have_their_own_changes_cursors_and_consumers(server, engine, tenant):
    with GraphEngine(server.target, tenant=f"{tenant}-2") as other, other.changes() as stream:
        engine.add_node("a", properties={"whose": "ours"})
        other.add_node("a", properties={"whose": "theirs"})
        engine.create_consumer("reader")
        assert next(stream).data["properties"] == {"whose": "theirs"}
        (ours,) = engine.poll_changes().events
        assert ours.data["properties"] == {"whose": "ours"}
        assert other.list_consumers() == []
        with pytest.raises(errors.InvalidArgument, match="another tenant"):
            other.changes(ours.cursor)


def test_bad_arguments_are_refused_by_name(engine):
    cursor = engine.poll_changes().cursor
    damaged = ["", "é", "\0", cursor[:-1], cursor[1:], cursor + "A", cursor.swapcase(), "A" * 9999]
    for field, arguments in [
        *(("cursor", {"cursor": each}) for each in damaged),
        ("event_types", {"event_types": "node_moved"}),
        ("label", {"labels": [""]}),
        ("filter", {"labels": [f"L{n}" for n in range(limits.FILTER_MAX_TERMS + 1)]}),
        ("after", {"after": 2**62}),
        ("consumer", {"consumer": "c", "labels": "A"}),
    ]:
        for read in (engine.changes, engine.poll_changes):
            with pytest.raises(errors.InvalidArgument) as refusal:
                read(**arguments)
            assert refusal.value.field == field
    for arguments in ({"limit": 0}, {"limit": limits.POLL_MAX_EVENTS + 1}, {"wait_seconds": 31}):
        with pytest.raises(errors.InvalidArgument) as refusal:
            engine.poll_changes(**arguments)
        assert [refusal.value.field] == list(arguments)


def test_a_consumer_goes_on_from_what_it_acknowledged(engine):
    engine.add_node("early", ["Task"])
    created = engine.create_consumer("mailer", labels="Task")
    engine.add_nodes(["a", "b", "c"], ["Task"])
    engine.add_node("unwanted")
    with engine.changes(consumer="mailer") as stream:
        assert next(stream).entity_id == "a"
        acknowledged = stream.acknowledge()
        assert next(stream).entity_id == "b"
    assert engine.acknowledge("mailer", created.cursor) == acknowledged  # never back
    assert engine.create_consumer("mailer", labels="Task", exist_ok=True) == acknowledged
    batch = engine.poll_changes(consumer="mailer")
    assert [event.entity_id for event in batch.events] == ["b", "c"]
    done = engine.acknowledge("mailer", batch.cursor)
    assert done.acknowledged_through >= engine.get_node("unwanted").timestamp
    assert engine.poll_changes(consumer="mailer").events == []
    assert (engine.list_consumers(), engine.count_nodes()) == ([done], 5)

    for arguments in ({"labels": "Task"}, {"labels": "Other", "exist_ok": True}):
        with pytest.raises(errors.AlreadyExists):
            engine.create_consumer("mailer", **arguments)
    engine.delete_consumer("mailer")
    for call in (
        lambda: engine.changes(consumer="mailer"),
        lambda: engine.acknowledge("mailer", batch.cursor),
        lambda: engine.delete_consumer("mailer"),
    ):
        with pytest.raises(errors.NotFound, match="mailer"):
            call()


def test_plain_grpc(server, engine, tenant):
    for name in "cab":
        engine.create_consumer(name)
    with grpc.insecure_channel(server.address) as channel:
        stub, metadata = ChangeServiceStub(channel), [("cairngraph-tenant", tenant)]
        responses = stub.StreamChanges(pb.StreamChangesRequest(), metadata=metadata)
        opening = next(responses)
        engine.add_node("a", ["Task"])
        (event,) = next(response for response in responses if response.events).events
        responses.cancel()
        assert (event.event_type, event.node.labels) == (pb.EVENT_TYPE_NODE_ADDED, ["Task"])
        request = pb.PollChangesRequest(start=pb.ChangeStart(cursor=opening.cursor))
        assert stub.PollChanges(request, metadata=metadata).events == [event]

        first = stub.ListConsumers(pb.ListConsumersRequest(page_size=2), metadata=metadata)
        request = pb.ListConsumersRequest(page_size=2, page_token=first.next_page_token)
        second = stub.ListConsumers(request, metadata=metadata)
        assert [[c.name for c in page.consumers] for page in (first, second)] == [["a", "b"], ["c"]]
        assert not second.next_page_token


def test_the_event_bus(server):
    async def main(engine):
        bus = EventBus()
        emitter = CDCEmitter(engine, bus, tenant_id="acme")
        async with bus.subscribe(tenant_id="acme") as queue:
            engine.add_nodes(["instance", "advice"])
            engine.add_edge("instance", "advice", "SUGGESTS", {"confidence": 0.91})
            while True:
                event = await queue.get()
                if event.event_type == EventType.EDGE_ADDED:
                    break
            assert queue.empty()
        assert (event.data.get("edge_type"), event.tenant_id) == ("SUGGESTS", "acme")
        assert event.data["properties"] == {"confidence": 0.91}
        emitter.close()
        with pytest.raises(errors.FailedPrecondition, match="acme"):
            await bus.subscribe(tenant_id="acme").__aenter__()

    with GraphEngine(server.target) as engine:
        asyncio.run(main(engine))


def test_a_bus_brings_several_tenants_together(server, tenant):
    async def main():
        bus = EventBus()
        async with (
            AsyncGraphEngine(server.target, tenant=tenant) as one,
            AsyncGraphEngine(server.target, tenant=f"{tenant}-2") as two,
        ):
            CDCEmitter(one, bus), CDCEmitter(two, bus)
            with pytest.raises(errors.InvalidArgument, match="not 'acme'"):
                CDCEmitter(one, bus, tenant_id="acme")
            async with bus.subscribe(labels="A") as both, bus.subscribe(tenant) as own:
                await two.add_node("theirs", ["A"])
                await one.add_node("plain")
                await one.add_node("ours", ["A"])
                assert {(await both.get()).entity_id for _ in "12"} == {"ours", "theirs"}
                assert [(await anext(own)).entity_id for _ in "12"] == ["plain", "ours"]

    asyncio.run(main())


def test_a_cursor_behind_retention_is_an_explicit_error(engine):
    engine.add_node("a", properties={"n": 0})
    old = engine.create_consumer("sleeper").cursor
    engine.update_node("a", {"n": 1})
    (missed,) = engine.poll_changes(old).events
    engine.set_retention(1)
    eventually(lambda: engine.get_retention().horizon)
    engine.add_node("b")
    for read in (engine.changes, engine.poll_changes):
        for start in ({"cursor": old}, {"consumer": "sleeper"}, {"after": 1}):
            with pytest.raises(errors.FailedPrecondition, match="expired"):
                read(**start)
    kept, cursor = poll_all(engine)
    assert story(kept) == [("node_added", "b")]
    assert poll_all(engine, after=missed.commit_timestamp)[0] == kept
    engine.acknowledge("sleeper", cursor)
    assert engine.poll_changes(consumer="sleeper").events == []


def test_a_purge_is_a_deletion_without_data_and_takes_earlier_events_with_it(engine):
    with engine.changes(labels="Person", edge_types="KNOWS") as stream:
        engine.add_nodes(["ada", "bob"], ["Person"], {"secret": ["a", "b"]})
        engine.add_edge("ada", "bob", "KNOWS", edge_id="knows")
        take(stream, 3)
        engine.purge(node_id="ada")
        with engine.changes(from_start=True) as replay:
            first, *replayed = take(replay, 3)
        purged = take(stream, 2)
    assert story(purged) == [("edge_deleted", "knows"), ("node_deleted", "ada")]
    assert [(event.purged, event.before) for event in purged] == [(True, None)] * 2
    assert purged[1].data == {"properties": {}, "before": None, "labels": []}
    assert (first.entity_id, first.last_in_transaction, replayed) == ("bob", True, purged)
    assert poll_all(engine, labels="Other")[0] == []
