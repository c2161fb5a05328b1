"""What calls return. Nodes, edges and hits wrap their messages, and decode only what is read."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from cairngraph import _datetimes
from cairngraph.errors import FailedPrecondition
from cairngraph.temporal import Temporal
from cairngraph.v1 import graph_pb2, graph_service_pb2, value_pb2
from cairngraph.values import from_proto, map_from_proto

if TYPE_CHECKING:
    from google.protobuf.internal.containers import MessageMap

_Message = TypeVar("_Message", graph_pb2.Node, graph_pb2.Edge)
_MAY_HOLD_TIMES = (Temporal, list, dict)


class _Entity(Generic[_Message]):
    """One version of a node or an edge. Changing it changes nothing in the graph."""

    __slots__ = ("_agent_metadata", "_message", "_properties")

    def __init__(self, message: _Message) -> None:
        self._message: _Message = message
        self._properties: dict[str, Any] | None = None
        self._agent_metadata: dict[str, Any] | None = None

    @property
    def properties(self) -> dict[str, Any]:
        """The properties, in no particular order."""
        if self._properties is None:
            self._properties = decode_map(self._message.properties)
        return self._properties

    @property
    def agent_metadata(self) -> dict[str, Any]:
        """What the writer of this version said about itself."""
        if self._agent_metadata is None:
            self._agent_metadata = decode_map(self._message.agent_metadata)
        return self._agent_metadata

    @property
    def version(self) -> int:
        """1 when created, and one more with each commit that changes it."""
        return self._message.version

    @property
    def timestamp(self) -> int:
        """The commit that wrote this version, in nanoseconds since 1970; 0 if uncommitted."""
        return self._message.timestamp

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, _Entity):
            return NotImplemented
        return type(self) is type(other) and bool(self._message == other._message)

    def __reduce__(self) -> tuple[type, tuple[_Message]]:
        return type(self), (self._message,)


class Node(_Entity[graph_pb2.Node]):
    """One version of a node."""

    __slots__ = ()

    @property
    def node_id(self) -> str:
        return self._message.node_id

    @property
    def labels(self) -> list[str]:
        return self._message.labels[:]

    def __hash__(self) -> int:
        return hash((self.node_id, self.version))

    def __repr__(self) -> str:
        return (
            f"Node(node_id={self.node_id!r}, labels={self.labels!r},"
            f" properties={_by_name(self.properties)!r}, version={self.version})"
        )


class Edge(_Entity[graph_pb2.Edge]):
    """One version of a directed edge."""

    __slots__ = ()

    @property
    def edge_id(self) -> str:
        return self._message.edge_id

    @property
    def edge_type(self) -> str:
        return self._message.edge_type

    @property
    def source_id(self) -> str:
        return self._message.source_id

    @property
    def target_id(self) -> str:
        return self._message.target_id

    def __hash__(self) -> int:
        return hash((self.edge_id, self.version))

    def __repr__(self) -> str:
        return (
            f"Edge(edge_id={self.edge_id!r}, edge_type={self.edge_type!r},"
            f" source_id={self.source_id!r}, target_id={self.target_id!r},"
            f" properties={_by_name(self.properties)!r}, version={self.version})"
        )


class Hit:
    """A node that a search found."""

    __slots__ = ("_message", "_node")

    def __init__(self, message: graph_service_pb2.Hit) -> None:
        self._message = message
        self._node: Node | None = None

    @property
    def node_id(self) -> str:
        return self._message.node_id

    @property
    def score(self) -> float:
        """Higher is better. By vector it is the index's metric, and by text BM25."""
        return self._message.score

    @property
    def passage(self) -> str | None:
        """The part of a document's text that answers best. None for other nodes."""
        return self._message.passage or None

    @property
    def path(self) -> list[str]:
        """If edges led to it, the ids of the nodes on the way, ending with its own."""
        return self._message.path[:]

    @property
    def path_edge_types(self) -> list[str]:
        """The type of the edge between each node of `path` and the next."""
        return self._message.path_edge_types[:]

    @property
    def node(self) -> Node:
        if self._node is None:
            if not self._message.HasField("node"):
                raise FailedPrecondition("a search with ids_only=True has no nodes; use node_id")
            self._node = Node(self._message.node)
        return self._node

    def __repr__(self) -> str:
        return f"Hit(node_id={self.node_id!r}, score={self.score:.4f})"


class Traversal:
    """What a traversal reached, nearest first."""

    def __init__(self, parts: list[graph_service_pb2.TraverseResponse], ids_only: bool) -> None:
        self._parts = parts
        self._ids_only = ids_only

    @cached_property
    def node_ids(self) -> list[str]:
        """The ids of the nodes reached, each once, and never the start."""
        if self._ids_only:
            return [node_id for part in self._parts for node_id in part.node_ids[:]]
        return [node.node_id for part in self._parts for node in part.nodes]

    @cached_property
    def nodes(self) -> list[Node]:
        """The nodes of `node_ids`."""
        return [Node(node) for part in self._full_parts() for node in part.nodes]

    @cached_property
    def edges(self) -> list[Edge]:
        """The edges followed, each once, self-loops and parallel edges included."""
        return [Edge(edge) for part in self._full_parts() for edge in part.edges]

    def _full_parts(self) -> list[graph_service_pb2.TraverseResponse]:
        if self._ids_only:
            raise FailedPrecondition("a traversal with ids_only=True has only node_ids")
        return self._parts

    def __repr__(self) -> str:
        if self._ids_only:
            return f"Traversal(node_ids={self.node_ids!r})"
        return f"Traversal(nodes={self.nodes!r}, edges={self.edges!r})"


def _by_name(properties: dict[str, Any]) -> dict[str, Any]:
    """Maps arrive in any order, and equal entities should print alike."""
    return dict(sorted(properties.items()))


def decode_map(proto_map: "MessageMap[str, value_pb2.Value]") -> dict[str, Any]:
    values: dict[str, Any] = map_from_proto(proto_map)
    for name, value in values.items():
        if isinstance(value, _MAY_HOLD_TIMES):
            values[name] = _with_standard_times(value)
    return values


def decode_value(message: value_pb2.Value) -> Any:
    return _with_standard_times(from_proto(message))


def _with_standard_times(value: object) -> object:
    if isinstance(value, list):
        return [_with_standard_times(item) for item in value]
    if isinstance(value, dict):
        return {key: _with_standard_times(item) for key, item in value.items()}
    return _datetimes.to_standard(value) if isinstance(value, Temporal) else value


class BatchIds(list[str]):
    """The ids of a batch's rows.

    Attributes:
        timestamp: The commit's, usable as `as_of`. Zero inside a transaction, or with no rows.
    """

    def __init__(self, ids: Iterable[str] = (), timestamp: int = 0) -> None:
        super().__init__(ids)
        self.timestamp = timestamp


@dataclass(frozen=True, slots=True)
class Index:
    """An index of a label's nodes.

    Attributes:
        kind: "property", "vector" or "text".
        label: None for the index of the embeddings of nodes that have no label.
        dimension: Of a vector index.
        metric: Of a vector index: "cosine", "dot" or "l2".
        language: Of a text index.
    """

    name: str
    kind: str
    label: str | None
    properties: list[str]
    dimension: int | None = None
    metric: str | None = None
    language: str | None = None
