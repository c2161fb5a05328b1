"""Filters, counts, traversal and vector search."""

from collections.abc import AsyncGenerator
from typing import Final

import numpy as np

from cairngraph.errors import InvalidArgument
from cairngraph.limits import ID_MAX_BYTES, SEARCH_MAX_HITS, TRAVERSAL_MAX_HOPS
from cairngraph.v1 import graph_service_pb2 as pb
from cairngraph.v1.graph_pb2 import Direction
from cairngraph_core.model.embeddings import unit
from cairngraph_core.model.filters import check_filter
from cairngraph_router.operations import inputs
from cairngraph_router.operations.context import Context
from cairngraph_router.operations.outputs import fill_edge, fill_node, in_parts
from cairngraph_router.routing.snapshot import Step
from cairngraph_router.transactions import queries

_DEFAULT_K: Final = 10
_IDS_PER_PART: Final = 3 * 1024 * 1024 // ID_MAX_BYTES


async def find_nodes(
    context: Context, request: pb.FindNodesRequest
) -> AsyncGenerator[pb.FindNodesResponse]:
    check_filter(request.filter)
    limit = request.limit if request.HasField("limit") else None
    async with context.reading(request.options) as transaction:
        ids = await queries.find_nodes(transaction, request.filter, limit, request.after_id)
        async for nodes in in_parts(transaction.stream(transaction.buffer.nodes, ids)):
            response = pb.FindNodesResponse()
            for node in nodes:
                fill_node(response.nodes.add(), node)
            yield response


async def count_nodes(context: Context, request: pb.CountNodesRequest) -> pb.CountNodesResponse:
    check_filter(request.filter)
    async with context.reading(request.options) as transaction:
        return pb.CountNodesResponse(count=await queries.count_nodes(transaction, request.filter))


async def count_edges(context: Context, request: pb.CountEdgesRequest) -> pb.CountEdgesResponse:
    edge_types = inputs.check_edge_types(request.edge_types)
    async with context.reading(request.options) as transaction:
        return pb.CountEdgesResponse(count=await queries.count_edges(transaction, edge_types))


async def traverse(
    context: Context, request: pb.TraverseRequest
) -> AsyncGenerator[pb.TraverseResponse]:
    node_id = inputs.check_id(request.node_id, "node_id")
    max_hops = request.max_hops if request.HasField("max_hops") else 1
    if max_hops > TRAVERSAL_MAX_HOPS:
        raise InvalidArgument(f"max_hops is at most {TRAVERSAL_MAX_HOPS}", field="max_hops")
    if request.direction not in Direction.values():
        raise InvalidArgument(f"{request.direction} is not a direction", field="direction")
    step = Step(request.direction, inputs.check_edge_types(request.edge_types))
    async with context.reading(request.options) as transaction:
        reach = await queries.walk(
            transaction, node_id, step, max_hops, with_edges=not request.ids_only
        )
        if request.ids_only:
            for start in range(0, len(reach.node_ids), _IDS_PER_PART):
                yield pb.TraverseResponse(node_ids=reach.node_ids[start : start + _IDS_PER_PART])
            return
        transaction.note_reads(transaction.buffer.nodes, reach.node_ids)
        async for nodes in in_parts(transaction.stream(transaction.buffer.nodes, reach.node_ids)):
            response = pb.TraverseResponse()
            for node in nodes:
                fill_node(response.nodes.add(), node)
            yield response
        async for edges in in_parts(transaction.stream(transaction.buffer.edges, reach.edge_ids)):
            response = pb.TraverseResponse()
            for edge in edges:
                fill_edge(response.edges.add(), edge)
            yield response


async def search_vectors(
    context: Context, request: pb.SearchVectorsRequest
) -> AsyncGenerator[pb.SearchVectorsResponse]:
    check_filter(request.filter)
    count = inputs.vector_count(request.queries, "query_embedding")
    k = request.k if request.HasField("k") else _DEFAULT_K
    if k * count > SEARCH_MAX_HITS:
        raise InvalidArgument(
            f"one search returns at most {SEARCH_MAX_HITS:,} hits, not {k * count:,}", field="k"
        )
    if not k * count:
        return
    vectors = np.frombuffer(request.queries.float32_le, "<f4").reshape(count, -1)
    vectors = unit(vectors, "query_embedding")
    label = request.label if request.HasField("label") else None
    async with context.reading(request.options) as transaction:
        rankings = await queries.search(transaction, vectors, k, label, request.filter)
        hits = [(query, *hit) for query, ranking in enumerate(rankings) for hit in ranking]
        if request.ids_only:
            for start in range(0, len(hits), _IDS_PER_PART):
                response = pb.SearchVectorsResponse()
                add = response.hits.add
                for query, node_id, score in hits[start : start + _IDS_PER_PART]:
                    add(query=query, node_id=node_id, score=score)
                yield response
            return
        ids, remaining = [node_id for _, node_id, _ in hits], iter(hits)
        async for nodes in in_parts(transaction.stream(transaction.buffer.nodes, ids)):
            response = pb.SearchVectorsResponse()
            for node, (query, node_id, score) in zip(nodes, remaining, strict=False):
                fill_node(response.hits.add(query=query, node_id=node_id, score=score).node, node)
            yield response
