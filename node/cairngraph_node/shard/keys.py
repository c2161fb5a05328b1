"""The layout of a shard's store. Numbers are big-endian, and names hold no NUL.

    slot(2) "e" tenant NUL edge id NUL timestamp(8) live(1)    an EdgeRecord; empty if not live
    slot(2) "n" tenant NUL node id NUL timestamp(8) live(1)    a NodeRecord; empty if not live
    slot(2) "r" tenant NUL request id                          an Outcome
    slot(2) "u" tenant NUL entry id NUL timestamp(8) live(1)   the id of the node that has a value
    FF FF   "C" timestamp(8)                                   a CommitRecord
    FF FF   "D" attempt id                                     its timestamp(8), or 0 if aborted
    FF FF   "P" attempt id                                     a PrepareCommand that is open
    FF FF   "R"                                                a RestoreProgress
    FF FF   "S" tenant NUL timestamp(8)                        a Schema
    FF FF   "X" timestamp(8)                                   the key of that commit's Outcome

The slot is that of the id. A shard also holds, under their own slots, the edges that start or end
at its nodes. An id that one commit deletes and creates again has both versions, the live one last.
"""

from typing import Final

import msgspec

from cairngraph.internal.v1.state_pb2 import RequestKey
from cairngraph_core.model.slots import slot_of
from cairngraph_node.consensus.machine import GROUP_KEYS

EDGE: Final = b"e"
NODE: Final = b"n"
OUTCOME: Final = b"r"
UNIQUE: Final = b"u"
COMMITS: Final = GROUP_KEYS + b"C"
DECISIONS: Final = GROUP_KEYS + b"D"
PREPARES: Final = GROUP_KEYS + b"P"
SCHEMAS: Final = GROUP_KEYS + b"S"
EXPIRIES: Final = GROUP_KEYS + b"X"

LATEST: Final = 2**63 - 1
STAMP_BYTES: Final = 9


class CommitRecord(msgspec.Struct, array_like=True):
    """What one commit changed among the ids whose slots this shard owns, and who asked for it."""

    tenant: str
    request_id: str
    agent_metadata: msgspec.Raw
    node_ids: list[str]
    edge_ids: list[str]
    unique_ids: list[str] = []  # the entries of uniqueness constraints
    key_id: str = ""


def entity(kind: bytes, tenant: str, entity_id: str) -> bytes:
    """Return what the keys of all of an entity's versions start with."""
    return slot_of(entity_id).to_bytes(2) + kind + f"{tenant}\0{entity_id}\0".encode()


def stamp(timestamp: int, *, live: bool) -> bytes:
    return (timestamp << 8 | live).to_bytes(STAMP_BYTES)


def timestamp_of(key: bytes) -> int:
    return int.from_bytes(key[-STAMP_BYTES:-1])


def names_of(key: bytes) -> list[str]:
    """Return the tenant and the id in a version's key."""
    return key[3 : -STAMP_BYTES - 1].decode().split("\0")


def outcome(request: RequestKey) -> bytes:
    return request.slot.to_bytes(2) + OUTCOME + f"{request.tenant}\0{request.request_id}".encode()


def schema(tenant: str, timestamp: int) -> bytes:
    return SCHEMAS + f"{tenant}\0".encode() + timestamp.to_bytes(8)


def after(prefix: bytes) -> bytes:
    """Return the first key past all that start with `prefix`, which ends in a letter."""
    return prefix[:-1] + bytes([prefix[-1] + 1])
