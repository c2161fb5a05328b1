"""Reads, writes and compare-and-sets of single nodes, which must be linearizable."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from random import Random
from typing import Final, Literal

from cairngraph import Node
from cairngraph.errors import AlreadyExists, NotFound
from cairngraph_ops.chaos import porcupine
from cairngraph_ops.chaos.client import Client
from cairngraph_ops.chaos.history import NEVER, Anomaly, History, Stopwatch
from cairngraph_ops.chaos.workloads.keys import RotatingKeys

ABSENT: Final = 0  # the value of a register that has never been written


@dataclass(slots=True)
class Access:
    kind: Literal["read", "write", "swap"]
    key: str
    value: int = ABSENT  # read or written
    expected: int = ABSENT  # by a swap


class Registers:
    name: Final = "registers"

    def __init__(self, stopwatch: Stopwatch) -> None:
        self.history = History[Access](stopwatch)
        self._keys = RotatingKeys("register", at_once=4, uses_each=500)
        self._values = itertools.count(1)
        self._concluded: set[str] = set()

    async def step(self, client: Client, random: Random) -> None:
        key, choice = self._keys.pick(random), random.random()
        if choice < 0.3:
            write = Access("write", key, next(self._values))
            with self.history.record(write, NotFound):
                await client.update_node(key, {"value": write.value})
            return
        answered, node = await self._read(client, key)
        if answered and (node is None or choice < 0.6):
            await self._swap(client, key, node)

    async def conclude(self, client: Client) -> bool:
        for key in self._keys.used:
            if key not in self._concluded:
                answered, _ = await self._read(client, key)
                if not answered:
                    return False
                self._concluded.add(key)
        return True

    async def _read(self, client: Client, key: str) -> tuple[bool, Node | None]:
        read, node = Access("read", key), None
        with self.history.record(read) as operation:
            node = await client.get_node(key)
            read.value = _value_of(node)
        return operation.ok, node

    async def _swap(self, client: Client, key: str, seen: Node | None) -> None:
        swap = Access("swap", key, next(self._values), _value_of(seen))
        with self.history.record(swap, AlreadyExists):
            if seen is None:
                await client.add_node(key, ["Register"], {"value": swap.value})
            else:
                await client.update_node(key, {"value": swap.value}, seen.version)

    def check(self) -> Iterator[Anomaly]:
        """Raises `porcupine.NotRun` where the checker cannot be built."""
        operations = self.history.operations
        seen = {each.action.value for each in operations if each.ok and each.action.kind == "read"}
        registers: dict[str, list[porcupine.Call]] = {}
        for operation in operations:
            access = operation.action
            # A doubtful write that nobody read fits after everything else, so it is left out.
            took_effect = access.kind != "read" and not operation.failed and access.value in seen
            if operation.ok or took_effect:
                end_ns = operation.end_ns if operation.ok else NEVER
                registers.setdefault(access.key, []).append(
                    porcupine.Call(
                        access.kind, access.value, access.expected, operation.start_ns, end_ns
                    )
                )
        for key, stuck in porcupine.check(registers).items():
            yield Anomaly("not linearizable", f"no order of the calls on {key} explains {stuck}")


def _value_of(node: Node | None) -> int:
    return ABSENT if node is None else int(node.properties["value"])
