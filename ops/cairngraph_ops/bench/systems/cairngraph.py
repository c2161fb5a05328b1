"""CairnGraph as a user meets it: `serve` or `cluster up` with its defaults, and the public SDK."""

import asyncio
import http.client
import os
import shutil
import signal
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Final

from prometheus_client.parser import text_string_to_metric_families

from cairngraph import AsyncChangeStream, AsyncGraphEngine, GraphEngine, Hit
from cairngraph.journey import JourneyEngine
from cairngraph_ops.bench.processes import (
    BenchError,
    family,
    processor_seconds,
    resident_bytes,
    run,
    wait_until,
)
from cairngraph_ops.bench.systems.setup import Setup, Site
from cairngraph_ops.bench.trials.analytics import DAMPING, TOLERANCE
from cairngraph_ops.bench.trials.graph import HOPS
from cairngraph_ops.bench.trials.growth import Cost, Work
from cairngraph_ops.bench.trials.lifecycle import time_import
from cairngraph_ops.bench.trials.timers import open_timers
from cairngraph_ops.bench.trials.vectors import Hits
from cairngraph_ops.bench.workload import TOP_K, Properties, Vectors, Workload, node_ids
from cairngraph_ops.local.launch import Launched, launch_cluster, launch_server

Launcher = Callable[[Path], AbstractContextManager[Launched]]

_NODES_PER_BATCH: Final = 2_000
_EDGES_PER_BATCH: Final = 10_000
_UNINDEXED_GAUGE: Final = "cairngraph_vectors_unindexed"
_POLL_SECONDS: Final = 0.25
_ANALYSIS_MAX_SECONDS: Final = 600

_INDEX: Final = "CREATE INDEX FOR (a:N) ON (a.id)"
_NEIGHBOURS: Final = f"""
    CALL db.vector.search('N', $query, {TOP_K}) YIELD node
    OPTIONAL MATCH (node)-[:E]->(next)
    RETURN node.id, collect(DISTINCT next.id)"""


class CairnGraph:
    repeats_edges = False
    merges_parallel_edges = False
    _id_column = ":ID"

    def __init__(self, site: Site, launch: Launcher) -> None:
        self._launch = launch
        self._data = site.directory / "data"
        self._nodes_file = site.directory / "nodes.csv"
        self._edges_file = site.directory / "edges.csv"
        self._running = ExitStack()
        self._killed_pid: int | None = None
        self.costs: dict[Work, list[Cost]] = {}

    def start(self) -> None:
        self._server = self._running.enter_context(self._launch(self._data))
        self._engine = self._running.enter_context(GraphEngine(self._server.target))
        self.journeys = JourneyEngine(self._engine)
        self.loop = self._running.enter_context(asyncio.Runner())
        self._async_engine = AsyncGraphEngine(self._server.target)
        self._running.callback(lambda: self.loop.run(self._async_engine.close()))

    def stop(self) -> None:
        self._running.close()

    def load(self, workload: Workload, *, with_vectors: bool) -> None:
        self._engine.query(_INDEX)
        embedded = len(workload.vectors) if with_vectors else 0
        for rows in (
            *_slices(0, embedded, _NODES_PER_BATCH),
            *_slices(embedded, workload.node_count, _NODES_PER_BATCH),
        ):
            ids = node_ids(range(rows.start, rows.stop))
            self._engine.add_nodes(
                ids,
                "N",
                {
                    "id": ids,
                    "age": workload.ages[rows],
                    "cat": workload.categories[rows],
                    "score": workload.scores[rows],
                },
                embeddings=workload.vectors[rows] if rows.start < embedded else None,
            )
        for rows in _slices(0, workload.edge_count, _EDGES_PER_BATCH):
            self._engine.add_edges(
                node_ids(workload.sources[rows].tolist()),
                node_ids(workload.targets[rows].tolist()),
                "E",
                {"w": workload.weights[rows]},
            )

    def wait_for_indexes(self) -> None:
        wait_until(
            lambda: self.read_metric(_UNINDEXED_GAUGE) == 0,
            "the vector index",
            poll_seconds=_POLL_SECONDS,
        )

    def read_metric(self, name: str) -> float:
        with closing(http.client.HTTPConnection(self._server.http_address, timeout=60)) as server:
            server.request("GET", "/metrics")
            metrics = server.getresponse().read().decode()
        for metric in text_string_to_metric_families(metrics):
            if values := [sample.value for sample in metric.samples if sample.name == name]:
                return sum(values)
        raise BenchError(f"/metrics has no {name}")

    def resident_bytes(self) -> int:
        return resident_bytes(self._server.pid)

    def processor_seconds(self) -> Sequence[float]:
        servers = [server.pid for server in self._engine.cluster_status().servers if server.pid]
        # The router is the one other child of `cluster up`.
        (router,) = family(self._server.pid).keys() - {self._server.pid, *servers}
        return [processor_seconds(pid) for pid in (router, *servers)]

    def prepare_import(self, workload: Workload) -> None:
        self.stop()
        shutil.rmtree(self._data)
        self.start()
        if not self._nodes_file.exists():
            workload.write_csv(
                self._nodes_file,
                f"{self._id_column},age:int,cat:int,score:double",
                self._edges_file,
                ":START_ID,:END_ID,w:double",
            )

    def import_files(self) -> None:
        run(
            [
                *(sys.executable, "-P", "-m", "cairngraph_ops", "import"),
                *("--at", self._server.target),
                *("--nodes", self._nodes_file, "--label", "N"),
                *("--edges", self._edges_file, "--edge-type", "E"),
            ]
        )

    def count_graph(self) -> tuple[int, int]:
        return self._engine.count_nodes({"node_type": "N"}), self._engine.count_edges("E")

    def lookup(self, node_id: str) -> Mapping[str, object]:
        node = self._engine.get_node(node_id)
        return {name: node.properties[name] for name in ("age", "cat", "score")} if node else {}

    def query(self, statement: str, **parameters: object) -> Sequence[Sequence[Any]]:
        return [list(row.values()) for row in self._engine.query(statement, parameters)]

    def reach(self, node_id: str) -> Sequence[str]:
        return self._engine.traverse(node_id, "E", max_hops=HOPS, ids_only=True).node_ids

    def nearest(self, query: Vectors) -> Hits:
        return _pairs(self._engine.vector_search(query, TOP_K, "N", ids_only=True))

    def nearest_many(self, queries: Vectors) -> Callable[[], Sequence[Hits]]:
        answers = self._engine.vector_search_many(queries, TOP_K, "N", ids_only=True)
        return lambda: [_pairs(hits) for hits in answers]

    def nearest_in_category(self, query: Vectors, category: int) -> Hits:
        filters = {"cat": category}
        return _pairs(self._engine.vector_search(query, TOP_K, "N", filters, ids_only=True))

    def nearest_up_to(self, query: Vectors, score: float) -> Hits:
        filters = {"score": {"$lte": score}}
        return _pairs(self._engine.vector_search(query, TOP_K, "N", filters, ids_only=True))

    def nearest_with_neighbours(self, query: Vectors) -> Mapping[str, Sequence[str]]:
        return {row[0]: row[1] for row in self.query(_NEIGHBOURS, query=query)}

    def best_by_pagerank(self) -> Sequence[tuple[str, float]]:
        return self._engine.pagerank(
            damping=DAMPING,
            filters={"node_type": "N"},
            edge_type="E",
            tolerance=TOLERANCE,
            limit=TOP_K,
        ).scores

    def communities(self, seed: int) -> Mapping[str, int]:
        found = self._engine.detect_communities(seed=seed, timeout_seconds=_ANALYSIS_MAX_SECONDS)
        if found.cached:
            raise BenchError("the communities came from the cache")
        return found.membership

    def terms(self) -> list[int]:
        wait_until(
            lambda: self._engine.cluster_status().settled, "leaders", poll_seconds=_POLL_SECONDS
        )
        status = self._engine.cluster_status()
        return [group.term for group in (status.meta, *status.shards)]

    async def write(self, key: str, properties: Properties) -> None:
        await self._async_engine.add_node(key, ["W"], properties)

    def changes(self) -> AsyncChangeStream:
        return self._async_engine.changes()

    def count_written(self) -> int:
        return self._engine.count_nodes({"node_type": "W"})

    def kill_leader(self) -> float:
        """Each group has its own leader, so this kills the server that leads the most."""
        self.heal()
        status = self._engine.cluster_status()
        [(busiest, _)] = Counter(g.leader for g in (status.meta, *status.shards)).most_common(1)
        self._killed_pid = next((s.pid for s in status.servers if s.id == busiest), None)
        if self._killed_pid is None:
            raise BenchError(f"the cluster has no leader to kill: {status}")
        killed_at = time.perf_counter()
        os.kill(self._killed_pid, signal.SIGKILL)
        return killed_at

    def heal(self) -> None:
        def whole() -> bool:
            status = self._engine.cluster_status()
            return all(s.up and s.pid != self._killed_pid for s in status.servers) and all(
                group.leader is not None for group in (status.meta, *status.shards)
            )

        # `cluster up` restarts a server that dies.
        wait_until(whole, "every server to be up", poll_seconds=_POLL_SECONDS)


class _Imported(CairnGraph):
    """Imports ids as an indexed property too, which the Cypher statements look nodes up by."""

    _id_column = "id:ID"
    import_seconds: float

    def prepare_import(self, workload: Workload) -> None:
        super().prepare_import(workload)
        self._engine.query(_INDEX)


def _slices(start: int, stop: int, size: int) -> list[slice]:
    return [slice(first, min(first + size, stop)) for first in range(start, stop, size)]


def _pairs(hits: Sequence[Hit]) -> Hits:
    return [(hit.node_id, hit.score) for hit in hits]


@contextmanager
def _empty(site: Site, launch: Launcher = launch_server) -> Iterator[CairnGraph]:
    system = CairnGraph(site, launch)
    try:
        system.start()
        yield system
    finally:
        system.stop()


@contextmanager
def _loaded(site: Site) -> Iterator[CairnGraph]:
    with _empty(site) as system:
        system.load(site.workload, with_vectors=True)
        system.wait_for_indexes()
        yield system


@contextmanager
def _cluster(site: Site) -> Iterator[CairnGraph]:
    with _empty(site, partial(launch_cluster, shards=4, nodes=3)) as system:
        system.heal()
        yield system


@contextmanager
def _cluster_with_graph(site: Site) -> Iterator[CairnGraph]:
    with _cluster(site) as system:
        system.load(site.workload, with_vectors=False)
        yield system


@contextmanager
def _imported(site: Site) -> Iterator[_Imported]:
    with ExitStack() as stack:
        system = _Imported(site, launch_server)
        stack.callback(system.stop)
        system.start()
        system.import_seconds = time_import(system, site.workload)
        yield system


@contextmanager
def _spread(nodes: int, site: Site) -> Iterator[CairnGraph]:
    # 12 shards share out evenly, leaders and replicas, among 3 nodes and among 6.
    with _empty(site, partial(launch_cluster, shards=12, nodes=nodes)) as system:
        system.terms()
        system.load(site.workload, with_vectors=False)
        yield system


@contextmanager
def _with_timers(site: Site) -> Iterator[CairnGraph]:
    with _empty(site) as system:
        open_timers(system, site.workload.node_count)
        yield system


# Setups are told apart by identity, so these two are separate stores.
EMPTY: Final = Setup("cairngraph serve", _empty)
WRITABLE: Final = Setup("cairngraph serve", _empty)
LOADED: Final = Setup("cairngraph serve", _loaded)
WITH_TIMERS: Final = Setup("cairngraph serve", _with_timers)
WITHOUT_TIMERS: Final = Setup("cairngraph serve, no timers", _empty)
CLUSTER: Final = Setup("cairngraph cluster", _cluster)
CLUSTER_WITH_GRAPH: Final = Setup("cairngraph cluster", _cluster_with_graph)
IMPORTED: Final = Setup("cairngraph serve, 1x graph", _imported)
IMPORTED_TENFOLD: Final = Setup("cairngraph serve, 10x graph", _imported, size=10)
THREE_NODES: Final = Setup("cairngraph cluster, 3 nodes", partial(_spread, 3), size=0.1)
SIX_NODES: Final = Setup("cairngraph cluster, 6 nodes", partial(_spread, 6), size=0.1)
