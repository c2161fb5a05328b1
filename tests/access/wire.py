"""Calls any RPC of the public API by its name, with no SDK: by itself, or in a session."""

import importlib
import pkgutil
from contextlib import contextmanager
from itertools import islice

import grpc
from google.protobuf.message_factory import GetMessageClass
from grpc_status import rpc_status

import cairngraph.v1
from cairngraph import errors
from cairngraph.v1 import session_service_pb2 as session
from cairngraph.v1.error_pb2 import ErrorDetail
from cairngraph.v1.session_service_pb2_grpc import SessionServiceStub

_SECONDS = 60
_FILES = [
    importlib.import_module(f"cairngraph.v1.{module.name}").DESCRIPTOR
    for module in pkgutil.iter_modules(cairngraph.v1.__path__)
    if module.name.endswith("_pb2")
]
METHODS = {
    method.name: method
    for file in _FILES
    for service in file.services_by_name.values()
    for method in service.methods
}
# The field of a session's Call for each RPC that has one.
SESSION_FIELDS = {
    field.message_type.name.removesuffix("Request"): field.name
    for field in session.Call.DESCRIPTOR.oneofs_by_name["request"].fields
}


def metadata(key, tenant=None):
    pairs = [("authorization", key and f"Bearer {key}"), ("cairngraph-tenant", tenant)]
    return [pair for pair in pairs if pair[1]]


def call_alone(channel, name, request, metadata, parts=None):
    """Return the responses, or the first `parts` of them, or raise the SDK's error."""
    method = METHODS[name]
    shape = ("unary", "stream")
    make = getattr(channel, f"{shape[method.client_streaming]}_{shape[method.server_streaming]}")
    rpc = make(
        f"/{method.containing_service.full_name}/{name}",
        type(request).SerializeToString,
        GetMessageClass(method.output_type).FromString,
    )
    with _translating():
        sent = iter([request]) if method.client_streaming else request
        answer = rpc(sent, metadata=metadata, timeout=_SECONDS)
        if not method.server_streaming:
            return [answer]
        responses = list(islice(answer, parts))
        answer.cancel()
        return responses


def call_in_session(channel, name, request, metadata, parts=None):
    """As `call_alone`."""
    field = SESSION_FIELDS[name]
    frame = session.SessionRequest(calls=[session.Call(id=1, **{field: request})])
    with _translating():
        frames = SessionServiceStub(channel).Session(
            iter([frame]), metadata=metadata, timeout=_SECONDS
        )
        replies = list(islice((reply for each in frames for reply in each.replies), parts))
        frames.cancel()
    if replies[-1].HasField("error"):
        raise errors.from_detail(replies[-1].error)
    return [getattr(reply, field) for reply in replies]


@contextmanager
def _translating():
    try:
        yield
    except grpc.RpcError as failure:
        status, detail = rpc_status.from_call(failure), ErrorDetail()
        assert status and status.details[0].Unpack(detail), failure
        error = errors.from_detail(detail)
        assert failure.code() == error.status
        raise error from None
