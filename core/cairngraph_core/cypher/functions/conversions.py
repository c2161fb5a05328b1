"""Conversions. Text that spells no such value gives null; a type that never can is an error."""

import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Final

from cairngraph_core.cypher.functions.registry import scalar
from cairngraph_core.cypher.values import Type, Value, to_text
from cairngraph_core.cypher.values.arithmetic import INT64_MAX, INT64_MIN

_NUMERAL: Final = re.compile(r"[+-]?(?:\d++\.?\d*+|\.\d++)(?:[eE][+-]?\d{1,9})?", re.ASCII)
_NOT_FINITE: Final = ("NaN", "Infinity", "+Infinity", "-Infinity")


def _to_boolean(value: bool | int | str) -> bool | None:
    if isinstance(value, str):
        return {"true": True, "false": False}.get(value.strip().lower())
    return bool(value)


def _to_integer(value: float | str) -> int | None:
    if isinstance(value, int):
        return int(value)
    if isinstance(value, str) and not _NUMERAL.fullmatch(value := value.strip()):
        return None
    number = Decimal(value) if isinstance(value, str) else value
    return int(number) if INT64_MIN - 1 < number < INT64_MAX + 1 else None


def _to_float(value: float | str) -> float | None:
    if isinstance(value, str):
        value = value.strip()
        if not _NUMERAL.fullmatch(value) and value not in _NOT_FINITE:
            return None
    return float(value)


def _register(name: str, convert: Callable[[Value], Value], takes: Type, returns: Type) -> None:
    classes = takes.classes

    scalar(name, takes, returns=returns)(convert)

    @scalar(f"{name}OrNull", Type.ANY, returns=returns)
    def or_null(value: Value) -> Value:
        return convert(value) if type(value) in classes else None

    @scalar(f"{name}List", Type.LIST, returns=Type.LIST)
    def each(items: Sequence[Value]) -> list[Value]:
        return [or_null(item) for item in items]


_register("toBoolean", _to_boolean, Type.BOOLEAN | Type.INTEGER | Type.STRING, Type.BOOLEAN)
_register("toInteger", _to_integer, Type.BOOLEAN | Type.NUMBER | Type.STRING, Type.INTEGER)
_register("toFloat", _to_float, Type.NUMBER | Type.STRING, Type.FLOAT)
_register(
    "toString", to_text, Type.BOOLEAN | Type.NUMBER | Type.STRING | Type.TEMPORAL, Type.STRING
)
