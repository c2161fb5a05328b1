"""Listings: of the names that a graph uses, of its schema, and of what a statement can call."""

from collections.abc import Awaitable, Callable
from typing import TypeAlias

from cairngraph.v1.search_service_pb2 import IndexKind, Metric
from cairngraph_core.cypher.functions import FUNCTIONS, Aggregate
from cairngraph_core.cypher.values import Type
from cairngraph_router.cypher.procedures.registry import PROCEDURES, Field, Procedure, register
from cairngraph_router.cypher.run import Row, Run
from cairngraph_router.transactions import queries
from cairngraph_router.transactions.schema import read_schema
from cairngraph_router.transactions.search_indexes import indexes_in

_Listing: TypeAlias = Callable[[Run], Awaitable[list[Row]]]


def _listing(name: str, /, **columns: Type) -> Callable[[_Listing], _Listing]:
    def add(rows_of: _Listing) -> _Listing:
        async def call(run: Run, calls: list[Row]) -> list[list[Row]]:
            return [await rows_of(run)] * len(calls)

        register(Procedure(name, (), tuple(map(Field, columns, columns.values())), call))
        return rows_of

    return add


@_listing("db.labels", label=Type.STRING)
async def _labels(run: Run) -> list[Row]:
    return list(zip(await queries.names(run.graph.transaction, "labels")))


@_listing("db.relationshipTypes", relationshipType=Type.STRING)
async def _relationship_types(run: Run) -> list[Row]:
    return list(zip(await queries.names(run.graph.transaction, "edge_types")))


@_listing("db.propertyKeys", propertyKey=Type.STRING)
async def _property_keys(run: Run) -> list[Row]:
    return list(zip(await queries.names(run.graph.transaction, "property_keys")))


@_listing(
    "db.indexes",
    name=Type.STRING,
    type=Type.STRING,
    label=Type.STRING,
    properties=Type.LIST,
    dimension=Type.INTEGER,
    metric=Type.STRING,
    language=Type.STRING,
)
async def _indexes(run: Run) -> list[Row]:
    return [
        (
            index.name,
            IndexKind.Name(index.kind).removeprefix("INDEX_KIND_"),
            index.label or None,
            index.properties[:],
            index.dimension or None,
            Metric.Name(index.metric).removeprefix("METRIC_").lower() if index.metric else None,
            index.language or None,
        )
        for index in indexes_in(await read_schema(run.graph.transaction))
    ]


@_listing(
    "db.constraints",
    name=Type.STRING,
    type=Type.STRING,
    label=Type.STRING,
    properties=Type.LIST,
    state=Type.STRING,
)
async def _constraints(run: Run) -> list[Row]:
    return sorted(
        (x.name, "UNIQUE", x.label, x.properties[:], "PENDING" if x.pending else "ONLINE")
        for x in (await read_schema(run.graph.transaction)).property_indexes
        if x.unique
    )


@_listing("db.procedures", name=Type.STRING, parameters=Type.LIST, columns=Type.LIST)
async def _procedures(run: Run) -> list[Row]:
    return sorted(
        (each.name, [x.name for x in each.parameters], [x.name for x in each.columns])
        for each in PROCEDURES.values()
    )


@_listing("db.functions", name=Type.STRING, aggregating=Type.BOOLEAN)
async def _functions(run: Run) -> list[Row]:
    listed = (FUNCTIONS[name] for name in sorted(FUNCTIONS))
    return [(each.signature.name, isinstance(each, Aggregate)) for each in listed]
