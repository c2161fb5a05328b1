"""Makes a date or a time from a map such as `{year: 1984, week: 10}` or `{date: d, hour: 12}`."""

from collections.abc import Callable
from itertools import pairwise
from typing import Final

from cairngraph import _civil
from cairngraph._civil import DAY_NANOSECONDS, SECOND_NANOSECONDS, Reading
from cairngraph.errors import InvalidArgument
from cairngraph.iso8601 import parse_offset
from cairngraph.temporal import Date, DateTime, LocalDateTime, LocalTime, Temporal, Time
from cairngraph_core.cypher import faults
from cairngraph_core.cypher.values import Value, describe
from cairngraph_core.cypher.values.components import OF_DATE

HAS_DATE: Final = (Date, LocalDateTime, DateTime)
HAS_TIME: Final = (LocalTime, Time, LocalDateTime, DateTime)

# The ways to name a day: the fields after the year, and what makes a day of them.
_CALENDARS: Final[dict[tuple[str, ...], Callable[..., int]]] = {
    ("month", "day"): _civil.from_calendar_date,
    ("week", "dayofweek"): _civil.from_week_date,
    ("quarter", "dayofquarter"): _civil.from_quarter_date,
    ("ordinalday",): _civil.from_ordinal_date,
}
_DATE_FIELDS: Final = {"year"}.union(*_CALENDARS)
_CLOCK_FIELDS: Final = ("hour", "minute", "second")
_FRACTION_FIELDS: Final = {"millisecond": 10**6, "microsecond": 10**3, "nanosecond": 1}
_TIME_FIELDS: Final = {*_CLOCK_FIELDS, *_FRACTION_FIELDS}
_EPOCH_FIELDS: Final = {"epochseconds": SECOND_NANOSECONDS, "epochmillis": 10**6}
_INTEGER_FIELDS: Final = {*_DATE_FIELDS, *_TIME_FIELDS, *_EPOCH_FIELDS}
_FIELDS: Final[dict[type[Temporal], set[str]]] = {
    Date: {"date", "timezone", *_DATE_FIELDS},
    LocalTime: {"time", "timezone", *_TIME_FIELDS},
    Time: {"time", "timezone", *_TIME_FIELDS},
    LocalDateTime: {"datetime", "date", "time", "timezone", *_DATE_FIELDS, *_TIME_FIELDS},
    DateTime: {"datetime", "date", "time", "timezone", *_INTEGER_FIELDS},
}


def check_fields(cls: type[Temporal], given: dict[str, Value]) -> dict[str, Value]:
    """Return the fields under names in lower case."""
    for name, value in given.items():
        if name.lower() not in _FIELDS[cls]:
            raise InvalidArgument(f"a {cls.__name__} has no field called {name!r}")
        if name.lower() in _INTEGER_FIELDS and type(value) is not int:
            raise faults.type_error(f"the {name} must be an integer, not {describe(value)}")
    return {name.lower(): value for name, value in given.items()}


def from_fields(cls: type[Temporal], fields: dict[str, Value], now_ns: int) -> Temporal:
    """Select from the values among `fields`, then set the numbers, then move to the time zone."""
    base = _selected(fields)
    if cls in HAS_DATE and base.days is None and "year" not in fields:
        raise InvalidArgument(f"a {cls.__name__} needs a year or a date")
    if cls not in HAS_DATE and base.nanoseconds is None and "hour" not in fields:
        raise InvalidArgument(f"a {cls.__name__} needs an hour or a time")
    reading = with_fields(base, fields)
    if "timezone" not in fields:
        return _civil.assemble(cls, reading)
    if not base.zoned or cls not in (Time, DateTime):
        return in_timezone(cls, reading, fields["timezone"], now_ns)
    offset, zone = parse_timezone(fields["timezone"])
    if cls is DateTime:
        instant = _civil.epoch_nanoseconds(_civil.assemble(DateTime, reading))
        return _civil.in_zone(instant, offset, zone)
    offset = _civil.in_zone(now_ns, offset, zone).offset_seconds
    shift = (offset - (base.offset_seconds or 0)) * SECOND_NANOSECONDS
    return Time(((reading.nanoseconds or 0) + shift) % DAY_NANOSECONDS, offset)


def with_fields(base: Reading, fields: dict[str, Value]) -> Reading:
    """Return `base` with the numbers among `fields` in place of its own."""
    days, nanoseconds = base.days, base.nanoseconds
    if not _DATE_FIELDS.isdisjoint(fields):
        days = _day(days, fields)
    if not _TIME_FIELDS.isdisjoint(fields):
        nanoseconds = _time_of_day(nanoseconds, fields)
    return base._replace(days=days, nanoseconds=nanoseconds)


def in_timezone(cls: type[Temporal], reading: Reading, timezone: Value, now_ns: int) -> Temporal:
    """Return what shows the same date and time as `reading`, in another zone."""
    offset, zone = parse_timezone(timezone)
    if cls is not DateTime:  # a time has no date at which to ask the zone for its offset
        offset = _civil.in_zone(now_ns, offset, zone).offset_seconds
    return _civil.assemble(cls, reading._replace(offset_seconds=offset, zone=zone))


def parse_timezone(timezone: Value) -> tuple[int | None, str]:
    """Return an offset or the name of a zone."""
    if type(timezone) is not str or not timezone:
        raise InvalidArgument("the timezone must be a string, such as 'Europe/Oslo' or '+01:00'")
    offset = parse_offset(timezone)
    return offset, timezone if offset is None else ""


def _selected(fields: dict[str, Value]) -> Reading:
    whole = [name for name in ("datetime", *_EPOCH_FIELDS) if name in fields]
    parts = [name for name in ("date", "time") if name in fields]
    if whole and (others := whole[1:] + parts):
        raise InvalidArgument(f"{whole[0]} and {others[0]} cannot be given together")
    for name, unit in _EPOCH_FIELDS.items():
        if name in fields:
            return _civil.read(_civil.in_zone(fields[name] * unit, 0))
    date, time = (_source(fields, part, "datetime" if whole else part) for part in ("date", "time"))
    return time._replace(days=date.days)


def _source(fields: dict[str, Value], part: str, name: str) -> Reading:
    if name not in fields:
        return Reading()
    value = fields[name]
    if type(value) not in (HAS_DATE if part == "date" else HAS_TIME):
        raise faults.type_error(f"a {part} cannot be taken from {describe(value)}")
    return _civil.read(value)


def _day(base: int | None, fields: dict[str, Value]) -> int:
    used = [names for names in _CALENDARS if not fields.keys().isdisjoint(names)]
    if len(used) > 1:
        raise InvalidArgument(f"a date is given by {used[0][0]} or by {used[1][0]}, not by both")
    if base is None:
        names = used[0] if used else ("month", "day")
        _check_no_gap(("year", *names), fields)
        return _CALENDARS[names](fields["year"], *[fields.get(name, 1) for name in names])
    if not used or used[0][0] == "month":
        year, month, day = _civil.calendar_date(base)
        year, month = fields.get("year", year), fields.get("month", month)
        day = min(day, _civil.month_start(year, month + 1) - _civil.month_start(year, month))
        return _civil.from_calendar_date(year, month, fields.get("day", day))
    year = fields.get("year", OF_DATE["weekyear" if used[0][0] == "week" else "year"](base))
    return _CALENDARS[used[0]](year, *[fields.get(name, OF_DATE[name](base)) for name in used[0]])


def _time_of_day(base: int | None, fields: dict[str, Value]) -> int:
    fractions = [name for name in _FRACTION_FIELDS if name in fields]
    if base is None:
        _check_no_gap((*_CLOCK_FIELDS, *fractions[:1]), fields)
    *clock, fraction = _civil.clock_time(base or 0)
    if fractions:
        fraction, room = 0, SECOND_NANOSECONDS  # each fills what the one before it leaves
        for name in fractions:
            unit = _FRACTION_FIELDS[name]
            fraction += _civil.within(name, fields[name], 0, room // unit - 1) * unit
            room = unit
    hour, minute, second = map(fields.get, _CLOCK_FIELDS, clock)
    return _civil.from_clock_time(hour, minute, second, fraction)


def _check_no_gap(names: tuple[str, ...], fields: dict[str, Value]) -> None:
    for larger, smaller in pairwise(names):
        if smaller in fields and larger not in fields:
            raise InvalidArgument(f"the {smaller} cannot be given without the {larger}")
