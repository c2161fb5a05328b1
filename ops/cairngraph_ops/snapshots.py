"""Moments in a graph's history, as the commands name them."""

import re
from typing import Final

from cairngraph import GraphEngine
from cairngraph.errors import InvalidArgument
from cairngraph.temporal import DateTime
from cairngraph_ops.formats.temporals import parse_datetime

_CONNECT_SECONDS: Final = 15


def latest_timestamp(engine: GraphEngine, timeout_seconds: float = _CONNECT_SECONDS) -> int:
    """Return a timestamp that follows every commit so far. A wrong address fails here, and soon."""
    with engine.transaction(timeout_seconds=min(timeout_seconds, _CONNECT_SECONDS)) as empty:
        pass
    assert empty.commit_timestamp is not None
    return empty.commit_timestamp


def parse_moment(text: str) -> int:
    """Return the nanoseconds since 1970 that a user means."""
    # With fewer digits it is a year, or seconds, and would quietly read an empty graph.
    if re.fullmatch(r"[0-9]{18,19}", text):
        return int(text)
    try:
        moment = parse_datetime(text)
    except InvalidArgument:
        moment = None
    if not isinstance(moment, DateTime):
        raise InvalidArgument(
            f"{text!r:.60} is neither a time with its offset, such as 2024-12-31T23:59:59Z, "
            "nor a timestamp in nanoseconds since 1970"
        )
    return moment.seconds * 10**9 + moment.nanoseconds
