"""Mathematical functions. Outside its domain a function gives NaN or an infinity, not an error."""

import decimal
import math
from collections.abc import Callable
from decimal import Decimal
from typing import Final

from cairngraph_core.cypher import faults
from cairngraph_core.cypher.functions.registry import Environment, scalar
from cairngraph_core.cypher.values import Type, check_int64, divide

_PLACES_MAX: Final = 400  # no float has a digit further from the point than this
_WIDE: Final = decimal.Context(prec=2 * _PLACES_MAX)
_ROUNDINGS: Final = {
    mode: f"ROUND_{mode}"
    for mode in ("UP", "DOWN", "CEILING", "FLOOR", "HALF_UP", "HALF_DOWN", "HALF_EVEN")
}


def _register(name: str, function: Callable[[float], float | None]) -> None:
    @scalar(name, Type.NUMBER, returns=Type.FLOAT)
    def total(number: float) -> float | None:
        try:
            return function(number)
        except ValueError:
            return math.nan
        except OverflowError:
            return math.inf


def _whole(rounded: Callable[[float], int]) -> Callable[[float], float]:
    return lambda x: math.copysign(rounded(x), x) if math.isfinite(x) else x


_OF_ONE_NUMBER: Final[dict[str, Callable[[float], float | None]]] = {
    "ceil": _whole(math.ceil),
    "floor": _whole(math.floor),
    "sqrt": math.sqrt,
    "exp": math.exp,
    "log": lambda x: math.log(x) if x else -math.inf,
    "log10": lambda x: math.log10(x) if x else -math.inf,
    "sin": math.sin,
    "cos": math.cos,
    "tan": math.tan,
    "cot": lambda x: divide(1.0, math.tan(x)),
    "asin": math.asin,
    "acos": math.acos,
    "atan": math.atan,
    "haversin": lambda x: (1 - math.cos(x)) / 2,
    "degrees": math.degrees,
    "radians": math.radians,
}
for _name, _function in _OF_ONE_NUMBER.items():
    _register(_name, _function)

scalar("atan2", Type.NUMBER, Type.NUMBER, returns=Type.FLOAT)(math.atan2)
scalar("isNaN", Type.NUMBER, returns=Type.BOOLEAN)(math.isnan)
scalar("pi", returns=Type.FLOAT)(lambda: math.pi)
scalar("e", returns=Type.FLOAT)(lambda: math.e)


@scalar("abs", Type.NUMBER, returns=Type.NUMBER)
def absolute(number: float) -> float:
    return check_int64(abs(number)) if isinstance(number, int) else abs(number)


@scalar("sign", Type.NUMBER, returns=Type.INTEGER)
def sign(number: float) -> int:
    return (number > 0) - (number < 0)


@scalar("round", Type.NUMBER, Type.INTEGER, Type.STRING, returns=Type.FLOAT, optional=2)
def round_to(number: float, places: int = 0, mode: str | None = None) -> float:
    """Round the number as it is written, so that 2.675 becomes 2.68."""
    if mode is None:  # as in Neo4j: a tie goes up at 0 places, and away from zero at any other
        mode = "HALF_DOWN" if number < 0 and not places else "HALF_UP"
    if mode not in _ROUNDINGS:
        raise faults.argument_error(f"{mode!r} is not one of {', '.join(_ROUNDINGS)}")
    if not math.isfinite(number):
        return number
    unit = Decimal(1).scaleb(-max(-_PLACES_MAX, min(places, _PLACES_MAX)))
    return float(Decimal(repr(number)).quantize(unit, _ROUNDINGS[mode], _WIDE)) + 0.0


@scalar("rand", returns=Type.FLOAT, takes_environment=True, stable=False)
def random_fraction(environment: Environment) -> float:
    return environment.random.random()
