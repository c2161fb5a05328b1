"""The flags of `cairngraph chaos`. What does the work is imported only once it runs."""

import random
import shutil
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Final

import typer

from cairngraph_ops.chaos.cluster.kinds import Kind

_FAILED: Final = 1
_INCOMPLETE: Final = 3  # 2 is a mistake in the flags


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
    simulate: Annotated[
        int | None,
        typer.Option(
            envvar="CAIRNGRAPH_SIMULATE",
            metavar="SCHEDULES",
            min=1,
            help="Instead, run this many short schedules on a fake clock, network and disk.",
        ),
    ] = None,
    catch_up_mib: Annotated[
        int | None,
        typer.Option(
            envvar="CAIRNGRAPH_CATCH_UP_MIB",
            min=1,
            help="Instead, send a follower two shards of this size at once, and measure memory.",
        ),
    ] = None,
    event_log: Annotated[
        Path | None,
        typer.Option(
            envvar="CAIRNGRAPH_EVENT_LOG",
            metavar="FILE",
            help="Instead, replay each case of this CSV as a journey, with faults until all end.",
        ),
    ] = None,
) -> None:
    """Inject faults into a cluster of its own, on loopback, and check what clients saw.

    Exits with 1 if a check fails, and with 3 if one could not run.
    """
    kinds = _parse_faults(faults)
    if sum(map(bool, (simulate, catch_up_mib, event_log))) > 1:
        raise typer.BadParameter("give only one of --simulate, --catch-up-mib and --event-log")
    from cairngraph_ops.process.installation import require_raft_binding

    require_raft_binding()
    seed = random.randrange(10**9) if seed is None else seed
    # Unwinding stops the servers, as it does after Ctrl-C.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    if simulate:
        from cairngraph_ops.chaos.simulation import campaign

        totals = campaign.simulate(simulate, seed, _say)
        raise typer.Exit(_status(bool(totals.failed_seeds), bool(totals.not_checked)))
    from cairngraph_ops.chaos.cluster import catch_up, replay, report, rig, trial
    from cairngraph_ops.chaos.cluster.event_log import read_cases

    cases = read_cases(event_log.expanduser()) if event_log else None
    with _workspace(scratch) as root:
        if catch_up_mib:
            caught_up = catch_up.run(root, catch_up_mib)
            _say("\n".join(caught_up.lines()))
            raise typer.Exit(_status(not caught_up.passed, False))
        _say(f"Seed {seed}")
        log_max_bytes = log_max_mib and log_max_mib * 2**20
        if cases:
            with rig.running(root, log_max_bytes or rig.LOG_MAX_BYTES) as cluster:
                replayed = replay.Replay(cluster, "chaos", cases).run(kinds, seed, clients, _say)
            _say("\n".join(replayed.lines()))
            raise typer.Exit(_status(bool(replayed.problems), False))
        result = trial.run(
            trial.Plan(seed, seconds, kinds, clients, think_seconds, log_max_bytes), root, _say
        )
        _say("\n".join(["", *report.lines(result, seed)]))
        raise typer.Exit(_status(bool(result.verdict.anomalies), bool(result.verdict.not_checked)))


def _say(text: str) -> None:
    print(text, flush=True)


def _status(failed: bool, incomplete: bool) -> int:
    return _FAILED if failed else _INCOMPLETE if incomplete else 0


@contextmanager
def _workspace(scratch: Path | None) -> Iterator[Path]:
    """Yield a new directory, which is kept only as the evidence of a failure."""
    root = Path(tempfile.mkdtemp(prefix="cairngraph-chaos-", dir=scratch)).resolve()
    _say(f"Starting a cluster in {root}")
    failed = False
    try:
        yield root
    except Exception as error:
        failed = not isinstance(error, typer.Exit) or error.exit_code == _FAILED
        raise
    finally:
        if failed:
            _say(f"The evidence is in {root}")
        else:
            shutil.rmtree(root)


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
