"""Functions of lists, and those that choose among their arguments."""

from collections.abc import Sequence, Sized

from cairngraph_core.cypher import faults
from cairngraph_core.cypher.functions.registry import scalar
from cairngraph_core.cypher.values import Type, Value, check_list_size, describe, equals


@scalar("coalesce", Type.ANY, returns=Type.ANY, variadic=True, takes_null=True)
def coalesce(*candidates: Value) -> Value:
    for candidate in candidates:
        if candidate is not None:
            return candidate
    return None


@scalar("nullIf", Type.ANY, Type.ANY, returns=Type.ANY, takes_null=True)
def null_if(value: Value, other: Value) -> Value:
    return None if equals(value, other) else value


@scalar("size", Type.LIST | Type.STRING | Type.BYTES, returns=Type.INTEGER)
def size(items: Sized) -> int:
    return len(items)


@scalar("isEmpty", Type.LIST | Type.STRING | Type.MAP, returns=Type.BOOLEAN)
def is_empty(items: Sized) -> bool:
    return not items


@scalar("head", Type.LIST, returns=Type.ANY)
def head(items: Sequence[Value]) -> Value:
    return items[0] if items else None


@scalar("last", Type.LIST, returns=Type.ANY)
def last(items: Sequence[Value]) -> Value:
    return items[-1] if items else None


@scalar("tail", Type.LIST, returns=Type.LIST)
def tail(items: Sequence[Value]) -> Value:
    return items[1:]


@scalar("reverse", Type.LIST | Type.STRING, returns=Type.LIST | Type.STRING)
def reverse(items: Sequence[Value]) -> Value:
    return items[::-1]


# openCypher has a wrong type here reported when the statement runs, and not before.
@scalar("range", Type.ANY, Type.ANY, Type.ANY, returns=Type.LIST, optional=1)
def range_list(start: Value, end: Value, step: Value = 1) -> list[int]:
    numbers = integer_range(start, end, step)
    check_list_size((end - start) // step + 1)
    return list(numbers)


def integer_range(start: Value, end: Value, step: Value = 1) -> range:
    """Return what `range()` lists, without making the list. No argument may be null."""
    for number in (start, end, step):
        if type(number) is not int:
            message = f"range() takes integers, not {describe(number)}"
            raise faults.argument_error(message, "InvalidArgumentType")
    if not step:
        raise faults.argument_error("the step of range() cannot be 0", "NumberOutOfRange")
    return range(start, end + (1 if step > 0 else -1), step)
