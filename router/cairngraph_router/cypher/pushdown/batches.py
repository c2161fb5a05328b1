"""Turns what servers send into the values of a running statement."""

from typing import Any

from cairngraph_core.cypher.values import Value
from cairngraph_core.model import pipelines as pipe
from cairngraph_router.cypher.graph import Graph
from cairngraph_router.cypher.pushdown.step import Kind, Shipment
from cairngraph_router.cypher.run import Batch
from cairngraph_router.routing.entities import EDGE, NODE, Version


def values_of(items: list[Any], kind: Kind, graph: Graph) -> list[Value]:
    if kind is Kind.VALUE:
        return items
    if kind is Kind.NODE:
        return [node_id and graph.node(node_id) for node_id in items]
    return [edge and graph.edge(*edge) for edge in items]


def rows_of(batch: pipe.Batch, shipment: Shipment, graph: Graph) -> Batch:
    pairs = zip(batch.columns, shipment.kinds, strict=True)
    columns = [values_of(items, kind, graph) for items, kind in pairs]
    for place, records in zip(shipment.with_records, batch.records, strict=True):
        decode = NODE.decode if shipment.kinds[place] is Kind.NODE else EDGE.decode
        for entity in filter(None, columns[place]):
            if entity.record is None and entity.id in records:
                timestamp, record = records[entity.id]
                graph.fill(entity, Version(entity.id, decode(record), record, timestamp))
    return list(zip(*columns, strict=True)) if columns else [()] * batch.size
