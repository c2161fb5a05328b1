"""Spans, and the W3C `traceparent` by which each call in a batch names its own.

A process that exports nothing still passes its caller's trace on, and names it in its logs. Code on
a hot path tests for a trace before it makes a `Span`.
"""

import asyncio
import enum
import re
from collections.abc import Callable, Mapping
from contextvars import Context, ContextVar, copy_context
from typing import Any, Final, Protocol, Self

Attributes = Mapping[str, str | int]

_TRACEPARENT: Final = re.compile(
    r"(?!ff)[0-9a-f]{2}-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}"
)
_LENGTH: Final = 55


class Kind(enum.Enum):
    ENTRY = "a call of the public API, where it is decided whether a trace is kept"
    ANSWER = "a call from another process of the cluster"
    STEP = "a part of a call"


class Record(Protocol):
    """A span on its way to an exporter."""

    traceparent: str

    def note(self, event: str) -> None: ...

    def end(self, error: str | None) -> None: ...


Recorder = Callable[[str, Kind, str, Attributes], Record]  # takes what a `Span` does

recorder: Recorder | None = None  # set once, as a process that exports spans starts
_current: Final[ContextVar["Span | None"]] = ContextVar("span", default=None)
current: Final = _current.get


class Span:
    """A stretch of work. In a `with` block, it is the parent of all that the block does.

    Attributes:
        traceparent: Empty once it has ended, so that work which outlives it is no part of it.
    """

    __slots__ = ("_record", "_token", "traceparent")

    def __init__(self, name: str, kind: Kind, parent: str, attributes: Attributes) -> None:
        """`parent` may be any text. If it is no traceparent, an entry starts a trace."""
        self.traceparent = parent = _checked(parent)
        self._record: Record | None = None
        if recorder and (kind is Kind.ENTRY or _is_sampled(parent)):
            self._record = recorder(name, kind, parent, attributes)
            self.traceparent = self._record.traceparent

    def __enter__(self) -> Self:
        self._token = _current.set(self)
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if error_type is asyncio.CancelledError:
            self.note("cancelled")
        self.end(error_type.__name__ if error_type and issubclass(error_type, Exception) else None)
        if error_type is not GeneratorExit:  # which the garbage collector throws from elsewhere
            _current.reset(self._token)

    def note(self, event: str) -> None:
        if self._record:
            self._record.note(event)

    def end(self, error: str | None = None) -> None:
        """`error` is the name of a class. An error's message may quote the graph."""
        record, self._record, self.traceparent = self._record, None, ""
        if record:
            record.end(error)

    def end_with(self, future: asyncio.Future[Any]) -> None:
        def end(_: object) -> None:
            error = None if future.cancelled() else future.exception()
            self.end(type(error).__name__ if error else None)

        future.add_done_callback(end)


def traceparent() -> str:
    """Return that of the work at hand, or "" if it is in no trace."""
    span = current()
    return span.traceparent if span else ""


def untraced() -> Context | None:
    """Return the context for a task that serves more than the call which happens to start it."""
    if current() is None:
        return None
    context = copy_context()
    context.run(_current.set, None)
    return context


def _is_sampled(traceparent: str) -> bool:
    return bool(traceparent and int(traceparent[-1], 16) & 1)


def _checked(text: str) -> str:
    """Return `text` as version 0 has it, or "". Later versions may add fields."""
    has_more = len(text) > _LENGTH
    if has_more and (text.startswith("00") or text[_LENGTH] != "-"):
        return ""
    return f"00{text[2:_LENGTH]}" if _TRACEPARENT.fullmatch(text[:_LENGTH]) else ""
