"""FalkorDB, as a module in a Redis server that syncs its append-only file on every write."""

import asyncio
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, Final

from cairngraph_ops.bench.peers import Peer, install_from_pypi
from cairngraph_ops.bench.processes import LOOPBACK, Daemon, free_ports, resident_bytes, run
from cairngraph_ops.bench.systems.setup import HNSW_BUILD_EFFORT, HNSW_LINKS, Setup, Site
from cairngraph_ops.bench.trials.graph import HOPS
from cairngraph_ops.bench.trials.vectors import Hits
from cairngraph_ops.bench.workload import DIMENSION, TOP_K, Properties, Vectors, Workload, node_id

PEER: Final = Peer(
    name="falkordb",
    install_server=lambda home: install_from_pypi(
        home, (3, 12), "falkordblite", "falkordb-bulk-loader"
    ),
    server_file="lib/python*/site-packages/redislite/bin/falkordb.so",
    client_packages=("falkordb", "hiredis"),
    client_module="falkordb",
)

_GRAPH: Final = "bench"
_VECTORS_PER_QUERY: Final = 500

_LOOKUP: Final = "MATCH (a:N {id: $id}) RETURN a.age, a.cat, a.score"
# One joined string, because the client takes longer to decode a list than the server to walk.
_REACH: Final = f"""
    MATCH (a:N {{id: $id}})-[:E*1..{HOPS}]->(d) WHERE d <> a
    WITH DISTINCT d RETURN string.join(collect(d.id), ',')"""
# The index fixes `efRuntime` when it is made, so effort is raised by asking for more candidates.
_NEAREST: Final = f"""
    CALL db.idx.vector.queryNodes('N', 'embedding', $candidates, vecf32($query)) YIELD node, score
    WITH node, score ORDER BY score LIMIT {TOP_K}"""
_NEIGHBOURS: Final = """
    OPTIONAL MATCH (node)-[:E]->(next)
    RETURN node.id, string.join(collect(DISTINCT next.id), ',')"""
_PAGERANK: Final = f"""
    CALL algo.pageRank('N', 'E') YIELD node, score
    WITH node, score ORDER BY score DESC LIMIT {TOP_K} RETURN node.id, score"""


class FalkorDB:
    repeats_edges = True
    merges_parallel_edges = True

    def __init__(self, site: Site, stack: ExitStack) -> None:
        import falkordb.asyncio

        self._home = PEER.home(site.peers)
        self._data = site.directory / "data"
        self._nodes_file = site.directory / "nodes.csv"
        self._edges_file = site.directory / "edges.csv"
        self._candidates = TOP_K
        (self._port,) = free_ports(1)
        module = next(self._home.glob(PEER.server_file))
        self._server = Daemon(
            [
                *(module.with_name("redis-server"), "--loadmodule", module),
                *("--bind", LOOPBACK, "--port", str(self._port), "--dir", self._data),
                *("--appendonly", "yes", "--appendfsync", "always", "--save", ""),
            ],
            site.directory / "log",
        )
        stack.callback(self._server.kill)
        self.start()
        self.loop = stack.enter_context(asyncio.Runner())
        # With many writes in flight, the asyncio client is faster than threads.
        writer = falkordb.asyncio.FalkorDB(LOOPBACK, self._port)
        stack.callback(lambda: self.loop.run(writer.aclose()))
        self._async_graph = writer.select_graph(_GRAPH)

    def start(self) -> None:
        self._data.mkdir(exist_ok=True)
        self._server.start()
        self._server.wait_until(self._connect)
        # A half-built index answers, but wrongly.
        self.wait_for_indexes()

    def stop(self) -> None:
        self._redis.close()
        self._server.stop()

    def _connect(self) -> bool:
        import falkordb
        import redis

        try:
            client = falkordb.FalkorDB(LOOPBACK, self._port)
            client.connection.ping()
        except redis.ConnectionError:  # also raised while it loads its files
            return False
        self._redis = client.connection
        self._graph = client.select_graph(_GRAPH)
        return True

    def wait_for_indexes(self) -> None:
        def built() -> bool:
            rows = self._graph.query("CALL db.indexes() YIELD status").result_set
            return all(status == "OPERATIONAL" for (status,) in rows)

        if self._redis.exists(_GRAPH):
            self._server.wait_until(built)

    def resident_bytes(self) -> int:
        return resident_bytes(self._server.pid)

    def prepare_import(self, workload: Workload) -> None:
        self.stop()
        shutil.rmtree(self._data)
        self.start()
        if not self._nodes_file.exists():
            workload.write_csv(
                self._nodes_file,
                "id:ID,age:INT,cat:INT,score:DOUBLE",
                self._edges_file,
                ":START_ID,:END_ID,w:DOUBLE",
            )

    def import_files(self) -> None:
        run(
            [
                *(self._home / "bin" / "falkordb-bulk-insert", _GRAPH, "--enforce-schema"),
                *("--server-url", f"redis://{LOOPBACK}:{self._port}", "--index", "N:id"),
                *("--nodes-with-label", "N", self._nodes_file),
                *("--relations-with-type", "E", self._edges_file),
            ]
        )
        self.wait_for_indexes()

    def add_vectors(self, vectors: Vectors) -> None:
        for first in range(0, len(vectors), _VECTORS_PER_QUERY):
            batch = _as_parameter(vectors[first : first + _VECTORS_PER_QUERY])
            self._graph.query(
                "UNWIND $rows AS row MATCH (a:N {id: row[0]}) SET a.embedding = vecf32(row[1])",
                {"rows": [[node_id(row), vector] for row, vector in enumerate(batch, first)]},
            )
        self._graph.query(
            f"""CREATE VECTOR INDEX FOR (a:N) ON (a.embedding) OPTIONS {{
                dimension: {DIMENSION}, similarityFunction: 'cosine',
                M: {HNSW_LINKS}, efConstruction: {HNSW_BUILD_EFFORT}, efRuntime: {TOP_K}}}"""
        )
        self.wait_for_indexes()

    def compact_log(self) -> None:
        """Lets a restart load a snapshot, where it would replay every query that filled it."""

        def idle() -> bool:
            state = self._redis.info("persistence")
            return not (state["aof_rewrite_in_progress"] or state["aof_rewrite_scheduled"])

        self._server.wait_until(idle)
        self._redis.bgrewriteaof()
        self._server.wait_until(idle)

    def index_written_ids(self) -> None:
        self._graph.query("CREATE INDEX FOR (a:W) ON (a.id)")
        self.wait_for_indexes()

    def count_graph(self) -> tuple[int, int]:
        [[nodes]] = self.query("MATCH (a:N) RETURN count(a)")
        [[edges]] = self.query("MATCH ()-[e:E]->() RETURN count(e)")
        return nodes, edges

    def lookup(self, node_id: str) -> Mapping[str, object]:
        [[age, category, score]] = self.query(_LOOKUP, id=node_id)
        return {"age": age, "cat": category, "score": score}

    def reach(self, node_id: str) -> Sequence[str]:
        [[joined]] = self.query(_REACH, id=node_id)
        return _split(joined)

    def set_effort(self, candidates: int) -> None:
        self._candidates = candidates

    def nearest(self, query: Vectors) -> Hits:
        rows = self._search(query, " RETURN node.id, score")
        return [(hit, 1 - distance) for hit, distance in rows]

    def nearest_with_neighbours(self, query: Vectors) -> Mapping[str, Sequence[str]]:
        return {hit: _split(joined) for hit, joined in self._search(query, _NEIGHBOURS)}

    def best_by_pagerank(self) -> Sequence[tuple[str, float]]:
        return [(node, score) for node, score in self.query(_PAGERANK)]

    async def write(self, key: str, properties: Properties) -> None:
        await self._async_graph.query(
            "CREATE (:W {id: $id, age: $age, cat: $cat, score: $score})", {"id": key, **properties}
        )

    def count_written(self) -> int:
        [[count]] = self.query("MATCH (a:W) RETURN count(a)")
        return int(count)

    def _search(self, query: Vectors, ending: str) -> Any:
        return self.query(
            _NEAREST + ending, candidates=self._candidates, query=_as_parameter(query)
        )

    def query(self, statement: str, **parameters: object) -> Any:
        return self._graph.ro_query(statement, parameters or None).result_set


def _as_parameter(vectors: Vectors) -> Any:
    # Parameters travel as text, and digits beyond a float32's would only slow them down.
    return vectors.astype(float).round(7).tolist()


def _split(joined: str) -> list[str]:
    return joined.split(",") if joined else []


@contextmanager
def _empty(site: Site) -> Iterator[FalkorDB]:
    with ExitStack() as stack:
        yield FalkorDB(site, stack)


@contextmanager
def _writable(site: Site) -> Iterator[FalkorDB]:
    with _empty(site) as system:
        system.index_written_ids()
        yield system


@contextmanager
def _loaded(site: Site) -> Iterator[FalkorDB]:
    with _empty(site) as system:
        system.prepare_import(site.workload)
        system.import_files()
        system.add_vectors(site.workload.vectors)
        system.compact_log()
        yield system


EMPTY: Final = Setup("FalkorDB", _empty, PEER)
WRITABLE: Final = Setup("FalkorDB", _writable, PEER)
LOADED: Final = Setup("FalkorDB", _loaded, PEER)
