"""Log lines as text or JSON, with the trace at hand and without users' data.

Our own messages are written to hold none. The text of an exception that nobody expected, or of
another library's message, may quote anything, so it is left out.
"""

import json
import logging
import time
import traceback
from typing import Final

from cairngraph_core.telemetry import tracing

OUR_LOGGERS: Final = ("cairngraph_core", "cairngraph_node", "cairngraph_router", "cairngraph_ops")
# These speak only of connections and settings.
_HARMLESS_LOGGERS: Final = ("opentelemetry.exporter", "opentelemetry.sdk", "uvicorn")
_CAUSES_MAX: Final = 8


class Formatter(logging.Formatter):
    """`process` tells apart processes that share a terminal."""

    def __init__(self, process: str, *, as_json: bool, redacts: bool) -> None:
        super().__init__()
        self._process = process
        self._as_json = as_json
        self._redacts = redacts

    def format(self, record: logging.LogRecord) -> str:
        second = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(record.created))
        fields = {
            "time": f"{second}.{int(record.msecs):03d}Z",
            "level": record.levelname,
            "process": self._process,
            "logger": record.name,
            "message": self._message(record),
        }
        if traceparent := tracing.traceparent():
            _, fields["trace_id"], fields["span_id"], _ = traceparent.split("-")
        if record.exc_info and (error := record.exc_info[1]):
            lines = _traceback(error) if self._redacts else traceback.format_exception(error)
            fields["exception"] = "".join(lines).rstrip()
        if self._as_json:
            return json.dumps(fields)
        line = "{time} {level} [{process}] {message}".format_map(fields)
        if traceparent:
            line += f" trace_id={fields['trace_id']}"
        return f"{line}\n{fields['exception']}" if "exception" in fields else line

    def _message(self, record: logging.LogRecord) -> str:
        if self._redacts and not record.name.startswith((*OUR_LOGGERS, *_HARMLESS_LOGGERS)):
            return f"{record.name} logged a message at {record.filename}:{record.lineno}"
        return record.getMessage()


def summary(error: BaseException) -> str:
    """Name `error`, and say as much of it as can hold no data."""
    reason = error.strerror if isinstance(error, OSError) and error.errno else None
    return f"{type(error).__name__}: {reason}" if reason else type(error).__name__


def _traceback(error: BaseException, depth: int = 0) -> list[str]:
    lines: list[str] = []
    if depth < _CAUSES_MAX:
        cause = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
        members = error.exceptions[:1] if isinstance(error, BaseExceptionGroup) else ()
        if earlier := cause or next(iter(members), None):
            lines = [*_traceback(earlier, depth + 1), "\nThat led to:\n\n"]
    frames = traceback.format_tb(error.__traceback__)
    return [*lines, "Traceback (most recent call last):\n", *frames, f"{summary(error)}\n"]
