"""Operators on whole columns. Each returns None where it could not give just what Cypher does."""

from collections.abc import Callable
from functools import partial
from typing import Any, Final, TypeAlias

import msgspec
import numpy as np

from cairngraph_node.graph.arrays import objects_of
from cairngraph_node.graph.values import EXACT_MAX, FLOAT, INTEGER, NULL, Values, kind_of
from cairngraph_node.queries.pipelines.tables import Column, Entities, Truths, is_numeric


class Scalar(msgspec.Struct):
    """The same value in every row."""

    value: Any


Operand: TypeAlias = Column | Scalar
Kernel: TypeAlias = Callable[[Operand, Operand], Column | None]


def _numeric(operand: Operand) -> tuple[Any, Any] | None:
    """Return its kinds and its numbers, as arrays or as scalars."""
    if isinstance(operand, Scalar):
        kind = kind_of(operand.value)
        return (kind, float(operand.value)) if kind in (INTEGER, FLOAT) else None
    if isinstance(operand, Values) and is_numeric(operand):
        return operand.kinds, operand.numbers
    return None


def _compare(holds: np.ufunc, left: Operand, right: Operand) -> Truths | None:
    if not (first := _numeric(left)) or not (second := _numeric(right)):
        return None
    null = (first[0] if isinstance(right, Scalar) else np.minimum(first[0], second[0])) == NULL
    return Truths(holds(first[1], second[1]), null)  # a null is NaN, of which none of these holds


def _equal(left: Operand, right: Operand) -> Truths | None:
    if isinstance(left, Scalar):
        left, right = right, left
    match left, right:
        case Values(objects=objects), Scalar(str() as text) if objects is not None:
            return Truths(objects == objects_of([text]), left.kinds == NULL)
        case Entities(_, False, False), Entities(_, False, False):
            return Truths(left.places == right.places, np.zeros(len(left.places), bool))
    return _compare(np.equal, left, right)


def _unequal(left: Operand, right: Operand) -> Truths | None:
    same = _equal(left, right)
    return same and Truths(same.false, same.null)


def _calculate(operation: np.ufunc, left: Operand, right: Operand) -> Values | None:
    if not (first := _numeric(left)) or not (second := _numeric(right)):
        return None
    kinds = np.maximum(first[0], second[0])
    kinds[np.minimum(first[0], second[0]) == NULL] = NULL
    whole = kinds == INTEGER
    with np.errstate(all="ignore"):
        numbers = operation(first[1], second[1])
        if whole.any():
            if operation is np.divide:  # towards zero; adding 0.0 turns -0.0 into 0
                exact = (first[1] - np.fmod(first[1], second[1])) / second[1] + 0.0
            else:
                exact = numbers + 0.0
            if not (np.abs(exact[whole]) < EXACT_MAX).all():  # too large, or divided by zero
                return None
            numbers = np.where(whole, exact, numbers)
    return Values(kinds.astype(np.int8, copy=False), numbers)


KERNELS: Final[dict[str, Kernel]] = {
    "=": _equal,
    "<>": _unequal,
    "<": partial(_compare, np.less),
    "<=": partial(_compare, np.less_equal),
    ">": partial(_compare, np.greater),
    ">=": partial(_compare, np.greater_equal),
    "+": partial(_calculate, np.add),
    "-": partial(_calculate, np.subtract),
    "*": partial(_calculate, np.multiply),
    "/": partial(_calculate, np.divide),
    "%": partial(_calculate, np.fmod),
}
