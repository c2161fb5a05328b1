"""What the engines send, resend and raise, against routers that misbehave on cue."""

import socket
import threading

import grpc
import pytest

from cairngraph import errors
from cairngraph.limits import REQUEST_MAX_BYTES
from cairngraph.v1.session_service_pb2 import Reply
from harness import eventually


def never(call):
    return []


def write_options(*routers):
    return [call.add_node.options for router in routers for call in router.calls]


def test_tenant_and_key_travel_as_metadata(connect, router):
    key = "k" * 300
    connect(router.target, tenant="acme", api_key=key).count_nodes()
    assert router.metadata["cairngraph-tenant"] == "acme"
    assert router.metadata["authorization"] == f"Bearer {key}"


def test_an_error_keeps_its_details_and_is_not_retried(connect, router):
    router.script(errors.AlreadyExists("taken", field="node_id", entity_id="a", row=0))
    with pytest.raises(errors.AlreadyExists, match="taken") as raised:
        connect(router.target).add_nodes(["a"])
    assert (raised.value.field, raised.value.entity_id, raised.value.row) == ("node_id", "a", 0)
    assert len(router.calls) == 1


def test_a_read_is_retried_through_unavailability_and_broken_streams(connect, router):
    router.script(errors.Unavailable("no leader"), router.HANG_UP, errors.Unavailable("no leader"))
    assert connect(router.target).get_node("a") is None
    assert len(router.calls) == 4


def test_a_write_is_marked_as_resent_only_once_it_is_in_doubt(connect, router):
    router.script(errors.Unavailable("no leader"), router.HANG_UP, errors.Unavailable("no leader"))
    connect(router.target).add_node("a", request_id="mine")
    sent = [(options.request_id, options.resend) for options in write_options(router)]
    assert sent == [("mine", False), ("mine", False), ("mine", True), ("mine", True)]


def test_an_unknown_outcome_is_settled_by_resending_at_the_next_router(connect, make_router):
    first, second = make_router(), make_router()
    first.script(errors.OutcomeUnknown("lost the leader"))
    second.script(errors.AlreadyExists("taken"))
    with pytest.raises(errors.AlreadyExists):
        connect(f"{first.target},{second.address}").add_node("a")
    original, again = write_options(first, second)
    assert original.request_id == again.request_id != ""
    assert again.resend


def test_an_unanswered_write_has_an_unknown_outcome_and_a_read_is_just_late(connect, router):
    engine = connect(router.target)
    engine.count_nodes()
    router.answer = never
    with pytest.raises(errors.OutcomeUnknown) as raised:
        engine.add_node("a", timeout_seconds=0.3)
    eventually(lambda: len(router.calls) == 2)
    assert raised.value.request_id == router.calls[1].add_node.options.request_id
    with pytest.raises(errors.DeadlineExceeded):
        engine.get_node("a", timeout_seconds=0.1)


def test_unavailability_does_not_settle_a_write_in_doubt(connect, router):
    engine = connect(router.target)
    engine.count_nodes()
    router.script(router.HANG_UP, *[errors.Unavailable("no leader")] * 1000)
    with pytest.raises(errors.OutcomeUnknown):
        engine.add_node("a", timeout_seconds=0.3)


def test_a_write_that_reached_no_router_is_known_to_have_failed(connect, dead_address):
    with pytest.raises(errors.Unavailable, match=dead_address):
        connect(f"grpc://{dead_address}").add_node("a", timeout_seconds=0.2)
    with socket.create_server(("127.0.0.1", 0)) as mute, pytest.raises(errors.Unavailable):
        connect(f"grpc://127.0.0.1:{mute.getsockname()[1]}").add_node("a", timeout_seconds=0.2)


def test_cluster_status_gives_up_at_its_deadline(connect, dead_address):
    with pytest.raises(errors.Unavailable):
        connect(f"grpc://{dead_address}").cluster_status(timeout_seconds=0.2)


def test_a_dead_router_is_passed_over(connect, router, dead_address):
    connect(f"grpc://{dead_address},{router.address}").add_node("a")
    assert [options.resend for options in write_options(router)] == [False]


def test_a_silent_router_is_failed_over_but_a_slow_one_is_not(
    connect, make_router, make_proxy, background
):
    slow, silent, spare = make_router(), make_router(), make_router()
    patient = connect(f"{slow.target},{spare.address}")
    slow.answer = never  # it still answers pings
    waiting = background(patient.get_node, "a", timeout_seconds=4)

    proxy = make_proxy(silent.address)
    engine = connect(f"{proxy.target},{spare.address}")
    engine.count_nodes()
    proxy.lose_replies = True
    engine.add_node("a")

    assert isinstance(waiting.exception(), errors.DeadlineExceeded)
    assert spare.kinds == ["add_node"]
    assert write_options(spare)[0].resend


def test_a_router_that_stops_gracefully_is_not_kept_waiting(connect, make_router):
    first, second = make_router(), make_router()
    engine = connect(f"{first.target},{second.address}")
    engine.count_nodes()
    first.stop(grace_seconds=3600)
    engine.add_node("a")
    assert [options.resend for options in write_options(second)] == [False]


def test_a_refused_stream_raises_the_reason(connect, router):
    router.refusal = (grpc.StatusCode.UNAUTHENTICATED, "no such key")
    with pytest.raises(errors.PermissionDenied, match="no such key"):
        connect(router.target).add_node("a")


def test_the_parts_of_an_answer_are_joined_and_those_of_a_failed_attempt_dropped(connect, router):
    def part(node_id, more):
        return Reply(more=more, find_nodes={"nodes": [{"node_id": node_id}]})

    unavailable = Reply(error=errors.Unavailable("no leader").to_detail())
    router.script([part("a", True), unavailable], [part("a", True), part("b", False)])
    assert [node.node_id for node in connect(router.target).query().nodes] == ["a", "b"]


def test_large_messages_pass_both_ways_and_an_oversized_one_is_not_sent(connect, router):
    blob = bytes(range(256)) * (REQUEST_MAX_BYTES // 256 - 1)
    engine = connect(router.target)
    router.answer = lambda call: [
        Reply(
            add_node={"node": {"properties": dict.fromkeys("abc", call.add_node.properties["x"])}}
        )
    ]
    assert engine.add_node("a", properties={"x": blob}).properties == dict.fromkeys("abc", blob)
    with pytest.raises(errors.InvalidArgument, match=f"limit is {REQUEST_MAX_BYTES:,}"):
        engine.add_node("a", properties={"x": blob + bytes(256)})
    assert len(router.calls) == 1


def test_concurrent_calls_share_frames_and_each_gets_its_own_answer(connect, router, background):
    engine = connect(router.target)
    router.answer = lambda call: [Reply(get_node={"node": {"node_id": call.get_node.node_id}})]
    start = threading.Barrier(32)

    def ask(caller):
        start.wait()
        names = [f"{caller}-{n}" for n in range(30)]
        return [engine.get_node(name).node_id for name in names] == names

    assert all(future.result() for future in [background(ask, caller) for caller in range(32)])
    assert max(len(frame.calls) for frame in router.frames) > 1


def test_closing_ends_calls_in_progress_and_refuses_new_ones(connect, router, background):
    engine = connect(router.target)
    router.answer = never
    read, write = background(engine.get_node, "a"), background(engine.add_node, "a")
    eventually(lambda: len(router.calls) == 2)
    engine.close()
    assert isinstance(read.exception(), errors.FailedPrecondition)
    assert isinstance(write.exception(), errors.OutcomeUnknown)
    for call in (engine.count_nodes, engine.cluster_status, engine.transaction):
        with pytest.raises(errors.FailedPrecondition, match="closed"):
            call()
    eventually(lambda: router.open_streams == 0)


class TestTransactions:
    @pytest.fixture
    def routers(self, make_router):
        return make_router(), make_router()

    @pytest.fixture
    def engine(self, connect, routers):
        return connect(f"{routers[0].target},{routers[1].address}")

    def test_calls_stay_with_the_router_that_began_it(self, engine, routers):
        routers[0].script(None, errors.Unavailable("no leader"), routers[0].HANG_UP)
        with engine.transaction() as tx:
            tx.add_node("a")
        assert routers[0].kinds == ["begin_transaction", *["add_node"] * 3, "commit_transaction"]
        assert len({call.add_node.options.request_id for call in routers[0].calls[1:4]}) == 1
        assert routers[1].kinds == []

    def test_losing_that_router_is_a_conflict_even_if_swallowed(self, engine, routers):
        tx = engine.transaction()
        routers[0].stop()
        with pytest.raises(errors.Conflict):
            tx.get_node("a")
        with pytest.raises(errors.Conflict):
            tx.commit()
        assert routers[1].kinds == []

    def test_a_commit_in_doubt_is_repeated_elsewhere(self, engine, routers):
        routers[0].script(None, routers[0].HANG_UP)
        routers[1].script([Reply(commit_transaction={"timestamp": 7})])
        assert engine.transaction().commit() == 7

    def test_a_commit_of_unknown_outcome_can_be_asked_about(self, engine, routers):
        tx = engine.transaction()
        routers[0].answer = never
        with pytest.raises(errors.OutcomeUnknown, match="commit"):
            tx.commit(timeout_seconds=0.3)
        with pytest.raises(errors.FailedPrecondition):
            tx.rollback()
        routers[1].script([Reply(commit_transaction={"timestamp": 7})])
        assert tx.commit() == tx.commit_timestamp == 7

    def test_an_unanswered_write_forbids_the_commit(self, engine, routers):
        tx = engine.transaction()
        routers[0].answer = lambda call: (
            [] if call.HasField("add_node") else routers[0].succeed(call)
        )
        with pytest.raises(errors.Unavailable):
            tx.add_node("a", timeout_seconds=0.3)
        with pytest.raises(errors.Conflict):
            tx.commit()
        assert "commit_transaction" not in routers[0].kinds + routers[1].kinds
