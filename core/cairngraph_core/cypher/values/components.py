"""The components of temporal values, such as `date.year`. Their names ignore case."""

from collections.abc import Callable
from typing import Final

from cairngraph import _civil
from cairngraph._civil import SECOND_NANOSECONDS, calendar_date, month_start, quotient, week_date
from cairngraph.iso8601 import format_offset
from cairngraph.temporal import DateTime, Duration, Temporal
from cairngraph_core.cypher import faults
from cairngraph_core.cypher.values.arithmetic import check_int64
from cairngraph_core.cypher.values.types import describe


def _day_of_quarter(days: int) -> int:
    year, month, _ = calendar_date(days)
    return days - month_start(year, month - (month - 1) % 3) + 1


OF_DATE: Final[dict[str, Callable[[int], int]]] = {
    "year": lambda days: calendar_date(days)[0],
    "quarter": lambda days: (calendar_date(days)[1] + 2) // 3,
    "month": lambda days: calendar_date(days)[1],
    "day": lambda days: calendar_date(days)[2],
    "weekyear": lambda days: week_date(days)[0],
    "week": lambda days: week_date(days)[1],
    "weekday": lambda days: week_date(days)[2],
    "dayofweek": lambda days: week_date(days)[2],
    "ordinalday": lambda days: days - month_start(calendar_date(days)[0], 1) + 1,
    "quarterday": _day_of_quarter,
    "dayofquarter": _day_of_quarter,
}
# For each: the size of its unit, and how many of those make the next larger one.
OF_TIME: Final = {
    "hour": (3600 * SECOND_NANOSECONDS, 24),
    "minute": (60 * SECOND_NANOSECONDS, 60),
    "second": (SECOND_NANOSECONDS, 60),
    "millisecond": (10**6, 10**3),
    "microsecond": (10**3, 10**6),
    "nanosecond": (1, 10**9),
}
_OF_OFFSET: Final[dict[str, Callable[[int], int | str]]] = {
    "timezone": format_offset,
    "offset": format_offset,
    "offsetminutes": lambda seconds: quotient(seconds, 60),
    "offsetseconds": int,
}
_OF_INSTANT: Final = {"epochseconds": SECOND_NANOSECONDS, "epochmillis": 10**6}
_OF_DURATION: Final[dict[str, Callable[[Duration], int]]] = {
    "years": lambda d: quotient(d.months, 12),
    "quarters": lambda d: quotient(d.months, 3),
    "months": lambda d: d.months,
    "weeks": lambda d: quotient(d.days, 7),
    "days": lambda d: d.days,
    "hours": lambda d: quotient(d.seconds, 3600),
    "minutes": lambda d: quotient(d.seconds, 60),
    "seconds": lambda d: d.seconds,
    "milliseconds": lambda d: _civil.clock_nanoseconds(d) // 10**6,
    "microseconds": lambda d: _civil.clock_nanoseconds(d) // 10**3,
    "nanoseconds": _civil.clock_nanoseconds,
    "quartersofyear": lambda d: _remainder(quotient(d.months, 3), 4),
    "monthsofquarter": lambda d: _remainder(d.months, 3),
    "monthsofyear": lambda d: _remainder(d.months, 12),
    "daysofweek": lambda d: _remainder(d.days, 7),
    "minutesofhour": lambda d: _remainder(quotient(d.seconds, 60), 60),
    "secondsofminute": lambda d: _remainder(d.seconds, 60),
    "millisecondsofsecond": lambda d: d.nanoseconds // 10**6,
    "microsecondsofsecond": lambda d: d.nanoseconds // 10**3,
    "nanosecondsofsecond": lambda d: d.nanoseconds,
}


def component(value: Temporal, name: str) -> int | str:
    found = _find(value, name.lower())
    if found is None:
        raise faults.argument_error(f"{describe(value)} has no component called {name!r}")
    return check_int64(found) if isinstance(found, int) else found


def _find(value: Temporal, name: str) -> int | str | None:
    if isinstance(value, Duration):
        return _OF_DURATION[name](value) if name in _OF_DURATION else None
    days, nanoseconds, offset, zone = _civil.read(value)
    if days is not None and name in OF_DATE:
        return OF_DATE[name](days)
    if nanoseconds is not None and name in OF_TIME:
        unit, count = OF_TIME[name]
        return nanoseconds // unit % count
    if offset is not None and name in _OF_OFFSET:
        return zone if zone and name == "timezone" else _OF_OFFSET[name](offset)
    if isinstance(value, DateTime) and name in _OF_INSTANT:
        return _civil.epoch_nanoseconds(value) // _OF_INSTANT[name]
    return None


def _remainder(dividend: int, divisor: int) -> int:
    return dividend - quotient(dividend, divisor) * divisor
