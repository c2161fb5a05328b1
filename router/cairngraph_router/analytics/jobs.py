"""What passes between a router and its worker: frames of a length and then bytes.

The router sends a Job and then each page of the subgraph, and the worker answers with Findings or a
Refusal.
"""

import struct
from collections.abc import Iterator
from typing import Any, Final, NamedTuple, TypeAlias

import numpy as np
from msgspec import Struct

from cairngraph.v1.graph_pb2 import Direction

LENGTH: Final = struct.Struct("<Q")


class PageRank(Struct, frozen=True, tag=True):
    direction: int = Direction.DIRECTION_OUTBOUND
    damping: float = 0.85
    personalization: tuple[tuple[str, float], ...] = ()
    tolerance: float = 1e-6
    max_iterations: int = 100
    limit: int | None = None


class Communities(Struct, frozen=True, tag=True):
    resolution: float = 1.0
    seed: int = 0


class Betweenness(Struct, frozen=True, tag=True):
    direction: int
    samples: int | None
    seed: int
    limit: int | None


class Components(Struct, frozen=True, tag=True):
    strong: bool


class ShortestPaths(Struct, frozen=True, tag=True):
    direction: int
    source_id: str
    target_id: str | None


Algorithm: TypeAlias = PageRank | Communities | Betweenness | Components | ShortestPaths


class Memo(Struct, frozen=True):
    """The costly part of an answer. It holds no ids, and is of use only with its own graph."""

    digest: bytes
    values: bytes  # a float64 for each node, in order of id


class Job(Struct, frozen=True):
    algorithm: Algorithm
    weight_property: str
    page_count: int
    memo: Memo | None


class Rows(NamedTuple):
    ids: list[str]
    values: list[Any]  # floats, or the integers that number groups
    previous: list[int]


class Part(Struct, frozen=True):
    """As many rows as one response should carry."""

    ids: str  # joined with NUL
    values: bytes
    value_type: str  # as numpy names it
    previous: bytes  # int64, of shortest paths

    def rows(self) -> Rows:
        values = np.frombuffer(self.values, self.value_type)
        previous = np.frombuffer(self.previous, np.int64)
        return Rows(self.ids.split("\0") if self.ids else [], values.tolist(), previous.tolist())


class Findings(Struct, tag=True):
    parts: list[Part]  # at least one
    node_count: int
    edge_count: int
    iterations: int = 0
    converged: bool = False
    modularity: float = 0
    cached: bool = False
    memo: Memo | None = None  # to keep in place of the job's

    def rows(self) -> Iterator[Rows]:
        return map(Part.rows, self.parts)


class Refusal(Struct, tag=True):
    detail: bytes  # an ErrorDetail
