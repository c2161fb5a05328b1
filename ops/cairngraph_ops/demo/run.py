"""Sets up a temporary store for the tour, and leaves neither files nor processes behind."""

import contextlib
import os
import signal
import tempfile
import time
from pathlib import Path
from typing import Final

from cairngraph import GraphEngine, embedded
from cairngraph_ops.demo.failover import survive_a_kill
from cairngraph_ops.demo.narrator import Narrator
from cairngraph_ops.demo.patterns import show_patterns
from cairngraph_ops.demo.tour import take_tour
from cairngraph_ops.local.launch import launch_cluster
from cairngraph_ops.process.installation import require_raft_binding

_PREFIX: Final = "cairngraph-demo-"
_STOP_SECONDS: Final = 30


def on_embedded_server() -> None:
    narrator = Narrator()
    narrator.say("CairnGraph on its embedded server: engine = GraphEngine(temporary_directory)")
    with tempfile.TemporaryDirectory(prefix=_PREFIX) as data:
        try:
            with GraphEngine(data) as engine:
                take_tour(engine, narrator)
                show_patterns(engine, data, narrator)
        finally:
            _stop_embedded_server(Path(data))
    narrator.say("\nDone, and deleted. `cairngraph demo --cluster` does this on three nodes.")


def on_cluster() -> None:
    require_raft_binding()
    narrator = Narrator()
    narrator.say("CairnGraph on 3 nodes and 4 shards: cairngraph cluster up --data DIR")
    with (
        tempfile.TemporaryDirectory(prefix=_PREFIX) as data,
        launch_cluster(Path(data)) as cluster,
        GraphEngine(cluster.target) as engine,
    ):
        narrator.say(f'engine = GraphEngine("{cluster.target}")')
        take_tour(engine, narrator)
        show_patterns(engine, cluster.target, narrator)
        survive_a_kill(engine, narrator)
    narrator.say("\nDone: nothing was lost. The cluster is stopped and deleted.")


def _stop_embedded_server(data: Path) -> None:
    """It would exit once its directory is gone, but might write there during the deletion."""
    if (advert := embedded.find_server(data)) is None:
        return
    with contextlib.suppress(ProcessLookupError):
        os.kill(advert.pid, signal.SIGTERM)
    deadline = time.monotonic() + _STOP_SECONDS
    while (lock := embedded.try_lock(data)) is None and time.monotonic() < deadline:
        time.sleep(0.02)
    if lock is not None:
        os.close(lock)
