"""`demo`."""

import signal
import sys
from typing import Annotated

import typer


def demo(
    cluster: Annotated[
        bool,
        typer.Option(
            "--cluster",
            envvar="CAIRNGRAPH_CLUSTER",
            help="Run on three nodes, and kill a leader under writes.",
        ),
    ] = False,
) -> None:
    """Take a short tour, on a temporary graph."""
    from cairngraph_ops.demo import run

    # Unwinding stops the servers and deletes the graph, as it does after Ctrl-C.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    if cluster:
        run.on_cluster()
    else:
        run.on_embedded_server()
