"""The operations that concern the servers and not the graph."""

import functools

from cairngraph._calls.delivery import Retries
from cairngraph._calls.effects import Block, Steps
from cairngraph._calls.scope import Scope
from cairngraph._results import ClusterStatus, GroupStatus, ServerStatus
from cairngraph._transport import plain
from cairngraph.errors import Unavailable
from cairngraph.v1 import cluster_service_pb2

# A router waits a while for each server that is down, so this is longer than a ping may take.
_ATTEMPT_MAX_SECONDS = 10.0


def cluster_status(scope: Scope, *, timeout_seconds: float | None = None) -> Steps[ClusterStatus]:
    """Return which servers are up, and which of them hold and lead each shard."""
    retries = Retries(scope.routers, scope.timeout(timeout_seconds))
    while True:
        router = scope.routers.current
        seconds = min(retries.seconds_left(), _ATTEMPT_MAX_SECONDS)
        try:
            response = yield Block(functools.partial(plain.get_cluster_status, router, seconds))
        except Unavailable:
            if not (yield from retries.pause(router)):
                raise
        else:
            return _status(response)


def _status(response: cluster_service_pb2.GetClusterStatusResponse) -> ClusterStatus:
    return ClusterStatus(
        servers=[ServerStatus(s.id, s.address, s.pid or None, s.up) for s in response.servers],
        shards=[_group(shard) for shard in response.shards],
        meta=_group(response.meta),
    )


def _group(group: cluster_service_pb2.GroupStatus) -> GroupStatus:
    return GroupStatus(group.id, group.leader or None, list(group.replicas), group.term)
