"""What a server says of its own replicas when it is scraped."""

from collections.abc import Callable, Iterator

from prometheus_client import Metric

from cairngraph_core.cluster.replica_ids import server_of
from cairngraph_core.model.slots import group_name
from cairngraph_core.telemetry.metrics import gauge
from cairngraph_node.consensus.replica import Replica
from cairngraph_node.graph.tenants import Graphs
from cairngraph_node.server import Server
from cairngraph_node.shard.group import Shard


def read_gauges(server: Server) -> Iterator[Metric]:
    replicas = [replica for replica in server.replicas if not replica.closed]

    def by_shard(name: str, meaning: str, read: Callable[[Replica], int]) -> Metric:
        rows = ((group_name(replica.group), read(replica)) for replica in replicas)
        return gauge(name, meaning, ["shard"], rows)

    yield by_shard(
        "cairngraph_shard_is_leader", "1 if this node leads", lambda r: bool(r.leading_term)
    )
    yield by_shard("cairngraph_shard_leader_id", "The node that leads, or 0", lambda r: r.leader)
    yield by_shard("cairngraph_shard_term", "The Raft term", lambda r: r.term)
    yield by_shard("cairngraph_shard_applied_index", "The last entry applied", lambda r: r.applied)
    yield by_shard(
        "cairngraph_shard_apply_lag_entries",
        "Entries that are known here to be committed, and are not yet applied",
        lambda r: max(0, r.engine.hard_state()[2] - r.applied),
    )
    yield by_shard(
        "cairngraph_shard_prepared_transactions",
        "Transactions that hold locks, and wait for another shard's decision",
        lambda r: len(r.machine.state.prepared) if isinstance(r.machine, Shard) else 0,
    )
    # Only a leader counts, so that the sum over all nodes is the cluster's.
    led = (r.machine for r in replicas if r.leading_term and isinstance(r.machine, Shard))
    agendas = [shard.state.versions.agenda for shard in led]
    timers, tasks = sum(len(a.timers) for a in agendas), sum(len(a.open_tasks) for a in agendas)
    yield gauge("cairngraph_journey_timers_open", "Journeys that wait for a timer", [], [(timers,)])
    yield gauge("cairngraph_journey_tasks_open", "Tasks that wait for a human", [], [(tasks,)])
    yield gauge(
        "cairngraph_shard_replication_lag_entries",
        "Entries in this leader's log that a node's replica is not known to hold",
        ["shard", "node_id"],
        (
            (group_name(replica.group), server_id, lag)
            for replica in replicas
            if replica.leading_term
            for server_id, lag in _lags(replica).items()
        ),
    )
    yield from _index_gauges(server.graphs)


def _index_gauges(graphs: Graphs) -> Iterator[Metric]:
    yield gauge(
        "cairngraph_vectors_unindexed",
        "Vectors waiting to enter an index, and scanned meanwhile",
        [],
        [(graphs.vector_backlog(),)],
    )
    yield gauge(
        "cairngraph_index_lag_seconds",
        "For how long vectors have been waiting to enter an index",
        [],
        [(graphs.vector_lag_seconds(),)],
    )
    yield gauge(
        "cairngraph_index_bytes",
        "About how much memory the search indexes take",
        ["kind"],
        [("vector", graphs.vector_bytes()), ("text", graphs.text_bytes())],
    )


def _lags(leader: Replica) -> dict[int, int]:
    """A server that is being rebuilt has two replicas for a while, and the newer one counts."""
    last = leader.engine.last_index()
    return {server_of(each): last - held for each, held in sorted(leader.engine.matched())}
