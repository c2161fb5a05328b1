"""How much memory values take, and the bounds on any one of them.

One step of an expression cannot be interrupted, so each step that can make a value much larger than
its inputs checks the size first.
"""

from collections.abc import Collection, Iterable, Sequence
from itertools import chain
from typing import Final

from cairngraph.limits import (
    QUERY_LIST_MAX_ITEMS,
    QUERY_STRING_MAX_CHARACTERS,
    QUERY_VALUE_MAX_DEPTH,
)
from cairngraph.values import Vector
from cairngraph_core.cypher import faults
from cairngraph_core.cypher.values.entities import Node, Path, Relationship
from cairngraph_core.cypher.values.types import ENTITIES, Value

_ITEM_BYTES: Final = 40  # a small object and the pointer to it
_OBJECT_BYTES: Final = 64  # what a container or an entity takes besides
_TABLE_BYTES: Final = 120  # and what a map takes besides that
_TEXTS: Final = frozenset((str, bytes))
_CONTAINERS: Final = frozenset((list, dict, tuple, Path))  # a tuple is a row


def check_list_size(items: int) -> None:
    if items > QUERY_LIST_MAX_ITEMS:
        raise faults.too_large(f"a list holds at most {QUERY_LIST_MAX_ITEMS:,} items")


def check_string_size(characters: int) -> None:
    if characters > QUERY_STRING_MAX_CHARACTERS:
        raise faults.too_large(f"a string holds at most {QUERY_STRING_MAX_CHARACTERS:,} characters")


def size_of(values: Sequence[Value], most: int, *, shared: bool = False) -> int:
    """Estimate the bytes that `values` keep alive, giving up once that is more than `most`.

    A list or a string counts each time that it occurs, unless it may be `shared`. `[a, a]` is cheap
    to make, but repeating that gives a value that nothing could compare or send.
    """
    level, size = values, _ITEM_BYTES * len(values)
    # A row, and a value in it, come before the first level of nesting.
    for _ in range(QUERY_VALUE_MAX_DEPTH + 2):
        classes = set(map(type, level))
        if not classes.isdisjoint(_TEXTS):
            texts = level if classes <= _TEXTS else [x for x in level if type(x) in _TEXTS]
            size += sum(map(len, _distinct(texts) if shared else texts))
        if Vector in classes:
            size += sum([len(each.float32_le) for each in level if type(each) is Vector])
        if not classes.isdisjoint(ENTITIES):
            entities = _distinct(each for each in level if type(each) in ENTITIES)
            size += sum([_OBJECT_BYTES + each.record_bytes for each in entities])
        if classes.isdisjoint(_CONTAINERS):
            return size
        containers = [each for each in level if type(each) in _CONTAINERS]
        containers = [*_distinct(containers)] if shared else containers
        contents = list(map(_contents, containers))
        size += _OBJECT_BYTES * len(contents) + _ITEM_BYTES * sum(map(len, contents))
        if dict in classes:
            size += _TABLE_BYTES * [*map(type, containers)].count(dict)
        if size > most:
            return size
        level = contents[0] if len(contents) == 1 else list(chain.from_iterable(contents))
    raise faults.too_large(f"lists and maps are nested at most {QUERY_VALUE_MAX_DEPTH} deep")


def entities_in(values: Sequence[Value]) -> list[Node | Relationship]:
    """Return the nodes and relationships among `values`, at any depth."""
    entities = []
    while values:
        classes = set(map(type, values))
        if not classes.isdisjoint(ENTITIES):
            entities += [each for each in values if type(each) in ENTITIES]
        if classes.isdisjoint(_CONTAINERS):
            break
        containers = _distinct([each for each in values if type(each) in _CONTAINERS])
        values = list(chain.from_iterable(map(_contents, containers)))
    return entities


def _distinct(values: Iterable[Value]) -> Collection[Value]:
    return {id(each): each for each in values}.values()


def _contents(container: Value) -> Sequence[Value]:
    if type(container) is dict:
        return list(container.values())
    if type(container) is Path:
        return container.nodes + container.relationships
    items: Sequence[Value] = container
    return items
