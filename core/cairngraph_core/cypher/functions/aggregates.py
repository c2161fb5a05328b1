"""The aggregating functions. The state of each is a plain value, which a node can compute too."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, Final

from cairngraph.temporal import Duration
from cairngraph_core.cypher import faults
from cairngraph_core.cypher.functions.registry import (
    FUNCTIONS,
    Aggregate,
    Signature,
    wrong_argument,
)
from cairngraph_core.cypher.values import (
    Type,
    Value,
    add,
    check_int64,
    check_list_size,
    divide,
    order_key,
)
from cairngraph_core.cypher.values.types import NUMBERS

_AMOUNT: Final = Type.NUMBER | Type.DURATION


class Count:
    """Its state is the count."""

    __slots__ = ("_count",)

    def __init__(self) -> None:
        self._count = 0

    def add(self, value: Value, /, *settings: Value) -> None:
        self._count += 1

    def state(self) -> int:
        return self._count

    def merge(self, state: int, /) -> None:
        self._count += state

    result = state


class Sum:
    """Its state is the total, or null. Only the result must fit 64 bits, whatever the order."""

    __slots__ = ("_name", "_total")

    def __init__(self, name: str = "sum") -> None:
        self._name = name
        self._total: Value = None

    def add(self, value: Value, /, *settings: Value) -> None:
        total = self._total
        if type(value) in NUMBERS and type(total) in NUMBERS:
            self._total = total + value
        elif type(value) in NUMBERS or type(value) is Duration:
            self._total = value if total is None else add(total, value)
        else:
            raise wrong_argument(self._name, _AMOUNT, value)

    def state(self) -> Value:
        return self._total

    def merge(self, state: Value, /) -> None:
        if state is not None:
            self.add(state)

    def result(self) -> Value:
        total = self._total
        return 0 if total is None else check_int64(total) if type(total) is int else total


class Average:
    """Its state is `[total, count]`."""

    __slots__ = ("_count", "_sum")

    def __init__(self) -> None:
        self._sum = Sum("avg")
        self._count = 0

    def add(self, value: Value, /, *settings: Value) -> None:
        self._sum.add(value)
        self._count += 1

    def state(self) -> list[Value]:
        return [self._sum.state(), self._count]

    def merge(self, state: list[Value], /) -> None:
        total, count = state
        if count:
            self._sum.merge(total)
            self._count += count

    def result(self) -> Value:
        total = self._sum.state()
        return total / self._count if type(total) in NUMBERS else divide(total, self._count)


class Extreme:
    """The first or the last value in ORDER BY's order. Its state is that value, or null."""

    __slots__ = ("_beats", "_key", "_value")

    def __init__(self, beats: Callable[[Any, Any], bool]) -> None:
        self._beats = beats
        self._value: Value = None
        self._key: tuple[Any, ...] = ()

    def add(self, value: Value, /, *settings: Value) -> None:
        key = order_key(value)
        if self._value is None or self._beats(key, self._key):
            self._value, self._key = value, key

    def state(self) -> Value:
        return self._value

    def merge(self, state: Value, /) -> None:
        if state is not None:
            self.add(state)

    result = state


class Collect:
    """Its state is the list."""

    __slots__ = ("_items",)

    def __init__(self) -> None:
        self._items: list[Value] = []

    def add(self, value: Value, /, *settings: Value) -> None:
        self._items.append(value)

    def state(self) -> list[Value]:
        check_list_size(len(self._items))
        return self._items

    def merge(self, state: list[Value], /) -> None:
        self._items += state

    result = state


class Deviation:
    """Its state is `[count, mean, sum of squared distances from the mean]`, after Welford."""

    __slots__ = ("_count", "_mean", "_of_sample", "_squares")

    def __init__(self, of_sample: bool) -> None:
        self._of_sample = of_sample
        self._count = 0
        self._mean = self._squares = 0.0

    def add(self, value: Value, /, *settings: Value) -> None:
        if type(value) not in NUMBERS:
            raise wrong_argument("stDev" if self._of_sample else "stDevP", Type.NUMBER, value)
        self.merge([1, value, 0.0])

    def state(self) -> list[Value]:
        return [self._count, self._mean, self._squares]

    def merge(self, state: list[Value], /) -> None:
        count, mean, squares = state
        if count:
            distance, share = mean - self._mean, count / (self._count + count)
            self._squares += squares + self._count * share * distance * distance
            self._mean += distance * share
            self._count += count

    def result(self) -> float:
        return (
            math.sqrt(self._squares / (self._count - self._of_sample)) if self._count > 1 else 0.0
        )


class Percentile:
    """Its state is `[fraction, numbers]`."""

    __slots__ = ("_continuous", "_fraction", "_numbers")

    def __init__(self, continuous: bool) -> None:
        self._continuous = continuous
        self._fraction: float = 0
        self._numbers: list[Value] = []

    def add(self, value: Value, /, *settings: Value) -> None:
        (fraction,) = settings
        name = "percentileCont" if self._continuous else "percentileDisc"
        for number in (value, fraction):
            if type(number) not in NUMBERS:
                raise wrong_argument(name, Type.NUMBER, number)
        if not 0 <= fraction <= 1:
            raise faults.argument_error(
                f"{name}() takes a fraction from 0 to 1, not {fraction}", "NumberOutOfRange"
            )
        self._fraction = fraction
        self._numbers.append(value)

    def state(self) -> list[Value]:
        return [self._fraction, self._numbers]

    def merge(self, state: list[Value], /) -> None:
        if state[1]:
            self._fraction = state[0]
            self._numbers += state[1]

    def result(self) -> Value:
        if not self._numbers:
            return None
        numbers = sorted([x for x in self._numbers if x == x])
        numbers += [math.nan] * (len(self._numbers) - len(numbers))
        if not self._continuous:
            return numbers[max(0, math.ceil(self._fraction * len(numbers)) - 1)]
        position = self._fraction * (len(numbers) - 1)
        below, above = numbers[math.floor(position)], numbers[math.ceil(position)]
        return float(below if below == above else below + (above - below) * (position % 1))


_TWO_NUMBERS: Final = (Type.NUMBER, Type.NUMBER)
FUNCTIONS.update(
    (aggregate.signature.name.lower(), aggregate)
    for aggregate in (
        Aggregate(Signature("count", (Type.ANY,), Type.INTEGER), Count),
        Aggregate(Signature("sum", (_AMOUNT,), _AMOUNT), Sum),
        Aggregate(Signature("avg", (_AMOUNT,), Type.FLOAT | Type.DURATION), Average),
        Aggregate(Signature("min", (Type.ANY,), Type.ANY), partial(Extreme, tuple.__lt__)),
        Aggregate(Signature("max", (Type.ANY,), Type.ANY), partial(Extreme, tuple.__gt__)),
        Aggregate(Signature("collect", (Type.ANY,), Type.LIST), Collect, keeps_values=True),
        Aggregate(Signature("stDev", (Type.NUMBER,), Type.FLOAT), partial(Deviation, True)),
        Aggregate(Signature("stDevP", (Type.NUMBER,), Type.FLOAT), partial(Deviation, False)),
        Aggregate(
            Signature("percentileCont", _TWO_NUMBERS, Type.FLOAT),
            partial(Percentile, True),
            keeps_values=True,
        ),
        Aggregate(
            Signature("percentileDisc", _TWO_NUMBERS, Type.NUMBER),
            partial(Percentile, False),
            keeps_values=True,
        ),
    )
)
