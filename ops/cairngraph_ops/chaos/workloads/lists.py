"""Transactions that read and append to lists, which must be strictly serializable."""

import itertools
from collections.abc import Iterator
from random import Random
from typing import Final

from cairngraph import Node
from cairngraph.errors import AlreadyExists
from cairngraph_ops.chaos.client import Client, Graph
from cairngraph_ops.chaos.history import Anomaly, History, Stopwatch
from cairngraph_ops.chaos.workloads.dependencies import Step, check_transactions
from cairngraph_ops.chaos.workloads.keys import RotatingKeys

_STEPS_MAX: Final = 4


class Lists:
    name: Final = "lists"

    def __init__(self, stopwatch: Stopwatch) -> None:
        self.history = History[list[Step]](stopwatch)
        self._keys = RotatingKeys("list", at_once=6, uses_each=100)
        self._items = itertools.count(1)
        self._concluded: set[str] = set()

    async def step(self, client: Client, random: Random) -> None:
        if random.random() < 0.15:
            await self._read_alone(client, self._keys.pick(random))
            return
        steps: list[Step] = []
        with self.history.record(steps, AlreadyExists):
            async with client.transaction() as transaction:
                for _ in range(random.randint(1, _STEPS_MAX)):
                    key = self._keys.pick(random)
                    await self._visit(transaction, key, steps, append=random.random() < 0.5)

    async def conclude(self, client: Client) -> bool:
        for key in self._keys.used:
            if key not in self._concluded:
                if not await self._read_alone(client, key):
                    return False
                self._concluded.add(key)
        return True

    async def _read_alone(self, client: Client, key: str) -> bool:
        steps: list[Step] = []
        with self.history.record(steps) as operation:
            await self._visit(client, key, steps, append=False)
        return operation.ok

    async def _visit(self, graph: Graph, key: str, steps: list[Step], *, append: bool) -> None:
        node = await graph.get_node(key)
        step = Step(key, _items_of(node), next(self._items) if append else None)
        steps.append(step)
        if append:
            properties = {"items": [*step.seen, step.appended]}
            if node is None:
                await graph.add_node(key, ["List"], properties)
            else:
                await graph.update_node(key, properties)

    def check(self) -> Iterator[Anomaly]:
        return check_transactions(self.history.operations)


def _items_of(node: Node | None) -> tuple[int, ...]:
    return () if node is None else tuple(node.properties["items"])
