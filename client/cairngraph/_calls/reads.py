"""The operations that read the graph."""

from typing import Final, Literal

from cairngraph._calls import arguments, columns
from cairngraph._calls.arguments import AsOf, Names, Numbers
from cairngraph._calls.columns import Column
from cairngraph._calls.effects import Steps
from cairngraph._calls.filters import Filters, fill_filter
from cairngraph._calls.scope import Scope
from cairngraph._results import Edge, Hit, Node, Traversal
from cairngraph.errors import InvalidArgument
from cairngraph.v1 import graph_pb2
from cairngraph.v1.graph_service_pb2 import SearchVectorsRequest
from cairngraph.v1.session_service_pb2 import Call

DIRECTIONS: Final = {
    "outbound": graph_pb2.DIRECTION_OUTBOUND,
    "inbound": graph_pb2.DIRECTION_INBOUND,
    "both": graph_pb2.DIRECTION_BOTH,
}


def get_node(
    scope: Scope, node_id: str, as_of: AsOf = None, *, timeout_seconds: float | None = None
) -> Steps[Node | None]:
    """Return a node, or None if there is none with this id."""
    call = Call()
    request = call.get_node
    request.node_id = arguments.text(node_id, "node_id")
    replies = yield from scope.read(call, request.options, as_of, timeout_seconds)
    response = replies[0].get_node
    return Node(response.node) if response.HasField("node") else None


def get_edge(
    scope: Scope, edge_id: str, as_of: AsOf = None, *, timeout_seconds: float | None = None
) -> Steps[Edge | None]:
    """Return an edge, or None if there is none with this id."""
    call = Call()
    request = call.get_edge
    request.edge_id = arguments.text(edge_id, "edge_id")
    replies = yield from scope.read(call, request.options, as_of, timeout_seconds)
    response = replies[0].get_edge
    return Edge(response.edge) if response.HasField("edge") else None


def find_nodes(
    scope: Scope,
    filters: Filters,
    limit: int | None,
    as_of: AsOf,
    timeout_seconds: float | None,
    after_id: str | None = None,
) -> Steps[list[Node]]:
    call = Call()
    request = call.find_nodes
    request.SetInParent()
    fill_filter(filters, request.filter)
    if limit is not None:
        request.limit = arguments.whole_number(limit, "limit")
    if after_id is not None:
        request.after_id = arguments.text(after_id, "after_id")
    replies = yield from scope.read(call, request.options, as_of, timeout_seconds)
    return [Node(node) for reply in replies for node in reply.find_nodes.nodes]


def count_nodes(
    scope: Scope,
    filters: Filters = None,
    *,
    as_of: AsOf = None,
    timeout_seconds: float | None = None,
) -> Steps[int]:
    """Count the nodes that `filters` admits, or all of them."""
    call = Call()
    request = call.count_nodes
    request.SetInParent()
    fill_filter(filters, request.filter)
    replies = yield from scope.read(call, request.options, as_of, timeout_seconds)
    return replies[0].count_nodes.count


def count_edges(
    scope: Scope,
    edge_type: Names = None,
    *,
    as_of: AsOf = None,
    timeout_seconds: float | None = None,
) -> Steps[int]:
    """Count the edges of one type, of several, or of all."""
    call = Call()
    request = call.count_edges
    request.SetInParent()
    request.edge_types.extend(edge_types(edge_type))
    replies = yield from scope.read(call, request.options, as_of, timeout_seconds)
    return replies[0].count_edges.count


def traverse(
    scope: Scope,
    node_id: str,
    edge_type: Names = None,
    direction: Literal["outbound", "inbound", "both"] = "outbound",
    max_hops: int = 1,
    *,
    ids_only: bool = False,
    as_of: AsOf = None,
    timeout_seconds: float | None = None,
) -> Steps[Traversal]:
    """Return what lies within `max_hops` of a node, along edges of one type, several or all.

    With `ids_only`, the result has `node_ids` alone. Raises `NotFound` if the start is missing.
    """
    call = Call()
    request = call.traverse
    request.node_id = arguments.text(node_id, "node_id")
    request.edge_types.extend(edge_types(edge_type))
    request.direction = arguments.choice(direction, DIRECTIONS, "direction")
    request.max_hops = arguments.whole_number(max_hops, "max_hops")
    request.ids_only = bool(ids_only)
    replies = yield from scope.read(call, request.options, as_of, timeout_seconds)
    return Traversal([reply.traverse for reply in replies], request.ids_only)


def vector_search(
    scope: Scope,
    query_embedding: Numbers,
    k: int = 10,
    label: str | None = None,
    filters: Filters = None,
    *,
    property: str = "embedding",
    ids_only: bool = False,
    as_of: AsOf = None,
    timeout_seconds: float | None = None,
) -> Steps[list[Hit]]:
    """Return the `k` nodes whose vectors in `property` are nearest, best first.

    They are scored by cosine similarity, unless `create_vector_index` chose another metric. Without
    `label`, every index of the query's dimension is searched. With `ids_only`, hits have no `node`.
    """
    vector = arguments.vector(query_embedding, "query_embedding")
    call = Call()
    request = call.search_vectors
    request.queries.dimension = len(vector)
    request.queries.float32_le = vector.float32_le
    _fill_search(request, k, label, filters, property, ids_only)
    replies = yield from scope.read(call, request.options, as_of, timeout_seconds)
    return [Hit(hit) for reply in replies for hit in reply.search_vectors.hits[:]]


def vector_search_many(
    scope: Scope,
    query_embeddings: Column,
    k: int = 10,
    label: str | None = None,
    filters: Filters = None,
    *,
    property: str = "embedding",
    ids_only: bool = False,
    as_of: AsOf = None,
    timeout_seconds: float | None = None,
) -> Steps[list[list[Hit]]]:
    """Run `vector_search` for each row of a matrix or list of vectors, on one snapshot."""
    call = Call()
    request = call.search_vectors
    count = columns.put_vectors(query_embeddings, "query_embeddings", request.queries)
    _fill_search(request, k, label, filters, property, ids_only)
    hits: list[list[Hit]] = [[] for _ in range(count)]
    if count:
        for reply in (yield from scope.read(call, request.options, as_of, timeout_seconds)):
            for hit in reply.search_vectors.hits:
                hits[hit.query].append(Hit(hit))
    return hits


def _fill_search(
    request: SearchVectorsRequest,
    k: int,
    label: str | None,
    filters: Filters,
    property: str,
    ids_only: bool,
) -> None:
    request.k = arguments.whole_number(k, "k")
    if label is not None:
        request.label = arguments.text(label, "label")
    if property != "embedding":
        request.property = arguments.text(property, "property")
    fill_filter(filters, request.filter)
    request.ids_only = bool(ids_only)


def edge_types(edge_type: Names) -> list[str]:
    types = arguments.names(edge_type, "edge_type")
    if edge_type is not None and not types:  # on the wire, no types means every type
        raise InvalidArgument("edge_type is empty; give None for every type", field="edge_type")
    return types
