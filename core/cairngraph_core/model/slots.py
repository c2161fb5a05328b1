"""Which shard an id belongs to. An id names a slot, and a shard owns a range of slots."""

from base64 import b32encode
from collections.abc import Iterable
from typing import Final
from zlib import crc32

SLOTS: Final = 4096
META_GROUP: Final = 0  # the shards are groups 1 and up
ID_SEED_BYTES: Final = 10

# A generated id starts with the prefix of its slot.
_PREFIXES: Final = [f"cg_{slot:03x}_" for slot in range(SLOTS)]
_PREFIX_LENGTH: Final = len(_PREFIXES[0])
_slot_named: Final = {prefix: slot for slot, prefix in enumerate(_PREFIXES)}.get


def group_name(group: int) -> str:
    return "meta" if group == META_GROUP else str(group)


def slot_of(entity_id: str) -> int:
    """Return the slot that a generated id names, or that any other hashes to."""
    slot = _slot_named(entity_id[:_PREFIX_LENGTH])
    return crc32(entity_id.encode()) % SLOTS if slot is None else slot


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
        return self.in_slots([slot])[0]

    def in_slots(self, slots: Iterable[int]) -> list[str]:
        if not self._stem:
            self._stem = b32encode(self.seed[:ID_SEED_BYTES]).decode().lower()
        stem, numbered = self._stem, enumerate(slots, self._count + 1)
        # hex() takes half the time of a format specifier.
        ids = [f"{_PREFIXES[slot]}{stem}{hex(number)[2:]}" for number, slot in numbered]
        self._count += len(ids)
        return ids
