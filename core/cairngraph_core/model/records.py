"""A version of a node or an edge as it is stored: a MessagePack array.

Fields are known by position. A later format may add fields at the end, with defaults, and nothing
else. What MessagePack has no type for is an extension, whose code is fixed here.
"""

from typing import Any, Final, TypeAlias

import msgspec
from msgspec.msgpack import Decoder, Encoder, Ext

from cairngraph.temporal import Date, DateTime, Duration, LocalDateTime, LocalTime, Temporal, Time
from cairngraph.values import Vector


class NodeRecord(msgspec.Struct, array_like=True, gc=False):
    labels: tuple[str, ...]
    version: int
    properties: dict[str, Any]
    agent_metadata: dict[str, Any]


class EdgeHead(msgspec.Struct, array_like=True, gc=False):
    """The start of an `EdgeRecord`: the part that never changes."""

    edge_type: str
    source_id: str
    target_id: str


class EdgeRecord(EdgeHead, array_like=True, gc=False):
    version: int
    properties: dict[str, Any]
    agent_metadata: dict[str, Any]


Record: TypeAlias = NodeRecord | EdgeRecord

_VECTOR_CODE: Final = 1
_TEMPORAL_CLASSES: Final[dict[int, type[Temporal]]] = {
    2: Date,
    3: LocalTime,
    4: Time,
    5: LocalDateTime,
    6: DateTime,
    7: Duration,
}
_TEMPORAL_CODES: Final = {cls: code for code, cls in _TEMPORAL_CLASSES.items()}


def _to_extension(value: Vector | Temporal) -> Ext:
    if isinstance(value, Vector):
        return Ext(_VECTOR_CODE, value.float32_le)
    return Ext(_TEMPORAL_CODES[type(value)], msgspec.msgpack.encode(value.parts()))


def from_extension(code: int, data: memoryview) -> Vector | Temporal:
    if code == _VECTOR_CODE:
        return Vector.from_bytes(bytes(data))
    return _TEMPORAL_CLASSES[code](*msgspec.msgpack.decode(data))


encode: Final = Encoder(enc_hook=_to_extension).encode
decode_node: Final = Decoder(NodeRecord, ext_hook=from_extension).decode
decode_edge: Final = Decoder(EdgeRecord, ext_hook=from_extension).decode
decode_edge_head: Final = Decoder(EdgeHead).decode
