"""Rounds a date or a time down to a unit."""

from collections.abc import Callable
from typing import Final

from cairngraph import _civil
from cairngraph._civil import calendar_date, month_start
from cairngraph.errors import InvalidArgument
from cairngraph.temporal import Temporal
from cairngraph_core.cypher.functions.temporal.fields import (
    HAS_DATE,
    HAS_TIME,
    in_timezone,
    with_fields,
)
from cairngraph_core.cypher.values import Value, describe
from cairngraph_core.cypher.values.components import OF_TIME


def _in_months(size: int) -> Callable[[int], int]:
    def first_day(days: int) -> int:
        year, month, _ = calendar_date(days)
        return month_start(0, (year * 12 + month - 1) // size * size + 1)

    return first_day


_FIRST_DAY: Final[dict[str, Callable[[int], int]]] = {
    "millennium": _in_months(12_000),
    "century": _in_months(1200),
    "decade": _in_months(120),
    "year": _in_months(12),
    "weekyear": lambda days: _civil.week_year_start(_civil.week_date(days)[0]),
    "quarter": _in_months(3),
    "month": _in_months(1),
    "week": lambda days: days - _civil.week_date(days)[2] + 1,
}
_UNIT_NANOSECONDS: Final = {"day": _civil.DAY_NANOSECONDS} | {
    name: size for name, (size, _) in OF_TIME.items()
}


def truncate(
    cls: type[Temporal], unit: str, value: Temporal, fields: dict[str, Value], now_ns: int
) -> Temporal:
    """Round `value` down, and then set `fields`. A timezone among them keeps the wall clock."""
    reading, name = _civil.read(value), unit.lower()
    if name not in _FIRST_DAY and name not in _UNIT_NANOSECONDS:
        raise InvalidArgument(f"{unit!r} is not a unit, such as 'month' or 'hour'")
    if (name in _FIRST_DAY and cls not in HAS_DATE) or (name in OF_TIME and cls not in HAS_TIME):
        raise InvalidArgument(f"a {cls.__name__} cannot be truncated to the {unit}")
    if (reading.days if cls in HAS_DATE else reading.nanoseconds) is None:
        raise InvalidArgument(f"{describe(value)} cannot be truncated to a {cls.__name__}")
    if selectors := fields.keys() & {"date", "time", "datetime", "epochseconds", "epochmillis"}:
        raise InvalidArgument(f"{min(selectors)} cannot be set on a truncated value")
    if name in _FIRST_DAY:
        reading = reading._replace(days=_FIRST_DAY[name](reading.days or 0), nanoseconds=0)
    else:
        size = _UNIT_NANOSECONDS[name]
        reading = reading._replace(nanoseconds=(reading.nanoseconds or 0) // size * size)
    if name in ("millisecond", "microsecond") and fields.keys() & {"microsecond", "nanosecond"}:
        # The smaller fields add to the fraction that is kept, and do not replace it.
        size, count = OF_TIME[name]
        fields = {name: (reading.nanoseconds or 0) // size % count} | fields
    reading = with_fields(reading, fields)
    if "timezone" in fields:
        return in_timezone(cls, reading, fields["timezone"], now_ns)
    return _civil.assemble(cls, reading)
