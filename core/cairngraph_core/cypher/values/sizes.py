"""How much memory values take, and the bounds on any one of them.

One step of an expression cannot be interrupted, so each step that can make a value much larger than
its inputs checks the size first.
"""

from typing import Final

from cairngraph.values import Vector
from cairngraph_core.cypher import faults
from cairngraph_core.cypher.values.entities import Path
from cairngraph_core.cypher.values.types import ENTITIES, Value

QUERY_LIST_MAX_ITEMS: Final = 2_000_000
QUERY_STRING_MAX_CHARACTERS: Final = 16 * 1024 * 1024
QUERY_VALUE_MAX_DEPTH: Final = 64

_SCALAR_BYTES: Final = 40  # an object and the pointer to it
_OBJECT_BYTES: Final = 64


def check_list_size(items: int) -> None:
    if items > QUERY_LIST_MAX_ITEMS:
        raise faults.too_large(f"a list holds at most {QUERY_LIST_MAX_ITEMS:,} items")


def check_string_size(characters: int) -> None:
    if characters > QUERY_STRING_MAX_CHARACTERS:
        raise faults.too_large(f"a string holds at most {QUERY_STRING_MAX_CHARACTERS:,} characters")


def check_nesting(container: Value) -> None:
    """Refuse a new list or map that is too deep, or has too many items when all levels count.

    `[a, a]` is cheap to make, but repeating that gives a value that nothing could walk.
    """
    level, items = [container], 0
    for _ in range(QUERY_VALUE_MAX_DEPTH):
        items += sum(map(len, level))
        check_list_size(items)
        level = [
            item
            for outer in level
            for item in (outer.values() if type(outer) is dict else outer)
            if type(item) is list or type(item) is dict
        ]
        if not level:
            return
    raise faults.too_large(f"lists and maps are nested at most {QUERY_VALUE_MAX_DEPTH} deep")


def size_of(value: Value) -> int:
    """Estimate the bytes that holding `value` keeps in memory."""
    cls = type(value)
    if cls is str or cls is bytes:
        return _OBJECT_BYTES + len(value)
    if cls is list:
        return _OBJECT_BYTES + sum(map(size_of, value))
    if cls is dict:
        return _OBJECT_BYTES * (2 + len(value)) + sum(map(size_of, value.values()))
    if cls in ENTITIES:
        record = value.record
        return 2 * _OBJECT_BYTES + (0 if record is None else size_of(record.properties))
    if cls is Vector:
        return _OBJECT_BYTES + len(value.float32_le)
    if cls is Path:
        return _OBJECT_BYTES + sum(map(size_of, (*value.nodes, *value.relationships)))
    return _SCALAR_BYTES
