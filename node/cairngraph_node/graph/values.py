"""Many values side by side, with the numbers among them ready for array operations."""

from collections.abc import Sequence
from math import nan
from typing import Any, Final, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from cairngraph_node.graph.arrays import Numbers, Objects, objects_of

EXACT_MAX: Final = 2**53  # a float64 holds every integer up to this

# An integer beyond EXACT_MAX is an OBJECT. UNREAD occurs only inside a column.
UNREAD, NULL, INTEGER, FLOAT, OBJECT = range(5)


def kind_of(value: object) -> int:
    if type(value) is float:
        return FLOAT
    if type(value) is int and -EXACT_MAX <= value <= EXACT_MAX:
        return INTEGER
    return NULL if value is None else OBJECT


class Values(msgspec.Struct):
    kinds: NDArray[np.int8]
    numbers: NDArray[np.float64]  # NaN unless the kind is INTEGER or FLOAT
    objects: Objects | None = None  # None unless the kind is OBJECT; may be left out if none is
    large_bytes: int = 0  # at most this much is held by values too large for a column

    @classmethod
    def of(cls, items: Sequence[Any]) -> Self:
        kinds = bytearray(map(kind_of, items))
        if OBJECT not in kinds:
            return cls(np.frombuffer(kinds, np.int8), np.array(items, np.float64))
        if kinds.count(OBJECT) == len(kinds):
            return cls.of_objects(objects_of(items))
        pairs = list(zip(items, kinds, strict=True))
        return cls(
            np.frombuffer(kinds, np.int8),
            np.array([item if kind in (INTEGER, FLOAT) else nan for item, kind in pairs], float),
            objects_of([item if kind == OBJECT else None for item, kind in pairs]),
        )

    @classmethod
    def of_objects(cls, objects: Objects) -> Self:
        """Wrap what holds no null and no number."""
        return cls(np.full(len(objects), OBJECT, np.int8), np.full(len(objects), nan), objects)

    def __len__(self) -> int:
        return len(self.kinds)

    def take(self, places: Numbers) -> "Values":
        objects = None if self.objects is None else self.objects.take(places)
        return Values(self.kinds.take(places), self.numbers.take(places), objects, self.large_bytes)

    def put(self, places: Numbers, values: "Values") -> None:
        self.kinds[places], self.numbers[places] = values.kinds, values.numbers
        if self.objects is None and values.objects is not None:
            self.objects = np.empty(len(self), object)
        if self.objects is not None:
            self.objects[places] = values.objects

    def are_all(self, kind: int) -> bool:
        return self.kinds.tobytes().count(kind) == len(self.kinds)

    def tolist(self) -> list[Any]:
        kinds, numbers = self.kinds.tobytes(), self.numbers
        items: list[Any]
        if INTEGER not in kinds and FLOAT not in kinds:
            items = [None] * len(kinds) if self.objects is None else self.objects.tolist()
        elif kinds.count(kinds[0]) == len(kinds):
            items = (numbers if kinds[0] == FLOAT else numbers.astype(np.int64)).tolist()
        else:
            merged = np.empty(len(kinds), object) if self.objects is None else self.objects.copy()
            integers, floats = self.kinds == INTEGER, self.kinds == FLOAT
            merged[integers], merged[floats] = numbers[integers].astype(np.int64), numbers[floats]
            items = merged.tolist()
        return items
