"""`engine.nodes`: nodes as dicts, whose properties are keyword arguments."""

from collections.abc import Mapping
from typing import Any, Final

from cairngraph._calls import arguments, reads, writes
from cairngraph._calls.arguments import AsOf, Names
from cairngraph._calls.effects import Steps
from cairngraph._calls.filters import Filters, fill_filter
from cairngraph._calls.scope import Scope
from cairngraph._provenance_results import Page, Record, node_record
from cairngraph._results import Node
from cairngraph.errors import InvalidArgument
from cairngraph.v1.session_service_pb2 import Call

_NODES_PER_CALL: Final = 10_000
# A node's dict has these beside its properties. As keywords they would become properties unnoticed.
_NOT_PROPERTIES: Final = ("id", "labels", "node_type", "version", "updated_at")


def create(
    scope: Scope,
    /,
    *,
    node_id: str | None = None,
    node_type: str | None = None,
    labels: Names = (),
    properties: Mapping[str, Any] | None = None,
    agent_metadata: Mapping[str, Any] | None = None,
    last_modified_by_agent_id: str | None = None,
    request_id: str | None = None,
    timeout_seconds: float | None = None,
    **fields: Any,
) -> Steps[Record]:
    """Create a node. Every other keyword, such as `title` or `metadata`, is a property.

    `last_modified_by_agent_id` is the `agent_id` of `agent_metadata`; either will do.
    """
    node = yield from writes.add_node(
        scope,
        node_id,
        labels,
        _properties(properties, fields),
        node_type=node_type,
        agent_metadata=_signed(agent_metadata, last_modified_by_agent_id),
        request_id=request_id,
        timeout_seconds=timeout_seconds,
    )
    return node_record(node)


def update(
    scope: Scope,
    /,
    node_id: str,
    *,
    properties: Mapping[str, Any] | None = None,
    expected_version: int | None = None,
    agent_metadata: Mapping[str, Any] | None = None,
    last_modified_by_agent_id: str | None = None,
    request_id: str | None = None,
    timeout_seconds: float | None = None,
    **fields: Any,
) -> Steps[Record]:
    """Patch a node, with keywords as in `create`. Dicts are merged at every depth; None removes.

    It makes a new version even if no property is given, which is how an agent signs one off.
    Raises `NotFound`, or `VersionConflict` if the node is not at `expected_version`.
    """
    call = Call()
    request = call.update_node
    request.node_id, request.merge_maps = arguments.text(node_id, "node_id"), True
    arguments.fill_map(_properties(properties, fields), request.properties, "properties")
    if expected_version is not None:
        version = arguments.whole_number(expected_version, "expected_version", bits=64)
        request.expected_version = version
    signed = _signed(agent_metadata, last_modified_by_agent_id)
    reply = yield from scope.write(call, request.options, signed, request_id, timeout_seconds)
    return node_record(Node(reply.update_node.node))


def get(
    scope: Scope, node_id: str, as_of: AsOf = None, *, timeout_seconds: float | None = None
) -> Steps[Record | None]:
    """Return a node, or None if there is none with this id."""
    node = yield from reads.get_node(scope, node_id, as_of, timeout_seconds=timeout_seconds)
    return node_record(node) if node else None


def list_nodes(
    scope: Scope,
    filter_metadata: Filters = None,
    *,
    node_type: str | None = None,
    limit: int | None = None,
    page_token: str | None = None,
    as_of: AsOf = None,
    timeout_seconds: float | None = None,
) -> Steps[Page[Record]]:
    """Return the nodes that a filter admits, in order of id: all of them, or the next `limit`.

    The filter is as in `query`, so `{"agent_metadata.confidence_score": {"$gte": 0.9}}` is one.
    """
    call, found, most = Call(), Page[Record](), arguments.limit(limit)
    request = call.find_nodes
    if node_type is not None:
        filter_metadata = {"$and": [{"node_type": node_type}, filter_metadata or {}]}
    fill_filter(filter_metadata, request.filter)
    request.after_id = arguments.text(page_token or "", "page_token")
    while True:
        request.limit = min(most - len(found) + 1, _NODES_PER_CALL)  # one more shows if it ends
        replies = yield from scope.read(call, request.options, as_of, timeout_seconds)
        nodes = [node for reply in replies for node in reply.find_nodes.nodes]
        found += (node_record(Node(node)) for node in nodes)
        if len(found) > most:
            del found[most:]
            found.next_page_token = found[-1]["id"]
        if found.next_page_token or len(nodes) < request.limit:
            return found
        request.after_id = nodes[-1].node_id


def _properties(properties: Mapping[str, Any] | None, fields: Record) -> Record:
    for name in _NOT_PROPERTIES:
        if name in fields:
            raise InvalidArgument(
                f"{name}= cannot be set here; for a property of that name, use properties=",
                field=name,
            )
    return {**arguments.mapping(properties or {}, "properties"), **fields}


def _signed(metadata: Mapping[str, Any] | None, agent_id: str | None) -> Mapping[str, Any] | None:
    if agent_id is None:
        return metadata
    signed = {"agent_id": agent_id, **arguments.mapping(metadata or {}, "agent_metadata")}
    if signed["agent_id"] != agent_id:
        raise InvalidArgument(
            "last_modified_by_agent_id is not the agent_id of agent_metadata",
            field="last_modified_by_agent_id",
        )
    return signed
