"""Kills a leader while writers run, then checks every acknowledged write against the graph."""

import os
import signal
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Final

from cairngraph import ClusterStatus, GraphEngine, errors
from cairngraph_ops.demo.narrator import Narrator

_WRITERS: Final = 4
_WRITES_EACH_SIDE: Final = 300  # of the kill
_PATIENCE_SECONDS: Final = 90


class _Writers:
    """Threads that add readings until told to stop, and note each one that is acknowledged."""

    def __init__(self, engine: GraphEngine, pool: ThreadPoolExecutor) -> None:
        self.acknowledged: list[str] = []
        self.longest_write_seconds = [0.0] * _WRITERS
        self.stopping = threading.Event()
        self._engine = engine
        self.threads: list[Future[None]] = [pool.submit(self._write, n) for n in range(_WRITERS)]

    def wait_for_more(self) -> None:
        goal = len(self.acknowledged) + _WRITES_EACH_SIDE

        def reached() -> bool:
            for thread in filter(Future.done, self.threads):
                thread.result()
            return len(self.acknowledged) >= goal

        _wait_until(reached, "the writers to go on")

    def _write(self, writer: int) -> None:
        count = 0
        while not self.stopping.is_set():
            count += 1
            reading, started = f"{writer}/{count}", time.monotonic()
            # The id is generated, so a write that was applied twice would show as two nodes.
            self._engine.add_node(labels=["Reading"], properties={"reading": reading})
            self.acknowledged.append(reading)
            longest = self.longest_write_seconds
            longest[writer] = max(longest[writer], time.monotonic() - started)


def survive_a_kill(engine: GraphEngine, narrator: Narrator) -> None:
    narrator.step(f"Kill a leader with SIGKILL while {_WRITERS} threads write")
    with ThreadPoolExecutor(_WRITERS) as pool:
        writers = _Writers(engine, pool)
        try:
            writers.wait_for_more()
            victim, pid = _kill_busiest_leader(engine.cluster_status(), narrator)
            writers.wait_for_more()
        finally:
            writers.stopping.set()
    for thread in writers.threads:
        thread.result()
    narrator.result(f"writes went on; the slowest took {max(writers.longest_write_seconds):.1f} s")

    def is_back() -> bool:
        servers = engine.cluster_status().servers
        return any(s.id == victim and s.up and s.pid != pid for s in servers)

    _wait_until(is_back, f"node {victim} to come back")
    narrator.result(f"node {victim} was restarted; {_leaders(engine.cluster_status())}")
    _check(engine, narrator, writers.acknowledged)


def _kill_busiest_leader(status: ClusterStatus, narrator: Narrator) -> tuple[int, int]:
    led = Counter(shard.leader for shard in status.shards)
    victim = max(status.servers, key=lambda server: led[server.id])
    if victim.pid is None or not led[victim.id]:
        raise errors.Unavailable("The cluster has no leader to kill")
    narrator.result(_leaders(status))
    os.kill(victim.pid, signal.SIGKILL)
    narrator.result(f"killed node {victim.id} (process {victim.pid})")
    return victim.id, victim.pid


def _check(engine: GraphEngine, narrator: Narrator, acknowledged: list[str]) -> None:
    narrator.step(
        "Compare what was acknowledged with what is stored",
        'engine.query(filters={"node_type": "Reading"})',
    )
    nodes = engine.query(filters={"node_type": "Reading"}).nodes
    stored = Counter(node.properties["reading"] for node in nodes)
    lost = (Counter(acknowledged) - stored).total()
    extra = (stored - Counter(acknowledged)).total()
    counts = f"{len(acknowledged):,} acknowledged, {len(nodes):,} stored"
    narrator.result(f"{counts}: {lost} lost, {extra} duplicated")
    if lost or extra:
        raise errors.Internal("The graph does not match the acknowledged writes")


def _leaders(status: ClusterStatus) -> str:
    leaders = ", ".join(str(shard.leader or "none") for shard in status.shards)
    return f"the {len(status.shards)} shards are led by nodes {leaders}"


def _wait_until(is_done: Callable[[], bool], what: str) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not is_done():
        if time.monotonic() > deadline:
            raise errors.Unavailable(f"Waited {_PATIENCE_SECONDS} seconds for {what}")
        time.sleep(0.05)
