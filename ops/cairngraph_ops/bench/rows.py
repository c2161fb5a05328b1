"""The table of benchmarks, in the order in which they run.

A system keeps running from the first row that names it to the last. So rows that share one are
neighbours, and memory is measured before a restart can tidy it.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import partial
from operator import attrgetter
from typing import Any, Final, Generic, TypeVar

from cairngraph_ops.bench.processes import BenchError
from cairngraph_ops.bench.systems import cairngraph, etcd, falkordb, hnswlib, pgvector
from cairngraph_ops.bench.systems.setup import Setup
from cairngraph_ops.bench.trials import (
    analytics,
    changes,
    cypher,
    graph,
    growth,
    lifecycle,
    timers,
    vectors,
    writes,
)
from cairngraph_ops.bench.trials.sample import Sample
from cairngraph_ops.bench.workload import Workload

System = TypeVar("System")


class Unit(Enum):
    MILLISECONDS = "ms"
    SECONDS = "s"
    PROCESSOR_MILLISECONDS = "ms of CPU"
    MEGABYTES = "MB"
    PERCENT_OF_A_CORE = "% of a core"
    PER_SECOND = "/s"

    def ratio(self, ours: float, peer: float) -> float:
        """Above 1 when we do better, whichever way the unit runs."""
        return ours / peer if self is Unit.PER_SECOND else peer / ours


@dataclass(frozen=True)
class Row(Generic[System]):
    name: str
    title: str
    # The last argument is None for our side. For the peer's, it is our first sample.
    trial: Callable[[System, Workload, Sample | None], Iterator[Sample]]
    unit: Unit
    ours: Setup[System]
    peer: Setup[System]
    target: float | None  # the ratio to reach


ROWS: Final[Sequence[Row[Any]]] = (
    Row[cypher.Querier](
        "lookup",
        "Point lookup",
        cypher.lookup,
        Unit.MILLISECONDS,
        ours=cairngraph.LOADED,
        peer=falkordb.LOADED,
        target=0.33,
    ),
    Row[cypher.Querier](
        "3-hop",
        "3-hop with filters",
        cypher.three_hops,
        Unit.MILLISECONDS,
        ours=cairngraph.LOADED,
        peer=falkordb.LOADED,
        target=0.5,
    ),
    Row[cypher.Querier](
        "group-by",
        "Group by over every edge",
        cypher.group_by,
        Unit.MILLISECONDS,
        ours=cairngraph.LOADED,
        peer=falkordb.LOADED,
        target=5,
    ),
    Row[graph.GraphReader](
        "get-node",
        "Point lookup with get_node",
        graph.lookup,
        Unit.MILLISECONDS,
        ours=cairngraph.LOADED,
        peer=falkordb.LOADED,
        target=0.33,
    ),
    Row[graph.GraphReader](
        "traverse",
        "3-hop reach with traverse",
        graph.reach,
        Unit.MILLISECONDS,
        ours=cairngraph.LOADED,
        peer=falkordb.LOADED,
        target=0.5,
    ),
    Row[vectors.Searcher](
        "vector",
        "Vector top-10",
        vectors.search,
        Unit.PER_SECOND,
        ours=cairngraph.LOADED,
        peer=falkordb.LOADED,
        target=1,
    ),
    Row[vectors.BatchSearcher](
        "vector-batch",
        "Vector top-10, in batches of 100",
        vectors.search_in_batches,
        Unit.PER_SECOND,
        ours=cairngraph.LOADED,
        peer=hnswlib.LOADED,
        target=0.5,
    ),
    Row[vectors.FilteredSearcher](
        "vector-filter",
        "Vector top-10 with a 1% filter",
        vectors.search_with_filter,
        Unit.MILLISECONDS,
        ours=cairngraph.LOADED,
        peer=pgvector.WITH_HNSW,
        target=5,
    ),
    Row[vectors.FilteredSearcher](
        "vector-filter-exact",
        "Vector top-10 with a 1% filter, beside an exact scan",
        vectors.search_with_filter,
        Unit.MILLISECONDS,
        ours=cairngraph.LOADED,
        peer=pgvector.WITH_BTREE,
        target=None,
    ),
    *(
        Row[vectors.RangeSearcher](
            f"selectivity-{percent:g}",
            f"Vector top-10 with a filter that admits {percent:g}%",
            partial(vectors.search_among, percent / 100, recall_min),
            Unit.MILLISECONDS,
            ours=cairngraph.LOADED,
            peer=hnswlib.LOADED,
            target=None,
        )
        for percent, recall_min in (
            (0.1, vectors.FILTERED_RECALL_MIN),
            (1, vectors.FILTERED_RECALL_MIN),
            (10, vectors.RECALL_MIN),
            (50, vectors.RECALL_MIN),
        )
    ),
    Row[vectors.ExpandingSearcher](
        "vector-hop",
        "Vector top-10, then 1 hop",
        vectors.search_then_hop,
        Unit.MILLISECONDS,
        ours=cairngraph.LOADED,
        peer=falkordb.LOADED,
        target=0.7,
    ),
    Row[lifecycle.Store](
        "memory",
        "Memory with graph and vectors",
        lifecycle.memory,
        Unit.MEGABYTES,
        ours=cairngraph.LOADED,
        peer=falkordb.LOADED,
        target=0.5,
    ),
    Row[analytics.Ranker](
        "pagerank",
        "PageRank",
        analytics.pagerank,
        Unit.MILLISECONDS,
        ours=cairngraph.LOADED,
        peer=falkordb.LOADED,
        target=0.5,
    ),
    Row[lifecycle.Store](
        "restart",
        "Restart with graph and vectors",
        lifecycle.restart,
        Unit.SECONDS,
        ours=cairngraph.LOADED,
        peer=falkordb.LOADED,
        target=2,
    ),
    Row[cypher.Querier](
        "cluster-3-hop",
        "3-hop with filters on 3 nodes and 4 shards",
        cypher.three_hops,
        Unit.MILLISECONDS,
        ours=cairngraph.CLUSTER_WITH_GRAPH,
        peer=cairngraph.LOADED,
        target=0.25,
    ),
    Row[analytics.Partitioner](
        "communities",
        "Communities on 3 nodes and 4 shards, with no election",
        analytics.communities,
        Unit.SECONDS,
        ours=cairngraph.CLUSTER_WITH_GRAPH,
        peer=cairngraph.LOADED,
        target=None,
    ),
    Row[lifecycle.Importer](
        "import",
        "Bulk import from CSV, in rows",
        lifecycle.bulk_import,
        Unit.PER_SECOND,
        ours=cairngraph.EMPTY,
        peer=falkordb.EMPTY,
        target=0.35,
    ),
    Row[writes.Writer](
        "writes",
        "Durable writes, 64 in flight",
        writes.write,
        Unit.PER_SECOND,
        ours=cairngraph.WRITABLE,
        peer=falkordb.WRITABLE,
        target=0.5,
    ),
    Row[writes.Writer](
        "replicated-writes",
        "Replicated writes on 3 nodes, 64 in flight",
        writes.write,
        Unit.PER_SECOND,
        ours=cairngraph.CLUSTER,
        peer=etcd.CLUSTER,
        target=0.5,
    ),
    Row[changes.Announcer](
        "changes",
        "From a write to its change event, on 3 nodes and 4 shards",
        changes.hear,
        Unit.MILLISECONDS,
        ours=cairngraph.CLUSTER,
        peer=cairngraph.WRITABLE,
        target=None,
    ),
    Row[writes.ReplicatedWriter](
        "failover",
        "Writes resume after the leader is killed",
        writes.fail_over,
        Unit.SECONDS,
        ours=cairngraph.CLUSTER,
        peer=etcd.CLUSTER,
        target=0.6,
    ),
    Row[timers.Timekeeper](
        "timers-idle",
        "An idle server's processor time, with 100,000 open timers",
        timers.idle,
        Unit.PERCENT_OF_A_CORE,
        ours=cairngraph.WITH_TIMERS,
        peer=cairngraph.WITHOUT_TIMERS,
        target=None,
    ),
    Row[timers.Timekeeper](
        "timers-late",
        "From a deadline to its event, at worst, among 100,000 open timers",
        timers.lateness,
        Unit.MILLISECONDS,
        ours=cairngraph.WITH_TIMERS,
        peer=cairngraph.WITHOUT_TIMERS,
        target=None,
    ),
    *(
        Row[growth.Imported](
            f"10x-{name}",
            f"{title}, at ten times the graph",
            trial,
            unit,
            ours=cairngraph.IMPORTED_TENFOLD,
            peer=cairngraph.IMPORTED,
            target=1 / growth_max,
        )
        for name, title, trial, unit, growth_max in (
            ("import", "Bulk import from CSV", growth.import_time, Unit.SECONDS, 12),
            ("lookup", "Point lookup", cypher.lookup, Unit.MILLISECONDS, 2),
            ("3-hop", "3-hop with filters", cypher.three_hops, Unit.MILLISECONDS, 2),
            ("memory", "Memory", growth.memory, Unit.MEGABYTES, 12),
        )
    ),
    *(
        Row[growth.Cluster](
            f"6-nodes-{name}-{part}",
            f"Processor time of {process} for {operation}, on 6 nodes and 12 shards",
            partial(growth.processor_time, work, attrgetter(part)),
            Unit.PROCESSOR_MILLISECONDS,
            ours=cairngraph.SIX_NODES,
            peer=cairngraph.THREE_NODES,
            target=None,
        )
        for name, operation, work in (
            ("3-hop", "a 3-hop", growth.walking),
            ("writes", "a write", growth.writing),
        )
        for part, process in (
            ("busiest", "the busiest node"),
            ("mean", "the mean node"),
            ("router", "the router"),
        )
    ),
)


def select(names: Sequence[str]) -> list[Row[Any]]:
    """The rows named, in the table's order; all of them if none is."""
    known = [row.name for row in ROWS]
    for name in names:
        if name not in known:
            raise BenchError(f"There is no row {name!r}. Choose from: {', '.join(known)}")
    return [row for row in ROWS if not names or row.name in names]
