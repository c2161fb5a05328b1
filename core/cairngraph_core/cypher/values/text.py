"""Values as `toString` writes them."""

import math
from decimal import Decimal

from cairngraph.iso8601 import format_temporal
from cairngraph_core.cypher.values.types import Value


def to_text(value: Value) -> str:
    """Return the text of a string, a number, a boolean or a temporal value."""
    cls = type(value)
    if cls is str or cls is int:
        return str(value)
    if cls is bool:
        return "true" if value else "false"
    return _float_text(value) if cls is float else format_temporal(value)


def _float_text(number: float) -> str:
    if not math.isfinite(number):
        return "NaN" if number != number else "Infinity" if number > 0 else "-Infinity"
    if not number or 1e-3 <= abs(number) < 1e7:
        return repr(number)
    digits, exponent = f"{Decimal(repr(number)).normalize():E}".split("E")
    return f"{digits if '.' in digits else digits + '.0'}E{int(exponent)}"
