"""Many calls on one stream, without I/O: batching, matching replies, and noticing silence."""

import threading
from collections import deque
from collections.abc import Callable
from typing import Any, Final, Protocol

from google.protobuf.message import DecodeError

from cairngraph._transport.http2 import Caller, ProtocolError, field
from cairngraph._transport.routers import Router, socket_address
from cairngraph._transport.tls import HandshakeError, TlsStream
from cairngraph.errors import CairnGraphError, FailedPrecondition, Unavailable
from cairngraph.v1.session_service_pb2 import Call, Reply, SessionRequest, SessionResponse

METHOD: Final = "/cairngraph.v1.SessionService/Session"

# How often the owner of a session calls `check` while nothing arrives.
CHECK_INTERVAL_SECONDS: Final = 0.25

_PING_AFTER_SECONDS: Final = 0.5
# A message costs the router far more than a call in it does. So once this many calls are with the
# router, further ones gather until the last batch begins to be answered, or for this long.
_GATHER_FROM_CALLS: Final = 2
_GATHER_SECONDS: Final = 0.001
# So many go without waiting for more, and the router works on them while the next are made.
_FULL_BATCH_CALLS: Final = 32
_BATCH_MAX_BYTES: Final = 1024 * 1024  # a larger call travels alone
_SLOWEST_BYTES_PER_SECOND: Final = 1024 * 1024
# These are stopped when their caller gives up. Any other call is short, and best left to finish.
_LONG_CALLS: Final = frozenset(
    (
        *("query", "page_rank", "detect_communities", "betweenness_centrality"),
        *("connected_components", "shortest_paths", "attend", "profile_collection"),
    )
)


class Attempt:
    """One try of one call at one router. If it ends neither answered nor failed, it was late.

    Attributes:
        request: A SessionRequest that holds just this call. Joined together, several make one.
        sent: The router may have seen it.
        batch: The number of the message that carried it.
        answered: `replies` is complete or, if it streams, has begun.
        failure: Why no answer will come.
        unreachable: It failed on a new connection, which the router never answered.
        refused: The router was reached, and ended the stream at once.
        rebuffed: The router was reached, and hung up or made no sense before it answered.
        streams: Its caller takes `replies` as they come, and exchanges it again for more.
        consumed: How many replies its caller has taken since it was last exchanged.
        carrier: The connection that it is on.
        wake: Called once, when it is `ready`.
    """

    sent = answered = unreachable = refused = rebuffed = False
    batch = consumed = 0
    failure: CairnGraphError | None = None
    carrier: "Carrier | None" = None
    wake: Callable[[], object] | None = None

    def __init__(self, router: Router, call: Call, deadline: float) -> None:
        self.router = router
        self.call_id = call.id
        self.request = field(SessionRequest.CALLS_FIELD_NUMBER, call.SerializeToString())
        self.deadline = deadline
        self.streams = call.window > 0
        self.stoppable = self.streams or call.WhichOneof("request") in _LONG_CALLS
        self.replies: list[Reply] = []

    @property
    def ready(self) -> bool:
        """Whether there is something for its caller to act on."""
        return self.failure is not None or (bool(self.replies) if self.streams else self.answered)


class Carrier(Protocol):
    def exchange(self, attempt: Attempt) -> Any: ...

    def cancel(self, attempt: Attempt) -> None:
        """Stop a streaming attempt soon. Takes no lock, so that a finaliser may call it."""


class Session:
    """The state of one stream, from before it connects until it fails. It is never reopened.

    Any thread may `submit`, `abandon`, `cancel` or `fail`. The rest is for one thread at a time.

    No call is sent until the router has answered a ping. So a write to a router that is down
    is known not to have happened, even when something else accepted the connection.
    """

    def __init__(self, router: Router) -> None:
        self.router = router
        self.failure: CairnGraphError | None = None
        self._stream = _open_stream(router)
        self._hung_up = False
        self._lock = threading.Lock()
        self._attempts: dict[int, Attempt] = {}
        self._unsent: deque[Attempt] = deque()
        self._cancelled: deque[int] = deque()
        self._consumed: deque[int] = deque()
        self._batches_sent = 0
        self._gather_until = 0.0
        self._ready = False
        self._quiet_since: float | None = None  # None while the router owes us nothing
        self._ping_due = True
        self._pinged_at: float | None = None

    @property
    def usable(self) -> bool:
        """Whether new calls should come here."""
        return self.failure is None and not self._stream.draining

    @property
    def busy(self) -> bool:
        """Whether there is anything to send or to wait for."""
        return bool(self._attempts or self._cancelled or self._stream.output) or not self._ready

    def submit(self, attempt: Attempt, wake: Callable[[], object]) -> None:
        """Queue `attempt` for the next batch or, if it is under way, ask for more of its answer."""
        with self._lock:
            attempt.wake = wake
            if attempt.sent:
                self._consumed += [attempt.call_id] * attempt.consumed
                attempt.consumed = 0
                self._wake_if_ready(attempt)
            elif self.failure is None:
                self._attempts[attempt.call_id] = attempt
                self._unsent.append(attempt)
            else:
                self._reject(attempt)

    def abandon(self, attempt: Attempt) -> None:
        """Forget `attempt`, which does not change after this. If unsent, it never will be sent."""
        with self._lock:
            if self._attempts.pop(attempt.call_id, None):
                if not attempt.sent:
                    self._unsent.remove(attempt)
                elif attempt.stoppable:
                    self.cancel(attempt)

    def cancel(self, attempt: Attempt) -> None:
        """Have the router stop `attempt`, which was sent. Takes no lock."""
        self._cancelled.append(attempt.call_id)

    def fail(self, cause: Exception) -> None:
        """End the session, and with it every attempt."""
        hung_up = isinstance(cause, ConnectionResetError | BrokenPipeError | ProtocolError)
        if isinstance(cause, HandshakeError):
            cause = self.router.mismatch(str(cause))
        elif not isinstance(cause, CairnGraphError):
            verb = "lost the connection to" if self._ready else "cannot reach"
            cause = Unavailable(f"{verb} {self.router}: {str(cause) or type(cause).__name__}")
        with self._lock:
            if self.failure is None:
                self.failure, self._hung_up = cause, hung_up
            for attempt in self._attempts.values():
                self._reject(attempt)
            self._attempts.clear()
            self._unsent.clear()

    @property
    def has_full_batch(self) -> bool:
        return len(self._unsent) == _FULL_BATCH_CALLS

    def hold_seconds(self, now: float) -> float:
        """Return how much longer `output` may keep queued calls back, or 0 if it does not."""
        unsent = len(self._unsent)
        if 0 < unsent < _FULL_BATCH_CALLS and len(self._attempts) - unsent >= _GATHER_FROM_CALLS:
            return max(0, self._gather_until - now)
        return 0

    def output(self, now: float) -> bytearray:
        """Return the buffer of bytes to write. The caller removes those that it has written."""
        stream = self._stream
        if self._ping_due:
            stream.send(b"")
            self._ping_due, self._pinged_at = False, now
        if self._cancelled or self._consumed:
            stream.send(self._take_notices())
        while self._ready and self._unsent and not stream.blocked and not self.hold_seconds(now):
            stream.send(self._take_batch())
            self._gather_until = now + _GATHER_SECONDS
            if self._quiet_since is None:
                self._quiet_since = now
        return stream.output

    def receive(self, data: bytes, now: float) -> None:
        """Take bytes from the socket. Raises ConnectionError when the stream is over."""
        for message in self._stream.receive(data):
            try:
                frame = SessionResponse.FromString(bytes(message))
            except DecodeError:
                raise ProtocolError("it sent a message that is not a SessionResponse") from None
            self._ready = True
            if frame.stopping:
                self.router.is_stopping = True
            with self._lock:
                for reply in frame.replies[:]:
                    self._on_reply(reply)
        if self._ready:
            self._pinged_at = None
            self._quiet_since = now if self._attempts else None
        if self._stream.ended:
            raise ConnectionError("it ended the stream")
        self._leave_if_asked()

    def check(self, now: float) -> None:
        """Ping a quiet router, and raise ConnectionError for a silent one.

        The socket must have been found empty since `now`, or a pause in this process would be
        blamed on the router.
        """
        self._leave_if_asked()
        if self._pinged_at is not None:
            # The ping waits its turn behind calls that take a while to upload and to read.
            with self._lock:
                ahead = sum(len(each.request) for each in self._attempts.values() if each.sent)
            patience = self.router.patience_seconds + ahead / _SLOWEST_BYTES_PER_SECOND
            if now - self._pinged_at > patience:
                raise ConnectionError(f"it has been silent for {patience:.1f} s")
        elif self._quiet_since is not None and now - self._quiet_since > _PING_AFTER_SECONDS:
            self._ping_due = True

    def _leave_if_asked(self) -> None:
        if self._stream.draining and not self._attempts:
            raise ConnectionError("it is shutting down")

    def _take_notices(self) -> bytes:
        notices = SessionRequest()
        with self._lock:
            notices.consumed.extend(self._consumed)
            self._consumed.clear()
            while self._cancelled:
                notices.cancelled.append(call_id := self._cancelled.popleft())
                if attempt := self._attempts.pop(call_id, None):  # another thread may wait for it
                    attempt.failure = FailedPrecondition("the stream was closed before its end")
                    self._wake_if_ready(attempt)
        return notices.SerializeToString()

    def _take_batch(self) -> bytes:
        requests: list[bytes] = []
        size = 0
        self._batches_sent += 1
        with self._lock:
            while self._unsent:
                size += len(self._unsent[0].request)
                if requests and size > _BATCH_MAX_BYTES:
                    break
                attempt = self._unsent.popleft()
                attempt.sent, attempt.batch = True, self._batches_sent
                requests.append(attempt.request)
        return b"".join(requests)

    def _on_reply(self, reply: Reply) -> None:
        attempt = self._attempts.get(reply.id)
        if attempt is None:  # abandoned
            return
        attempt.replies.append(reply)
        if attempt.batch == self._batches_sent:
            self._gather_until = 0.0
        if not reply.more or reply.HasField("error"):
            del self._attempts[attempt.call_id]
            attempt.answered = True
        attempt.answered |= attempt.streams
        self._wake_if_ready(attempt)

    def _reject(self, attempt: Attempt) -> None:
        attempt.failure = self.failure
        attempt.unreachable = not self._ready
        attempt.refused = not self._ready and self._stream.ended
        attempt.rebuffed = not self._ready and self._hung_up
        self._wake_if_ready(attempt)

    def _wake_if_ready(self, attempt: Attempt) -> None:
        if attempt.wake is not None and attempt.ready:
            wake, attempt.wake = attempt.wake, None
            wake()


def _open_stream(router: Router) -> Caller | TlsStream:
    authority = router.place if isinstance(router.place, str) else "localhost"
    if router.trust is None:
        return Caller("http", METHOD, authority, router.metadata)
    stream = Caller("https", METHOD, authority, router.metadata)
    return TlsStream(stream, router.trust, socket_address(authority)[0])
