"""Turns values into keys that are equal whenever the values are, to a filter or to Cypher."""

from collections.abc import Hashable
from typing import Any, Final

from cairngraph.values import Vector

_NAN: Final = ("NaN",)


def index_key(value: Any) -> Hashable:
    """1 and 1.0 have one key, and true has another. NaN, which equals nothing, has one too."""
    kind = type(value)
    if kind is str or kind is int:
        key: Hashable = value
    elif kind is float:
        key = value if value == value else _NAN
    elif kind is bool:
        key = ("bool", value)
    elif kind is list:
        key = ("list", *map(index_key, value))
    elif kind is Vector:
        key = ("list", *map(index_key, memoryview(value.float32_le).cast("f")))
    elif kind is dict:
        key = ("map", *[(name, index_key(value[name])) for name in sorted(value)])
    else:
        key = value
    return key
