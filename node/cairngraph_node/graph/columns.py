"""The properties that queries ask about, kept as columns and filled on first use.

A row holds what its node or edge has now, or is UNREAD: never read, written since, or too large.
"""

from collections.abc import Sequence
from itertools import compress
from typing import Final

import numpy as np

from cairngraph.values import Value, Vector
from cairngraph_core.model.filters import Path
from cairngraph_core.model.records import Record, encode
from cairngraph_node.graph.arrays import Numbers, with_room
from cairngraph_node.graph.values import UNREAD, Values

_COLUMNS_MAX: Final = 32
_SMALL_MAX_BYTES: Final = 256
_OF_ANY_SIZE: Final = frozenset((str, bytes, list, dict, Vector))


def large_bytes(value: Value) -> int:
    """Return about how large a value is if that is too large for a column, or else 0."""
    if type(value) not in _OF_ANY_SIZE:
        return 0
    size = len(value if isinstance(value, str | bytes) else encode(value))
    return size if size > _SMALL_MAX_BYTES else 0


class Columns:
    """The columns of one table that were used most lately."""

    def __init__(self) -> None:
        self._by_path: dict[Path, Values] = {}

    def get(self, path: Path, size: int) -> Values:
        column = self._by_path.pop(path, None)
        if column is None:
            column = Values(np.zeros(0, np.int8), np.zeros(0))
            if len(self._by_path) == _COLUMNS_MAX:
                del self._by_path[next(iter(self._by_path))]
        self._by_path[path] = column
        if len(column.kinds) < size:
            _grow(column, size)
        return column

    def fill(self, rows: Sequence[int], records: Sequence[Record]) -> None:
        """Note the latest records of some rows in every column, since reading them is the cost."""
        numbers, size = np.array(rows, np.intp), max(rows, default=0) + 1
        for path, column in self._by_path.items():
            _grow(column, size)
            places = (column.kinds[numbers] == UNREAD).nonzero()[0]
            found = [path.read(records[place]) for place in places.tolist()]
            if not _OF_ANY_SIZE.isdisjoint(map(type, found)):
                small = [not large_bytes(value) for value in found]
                places, found = places[small], list(compress(found, small))
            column.put(numbers[places], Values.of(found))

    def forget(self, rows: Numbers) -> None:
        for column in self._by_path.values():
            column.kinds[rows[rows < len(column)]] = UNREAD

    def forget_one(self, row: int) -> None:
        for column in self._by_path.values():
            if row < len(column.kinds):
                column.kinds[row] = UNREAD


def _grow(column: Values, size: int) -> None:
    column.kinds, column.numbers = with_room(column.kinds, size), with_room(column.numbers, size)
    if column.objects is not None:
        column.objects = with_room(column.objects, size)
