"""The flags of `cairngraph chaos`. What does the work is imported only once it runs."""

import random
import shutil
import signal
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from cairngraph_ops.chaos.cluster.kinds import Kind


def chaos(
    seconds: Annotated[
        float,
        typer.Option(
            envvar="CAIRNGRAPH_SECONDS",
            min=1,
            max=86_400,
            help="How long to go on starting faults.",
        ),
    ] = 120,
    faults: Annotated[
        str,
        typer.Option(
            envvar="CAIRNGRAPH_FAULTS",
            metavar="NAME,...",
            help=f"all, none, or some of: {', '.join(Kind)}.",
        ),
    ] = "all",
    seed: Annotated[
        int | None,
        typer.Option(
            envvar="CAIRNGRAPH_SEED",
            min=0,
            show_default="random",
            help="Seeds the faults and the clients.",
        ),
    ] = None,
    clients: Annotated[
        int,
        typer.Option(envvar="CAIRNGRAPH_CLIENTS", min=1, max=256, help="Concurrent clients."),
    ] = 8,
    think_seconds: Annotated[
        float,
        typer.Option(
            envvar="CAIRNGRAPH_THINK_SECONDS",
            min=0,
            max=10,
            help="A client's mean wait between operations.",
        ),
    ] = 0.05,
    log_max_mib: Annotated[
        int | None,
        typer.Option(
            envvar="CAIRNGRAPH_LOG_MAX_MIB",
            min=1,
            show_default="0.25 with faults, else as in production",
            help="The size above which a node trims its log.",
        ),
    ] = None,
    scratch: Annotated[
        Path | None,
        typer.Option(
            envvar="CAIRNGRAPH_SCRATCH",
            metavar="DIR",
            exists=True,
            file_okay=False,
            show_default="the temporary directory",
            help="Where to put the cluster's data, which is kept if a check fails.",
        ),
    ] = None,
) -> None:
    """Inject faults into a cluster of its own, on loopback, and check what clients saw.

    Exits with 1 if there is an anomaly, and with 3 if a check could not run.
    """
    kinds = _parse_faults(faults)
    from cairngraph_ops.process.installation import require_raft_binding

    require_raft_binding()
    from cairngraph_ops.chaos.cluster import report, trial

    seed = random.randrange(10**9) if seed is None else seed
    plan = trial.Plan(
        seed, seconds, kinds, clients, think_seconds, log_max_mib and log_max_mib * 2**20
    )
    say = partial(print, flush=True)
    # Unwinding stops the servers, as it does after Ctrl-C.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    root = Path(tempfile.mkdtemp(prefix="cairngraph-chaos-", dir=scratch)).resolve()
    say(f"Seed {seed}. Starting a cluster in {root}")
    try:
        result = trial.run(plan, root, say)
    except (KeyboardInterrupt, SystemExit):
        shutil.rmtree(root)
        raise
    say("", *report.lines(result, seed), sep="\n")
    if result.verdict.anomalies:
        say(f"The histories, the logs and the data are in {root}")
        raise typer.Exit(1)
    shutil.rmtree(root)
    if result.verdict.not_checked:
        raise typer.Exit(3)


def _parse_faults(text: str) -> list[Kind]:
    if text in ("all", "none"):
        return list(Kind) if text == "all" else []
    names = [name.strip() for name in text.split(",")]
    if unknown := [name for name in names if name not in list(Kind)]:
        raise typer.BadParameter(
            f"{unknown[0]!r} is not a fault; give all, none, or some of: {', '.join(Kind)}",
            param_hint="--faults",
        )
    return [kind for kind in Kind if kind in names]
