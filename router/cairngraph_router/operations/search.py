"""Searches by vector, by text and by both."""

from collections.abc import AsyncGenerator, Iterable, Sequence
from typing import Final, TypeAlias, TypeVar

import numpy as np

from cairngraph.errors import InvalidArgument
from cairngraph.limits import SEARCH_MAX_HITS
from cairngraph.v1 import search_service_pb2 as pb
from cairngraph.v1.attention_service_pb2 import AttendRequest, AttendResponse
from cairngraph.v1.graph_pb2 import DIRECTION_BOTH, Filter, VectorColumn
from cairngraph.v1.graph_service_pb2 import Hit, SearchVectorsRequest, SearchVectorsResponse
from cairngraph_core.model.embeddings import EMBEDDING, QUERY, Floats
from cairngraph_core.model.filters import check_filter
from cairngraph_router.operations import inputs
from cairngraph_router.operations.context import Context
from cairngraph_router.operations.outputs import IDS_PER_PART, PART_BYTES, fill_node, in_parts
from cairngraph_router.search import guided, hybrid, ranking
from cairngraph_router.search.hybrid import Found, Question
from cairngraph_router.search.meaning import by_vectors_and_chunks
from cairngraph_router.search.ranking import Among, check_text
from cairngraph_router.transactions.transaction import Transaction

_Request: TypeAlias = (
    SearchVectorsRequest
    | pb.SearchTextRequest
    | pb.HybridSearchRequest
    | pb.GraphGuidedSearchRequest
    | AttendRequest
)
_Response = TypeVar(
    "_Response",
    pb.SearchTextResponse,
    pb.HybridSearchResponse,
    pb.GraphGuidedSearchResponse,
    AttendResponse,
)

_DEFAULT_K: Final = 10
_DEFAULT_HOPS: Final = 2


async def search_vectors(
    context: Context, request: SearchVectorsRequest
) -> AsyncGenerator[SearchVectorsResponse]:
    check_filter(request.filter)
    among = Among((request.label,) if request.HasField("label") else (), request.filter)
    vectors = _vectors(request.queries)
    k = check_k(request, len(vectors))
    if not k * len(vectors):
        return
    name = EMBEDDING
    if request.HasField("property"):
        name = inputs.check_name(request.property, "property")
    async with context.reading(request.options) as transaction:
        rankings = await by_vectors_and_chunks(context.router, transaction, vectors, k, among, name)
        hits = [(query, *hit) for query, found in enumerate(rankings) for hit in found]
        if request.ids_only:
            for start in range(0, len(hits), IDS_PER_PART):
                response = SearchVectorsResponse()
                add = response.hits.add
                for query, node_id, score in hits[start : start + IDS_PER_PART]:
                    hit = add()
                    hit.query, hit.node_id, hit.score = query, node_id, score
                yield response
            return
        ids, remaining = [node_id for _, node_id, _ in hits], iter(hits)
        async for nodes in in_parts(transaction.stream(transaction.buffer.nodes, ids)):
            response = SearchVectorsResponse()
            for node, (query, node_id, score) in zip(nodes, remaining, strict=False):
                fill_node(response.hits.add(query=query, node_id=node_id, score=score).node, node)
            yield response


async def search_text(
    context: Context, request: pb.SearchTextRequest
) -> AsyncGenerator[pb.SearchTextResponse]:
    among, k = check_among(request.labels, request.filter), check_k(request)
    async with context.reading(request.options) as transaction:
        hits = [Found(*hit) for hit in await ranking.by_text(transaction, request.text, k, among)]
        async for response in report(transaction, hits, request, pb.SearchTextResponse):
            yield response


async def hybrid_search(
    context: Context, request: pb.HybridSearchRequest
) -> AsyncGenerator[pb.HybridSearchResponse]:
    if request.mode not in pb.SearchMode.values():
        raise InvalidArgument(f"{request.mode} is not a mode", field="mode")
    question = Question(
        text=check_text(request.text),
        k=check_k(request) if request.HasField("k") else None,
        among=check_among(request.labels, request.filter),
        mode=request.mode or pb.SEARCH_MODE_GRAPH,
        embedding=check_embedding(request),
        seed_ids=inputs.check_seeds(request.seed_node_ids),
    )
    async with context.reading(request.options) as transaction:
        if request.HasField("seed_hops"):
            hops = inputs.check_hops(request.seed_hops, "seed_hops")
            question = await guided.near_seeds(transaction, question, hops)
        warnings: list[str] = []
        hits = await hybrid.answer(context.router, transaction, question, warnings.append)
        for warning in warnings:
            yield pb.HybridSearchResponse(warning=warning)
        async for response in report(transaction, hits, request, pb.HybridSearchResponse):
            yield response


async def graph_guided_search(
    context: Context, request: pb.GraphGuidedSearchRequest
) -> AsyncGenerator[pb.GraphGuidedSearchResponse]:
    seed_id = inputs.check_id(request.seed_node_id, "seed_node_id")
    hops = inputs.check_hops(request.hops, "hops") if request.HasField("hops") else _DEFAULT_HOPS
    direction = request.direction if request.HasField("direction") else DIRECTION_BOTH
    step = inputs.check_step(direction, request.edge_types)
    among = check_among(request.labels, request.filter)
    question = guided.question(request.text, check_embedding(request), check_k(request), among)
    async with context.reading(request.options) as transaction:
        hits = await guided.around(context.router, transaction, question, seed_id, step, hops)
        async for response in report(transaction, hits, request, pb.GraphGuidedSearchResponse):
            yield response


def check_among(labels: Sequence[str], wanted: Filter) -> Among:
    check_filter(wanted)
    return Among(inputs.check_labels(labels, "a search"), wanted)


def check_k(request: _Request, queries: int = 1) -> int:
    k = request.k if request.HasField("k") else _DEFAULT_K
    if k * queries > SEARCH_MAX_HITS:
        raise InvalidArgument(
            f"one search returns at most {SEARCH_MAX_HITS:,} hits, not {k * queries:,}", field="k"
        )
    return k


def _vectors(column: VectorColumn) -> Floats:
    return np.frombuffer(inputs.packed_vectors(column, QUERY), "<f4").reshape(-1, column.dimension)


def check_embedding(
    request: pb.HybridSearchRequest | pb.GraphGuidedSearchRequest | AttendRequest,
) -> Floats | None:
    if not request.HasField("query_embedding"):
        return None
    packed, components = request.query_embedding.float32_le, request.query_embedding.components
    dimension = len(components) or len(packed) // 4
    column = VectorColumn(dimension=dimension, float32_le=packed, components=components)
    return _vectors(column).ravel()


async def report(
    transaction: Transaction, hits: list[Found], request: _Request, response_type: type[_Response]
) -> AsyncGenerator[_Response]:
    for some in _in_runs(hits):
        if request.ids_only:
            yield response_type(hits=map(_as_hit, some.values()))
            continue
        async for nodes in in_parts(transaction.stream(transaction.buffer.nodes, list(some))):
            response = response_type(hits=[_as_hit(some[node.id]) for node in nodes])
            for hit, node in zip(response.hits, nodes, strict=True):
                fill_node(hit.node, node)
            yield response


def _in_runs(hits: list[Found]) -> Iterable[dict[str, Found]]:
    """Yield hits by id, as many at a time as one message should carry."""
    run: dict[str, Found] = {}
    size = 0
    for hit in hits:
        run[hit.node_id] = hit
        size += len(hit.node_id) + len(hit.passage) + sum(map(len, hit.path + hit.path_edge_types))
        if size > PART_BYTES // 4:  # a character takes up to 4 bytes
            yield run
            run, size = {}, 0
    if run:
        yield run


def _as_hit(found: Found) -> Hit:
    return Hit(
        node_id=found.node_id,
        score=found.score,
        passage=found.passage,
        path=found.path,
        path_edge_types=found.path_edge_types,
    )
