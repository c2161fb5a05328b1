"""A consumer that keeps dying rebuilds a graph from its changes alone, while others write it."""

import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from random import Random
from typing import Final

from cairngraph import ChangeEvent, Edge, Node
from cairngraph_ops.chaos.client import Client, Graph
from cairngraph_ops.chaos.history import Anomaly, History, Stopwatch

_LABEL: Final = "Copied"
_EDGE_TYPE: Final = "COPIED"
_NODES: Final = [f"copied-{number}" for number in range(8)]
_WAIT_SECONDS: Final = 0.1


@dataclass(frozen=True, slots=True)
class Write:
    """One transaction, which leaves `token` on exactly one new version of a node."""

    token: int


@dataclass(slots=True)
class Poll:
    events: int = 0


@dataclass(slots=True)
class Comparison:
    entities: int = 0


@dataclass(slots=True)
class Copy:
    """All that the consumer knows."""

    cursor: str | None = None
    entities: dict[str, Node | Edge] = field(default_factory=dict)
    tokens: Counter[int] = field(default_factory=Counter)
    last: ChangeEvent | None = None

    def clone(self) -> "Copy":
        return replace(self, entities=dict(self.entities), tokens=Counter(self.tokens))

    def apply(self, event: ChangeEvent) -> Iterator[Anomaly]:
        if last := self.last:
            gap = event.commit_timestamp - last.commit_timestamp
            if gap < 0 or (gap > 0) != last.last_in_transaction:
                yield Anomaly("changes out of order", f"{event} follows {last}")
        if (held := self.entities.pop(event.entity_id, None)) != event.before:
            yield Anomaly("change missed or repeated", f"{event} comes to a copy that has {held}")
        if after := event.after:
            self.entities[event.entity_id] = after
        if isinstance(after, Node) and "token" in after.properties:
            self.tokens[after.properties["token"]] += 1
        if isinstance(after, Edge) and not {after.source_id, after.target_id} <= set(self.entities):
            yield Anomaly("change missed or repeated", f"{event} comes before one of its ends")
        self.cursor, self.last = event.cursor, event


class Changes:
    name: Final = "changes"

    def __init__(self, stopwatch: Stopwatch) -> None:
        self.history = History[Write | Poll | Comparison](stopwatch)
        self._tokens = itertools.count()
        self._copy = Copy()
        self._saved = Copy()  # what outlives the consumer's death
        self._is_reading = False
        self._is_complete = False
        self._anomalies: list[Anomaly] = []

    async def step(self, client: Client, random: Random) -> None:
        if self._is_reading or random.random() < 0.5:
            await self._write(client, random)
            return
        fate = random.random()
        if fate < 0.15:
            self._copy = self._saved.clone()
        elif fate < 0.6:  # a small limit often leaves this inside a transaction
            self._saved = self._copy.clone()
        await self._poll(client, random.choice((1, 3, 10, 1000)), random.choice((0, _WAIT_SECONDS)))

    async def conclude(self, client: Client) -> bool:
        graph: dict[str, Node | Edge] = {}
        with self.history.record(comparison := Comparison()) as operation:
            async with client.transaction() as transaction:
                for node in (await transaction.query(filters={"node_type": _LABEL})).nodes:
                    reached = await transaction.traverse(node.node_id, _EDGE_TYPE, "outbound")
                    graph |= {node.node_id: node, **{edge.edge_id: edge for edge in reached.edges}}
            comparison.entities = len(graph)
        # Only if nothing follows the copy, even now, is it of the same time as that read.
        if not operation.ok or not await self._poll(client, 1000, 0):
            return False
        copy = self._copy.entities
        self._anomalies += [
            Anomaly("wrong copy", f"the graph has {graph.get(i)}, and the copy {copy.get(i)}")
            for i in sorted({*graph, *copy})
            if graph.get(i) != copy.get(i)
        ]
        self._is_complete = True
        return True

    def check(self) -> Iterator[Anomaly]:
        yield from self._anomalies
        for operation in self.history.operations:
            if isinstance(operation.action, Write):
                times = self._copy.tokens[operation.action.token]
                if not (operation.ok and self._is_complete) <= times <= (not operation.failed):
                    yield Anomaly("change missed or repeated", f"{operation} came {times} times")

    async def _write(self, client: Client, random: Random) -> None:
        token, (marked, other) = next(self._tokens), random.sample(_NODES, 2)
        with self.history.record(Write(token)):
            async with client.transaction() as transaction:
                await _put(transaction, marked, {"token": token})
                choice = random.random()
                if choice < 0.4 and await transaction.get_node(other):
                    await transaction.delete_node(other, True)
                if choice > 0.2:  # so some are deleted and made again in one transaction
                    await _put(transaction, other, {"token": None})
                    await transaction.add_edge(marked, other, _EDGE_TYPE, {}, None)

    async def _poll(self, client: Client, limit: int, wait_seconds: float) -> bool:
        """Apply the next changes to the copy, and return whether there are known to be none."""
        self._is_reading, is_current = True, False
        try:
            with self.history.record(poll := Poll()):
                batch = await client.poll_changes(
                    self._copy.cursor,
                    limit,
                    labels=_LABEL,
                    edge_types=_EDGE_TYPE,
                    wait_seconds=wait_seconds,
                )
                for event in batch.events:
                    self._anomalies += self._copy.apply(event)
                self._copy.cursor, poll.events = batch.cursor, len(batch.events)
                is_current = not batch.events and not batch.more
        finally:
            self._is_reading = False
        return is_current


async def _put(graph: Graph, node_id: str, properties: dict[str, int | None]) -> None:
    if await graph.get_node(node_id):
        await graph.update_node(node_id, properties)
    else:
        await graph.add_node(node_id, [_LABEL], properties)
