"""Cypher's four relations between values.

Equality and comparison are what expressions use, and give null for "unknown". Equivalence and
orderability are their total counterparts, for DISTINCT and grouping and for ORDER BY.
"""

import operator
from collections.abc import Callable, Hashable, Iterable
from typing import Any, Final

from cairngraph._civil import DAY_SECONDS, MONTH_SECONDS
from cairngraph.temporal import Date, DateTime, Duration, LocalDateTime, LocalTime, Time
from cairngraph.values import Vector
from cairngraph_core.cypher.values.entities import Node, Path, Relationship
from cairngraph_core.cypher.values.types import INSTANTS, LISTS, NUMBERS, Value

_COMPARABLE: Final = frozenset((int, float, str, bool, bytes))
_RANKS: Final[dict[type, int]] = {
    cls: rank
    for rank, cls in enumerate(
        (
            *(dict, Node, Relationship, list, Path),
            *(DateTime, LocalDateTime, Date, Time, LocalTime, Duration),
            *(bytes, str, bool, int),
        )
    )
}
_NUMBER_RANK: Final = _RANKS[int]
_NAN_KEY: Final = (_NUMBER_RANK + 1,)
_NULL_KEY: Final = (_NUMBER_RANK + 2,)


def equals(left: Value, right: Value) -> bool | None:
    if left is None or right is None:
        return None
    cls, other = type(left), type(right)
    if cls is not other:
        both = (cls in NUMBERS and other in NUMBERS) or (cls in LISTS and other in LISTS)
        return both and bool(left == right)  # a list is rounded to float32 to meet a vector
    if cls is list:
        return len(left) == len(right) and _all(map(equals, left, right))
    if cls is dict:
        return left.keys() == right.keys() and _all(equals(left[key], right[key]) for key in left)
    return bool(left == right)


def not_equals(left: Value, right: Value) -> bool | None:
    same = equals(left, right)
    return None if same is None else not same


def _all(answers: Iterable[bool | None]) -> bool | None:
    result: bool | None = True
    for answer in answers:
        if answer is None:
            result = None
        elif not answer:
            return False
    return result


def _comparison(holds: Callable[[Any, Any], bool]) -> Callable[[Value, Value], bool | None]:
    def compare(left: Value, right: Value) -> bool | None:
        cls, other = type(left), type(right)
        if (cls is other and cls in _COMPARABLE) or (cls in NUMBERS and other in NUMBERS):
            return holds(left, right)
        if cls in LISTS and other in LISTS:
            for mine, theirs in zip(left, right, strict=False):
                if not equals(mine, theirs):
                    return compare(mine, theirs)
            return holds(len(left), len(right))
        if cls is other and cls in INSTANTS:
            return holds(left.sort_key(), right.sort_key())
        return None

    return compare


less: Final = _comparison(operator.lt)
less_or_equal: Final = _comparison(operator.le)
greater: Final = _comparison(operator.gt)
greater_or_equal: Final = _comparison(operator.ge)


def grouping_key(value: Value) -> Hashable:
    """Return a key that is the same for equivalent values: 1 and 1.0, two nulls, two NaNs."""
    cls = type(value)
    key: Hashable = value
    if cls is str or cls is int:
        return key
    if cls is float:
        return key if value == value else _NAN_KEY
    if cls is bool:
        return bool, value
    if cls in LISTS:
        return list, *map(grouping_key, value)
    if cls is dict:
        return frozenset([(name, grouping_key(item)) for name, item in value.items()])
    return key


def order_key(value: Value) -> tuple[Any, ...]:
    """Return a key that sorts any values as ORDER BY does, with null last."""
    cls = type(value)
    if cls in NUMBERS:
        return (_NUMBER_RANK, value) if value == value else _NAN_KEY
    if cls in _COMPARABLE:
        return _RANKS[cls], value
    if value is None:
        return _NULL_KEY
    if cls is list or cls is Vector:
        return _RANKS[list], *map(order_key, value)
    rank = _RANKS[cls]
    if cls is Node or cls is Relationship:
        return rank, value.id
    if cls is dict:
        names = sorted(value)
        return rank, len(names), names, [order_key(value[name]) for name in names]
    if cls is Path:
        steps = zip(value.relationships, value.nodes[1:], strict=True)
        return rank, value.nodes[0].id, *[(edge.id, node.id) for edge, node in steps]
    if cls is Duration:
        seconds = value.months * MONTH_SECONDS + value.days * DAY_SECONDS + value.seconds
        return rank, seconds, value.nanoseconds, value.parts()
    return rank, value.sort_key(), value.parts()
