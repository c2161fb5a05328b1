"""A chunk of rows, as columns."""

from collections.abc import Iterable
from typing import Any, Final, TypeAlias

import msgspec
import numpy as np

from cairngraph_core.model.pipelines import Rows
from cairngraph_node.graph.arrays import Mask, Numbers
from cairngraph_node.graph.tenants import Graph
from cairngraph_node.graph.values import NULL, OBJECT, Values

CHUNK_ROWS: Final = 16_384  # fits the processor's cache, and takes about a millisecond a step
MISSING: Final = -1  # a node or an edge that is null


class Entities(msgspec.Struct):
    """Nodes or edges, by their places in the graph's tables.

    Those that came over the wire stay `Values`, as they were sent, until a step needs their places.
    """

    places: Numbers
    are_edges: bool = False
    optional: bool = False  # some may be MISSING

    def take(self, rows: Numbers) -> "Entities":
        return Entities(self.places.take(rows), self.are_edges, self.optional)


class Truths(msgspec.Struct):
    true: Mask
    null: Mask

    @property
    def false(self) -> Mask:
        return ~(self.true | self.null)

    def take(self, rows: Numbers) -> "Truths":
        return Truths(self.true.take(rows), self.null.take(rows))


Column: TypeAlias = Values | Truths | Entities


class Table(msgspec.Struct):
    size: int
    columns: dict[int, Column]

    def take(self, rows: Numbers, live: Iterable[int] | None = None) -> "Table":
        """Return some rows, with those of the columns that are `live`."""
        columns = self.columns
        kept = columns if live is None else live
        return Table(len(rows), {n: columns[n].take(rows) for n in kept if n in columns})

    def split(self, count: int) -> "tuple[Table, Table]":
        return self.take(np.arange(count)), self.take(np.arange(count, self.size))

    def to_wire(self, graph: Graph) -> Rows:
        return Rows(self.size, {n: items_of(column, graph) for n, column in self.columns.items()})

    @classmethod
    def from_wire(cls, rows: Rows) -> "Table":
        return cls(rows.size, {n: Values.of(items) for n, items in rows.columns.items()})


def items_of(column: Column, graph: Graph) -> list[Any]:
    """Return a column as it goes on the wire."""
    if isinstance(column, Values):
        return column.tolist()
    if isinstance(column, Truths):
        return _with_nulls(column.true.tolist(), column.null)
    places = column.places
    if column.optional:
        present = places != MISSING
        found = iter(items_of(Entities(places[present], column.are_edges), graph))
        return [next(found) if is_present else None for is_present in present.tolist()]
    if not column.are_edges:
        ids: list[str] = graph.nodes.ids.take(places).tolist()
        return ids
    edges, node_ids = graph.edges, graph.nodes.ids
    rows = edges.rows.take(places)
    ends = node_ids[rows["source"]].tolist(), node_ids[rows["target"]].tolist()
    names = edges.ids.take(places).tolist(), edges.type_names(places).tolist()
    return list(map(list, zip(*names, *ends, strict=True)))


def _with_nulls(items: list[Any], null: Mask) -> list[Any]:
    for row in null.nonzero()[0].tolist():
        items[row] = None
    return items


def nulls_of(column: Column) -> Mask:
    if isinstance(column, Truths):
        return column.null
    null: Mask = column.kinds == NULL if isinstance(column, Values) else column.places == MISSING
    return null


def is_numeric(column: object) -> bool:
    """Tell whether `column` holds only nulls, and numbers that a float64 holds exactly."""
    return isinstance(column, Values) and (
        column.objects is None or OBJECT not in column.kinds.tobytes()
    )
