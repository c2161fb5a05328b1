"""The arithmetic operators. Integers are 64 bits and never wrap; floats follow IEEE 754."""

import math
from typing import Final

from cairngraph.errors import CairnGraphError
from cairngraph.temporal import Duration
from cairngraph_core.cypher import faults
from cairngraph_core.cypher.values import durations
from cairngraph_core.cypher.values.sizes import check_list_size, check_string_size
from cairngraph_core.cypher.values.text import to_text
from cairngraph_core.cypher.values.types import LISTS, NUMBERS, TEMPORALS, Value, describe

INT64_MIN: Final = -(2**63)
INT64_MAX: Final = 2**63 - 1


def check_int64(number: int) -> int:
    if INT64_MIN <= number <= INT64_MAX:
        return number
    raise faults.arithmetic_error("the result is outside the 64-bit range", "IntegerOverflow")


def add(left: Value, right: Value) -> Value:
    cls, other = type(left), type(right)
    if cls is int and other is int:
        return check_int64(left + right)
    if cls in NUMBERS and other in NUMBERS:
        return left + right
    if left is None or right is None:
        return None
    if cls in LISTS or other in LISTS:
        left, right = left if cls in LISTS else [left], right if other in LISTS else [right]
        check_list_size(len(left) + len(right))
        return [*left, *right]
    if (cls is str and (other is str or other in NUMBERS)) or (other is str and cls in NUMBERS):
        left, right = to_text(left), to_text(right)
        check_string_size(len(left) + len(right))
        return left + right
    if other is Duration and cls in TEMPORALS:
        return durations.add(left, right)
    if cls is Duration and other in TEMPORALS:
        return durations.add(right, left)
    raise _undefined(left, "+", right)


def subtract(left: Value, right: Value) -> Value:
    cls, other = type(left), type(right)
    if cls is int and other is int:
        return check_int64(left - right)
    if cls in NUMBERS and other in NUMBERS:
        return left - right
    if left is None or right is None:
        return None
    if other is Duration and cls in TEMPORALS:
        return durations.add(left, durations.multiply(right, -1))
    raise _undefined(left, "-", right)


def multiply(left: Value, right: Value) -> Value:
    cls, other = type(left), type(right)
    if cls is int and other is int:
        return check_int64(left * right)
    if cls in NUMBERS and other in NUMBERS:
        return left * right
    if left is None or right is None:
        return None
    if cls is Duration and other in NUMBERS:
        return durations.multiply(left, right)
    if other is Duration and cls in NUMBERS:
        return durations.multiply(right, left)
    raise _undefined(left, "*", right)


def divide(left: Value, right: Value) -> Value:
    cls, other = type(left), type(right)
    if cls is int and other is int:
        if not right:
            raise _by_zero()
        quotient = abs(left) // abs(right)  # towards zero
        return check_int64(quotient if (left < 0) == (right < 0) else -quotient)
    if cls in NUMBERS and other in NUMBERS:
        return left / right if right else left * math.copysign(math.inf, right)
    if left is None or right is None:
        return None
    if cls is Duration and other in NUMBERS:
        if not right:
            raise _by_zero()
        return durations.divide(left, right)
    raise _undefined(left, "/", right)


def modulo(left: Value, right: Value) -> Value:
    """Return the remainder, which has the sign of `left`."""
    cls, other = type(left), type(right)
    if cls is int and other is int:
        if not right:
            raise _by_zero()
        return left % abs(right) if left >= 0 else -(-left % abs(right))
    if cls in NUMBERS and other in NUMBERS:
        return math.fmod(left, right) if right and not math.isinf(left) else math.nan
    if left is None or right is None:
        return None
    raise _undefined(left, "%", right)


def power(left: Value, right: Value) -> float | None:
    if left is None or right is None:
        return None
    if type(left) not in NUMBERS or type(right) not in NUMBERS:
        raise _undefined(left, "^", right)
    try:
        return math.pow(left, right)
    except (OverflowError, ValueError):
        if left < 0 and right % 1:
            return math.nan
        return math.copysign(math.inf, left) if right % 2 == 1 else math.inf


def negate(operand: Value) -> Value:
    cls = type(operand)
    if cls is int:
        return check_int64(-operand)
    if cls is Duration:
        return durations.multiply(operand, -1)
    return None if affirm(operand) is None else -operand


def affirm(operand: Value) -> Value:
    """Unary plus."""
    if operand is None or type(operand) in NUMBERS or type(operand) is Duration:
        return operand
    raise faults.type_error(f"{describe(operand)} cannot have a sign")


def _undefined(left: Value, symbol: str, right: Value) -> CairnGraphError:
    return faults.type_error(f"{symbol} is not defined for {describe(left)} and {describe(right)}")


def _by_zero() -> CairnGraphError:
    return faults.arithmetic_error("division by zero", "DivisionByZero")
