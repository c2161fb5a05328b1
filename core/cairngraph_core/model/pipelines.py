"""A pipeline: the start of a query's plan, in the form in which servers run it.

Rows enter at a source, pass through steps that add numbered columns or drop rows, and leave in
`Batch`es. It is all MessagePack, like the records whose values it carries. On the wire a node is
its id, and an edge is `[id, type, source id, target id]`.

What does not depend on the row is a *constant*: the router works it out for each run, and a step
names it by its place in that list.
"""

from enum import IntEnum
from typing import Any, Final, TypeAlias

from msgspec import Struct
from msgspec.msgpack import Decoder

from cairngraph_core.model.records import from_extension


class _Part(Struct, frozen=True, array_like=True, tag=True):
    """Known on the wire by the name of its class, so an older server refuses what it lacks."""


class Column(_Part, frozen=True):
    number: int


class Constant(_Part, frozen=True):
    place: int


class Call(_Part, frozen=True):
    """An operator, a scalar function, or one of `NODE_ID`, `EDGE_ID` and `EDGE_TYPE`."""

    name: str
    arguments: tuple["Expression", ...]
    offset: int = -1  # in the statement's text, for an error


class Case(_Part, frozen=True):
    conditions: tuple["Expression", ...]
    results: tuple["Expression", ...]  # the last is for when no condition is true
    offset: int = -1


Expression: TypeAlias = Column | Constant | Call | Case

NODE_ID: Final = "node id"
EDGE_ID: Final = "edge id"
EDGE_TYPE: Final = "edge type"


class Scan(_Part, frozen=True):
    """The nodes that have all of `labels`, less any that an index shows to fail `equalities`."""

    column: int
    labels: tuple[str, ...]
    equalities: dict[str, Constant]  # for some properties, a list of the values that are wanted


class Seek(_Part, frozen=True):
    column: int
    ids: Constant


class Search(_Part, frozen=True):
    """The nearest nodes, best first. Only a server that holds every shard can find them."""

    node: int
    score: int
    label: Constant
    vector: Constant  # of unit length
    k: Constant


class Expand(_Part, frozen=True):
    start: int
    edge: int
    end: int
    direction: int  # a cairngraph.v1.Direction
    types: tuple[str, ...]
    unlike: tuple[int, ...]  # columns of edges that it may not follow again
    into: bool  # `end` is there already, and the edge must lead to it
    optional: bool  # a row without such an edge goes on with nulls


class Load(_Part, frozen=True):
    column: int
    entity: int
    is_edge: bool
    key: str


class CheckLabels(_Part, frozen=True):
    column: int
    node: int
    labels: tuple[str, ...]


class Compute(_Part, frozen=True):
    column: int
    expression: Expression


class Filter(_Part, frozen=True):
    predicate: Expression
    offset: int = -1


class Top(_Part, frozen=True):
    """Drops rows that `count` others come before, in ORDER BY's order."""

    column: int
    descending: bool
    count: Constant


class Limit(_Part, frozen=True):
    """Lets no more than `count` rows by in one call, and then gives up all that is behind it."""

    count: Constant


class Emit(_Part, frozen=True):
    columns: tuple[int, ...]
    with_records: tuple[int, ...] = ()  # nodes and edges that the router is likely to read


class Reduction(IntEnum):
    """How much of an aggregation a server does."""

    COUNT = 1
    SUM = 2
    AVERAGE = 3
    LEAST = 4
    GREATEST = 5
    DISTINCT = 6
    NONE = 7


class Aggregation(_Part, frozen=True):
    reduction: Reduction
    column: int | None  # None counts rows


class Group(_Part, frozen=True):
    """Emits a row for each group in each chunk of rows. The router merges those that recur."""

    keys: tuple[int, ...]
    aggregations: tuple[Aggregation, ...]


Source: TypeAlias = Scan | Seek | Search
Transform: TypeAlias = Expand | Load | CheckLabels | Compute | Filter | Top | Limit
Step: TypeAlias = Source | Transform | Emit | Group


class Pipeline(Struct, frozen=True, array_like=True):
    steps: tuple[Step, ...]  # a source, any transforms, and an `Emit` or a `Group`
    live: tuple[tuple[int, ...], ...]  # for each step, the columns that later ones read


class Rows(Struct, array_like=True):
    """Rows that are part of the way through."""

    size: int
    columns: dict[int, list[Any]]


class Partial(Struct, array_like=True):
    """One aggregation's share of a batch: states to merge, or else values to add."""

    states: list[Any] = []  # one for each group
    groups: list[int] = []  # the group of each value
    values: list[Any] = []  # none is null


class Batch(Struct, array_like=True):
    size: int
    columns: list[list[Any]]
    partials: list[Partial] = []
    # For each of `Emit.with_records`, the timestamps and records of some of its entities, by id.
    records: list[dict[str, tuple[int, bytes]]] = []


decode_pipeline: Final = Decoder(Pipeline).decode
decode_constants: Final = Decoder(list[Any], ext_hook=from_extension).decode
decode_rows: Final = Decoder(Rows, ext_hook=from_extension).decode
decode_batch: Final = Decoder(Batch, ext_hook=from_extension).decode
