"""Positions as callers hold them. Callers keep cursors, so this format is never changed.

A cursor is base64url of: format(1) timestamp(8) step(1) entity id, and then a digest(8) of those
with the tenant. That catches mistakes. It is no secret: a position gives no right to read.
"""

import struct
from base64 import urlsafe_b64decode, urlsafe_b64encode
from hashlib import blake2b
from typing import Final

from cairngraph.errors import InvalidArgument
from cairngraph.limits import ID_MAX_BYTES
from cairngraph_core.model.change_order import Position

_FORMAT: Final = 1
_HEAD: Final = struct.Struct(">BqB")
_CHECK_BYTES: Final = 8
_EVENT_ID_BYTES: Final = 16
_MAX_CHARACTERS: Final = 2 * ID_MAX_BYTES


def encode(tenant: str, position: Position) -> str:
    body = _body(position)
    return urlsafe_b64encode(body + _digest(tenant, body)[:_CHECK_BYTES]).rstrip(b"=").decode()


def decode(tenant: str, cursor: str) -> Position:
    try:
        body = urlsafe_b64decode(cursor[:_MAX_CHARACTERS] + "==")[:-_CHECK_BYTES]
        _, timestamp, step = _HEAD.unpack_from(body)
        position = Position(timestamp, step, body[_HEAD.size :].decode())
    except (ValueError, struct.error):
        pass
    else:
        if position.whole_through >= 0 and encode(tenant, position) == cursor:
            return position
    raise InvalidArgument("the cursor is damaged, or is another tenant's", field="cursor")


def require_past(position: Position, now: int) -> None:
    if position.timestamp > now:
        raise InvalidArgument("the cursor is in the future: it is another store's", field="cursor")


def event_id(tenant: str, position: Position) -> str:
    return _digest(tenant, _body(position)).hex()


def _body(position: Position) -> bytes:
    return _HEAD.pack(_FORMAT, position.timestamp, position.step) + position.entity_id.encode()


def _digest(tenant: str, body: bytes) -> bytes:
    return blake2b(f"{tenant}\0".encode() + body, digest_size=_EVENT_ID_BYTES).digest()
