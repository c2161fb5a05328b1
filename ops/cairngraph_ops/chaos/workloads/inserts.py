"""New nodes with generated ids: each acknowledged one must be there at the end, exactly once."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from random import Random
from typing import Final

from cairngraph_ops.chaos.client import Client
from cairngraph_ops.chaos.history import Anomaly, History, Stopwatch

PAGE_SIZE: Final = 10_000


@dataclass(slots=True)
class Insert:
    number: int


@dataclass(slots=True)
class ReadPage:
    page: int
    numbers: list[int] = field(default_factory=list, repr=False)


class Inserts:
    name: Final = "inserts"

    def __init__(self, stopwatch: Stopwatch) -> None:
        self.history = History[Insert | ReadPage](stopwatch)
        self._count = 0
        self._pages_read = 0

    async def step(self, client: Client, _: Random) -> None:
        number = self._count
        self._count += 1
        with self.history.record(Insert(number)):
            await client.add_node(None, ["Insert"], {"number": number, "page": number // PAGE_SIZE})

    async def conclude(self, client: Client) -> bool:
        while self._pages_read * PAGE_SIZE < self._count:
            read = ReadPage(self._pages_read)
            with self.history.record(read) as operation:
                found = await client.query(filters={"node_type": "Insert", "page": read.page})
                read.numbers = [node.properties["number"] for node in found.nodes]
            if not operation.ok:
                return False
            self._pages_read += 1
        return True

    def check(self) -> Iterator[Anomaly]:
        pages = {
            operation.action.page: Counter(operation.action.numbers)
            for operation in self.history.operations
            if operation.ok and isinstance(operation.action, ReadPage)
        }
        for operation in self.history.operations:
            insert = operation.action
            if isinstance(insert, Insert) and insert.number // PAGE_SIZE in pages:
                copies = pages[insert.number // PAGE_SIZE][insert.number]
                if copies > 1:
                    yield Anomaly("doubled write", f"{copies} nodes come from {operation}")
                elif operation.ok and not copies:
                    yield Anomaly("lost write", str(operation))
                elif operation.failed and copies:
                    yield Anomaly("failed write took effect", f"{operation}: {operation.error}")
