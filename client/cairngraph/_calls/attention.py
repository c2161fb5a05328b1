"""Graph-grounded attention."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import fields
from typing import Any, TypeAlias

from cairngraph._attention_results import Attention, CollectionProfile, Suggestions
from cairngraph._calls import arguments, reads
from cairngraph._calls.analytics import real_number
from cairngraph._calls.arguments import AsOf, Names, Numbers
from cairngraph._calls.effects import Steps
from cairngraph._calls.filters import Filters, fill_filter
from cairngraph._calls.scope import Scope
from cairngraph._results import Hit, Node
from cairngraph.v1 import attention_service_pb2 as pb
from cairngraph.v1.search_service_pb2 import SearchMode
from cairngraph.v1.session_service_pb2 import Call

Evidence: TypeAlias = Mapping[str, float] | Iterable[Hit | Node | str | tuple[str, float]]


def attend(
    scope: Scope,
    text: str = "",
    k: int = 10,
    label: Names = None,
    filters: Filters = None,
    *,
    query_embedding: Numbers | None = None,
    edge_type: Names = None,
    weight: str | None = None,
    resolution: float = 1,
    communities: int = 1,
    max_staleness_seconds: float = 0,
    ids_only: bool = False,
    as_of: AsOf = None,
    timeout_seconds: float | None = None,
) -> Steps[Attention]:
    """Route a question to the community that it is about, rank that, and search within it.

    The question is `text`, `query_embedding` or both. `label` and `filters` choose the hits, and
    `edge_type`, `weight` and `resolution` are as in `detect_communities`.

    Args:
        communities: How many of those that match best to search.
        max_staleness_seconds: Communities that were found this recently will do, even if the graph
            has changed since.
    """
    call = Call()
    request = call.attend
    request.text = arguments.text(text, "text")
    request.k = arguments.whole_number(k, "k")
    _fill_collection(request, label, filters, edge_type)
    if query_embedding is not None:
        vector = arguments.vector(query_embedding, "query_embedding")
        request.query_embedding.float32_le = vector.float32_le
    if weight is not None:
        request.weight_property = arguments.text(weight, "weight")
    request.resolution = real_number(resolution, "resolution")
    request.communities = arguments.whole_number(communities, "communities")
    request.max_staleness_seconds = real_number(max_staleness_seconds, "max_staleness_seconds")
    request.ids_only = bool(ids_only)
    replies = yield from scope.read(call, request.options, as_of, timeout_seconds)
    if warning := replies[0].attend.warning:
        warnings.warn(warning, RuntimeWarning, stacklevel=4)
    focus = replies[0].attend.focus
    return Attention(
        hits=[Hit(hit) for reply in replies for hit in reply.attend.hits],
        communities=focus.communities[:],
        node_count=focus.node_count,
        central=list(zip(focus.central_ids, focus.central_scores, strict=True)),
        cached=focus.cached,
    )


def record_inference(
    scope: Scope,
    question: str,
    answer: str,
    evidence: Evidence,
    *,
    confidence: float | None = None,
    properties: Mapping[str, Any] | None = None,
    node_id: str | None = None,
    agent_metadata: Mapping[str, Any] | None = None,
    request_id: str | None = None,
    timeout_seconds: float | None = None,
) -> Steps[Node]:
    """Create an `Inference` node with a `DERIVED_FROM` edge to each piece of evidence, at once.

    An edge's `weight` is a hit's score or 0 if that is negative, the number given with an id, or
    else 1. Raises `NotFound` if evidence is missing.
    """
    call = Call()
    request = call.record_inference
    request.question = arguments.text(question, "question")
    request.answer = arguments.text(answer, "answer")
    pieces: Any = evidence.items() if isinstance(evidence, Mapping) else evidence
    is_one = isinstance(pieces, str) or not isinstance(pieces, Iterable)
    request.evidence.extend([_evidence(piece) for piece in ([pieces] if is_one else pieces)])
    if confidence is not None:
        request.confidence = real_number(confidence, "confidence")
    if node_id is not None:
        request.node_id = arguments.text(node_id, "node_id")
    arguments.fill_map(properties, request.properties, "properties")
    reply = yield from scope.write(
        call, request.options, agent_metadata, request_id, timeout_seconds
    )
    return Node(reply.record_inference.node)


def profile_collection(
    scope: Scope,
    label: Names = None,
    filters: Filters = None,
    *,
    edge_type: Names = None,
    as_of: AsOf = None,
    timeout_seconds: float | None = None,
) -> Steps[CollectionProfile]:
    """Describe some nodes, or all, and suggest settings for searching them. Nothing is changed."""
    call = Call()
    request = call.profile_collection
    _fill_collection(request, label, filters, edge_type)
    replies = yield from scope.read(call, request.options, as_of, timeout_seconds)
    response = replies[0].profile_collection
    found = {field.name: getattr(response, field.name) for field in fields(CollectionProfile)}
    suggested = {f.name: getattr(response.suggestions, f.name) for f in fields(Suggestions)}
    suggested["mode"] = SearchMode.Name(suggested["mode"]).removeprefix("SEARCH_MODE_").lower()
    suggested["reasons"] = dict(sorted(suggested["reasons"].items()))
    found["suggestions"] = Suggestions(**suggested)
    return CollectionProfile(**found)


def _fill_collection(
    request: pb.AttendRequest | pb.ProfileCollectionRequest,
    label: Names,
    filters: Filters,
    edge_type: Names,
) -> None:
    request.SetInParent()
    request.labels.extend(arguments.names(label, "label"))
    fill_filter(filters, request.filter)
    request.edge_types.extend(reads.edge_types(edge_type))


def _evidence(piece: object) -> pb.Evidence:
    match piece:
        case Hit():
            return pb.Evidence(node_id=piece.node_id, weight=max(piece.score, 0))
        case Node():
            return pb.Evidence(node_id=piece.node_id)
        case (node_id, weight):
            node_id, weight = arguments.text(node_id, "evidence"), real_number(weight, "evidence")
            return pb.Evidence(node_id=node_id, weight=weight)
        case _:
            return pb.Evidence(node_id=arguments.text(piece, "evidence"))
