"""Watches every write to every store, to see that each group has one history."""

from collections.abc import Sequence

from cairngraph_node.consensus.machine import APPLIED_KEY
from cairngraph_node.storage.store import Item
from cairngraph_ops.chaos.simulation.world import World


class Ledger:
    """Each replica must apply every entry once, in order, and write what the others wrote."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._writes: dict[tuple[int, int], tuple[list[Item], Sequence[bytes]]] = {}

    def witness(
        self, path: str, content: dict[bytes, bytes], puts: list[Item], deletes: Sequence[bytes]
    ) -> None:
        if APPLIED_KEY not in content or not puts or puts[-1][0] != APPLIED_KEY:
            return  # a new store is being filled
        group = int(path.rpartition("/")[2].partition(".")[0])
        before, index = int.from_bytes(content[APPLIED_KEY]), int.from_bytes(puts[-1][1])
        if index != before + 1:
            self._world.report(
                "entry skipped or repeated", f"{path} goes from entry {before} to {index}"
            )
        elif self._writes.setdefault((group, index), (puts, deletes)) != (puts, deletes):
            self._world.report(
                "replicas diverge", f"entry {index} of group {group} was applied in two ways"
            )
