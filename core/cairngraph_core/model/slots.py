"""Which shard an id belongs to. An id names a slot, and a shard owns a range of slots."""

import re
from base64 import b32encode
from typing import Final
from zlib import crc32

SLOTS: Final = 4096
META_GROUP: Final = 0  # the shards are groups 1 and up
ID_SEED_BYTES: Final = 10

_GENERATED: Final = re.compile(r"cg_([0-9a-f]{3})_")


def group_name(group: int) -> str:
    return "meta" if group == META_GROUP else str(group)


def slot_of(entity_id: str) -> int:
    """Return the slot that a generated id names, or that any other hashes to."""
    if entity_id.startswith("cg_") and (generated := _GENERATED.match(entity_id)):
        return int(generated[1], 16)
    return crc32(entity_id.encode()) % SLOTS


def shard_of(slot: int, shards: int) -> int:
    return 1 + slot * shards // SLOTS


def slots_of(shard: int, shards: int) -> range:
    return range(-(-(shard - 1) * SLOTS // shards), -(-shard * SLOTS // shards))


class IdGenerator:
    """Makes ids in chosen slots. The same seed gives the same ids, in the same order."""

    def __init__(self, seed: bytes) -> None:
        self.seed = seed
        self._stem = ""
        self._count = 0

    def in_slot(self, slot: int) -> str:
        if not self._stem:
            self._stem = b32encode(self.seed[:ID_SEED_BYTES]).decode().lower()
        self._count += 1
        return f"cg_{slot:03x}_{self._stem}{self._count:x}"
