"""Nodes and edges, for the code that treats them alike."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Final, Generic, TypeVar

import msgspec

from cairngraph.internal.v1.node_service_pb2 import ENTITY_KIND_EDGE, ENTITY_KIND_NODE, EntityKind
from cairngraph_core.model.records import Record, decode_edge, decode_node

R = TypeVar("R", bound=Record)


@dataclass(frozen=True, slots=True)
class Kind(Generic[R]):
    name: str
    code: EntityKind.ValueType
    decode: Callable[[bytes], R]


NODE: Final = Kind("node", ENTITY_KIND_NODE, decode_node)
EDGE: Final = Kind("edge", ENTITY_KIND_EDGE, decode_edge)


class Version(msgspec.Struct, Generic[R], gc=False):
    id: str
    record: R
    encoded: bytes
    timestamp: int  # 0 until it is committed
