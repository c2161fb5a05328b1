"""Searches by text and by the graph. `reads` has those by vector alone."""

import warnings
from typing import Final, Literal, TypeAlias

from cairngraph._calls import arguments
from cairngraph._calls.arguments import AsOf, Names, Numbers
from cairngraph._calls.effects import Steps
from cairngraph._calls.filters import Filters, fill_filter
from cairngraph._calls.reads import DIRECTIONS, edge_types
from cairngraph._calls.scope import Scope
from cairngraph._results import Hit
from cairngraph.v1 import search_service_pb2 as pb
from cairngraph.v1 import value_pb2
from cairngraph.v1.session_service_pb2 import Call

Mode: TypeAlias = Literal["vector", "text", "hybrid", "graph"]
_Request: TypeAlias = pb.SearchTextRequest | pb.HybridSearchRequest | pb.GraphGuidedSearchRequest

MODES: Final = {
    "vector": pb.SEARCH_MODE_VECTOR,
    "text": pb.SEARCH_MODE_TEXT,
    "hybrid": pb.SEARCH_MODE_HYBRID,
    "graph": pb.SEARCH_MODE_GRAPH,
}


def fulltext_search(
    scope: Scope,
    text: str,
    labels: Names = None,
    limit: int = 10,
    filters: Filters = None,
    *,
    ids_only: bool = False,
    as_of: AsOf = None,
    timeout_seconds: float | None = None,
) -> Steps[list[Hit]]:
    """Return the nodes that have any word of `text`, ranked by BM25, best first.

    `text` is only words: no character in it is an operator. Hits have one of `labels`, if any are
    given. Only the present is indexed, so `as_of` raises `InvalidArgument`.
    """
    call = Call()
    request = call.search_text
    request.k = arguments.whole_number(limit, "limit")
    _fill(request, text, labels, filters, ids_only)
    replies = yield from scope.read(call, request.options, as_of, timeout_seconds)
    return [Hit(hit) for reply in replies for hit in reply.search_text.hits]


def hybrid_search(
    scope: Scope,
    text: str,
    k: int | None = None,
    label: Names = None,
    filters: Filters = None,
    mode: Mode = "graph",
    *,
    query_embedding: Numbers | None = None,
    seed_nodes: Names = None,
    seed_hops: int | None = None,
    ids_only: bool = False,
    as_of: AsOf = None,
    timeout_seconds: float | None = None,
) -> Steps[list[Hit]]:
    """Return the `k` nodes that best answer `text`, best first: 10, or the tenant's `retrieval_k`.

    Args:
        label: One label or several, of which a hit has at least one.
        mode: "vector" ranks by meaning, "text" by BM25, and "hybrid" by both. "graph" then spreads
            from the best hits along edges, and gives the `path` that led to each.
        query_embedding: Stands for `text` among vectors. Without it, the server embeds `text`.
        seed_nodes: Ids of nodes from which "graph" spreads too.
        seed_hops: Search only `seed_nodes`, and what lies within this many hops of one.
    """
    call = Call()
    request = call.hybrid_search
    if k is not None:
        request.k = arguments.whole_number(k, "k")
    request.mode = arguments.choice(mode, MODES, "mode")
    request.seed_node_ids.extend(arguments.names(seed_nodes, "seed_nodes"))
    if seed_hops is not None:
        request.seed_hops = arguments.whole_number(seed_hops, "seed_hops")
    _fill(request, text, label, filters, ids_only)
    _fill_embedding(query_embedding, request.query_embedding)
    replies = yield from scope.read(call, request.options, as_of, timeout_seconds)
    if warning := replies[0].hybrid_search.warning:
        warnings.warn(warning, RuntimeWarning, stacklevel=4)
    return [Hit(hit) for reply in replies for hit in reply.hybrid_search.hits]


def graph_guided_search(
    scope: Scope,
    seed_node_id: str,
    query_embedding: Numbers | None = None,
    hops: int = 2,
    k: int = 10,
    *,
    text: str = "",
    label: Names = None,
    filters: Filters = None,
    edge_type: Names = None,
    direction: Literal["outbound", "inbound", "both"] = "both",
    ids_only: bool = False,
    as_of: AsOf = None,
    timeout_seconds: float | None = None,
) -> Steps[list[Hit]]:
    """Return the best `k` of a node and those within `hops` of it, each with its `path` from it.

    They are ranked as by `vector_search`, or with `text` as by `hybrid_search(mode="hybrid")`.
    `label` and `filters` choose the hits, and not the way to them. Raises `NotFound` if the seed
    is missing.
    """
    call = Call()
    request = call.graph_guided_search
    request.seed_node_id = arguments.text(seed_node_id, "seed_node_id")
    request.hops = arguments.whole_number(hops, "hops")
    request.k = arguments.whole_number(k, "k")
    request.edge_types.extend(edge_types(edge_type))
    request.direction = arguments.choice(direction, DIRECTIONS, "direction")
    _fill(request, text, label, filters, ids_only)
    _fill_embedding(query_embedding, request.query_embedding)
    replies = yield from scope.read(call, request.options, as_of, timeout_seconds)
    return [Hit(hit) for reply in replies for hit in reply.graph_guided_search.hits]


def _fill(request: _Request, text: str, labels: Names, filters: Filters, ids_only: bool) -> None:
    request.text = arguments.text(text, "text")
    request.labels.extend(arguments.names(labels, "labels"))
    fill_filter(filters, request.filter)
    request.ids_only = bool(ids_only)


def _fill_embedding(embedding: Numbers | None, message: value_pb2.Vector) -> None:
    if embedding is not None:
        message.float32_le = arguments.vector(embedding, "query_embedding").float32_le
