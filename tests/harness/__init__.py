"""What tests share besides the fixtures in conftest.py: `from harness import eventually`."""

from harness.commands import (
    cairngraph,
    calls_in_flight,
    cluster_status,
    http_get,
    is_running,
    metric,
)
from harness.requirements import missing, require_raft
from harness.waiting import eventually

__all__ = [
    "cairngraph",
    "calls_in_flight",
    "cluster_status",
    "eventually",
    "http_get",
    "is_running",
    "metric",
    "missing",
    "require_raft",
]
