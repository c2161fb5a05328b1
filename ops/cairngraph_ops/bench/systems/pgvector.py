"""PostgreSQL with pgvector, which has two ways to search under a filter."""

import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Final

from cairngraph_ops.bench.peers import Peer, install_from_conda_forge
from cairngraph_ops.bench.processes import LOOPBACK, Daemon, free_ports, run
from cairngraph_ops.bench.systems.setup import HNSW_BUILD_EFFORT, HNSW_LINKS, Setup, Site
from cairngraph_ops.bench.trials.vectors import Hits
from cairngraph_ops.bench.workload import DIMENSION, TOP_K, Vectors, Workload, node_id

PEER: Final = Peer(
    name="pgvector",
    install_server=lambda home: install_from_conda_forge(home, "postgresql", "pgvector"),
    server_file="bin/postgres",
    client_packages=("psycopg[binary]", "pgvector"),
    client_module="pgvector",
)

_INITDB_FLAGS: Final = ("--username=bench", "--auth=trust", "--no-locale", "--encoding=UTF8")
_SETTINGS: Final = (
    f"listen_addresses={LOOPBACK}",
    "unix_socket_directories=",
    # The table and the index, and the index while it is built, all fit in memory.
    "shared_buffers=1GB",
    "maintenance_work_mem=1GB",
    "dynamic_shared_memory_type=mmap",  # containers have little /dev/shm
    "hnsw.iterative_scan=relaxed_order",
)
_HNSW_INDEX: Final = f"""hnsw (embedding vector_cosine_ops)
    WITH (m = {HNSW_LINKS}, ef_construction = {HNSW_BUILD_EFFORT})"""
_NEAREST: Final = f"""
    SELECT id, embedding <=> %b AS distance FROM items WHERE cat = %b
    ORDER BY distance LIMIT {TOP_K}"""


class Postgres:
    def __init__(self, site: Site, stack: ExitStack) -> None:
        import psycopg
        from pgvector.psycopg import register_vector

        # PostgreSQL refuses to run as root.
        user = "nobody" if os.geteuid() == 0 else None
        if user:
            shutil.chown(site.directory, user)
        programs = PEER.home(site.peers) / "bin"
        data = site.directory / "data"
        run(
            [programs / "initdb", data, *_INITDB_FLAGS],
            user=user,
            directory=site.directory,
        )
        (port,) = free_ports(1)
        server = Daemon(
            [programs / "postgres", "-D", data, "-p", str(port), *(f"--{s}" for s in _SETTINGS)],
            site.directory / "log",
            user=user,
        )
        stack.callback(server.stop)
        server.start()

        def connect() -> bool:
            try:
                self._connection = psycopg.connect(
                    host=LOOPBACK, port=port, user="bench", dbname="postgres", autocommit=True
                )
            except psycopg.OperationalError:
                return False
            return True

        server.wait_until(connect)
        stack.callback(self._connection.close)
        self._connection.execute("CREATE EXTENSION vector")
        register_vector(self._connection)

    def load(self, workload: Workload, index: str) -> None:
        execute = self._connection.execute
        execute(f"CREATE TABLE items (id text PRIMARY KEY, cat int, embedding vector({DIMENSION}))")
        with self._connection.cursor().copy("COPY items FROM STDIN (FORMAT BINARY)") as copy:
            copy.set_types(["text", "int4", "vector"])
            for row, vector in enumerate(workload.vectors):
                copy.write_row((node_id(row), int(workload.categories[row]), vector))
        execute(f"CREATE INDEX ON items USING {index}")
        execute("VACUUM ANALYZE items")
        execute("CHECKPOINT")
        # The row is about this index, whatever the planner makes of a small table.
        execute("SET enable_seqscan = off")

    def set_effort(self, candidates: int) -> None:
        self._connection.execute(f"SET hnsw.ef_search = {candidates}")

    def nearest_in_category(self, query: Vectors, category: int) -> Hits:
        rows = self._connection.execute(_NEAREST, (query, category), prepare=True, binary=True)
        return [(hit, 1 - distance) for hit, distance in rows]


@contextmanager
def _loaded(index: str, site: Site) -> Iterator[Postgres]:
    with ExitStack() as stack:
        system = Postgres(site, stack)
        system.load(site.workload, index)
        yield system


WITH_HNSW: Final = Setup("pgvector, HNSW", partial(_loaded, _HNSW_INDEX), PEER)
WITH_BTREE: Final = Setup("pgvector, B-tree", partial(_loaded, "btree (cat)"), PEER)
