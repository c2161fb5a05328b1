"""A server's stream that reconnects by itself, and goes on where it was."""

import logging
import time
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Final, Generic, TypeVar

from cairngraph._calls.delivery import backoff_seconds
from cairngraph._calls.effects import Sleep, Steps
from cairngraph._calls.scope import Scope
from cairngraph._transport.session import Attempt
from cairngraph.errors import CairnGraphError, OutcomeUnknown, Overloaded, Unavailable, from_detail
from cairngraph.v1.session_service_pb2 import Call, Reply

logger = logging.getLogger("cairngraph")

Batch = TypeVar("Batch")

_WINDOW_PARTS: Final = 3
_SILENCE_MAX_SECONDS: Final = 60  # a router that is well sends something every few seconds
_REOPEN_SECONDS: Final = 20  # between warnings that it is still trying
_PASSING: Final = (Unavailable, OutcomeUnknown, Overloaded)


class Resuming(ABC, Generic[Batch]):
    """A stream, across all the calls that carry it. Dropping it cancels the present one."""

    def __init__(self, scope: Scope, call: Call, name: str) -> None:
        call.window = _WINDOW_PARTS
        self.closed = False
        self._scope = scope
        self._call = call
        self._name = name
        self._attempt: Attempt | None = None
        self._cancel: Callable[[], object] = lambda: None

    @abstractmethod
    def _read(self, reply: Reply) -> Batch:
        """Return a reply's batch, and move the cursor in `_call` past it."""

    def _opened(self, attempt: Attempt) -> None:
        """Called when a call has its first reply, which `take` returns unless this accepts it."""

    def open(self, timeout_seconds: float | None) -> Steps[None]:
        attempt = yield from self._scope.delivery(self._call, timeout_seconds).run()
        assert attempt.carrier is not None
        self._attempt = attempt
        self._cancel = weakref.finalize(self, attempt.carrier.cancel, attempt)
        self._opened(attempt)
        if self.closed:
            self._drop()

    def take(self) -> Steps[Batch | None]:
        """Return the next batch, or None once closed. An interruption loses nothing."""
        while not self.closed:
            attempt = self._attempt
            try:
                if attempt is None:
                    yield from self.open(_REOPEN_SECONDS)
                    continue
                if attempt.failure is None:
                    attempt.deadline = time.monotonic() + _SILENCE_MAX_SECONDS
                    yield attempt
                if not self.closed:
                    return self._accept(attempt)
            except BaseException as error:
                self._drop()
                if not isinstance(error, _PASSING):
                    raise
                level = logging.INFO if attempt else logging.WARNING
                logger.log(level, "%s is reconnecting: %s", self._name, error)
                if attempt:
                    self._scope.routers.avoid(attempt.router)
                yield Sleep(backoff_seconds(failures=3))
        return None

    def close(self) -> None:
        """Any thread may call this."""
        self.closed = True
        self._drop()

    def _accept(self, attempt: Attempt) -> Batch:
        if not attempt.replies:
            raise _why_silent(attempt)
        reply = attempt.replies.pop(0)
        if reply.HasField("error"):
            raise from_detail(reply.error)
        attempt.consumed += 1
        return self._read(reply)

    def _drop(self) -> None:
        self._attempt = None
        self._cancel()


def _why_silent(attempt: Attempt) -> CairnGraphError:
    if attempt.failure is None:
        return Unavailable(f"{attempt.router} has sent nothing for {_SILENCE_MAX_SECONDS} s")
    return from_detail(attempt.failure.to_detail())  # other threads are raising the original
