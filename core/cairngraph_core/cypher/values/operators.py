"""The operators on booleans, strings, lists, maps and entities."""

from collections.abc import Sequence

from cairngraph_core.cypher import faults
from cairngraph_core.cypher.values.comparison import equals
from cairngraph_core.cypher.values.components import component
from cairngraph_core.cypher.values.types import ENTITIES, LISTS, TEMPORALS, Value, describe


def truth(value: Value) -> bool | None:
    """Return `value`, which must be a boolean or null."""
    if value is True or value is False or value is None:
        return value
    raise faults.type_error(f"expected a boolean, but got {describe(value)}")


def logical_xor(left: Value, right: Value) -> bool | None:
    return None if None in (truth(left), truth(right)) else left is not right


def starts_with(text: Value, prefix: Value) -> bool | None:
    return text.startswith(prefix) if type(text) is str and type(prefix) is str else None


def ends_with(text: Value, suffix: Value) -> bool | None:
    return text.endswith(suffix) if type(text) is str and type(suffix) is str else None


def contains(text: Value, part: Value) -> bool | None:
    return part in text if type(text) is str and type(part) is str else None


def as_list(value: Value) -> Sequence[Value]:
    """Return `value`, which must be a list."""
    if type(value) not in LISTS:
        raise faults.type_error(f"expected a list, but got {describe(value)}")
    items: Sequence[Value] = value
    return items


def is_in(wanted: Value, items: Value) -> bool | None:
    if items is None:
        return None
    if type(wanted) is str and type(items) is list:
        return True if wanted in items else None if None in items else False
    found: bool | None = False
    for item in as_list(items):
        same = equals(wanted, item)
        if same:
            return True
        if same is None:
            found = None
    return found


def get_property(subject: Value, name: str) -> Value:
    """`subject.name`."""
    cls = type(subject)
    if cls in ENTITIES:
        return subject.properties.get(name)
    if cls is dict:
        return subject.get(name)
    if subject is None:
        return None
    if cls in TEMPORALS:
        return component(subject, name)
    raise faults.type_error(f"{describe(subject)} has no properties, so none called {name!r}")


def subscript(subject: Value, index: Value) -> Value:
    """`subject[index]`."""
    if subject is None or index is None:
        return None
    cls = type(subject)
    if cls in LISTS:
        if type(index) is not int:
            raise faults.type_error(f"a list is indexed by an integer, not by {describe(index)}")
        return subject[index] if -len(subject) <= index < len(subject) else None
    if cls is not dict and cls not in ENTITIES:
        raise faults.type_error(f"{describe(subject)} cannot be indexed")
    if type(index) is not str:
        raise faults.type_error(
            f"{describe(subject)} is indexed by a string, not by {describe(index)}",
            "MapElementAccessByNonString",
        )
    return get_property(subject, index)


def list_slice(items: Value, start: Value = 0, end: Value = 2**63 - 1) -> Value:
    """`items[start..end]`. A bound that is left out is not the same as one that is null."""
    if items is None or start is None or end is None:
        return None
    for bound in (start, end):
        if type(bound) is not int:
            raise faults.type_error(f"a list is sliced by integers, not by {describe(bound)}")
    return as_list(items)[start:end]
