"""`serve`, `node` and `router`."""

from typing import Annotated

import typer

from cairngraph_ops.cli import options
from cairngraph_ops.cli.options import HTTP_DEFAULT, LISTEN_DEFAULT, Level


def serve(
    data: options.Data,
    listen: options.Listen = LISTEN_DEFAULT,
    http: options.Http = HTTP_DEFAULT,
    shards: Annotated[
        int | None,
        typer.Option(
            envvar="CAIRNGRAPH_SHARDS",
            callback=options.check_shards,
            show_default="1",
            help="The shards of a new directory. An old one keeps its own.",
        ),
    ] = None,
    admin_key_file: options.AdminKeyFile = None,
    log_level: options.LogLevel = Level.INFO,
    exit_with_stdin: options.ExitWithStdin = False,
) -> None:
    """Run a router and a node in one process, without replication."""
    prepare_process("server", log_level, exit_with_stdin)
    from cairngraph_ops.process import addresses, foreground
    from cairngraph_ops.process.admin_key import read_admin_key

    admin_key = read_admin_key(admin_key_file)
    foreground.run_standalone(
        data.expanduser(), addresses.checked(listen), http, shards, admin_key=admin_key
    )


def node(
    data: options.Data,
    server_id: Annotated[
        int, typer.Option("--id", envvar="CAIRNGRAPH_ID", min=1, help="This node's id in --peers.")
    ],
    peers: Annotated[
        str,
        typer.Option(
            envvar="CAIRNGRAPH_PEERS",
            metavar="ID=ADDR,...",
            help="Every node of the cluster, this one too. The same on all of its founders.",
        ),
    ],
    listen: options.Listen = LISTEN_DEFAULT,
    http: options.Http = HTTP_DEFAULT,
    shards: Annotated[
        int,
        typer.Option(
            envvar="CAIRNGRAPH_SHARDS",
            callback=options.check_shards,
            help="The shards of the cluster. The same on all nodes, and fixed for good.",
        ),
    ] = 4,
    log_level: options.LogLevel = Level.INFO,
    exit_with_stdin: options.ExitWithStdin = False,
) -> None:
    """Run one storage node of a cluster."""
    prepare_process(f"node {server_id}", log_level, exit_with_stdin)
    from cairngraph.errors import InvalidArgument
    from cairngraph_ops.process import addresses, installation

    members = addresses.parse_peers(peers)
    if server_id not in members:
        raise InvalidArgument(f"--peers must list this node too, as {server_id}=HOST:PORT")
    installation.require_raft_binding()
    from cairngraph_ops.process.foreground import run_node

    run_node(data.expanduser(), server_id, addresses.checked(listen), http, members, shards)


def router(
    nodes: Annotated[
        str,
        typer.Option(
            envvar="CAIRNGRAPH_NODE_ADDRESSES",
            metavar="ADDR,...",
            help="The nodes' gRPC addresses.",
        ),
    ],
    listen: options.Listen = LISTEN_DEFAULT,
    http: options.Http = HTTP_DEFAULT,
    admin_key_file: options.AdminKeyFile = None,
    log_level: options.LogLevel = Level.INFO,
    exit_with_stdin: options.ExitWithStdin = False,
) -> None:
    """Run a router, which clients connect to. It keeps no data, so run as many as you need."""
    prepare_process("router", log_level, exit_with_stdin)
    from cairngraph_ops.process import addresses, foreground
    from cairngraph_ops.process.admin_key import read_admin_key

    admin_key = read_admin_key(admin_key_file)
    members = [addresses.checked(address.strip()) for address in nodes.split(",")]
    foreground.run_router(addresses.checked(listen), http, members, admin_key=admin_key)


def prepare_process(name: str, log_level: Level, exit_with_stdin: bool) -> None:
    """Do what every long-running command does before its slow imports."""
    from cairngraph_ops.process import lifecycle

    lifecycle.configure_logging(name, log_level)
    if exit_with_stdin:
        lifecycle.exit_when_stdin_closes()
