"""Reads by id, and over whole shards."""

import heapq
from typing import Final

import numpy as np

from cairngraph.internal.v1.node_service_pb2 import (
    ENTITY_KIND_EDGE,
    CountEdgesRequest,
    CountEdgesResponse,
    EntityKind,
    GetVersionsRequest,
    GetVersionsResponse,
    ScanNodesRequest,
    ScanNodesResponse,
)
from cairngraph_node.queries.selection import Selector
from cairngraph_node.queries.view import View
from cairngraph_node.shard import keys

_REPLY_MAX_BYTES: Final = 4 * 1024 * 1024


def key_kind(kind: EntityKind.ValueType) -> bytes:
    return keys.EDGE if kind == ENTITY_KIND_EDGE else keys.NODE


async def get_versions(view: View, request: GetVersionsRequest) -> GetVersionsResponse:
    kind, size = key_kind(request.kind), 0
    timestamps, records = [], []
    for entity_id in request.ids:
        timestamp, record = view.read(kind, entity_id)
        timestamps.append(timestamp)
        records.append(record)
        size += len(record)
        if size > _REPLY_MAX_BYTES:
            break
    return GetVersionsResponse(
        ids=request.ids[: len(records)], timestamps=timestamps, records=records
    )


async def scan_nodes(view: View, request: ScanNodesRequest) -> ScanNodesResponse:
    numbers = await Selector(view, request.selection).select()
    if request.after_id:
        numbers = numbers[view.graph.nodes.ids[numbers] > request.after_id]
    response = ScanNodesResponse(count=len(numbers))
    if request.limit:
        response.ids.extend(heapq.nsmallest(request.limit, view.graph.nodes.ids[numbers].tolist()))
    return response


async def count_edges(view: View, request: CountEdgesRequest) -> CountEdgesResponse:
    edges = view.graph.edges
    rows = edges.rows.take(edges.leaving(view.shard_mask))
    alive = edges.alive(rows, view.timestamp, request.edge_types)
    return CountEdgesResponse(count=int(np.count_nonzero(alive)))
