"""The few calls that are not made in a session. Each blocks, on a grpcio channel of its own."""

import contextlib
from collections.abc import Iterator
from typing import Any, Final

import grpc

from cairngraph import errors
from cairngraph._transport.routers import Router, socket_address
from cairngraph._transport.session import METHOD
from cairngraph._transport.tls import find_mismatch
from cairngraph.v1.error_pb2 import ErrorDetail

_CHANNEL_OPTIONS: Final = (
    ("grpc.enable_http_proxy", 0),  # sessions use none either
    ("grpc.use_local_subchannel_pool", 1),  # or it inherits other channels' reconnect backoff
)
_ERROR_BY_STATUS: Final[dict[grpc.StatusCode, type[errors.CairnGraphError]]] = {
    grpc.StatusCode.INVALID_ARGUMENT: errors.InvalidArgument,
    grpc.StatusCode.PERMISSION_DENIED: errors.PermissionDenied,
    grpc.StatusCode.UNAUTHENTICATED: errors.Unauthenticated,
    grpc.StatusCode.RESOURCE_EXHAUSTED: errors.ResourceExhausted,
    grpc.StatusCode.UNIMPLEMENTED: errors.FailedPrecondition,
    grpc.StatusCode.FAILED_PRECONDITION: errors.FailedPrecondition,
}


def raise_refusal(router: Router, timeout_seconds: float) -> None:
    """Raise the error with which `router` ends a session, if it still does.

    The reason is in trailers, which our own stream does not decode.
    """
    with channel(router) as opened:
        session: grpc.StreamStreamMultiCallable[bytes, bytes] = opened.stream_stream(METHOD)
        next(session(iter([b""]), timeout=timeout_seconds, metadata=router.metadata), None)


def raise_mismatch(router: Router, timeout_seconds: float) -> None:
    """Raise `TlsMismatch` if that is what keeps us from `router`."""
    if timeout_seconds <= 0:
        return
    address = socket_address(router.locate())
    if isinstance(address, tuple) and (
        why := find_mismatch(address, router.trust, timeout_seconds)
    ):
        raise router.mismatch(why)


@contextlib.contextmanager
def channel(router: Router) -> Iterator[grpc.Channel]:
    """Yield a channel, and turn the failure of a call on it into one of our errors."""
    try:
        with _open(router) as opened:
            yield opened
    except grpc.RpcError as error:
        if error.code() is grpc.StatusCode.UNAVAILABLE and not error.trailing_metadata():
            raise_mismatch(router, router.patience_seconds)  # gRPC's own words would not tell
        raise _translate(error, router) from None


def _open(router: Router) -> grpc.Channel:
    if router.trust is None:
        return grpc.insecure_channel(router.locate(), _CHANNEL_OPTIONS)
    credentials = grpc.ssl_channel_credentials(router.trust.roots())
    return grpc.secure_channel(router.locate(), credentials, _CHANNEL_OPTIONS)


def _translate(error: grpc.RpcError, router: Router) -> errors.CairnGraphError:
    from google.rpc import status_pb2

    trailers: Any = error.trailing_metadata()  # pairs, though the stubs say otherwise
    for key, value in trailers or ():
        if key == "grpc-status-details-bin":
            for packed in status_pb2.Status.FromString(value).details:
                if packed.Unpack(detail := ErrorDetail()):
                    return errors.from_detail(detail)
    kind = _ERROR_BY_STATUS.get(error.code(), errors.Unavailable)
    return kind(f"the call to {router} ended with {error.code().name}: {error.details()}")
