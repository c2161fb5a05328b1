"""Making, listing and dropping indexes."""

from typing import Final, Literal

from cairngraph._calls import arguments
from cairngraph._calls.arguments import AsOf, Names
from cairngraph._calls.effects import Steps
from cairngraph._calls.scope import Scope
from cairngraph._results import Index
from cairngraph.v1 import search_service_pb2 as pb
from cairngraph.v1.session_service_pb2 import Call

_METRICS: Final = {"cosine": pb.METRIC_COSINE, "dot": pb.METRIC_DOT, "l2": pb.METRIC_L2}
_METRIC_NAMES: Final = {code: name for name, code in _METRICS.items()}


def create_vector_index(
    scope: Scope,
    label: str,
    dimension: int,
    metric: Literal["cosine", "dot", "l2"] = "cosine",
    *,
    property: str = "embedding",
    name: str | None = None,
    if_not_exists: bool = False,
    request_id: str | None = None,
    timeout_seconds: float | None = None,
) -> Steps[Index]:
    """Index the vectors that a label's nodes have in `property`, and refuse any that do not fit.

    It takes the place of the index that the label's first `embedding` made. Raises `AlreadyExists`,
    or `FailedPrecondition` if a node already has a value that does not fit.
    """
    call = Call()
    request = call.create_vector_index
    request.label = arguments.text(label, "label")
    request.dimension = arguments.whole_number(dimension, "dimension")
    request.metric = arguments.choice(metric, _METRICS, "metric")
    request.property = arguments.text(property, "property")
    if name is not None:
        request.name = arguments.text(name, "name")
    request.if_not_exists = bool(if_not_exists)
    reply = yield from scope.write(call, request.options, None, request_id, timeout_seconds)
    return _index(reply.create_vector_index.index)


def create_text_index(
    scope: Scope,
    label: str,
    properties: Names,
    language: str = "english",
    *,
    name: str | None = None,
    if_not_exists: bool = False,
    request_id: str | None = None,
    timeout_seconds: float | None = None,
) -> Steps[Index]:
    """Search a label's nodes by these properties alone, and not by all their strings.

    `language` picks the stemmer, such as "german", or is "none". Raises `AlreadyExists`.
    """
    call = Call()
    request = call.create_text_index
    request.label = arguments.text(label, "label")
    request.properties.extend(arguments.names(properties, "properties"))
    request.language = arguments.text(language, "language")
    if name is not None:
        request.name = arguments.text(name, "name")
    request.if_not_exists = bool(if_not_exists)
    reply = yield from scope.write(call, request.options, None, request_id, timeout_seconds)
    return _index(reply.create_text_index.index)


def list_indexes(
    scope: Scope, *, as_of: AsOf = None, timeout_seconds: float | None = None
) -> Steps[list[Index]]:
    """Return the property, vector and text indexes, in order of name."""
    call = Call()
    request = call.list_indexes
    request.SetInParent()
    replies = yield from scope.read(call, request.options, as_of, timeout_seconds)
    return list(map(_index, replies[0].list_indexes.indexes))


def drop_index(
    scope: Scope,
    name: str,
    *,
    if_exists: bool = False,
    request_id: str | None = None,
    timeout_seconds: float | None = None,
) -> Steps[None]:
    """Remove an index of any kind, and leave the nodes as they are. Raises `NotFound`."""
    call = Call()
    request = call.drop_index
    request.name, request.if_exists = arguments.text(name, "name"), bool(if_exists)
    yield from scope.write(call, request.options, None, request_id, timeout_seconds)


def _index(message: pb.Index) -> Index:
    return Index(
        name=message.name,
        kind=pb.IndexKind.Name(message.kind).removeprefix("INDEX_KIND_").lower(),
        label=message.label or None,
        properties=message.properties[:],
        dimension=message.dimension or None,
        metric=_METRIC_NAMES.get(message.metric),
        language=message.language or None,
    )
