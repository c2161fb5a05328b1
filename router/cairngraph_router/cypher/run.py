"""One execution of a statement: all that its operators and expressions share."""

from collections.abc import AsyncGenerator, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Final, TypeAlias, TypeVar

import msgspec

from cairngraph.errors import CairnGraphError
from cairngraph.values import Properties
from cairngraph_core.cypher import faults
from cairngraph_core.cypher.functions import Environment
from cairngraph_core.cypher.values import Value
from cairngraph_router.cypher.budget import Memory, Pacer
from cairngraph_router.cypher.graph import Graph
from cairngraph_router.cypher.writer import Writer
from cairngraph_router.router import Router

T = TypeVar("T")

Row: TypeAlias = tuple[Value, ...]
Batch: TypeAlias = list[Row]  # never changed once it is passed on
Batches: TypeAlias = AsyncGenerator[Batch]

BATCH_ROWS: Final = 1000
SURPLUS_ROWS: Final = 2000  # of one origin, after which it pays to start again from the next


@dataclass(slots=True)
class Measure:
    rows: int = 0
    elapsed_ns: int = 0


class Run(msgspec.Struct):
    router: Router
    text: str
    parameters: Properties
    environment: Environment
    graph: Graph
    memory: Memory
    pacer: Pacer
    writer: Writer
    profile: dict[int, Measure] | None  # by the `id` of a step, under PROFILE

    def locate(self, error: CairnGraphError, at: int) -> CairnGraphError:
        """Give `error` a place in the text, unless the planner made up what is at fault."""
        return error if at < 0 else faults.locate(error, self.text, at)


def in_batches(items: Iterable[T]) -> Iterator[list[T]]:
    remaining = iter(items)
    while batch := list(islice(remaining, BATCH_ROWS)):
        yield batch
