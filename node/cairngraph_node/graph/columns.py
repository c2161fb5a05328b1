"""The values that filters ask about, kept as columns and filled on first use."""

from typing import Any, Final

import numpy as np

from cairngraph.values import Value
from cairngraph_core.model.filters import Bound, OneOf, Path
from cairngraph_node.graph.arrays import Mask, Numbers, with_room

_COLUMNS_MAX: Final = 32
_EXACT_MAX: Final = 2**53  # a float64 holds every integer up to this
_NULL, _NUMBER, _STRING, _OTHER = range(4)


def _kind_of(value: Value) -> int:
    if value is None:
        return _NULL
    if type(value) is float or (type(value) is int and abs(value) <= _EXACT_MAX):
        return _NUMBER
    return _STRING if type(value) is str else _OTHER


class Column:
    """One path of every node. A row is right if `filled_at` is when its node last changed."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.filled_at = np.zeros(0, np.int64)
        self._kinds = np.zeros(0, np.int8)
        self._numbers = np.zeros(0, np.float64)
        self._objects = np.zeros(0, object)

    def make_room(self, size: int) -> None:
        self.filled_at = with_room(self.filled_at, size)
        self._kinds = with_room(self._kinds, size)
        self._numbers = with_room(self._numbers, size)
        self._objects = with_room(self._objects, size)

    def fill(self, number: int, timestamp: int, value: Any) -> None:
        kind = self._kinds[number] = _kind_of(value)
        self._numbers[number] = value if kind == _NUMBER else np.nan
        self._objects[number] = None if kind == _NUMBER else value
        self.filled_at[number] = timestamp

    def test(self, term: OneOf | Bound, numbers: Numbers) -> Mask:
        """Apply `term` to some rows: to numbers all at once, and to the rest one by one."""
        kinds = self._kinds[numbers]
        constants = term.constants if isinstance(term, OneOf) else [term.constant]
        exact = [constant for constant in constants if _kind_of(constant) == _NUMBER]
        mask: Mask
        if any(type(constant) is int and abs(constant) > _EXACT_MAX for constant in constants):
            mask = np.fromiter(map(term.holds, self._numbers[numbers].tolist()), bool, len(numbers))
        elif not exact:
            mask = np.zeros(len(numbers), bool)
        elif isinstance(term, OneOf):
            mask = np.isin(self._numbers[numbers], np.array(exact, np.float64))
        else:
            mask = term.ordering(self._numbers[numbers], exact[0])
        if term.holds(None):
            mask |= kinds == _NULL
        if strings := {constant for constant in constants if type(constant) is str}:
            places = np.flatnonzero(kinds == _STRING)
            holds = strings.__contains__ if isinstance(term, OneOf) else term.holds
            mask[places] = list(map(holds, self._objects[numbers[places]]))
        places = np.flatnonzero(kinds == _OTHER)
        mask[places] = list(map(term.holds, self._objects[numbers[places]]))
        return mask


class Columns:
    """The columns used most lately."""

    def __init__(self) -> None:
        self._by_path: dict[Path, Column] = {}

    def get(self, path: Path) -> Column:
        column = self._by_path.pop(path) if path in self._by_path else Column(path)
        self._by_path[path] = column
        if len(self._by_path) > _COLUMNS_MAX:
            del self._by_path[next(iter(self._by_path))]
        return column
