"""Moments in a graph's history, as the commands name them."""

from typing import Final

from cairngraph import GraphEngine

_CONNECT_SECONDS: Final = 15


def latest_timestamp(engine: GraphEngine, timeout_seconds: float = _CONNECT_SECONDS) -> int:
    """Return a timestamp that follows every commit so far. A wrong address fails here, and soon."""
    with engine.transaction(timeout_seconds=min(timeout_seconds, _CONNECT_SECONDS)) as empty:
        pass
    assert empty.commit_timestamp is not None
    return empty.commit_timestamp
