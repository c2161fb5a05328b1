"""The gRPC port serves the SDK's stream itself and relays the rest. Neither may harm a server."""

import asyncio
import random
import socket
import time
import tracemalloc

import grpc
import pytest
import uvloop

from cairngraph import GraphEngine
from cairngraph._transport.http2 import OPENING, Caller
from cairngraph._transport.session import METHOD
from cairngraph.errors import InvalidArgument
from cairngraph.limits import REQUEST_MAX_BYTES
from cairngraph.v1 import graph_service_pb2 as pb
from cairngraph.v1.graph_service_pb2_grpc import GraphServiceStub
from cairngraph.v1.session_service_pb2 import Call, SessionRequest, SessionResponse
from cairngraph_core.rpc.multiplexer import LoneStream
from cairngraph_core.rpc.outbox import Outbox
from cairngraph_core.rpc.port import Port
from cairngraph_core.rpc.sockets import split
from cairngraph_ops.local.launch import launch_server
from harness.commands import http_get
from harness.waiting import eventually

PING = bytes.fromhex("000008060000000000") + bytes(8)
CALLS = 'cairngraph_calls_total{operation="get_node"}'
LARGE = "x" * 500_000


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with launch_server(tmp_path_factory.mktemp("port")) as launched:
        with GraphEngine(launched.target) as engine:
            engine.add_node("large", properties={"text": LARGE})
        yield launched
        assert "Traceback" not in launched.output()


def connect(server):
    return socket.create_connection(split(server.address), timeout=60)


def is_hung_up_on(connected, data):
    try:
        connected.sendall(data)
        while connected.recv(65536):
            pass
    except TimeoutError:
        return False
    except ConnectionError:
        pass
    return True


def opened(method=METHOD, *messages):
    caller = Caller("http", method, "localhost")
    for message in messages:
        caller.send(message)
    return bytes(caller.output)


def read_large(call_id):
    return SessionRequest(calls=[Call(id=call_id, get_node=pb.GetNodeRequest(node_id="large"))])


@pytest.mark.parametrize(
    "data",
    [
        OPENING + random.Random(1).randbytes(4096),
        OPENING + bytes.fromhex("000001010400000001" + "82"),  # a header from HPACK's table
        OPENING + bytes.fromhex("000005000000000001") + bytes(5),  # a message before any header
        opened() + PING * 100,
        opened(METHOD, b"\xff\xff\xff"),
        opened() + bytes.fromhex("00000500000000000100") + (2 * REQUEST_MAX_BYTES).to_bytes(4),
        opened("/cairngraph.v1.GraphService/GetNode"),
        b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n" * 2,
    ],
    ids=["noise", "table", "no-headers", "pings", "no-frame", "too-large", "method", "http-1"],
)
def test_a_caller_that_breaks_the_protocol_is_hung_up_on(server, data):
    with connect(server) as connected:
        assert is_hung_up_on(connected, data)
    with GraphEngine(server.target) as engine:
        assert engine.count_nodes() == 1


def exchange(connected, caller, count):
    """Send all that `caller` has, and return the next `count` replies."""
    replies = []
    while len(replies) < count:
        connected.sendall(caller.output)
        caller.output.clear()
        for frame in caller.receive(connected.recv(1 << 20)):
            replies += SessionResponse.FromString(bytes(frame)).replies
    return replies


def test_a_caller_that_does_not_read_is_held_back_and_loses_nothing(server):
    def answered():
        _, metrics = http_get(server.http_address, "/metrics")
        (line,) = (line for line in metrics.splitlines() if line.startswith(CALLS))
        return float(line.split()[-1])

    count, before, caller = 200, answered(), Caller("http", METHOD, "localhost")
    with connect(server) as connected:
        for call_id in range(1, count + 1):
            caller.send(read_large(call_id).SerializeToString())
            connected.sendall(caller.output)
            caller.output.clear()
            time.sleep(0.005)  # so that they do not all arrive before the first is answered
        eventually(lambda: answered() > before)
        assert answered() - before < count
        replies = exchange(connected, caller, count)
    assert sorted(reply.id for reply in replies) == list(range(1, count + 1))


def test_a_stream_whose_mark_comes_in_pieces_is_served_all_the_same(server):
    caller = Caller("http", METHOD, "localhost")
    caller.send(read_large(7).SerializeToString())
    with connect(server) as connected:
        connected.sendall(caller.output[:3])
        del caller.output[:3]
        time.sleep(0.2)
        (reply,) = exchange(connected, caller, 1)
    assert (reply.id, reply.get_node.node.node_id) == (7, "large")


def test_large_answers_are_relayed_whole_to_other_clients(server):
    with grpc.insecure_channel(server.address) as channel:
        get = GraphServiceStub(channel).GetNode
        calls = [get.future(pb.GetNodeRequest(node_id="large"), timeout=60) for _ in range(100)]
        assert {LARGE.encode() in call.result().SerializeToString() for call in calls} == {True}


def test_a_frame_that_is_not_protobuf_is_refused_through_the_relay_too(server):
    with grpc.insecure_channel(server.address) as channel, pytest.raises(grpc.RpcError) as refusal:
        list(channel.stream_stream(METHOD)(iter([b"\xff\xff\xff"]), timeout=60))
    assert refusal.value.code() == grpc.StatusCode.INVALID_ARGUMENT


def test_a_refused_caller_leaves_no_task_behind():
    async def tasks_left():
        port = Port("127.0.0.1:0", LoneStream(METHOD, open=None), REQUEST_MAX_BYTES, None)
        port.open("127.0.0.1:0")
        with connect(port) as connected:
            connected.sendall(opened("/no/such/method"))
            assert await asyncio.to_thread(is_hung_up_on, connected, b"")
        await port.stop(60)
        others = asyncio.all_tasks() - {asyncio.current_task()}
        return (await asyncio.wait(others, timeout=10))[1] if others else set()

    assert not uvloop.run(tasks_left())


def test_unread_answers_to_pings_do_not_pile_up():
    outbox, answer = Outbox(), SessionResponse()
    tracemalloc.start()
    for _ in range(50_000):
        outbox.put(answer)
    kept = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(True, "*outbox.py")])
    tracemalloc.stop()
    assert sum(trace.size for trace in kept.traces) < 50_000


@pytest.mark.parametrize("address", ["a..b:7800", "x" * 64 + ":7800", ":7800"])
def test_a_name_that_cannot_be_looked_up_is_not_an_address(address):
    with pytest.raises(InvalidArgument, match="is not an address"):
        split(address)
