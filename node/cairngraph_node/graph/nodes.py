"""One tenant's nodes: a number for each id, and the little that every query needs to know."""

from collections.abc import Callable, Iterable, Sequence
from typing import Final

import numpy as np

from cairngraph_core.model.slots import shard_of, slot_of
from cairngraph_node.graph.arrays import Mask, Numbers, with_room

ABSENT: Final = 0  # the label set of a node that is deleted, or is held elsewhere


class NodeTable:
    """The arrays are indexed by number, and may be longer than `size`."""

    def __init__(self, shard_count: int) -> None:
        self._shard_count = shard_count
        self.numbers: dict[str, int] = {}
        self.ids = np.zeros(0, object)
        self.slot = np.zeros(0, np.int16)
        self.shard = np.zeros(0, np.int16)
        self.changed_at = np.zeros(0, np.int64)  # 0 if no version of it is held here
        self.label_set = np.zeros(0, np.int32)
        self.last_changed_at = 0
        self._label_sets: dict[tuple[str, ...], int] = {}

    @property
    def size(self) -> int:
        return len(self.numbers)

    def intern(self, node_id: str) -> int:
        number = self.numbers.get(node_id)
        if number is None:
            number = self.numbers[node_id] = len(self.numbers)
            if number == len(self.ids):
                self.ids = with_room(self.ids, number + 1)
                self.slot = with_room(self.slot, number + 1)
                self.shard = with_room(self.shard, number + 1)
                self.changed_at = with_room(self.changed_at, number + 1)
                self.label_set = with_room(self.label_set, number + 1)
            self.ids[number] = node_id
            slot = self.slot[number] = slot_of(node_id)
            self.shard[number] = shard_of(slot, self._shard_count)
        return number

    def intern_all(self, node_ids: Sequence[str]) -> Numbers:
        try:
            return np.fromiter(map(self.numbers.__getitem__, node_ids), np.int32, len(node_ids))
        except KeyError:
            return np.fromiter(map(self.intern, node_ids), np.int32, len(node_ids))

    def find_all(self, node_ids: Iterable[str]) -> Numbers:
        """Return the numbers of those ids that have one."""
        return np.array([n for n in map(self.numbers.get, node_ids) if n is not None], np.intp)

    def set(self, number: int, timestamp: int, labels: tuple[str, ...] | None) -> None:
        """Note a node's latest version. `labels` is None if that deletes it."""
        sets = self._label_sets
        self.label_set[number] = (
            ABSENT if labels is None else sets.setdefault(labels, len(sets) + 1)
        )
        self.changed_at[number] = timestamp
        self.last_changed_at = max(self.last_changed_at, timestamp)

    def exists(self, node_id: str) -> bool:
        number = self.numbers.get(node_id)
        return number is not None and self.label_set.item(number) != ABSENT

    def last_change(self, node_id: str) -> int:
        number = self.numbers.get(node_id)
        return 0 if number is None else self.changed_at.item(number)

    def changed_after(self, timestamp: int) -> Numbers:
        if self.last_changed_at <= timestamp:
            return np.zeros(0, np.intp)
        return np.flatnonzero(self.changed_at[: self.size] > timestamp)

    def label_sets_where(self, test: Callable[[tuple[str, ...]], bool]) -> Mask:
        """Return a mask to index with `label_set`. It is False for an absent node."""
        return np.array([False, *map(test, self._label_sets)])

    def forget(self, shard: int) -> Numbers:
        """Forget a shard's nodes, and return their numbers, which they keep."""
        numbers = np.flatnonzero(self.shard[: self.size] == shard)
        self.changed_at[numbers] = 0
        self.label_set[numbers] = ABSENT
        return numbers
