"""`cluster up` and `cluster status`."""

import dataclasses
import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Final

import typer

from cairngraph_ops.cli import options
from cairngraph_ops.cli.options import HTTP_DEFAULT, LISTEN_DEFAULT, Level
from cairngraph_ops.cli.servers import prepare_process

if TYPE_CHECKING:
    from cairngraph import ClusterStatus

_LOCAL_NODES_MAX: Final = 32
_STATUS_SECONDS: Final = 15

app = typer.Typer(no_args_is_help=True, help="Run a cluster on this machine, or inspect any.")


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
    log_level: options.LogLevel = Level.INFO,
    exit_with_stdin: options.ExitWithStdin = False,
) -> None:
    """Run a router and nodes as child processes, and restart any that dies."""
    prepare_process("cluster", log_level, exit_with_stdin)
    from cairngraph_ops.local.supervisor import run_cluster
    from cairngraph_ops.process.installation import require_raft_binding

    require_raft_binding()
    run_cluster(data.expanduser(), listen, http, nodes, shards, log_level)


@app.command()
def status(
    at: options.At,
    as_json: Annotated[
        bool, typer.Option("--json", envvar="CAIRNGRAPH_JSON", help="Print JSON, not tables.")
    ] = False,
) -> None:
    """Show which nodes are up, and which of them hold and lead each shard."""
    from cairngraph import GraphEngine, errors
    from cairngraph.embedded import RUN_FOLDER

    # Opening a mistyped path would make a store there.
    if "://" not in at and not Path(at, RUN_FOLDER).expanduser().is_dir():
        raise errors.NotFound(f"{at} is not a CairnGraph data directory")
    with GraphEngine(at, timeout_seconds=_STATUS_SECONDS) as engine:
        cluster = engine.cluster_status()
    if as_json:
        nodes = [dataclasses.asdict(server) for server in cluster.servers]
        shards = [{"id": s.id, "leader": s.leader, "replicas": s.replicas} for s in cluster.shards]
        print(json.dumps({"nodes": nodes, "shards": shards}))
    else:
        _print_tables(cluster)


def _print_tables(cluster: "ClusterStatus") -> None:
    from rich.console import Console
    from rich.table import Table

    nodes = Table("Node", "Address", "Pid", "State", box=None, pad_edge=False)
    for server in cluster.servers:
        state = "up" if server.up else "down"
        nodes.add_row(str(server.id), server.address, str(server.pid or "-"), state)
    groups = Table("Shard", "Leader", "Replicas", "Term", box=None, pad_edge=False)
    for name, group in [*((str(s.id), s) for s in cluster.shards), ("meta", cluster.meta)]:
        replicas = ", ".join(map(str, group.replicas))
        groups.add_row(name, str(group.leader or "none"), replicas, str(group.term))
    Console(markup=False, emoji=False).print(nodes, "", groups)
