"""`cluster up`, and the commands that inspect and change a cluster."""

import dataclasses
import json
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Final

import typer

from cairngraph_ops.cli import options, security
from cairngraph_ops.cli.options import HTTP_DEFAULT, LISTEN_DEFAULT, Level
from cairngraph_ops.cli.servers import prepare_process

if TYPE_CHECKING:
    from cairngraph import ClusterStatus, GraphEngine

_LOCAL_NODES_MAX: Final = 32
_CALL_SECONDS: Final = 15
_VERIFY_SECONDS: Final = 6 * 60 * 60
_WAIT_SECONDS: Final = 60 * 60
_POLL_SECONDS: Final = 0.25

_Id = Annotated[int, typer.Option("--id", envvar="CAIRNGRAPH_ID", min=1, help="The node's id.")]
_Wait = Annotated[
    int,
    typer.Option(
        envvar="CAIRNGRAPH_WAIT_SECONDS", min=0, help="How long to wait for replicas to move."
    ),
]

app = typer.Typer(no_args_is_help=True, help="Run a cluster on this machine, or manage any.")


@app.command()
def up(
    data: options.Data,
    listen: options.Listen = LISTEN_DEFAULT,
    http: options.Http = HTTP_DEFAULT,
    shards: Annotated[
        int | None,
        typer.Option(
            envvar="CAIRNGRAPH_SHARDS",
            callback=options.check_shards,
            show_default="4",
            help="The shards of a new cluster. An old one keeps its own.",
        ),
    ] = None,
    nodes: Annotated[
        int | None,
        typer.Option(
            envvar="CAIRNGRAPH_NODES",
            min=1,
            max=_LOCAL_NODES_MAX,
            show_default="3",
            help="The nodes of a new cluster. An old one keeps its own.",
        ),
    ] = None,
    models: options.ModelsFile = None,
    admin_key_file: options.AdminKeyFile = None,
    tls_cert: security.TlsCert = None,
    tls_key: security.TlsKey = None,
    http_origins: security.HttpOrigins = None,
    allow_unauthenticated: security.AllowUnauthenticated = False,
    log_level: options.LogLevel = Level.INFO,
    log_format: options.LogFormat = options.Format.TEXT,
    exit_with_stdin: options.ExitWithStdin = False,
) -> None:
    """Run a router and nodes as child processes, and restart any that dies."""
    prepare_process("cluster", log_level, log_format, exit_with_stdin)
    from cairngraph_ops.local.supervisor import run_cluster
    from cairngraph_ops.process import addresses
    from cairngraph_ops.process.admin_key import read_admin_key
    from cairngraph_ops.process.installation import require_raft_binding
    from cairngraph_router.models_file import read_models

    read_models(models)  # so that a fault in it is reported once, and not at each restart
    admin_key, tls = read_admin_key(admin_key_file), security.load_tls(tls_cert, tls_key)
    security.guard_router(listen, http, admin_key, tls, allow_unauthenticated, warn=False)
    require_raft_binding()
    run_cluster(
        data.expanduser(),
        listen,
        http,
        nodes,
        shards,
        log_level,
        log_format,
        admin_key=admin_key,
        tls=tls,
        allow_unauthenticated=allow_unauthenticated,
        models=models,
        origins=addresses.parse_origins(http_origins),
    )


@app.command()
def make_tls(
    folder: Annotated[
        Path, typer.Option("--to", envvar="CAIRNGRAPH_TO", metavar="DIR", help="A new directory.")
    ],
) -> None:
    """Make a CA and a certificate for the --cluster-tls of every node and router of a cluster."""
    from cairngraph_ops.local.certificates import make_cluster_tls

    make_cluster_tls(folder.expanduser())
    print(f"Made {folder}. Keep it secret, and give it to each node and router as --cluster-tls")


@app.command()
def status(
    at: options.At,
    as_json: options.Json = False,
    api_key: options.ApiKey = None,
    tls_ca: options.TlsCa = None,
) -> None:
    """Show which nodes are up, and which of them hold and lead each shard."""
    with connect(at, api_key, tls_ca) as engine:
        cluster = engine.cluster_status()
    if as_json:
        nodes = [dataclasses.asdict(server) for server in cluster.servers]
        shards = [{"id": s.id, "leader": s.leader, "replicas": s.replicas} for s in cluster.shards]
        print(json.dumps({"nodes": nodes, "shards": shards, "settled": cluster.settled}))
    else:
        _print_tables(cluster)


@app.command()
def add_node(
    at: options.At,
    server_id: _Id,
    address: Annotated[
        str,
        typer.Option(
            envvar="CAIRNGRAPH_ADDRESS", metavar="ADDR", help="Where the others can reach it."
        ),
    ],
    wait_seconds: _Wait = _WAIT_SECONDS,
    api_key: options.ApiKey = None,
    tls_ca: options.TlsCa = None,
) -> None:
    """Give a node that is running its share of the replicas. This also undoes `drain`."""
    with connect(at, api_key, tls_ca) as engine:
        engine.add_server(server_id, address)
        _report(engine, wait_seconds, f"Node {server_id} is added")


@app.command()
def drain(
    at: options.At,
    server_id: _Id,
    wait_seconds: _Wait = _WAIT_SECONDS,
    api_key: options.ApiKey = None,
    tls_ca: options.TlsCa = None,
) -> None:
    """Move every replica off a node, which may be down."""
    with connect(at, api_key, tls_ca) as engine:
        engine.drain_server(server_id)
        _report(engine, wait_seconds, f"Node {server_id} is drained")


@app.command()
def remove_node(
    at: options.At, server_id: _Id, api_key: options.ApiKey = None, tls_ca: options.TlsCa = None
) -> None:
    """Forget a node that is drained. It can then be stopped, and its directory deleted."""
    with connect(at, api_key, tls_ca) as engine:
        engine.remove_server(server_id)
    print(f"Node {server_id} is not in the cluster")


@app.command()
def verify(
    at: options.At,
    as_json: options.Json = False,
    api_key: options.ApiKey = None,
    tls_ca: options.TlsCa = None,
) -> None:
    """Compare the checksums of each shard's replicas. The exit status is 1 unless all agree."""
    with connect(at, api_key, tls_ca) as engine:
        result = engine.verify_cluster(timeout_seconds=_VERIFY_SECONDS)
    if as_json:
        print(json.dumps(dataclasses.asdict(result)))
    else:
        rows = [
            (r.shard, r.server_id, f"{r.records:,}", r.checksum[:16] if r.checksum else r.error)
            for r in result.replicas
        ]
        print_table(("Shard", "Node", "Records", "Checksum"), rows)
        print("All replicas agree" if result.consistent else "NOT all replicas answered and agree")
    if not result.consistent:
        raise typer.Exit(1)


def require_store(at: str) -> None:
    """Refuse a mistyped path, which opening would make a store of."""
    from cairngraph.embedded import RUN_FOLDER
    from cairngraph.errors import NotFound
    from cairngraph_ops.process.directory import IDENTITY_FILE

    marks = (RUN_FOLDER, IDENTITY_FILE)
    if "://" not in at and not any(Path(at, mark).expanduser().exists() for mark in marks):
        raise NotFound(f"{at} is not a CairnGraph data directory")


def connect(at: str, api_key: str | None, tls_ca: Path | None) -> "GraphEngine":
    from cairngraph import GraphEngine

    require_store(at)
    return GraphEngine(at, api_key=api_key, tls_ca=tls_ca, timeout_seconds=_CALL_SECONDS)


def _report(engine: "GraphEngine", wait_seconds: int, done: str) -> None:
    from cairngraph.errors import DeadlineExceeded

    moving = "Replicas are moving; `cairngraph cluster status` shows when they have settled"
    if not wait_seconds:
        print(moving)
        return
    deadline = time.monotonic() + wait_seconds
    while not (cluster := engine.cluster_status()).settled:
        if time.monotonic() > deadline:
            down = [str(server.id) for server in cluster.servers if not server.up]
            raise DeadlineExceeded(f"{moving}. Nodes down: {', '.join(down) or 'none'}")
        time.sleep(_POLL_SECONDS)
    print(done)


def _print_tables(cluster: "ClusterStatus") -> None:
    print_table(
        ("Node", "Address", "Pid", "State"),
        [
            (s.id, s.address, s.pid or "-", ("up" if s.up else "down") + ", draining" * s.draining)
            for s in cluster.servers
        ],
    )
    groups = [*((str(shard.id), shard) for shard in cluster.shards), ("meta", cluster.meta)]
    print_table(
        ("Shard", "Leader", "Replicas", "Term"),
        [(name, g.leader or "none", ", ".join(map(str, g.replicas)), g.term) for name, g in groups],
    )
    print("Settled" if cluster.settled else "Not settled: a replica is down, or is being moved")


def print_table(heads: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich.console import Console
    from rich.table import Table

    table = Table(*heads, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(str, row))
    Console(markup=False, emoji=False).print(table, "")
