"""A follower that the log has left behind is sent two large shards at once, under writes."""

import itertools
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Final

from cairngraph import GraphEngine
from cairngraph_ops.chaos.cluster.process import Process
from cairngraph_ops.chaos.cluster.rig import Rig, Stuck, id_on_shard, running

_MIB: Final = 1024 * 1024
_VALUE_BYTES: Final = 64 * 1024
_LARGE_SHARDS: Final = (1, 2)
_FOLLOWER: Final = 1  # the preferred leader of neither
# RocksDB's write buffers for two shards, and its block cache. It does not depend on their size.
GROWTH_MAX_BYTES: Final = 192 * _MIB


@dataclass(frozen=True, slots=True)
class CatchUp:
    shard_bytes: int
    seconds: float
    snapshots: int  # of the large shards
    growth_bytes: dict[str, int]  # of each node's peak memory, over that of an empty node
    consistent: bool

    @property
    def passed(self) -> bool:
        return self.consistent and max(self.growth_bytes.values()) <= GROWTH_MAX_BYTES

    def lines(self) -> Iterator[str]:
        yield (
            f"node-{_FOLLOWER} caught up on two shards of {self.shard_bytes / _MIB:g} MiB each in"
            f" {self.seconds:.1f} s, through {self.snapshots} snapshots"
        )
        for name, growth in self.growth_bytes.items():
            yield f"Peak memory of {name}, over that of an empty node: {growth / _MIB:.0f} MiB"
        yield (
            f"{'PASSED' if self.passed else 'FAILED'}: the checksums of the replicas"
            f" {'agree' if self.consistent else 'differ'}, and the bound on memory is"
            f" {GROWTH_MAX_BYTES // _MIB} MiB"
        )


def run(root: Path, shard_mib: int) -> CatchUp:
    with running(root) as rig:
        rig.patience_seconds += shard_mib
        return catch_up(rig, shard_mib * _MIB)


def catch_up(rig: Rig, shard_bytes: int) -> CatchUp:
    follower = rig.nodes[_FOLLOWER]
    empty_bytes = _peak_bytes(follower)
    follower.kill()
    numbers = itertools.count()
    for shard in _LARGE_SHARDS:
        for _ in range(0, shard_bytes, _MIB):
            _write_mebibyte(rig.engine, shard, next(numbers))
    rig.wait_until_trimmed()
    for node in rig.nodes.values():  # so that the senders' peaks are of sending, not of loading
        node.kill()
    logged = len(follower.output())

    def installed(shard: int) -> int:
        return follower.output()[logged:].count(f"group {shard} starts from a snapshot")

    def outrun_first_snapshots() -> bool:
        waiting = [shard for shard in _LARGE_SHARDS if not installed(shard)]
        for shard in waiting:
            _write_mebibyte(rig.engine, shard, next(numbers))
        return not waiting

    started = time.monotonic()
    for node in rig.nodes.values():
        node.start()
    rig.wait_for("the first snapshots", outrun_first_snapshots)
    rig.heal()
    consistent = rig.verify().consistent
    return CatchUp(
        shard_bytes,
        time.monotonic() - started,
        sum(map(installed, _LARGE_SHARDS)),
        {node.name: _peak_bytes(node) - empty_bytes for node in rig.nodes.values()},
        consistent,
    )


def _write_mebibyte(engine: GraphEngine, shard: int, number: int) -> None:
    ids = [id_on_shard(shard, f"blob-{number}-{row}") for row in range(_MIB // _VALUE_BYTES)]
    engine.add_nodes(ids, "Blob", {"content": [os.urandom(_VALUE_BYTES) for _ in ids]})


def _peak_bytes(node: Process) -> int:
    status = node.status()
    if status is None:
        raise Stuck(f"{node.name} has stopped")
    return status.peak_memory_bytes
