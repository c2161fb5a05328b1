"""The Gregorian calendar and time zones, over all the years that temporal values can hold.

The calendar repeats every 400 years, weekdays included, so `datetime` does the work on the same
day of a cycle that is within its range.
"""

import datetime as dt
from fractions import Fraction
from typing import Final, NamedTuple, TypeVar
from zoneinfo import ZoneInfo

from cairngraph.errors import InvalidArgument
from cairngraph.temporal import Date, DateTime, Duration, LocalDateTime, LocalTime, Temporal, Time

T = TypeVar("T", bound=Temporal)

SECOND_NANOSECONDS: Final = 10**9
DAY_SECONDS: Final = 24 * 60 * 60
DAY_NANOSECONDS: Final = DAY_SECONDS * SECOND_NANOSECONDS
MONTH_SECONDS: Final = 2_629_746  # on average

_CYCLE_DAYS: Final = 146_097
_CYCLE_SECONDS: Final = _CYCLE_DAYS * DAY_SECONDS
_EPOCH: Final = dt.datetime(1970, 1, 1)
_EPOCH_ORDINAL: Final = _EPOCH.toordinal()
_SECOND: Final = dt.timedelta(seconds=1)


class Reading(NamedTuple):
    """What a calendar and a clock on the wall show. A part that a value lacks is None."""

    days: int | None = None  # since 1970-01-01
    nanoseconds: int | None = None  # since midnight
    offset_seconds: int | None = None
    zone: str = ""

    @property
    def zoned(self) -> bool:
        return self.offset_seconds is not None or bool(self.zone)


def read(value: Temporal) -> Reading:
    """Return the reading of any temporal value but a duration."""
    if isinstance(value, Date):
        return Reading(value.days)
    if isinstance(value, LocalTime):
        return Reading(None, value.nanoseconds)
    if isinstance(value, Time):
        return Reading(None, value.nanoseconds, value.offset_seconds)
    if isinstance(value, LocalDateTime):
        days, seconds = divmod(value.seconds, DAY_SECONDS)
        return Reading(days, seconds * SECOND_NANOSECONDS + value.nanoseconds)
    assert isinstance(value, DateTime)
    days, seconds = divmod(value.seconds + value.offset_seconds, DAY_SECONDS)
    time_of_day = seconds * SECOND_NANOSECONDS + value.nanoseconds
    return Reading(days, time_of_day, value.offset_seconds, value.zone)


def assemble(cls: type[T], reading: Reading) -> T:
    """Return the value of class `cls` that shows `reading`. Missing parts are midnight and UTC.

    A named zone overrules the offset, which then only picks between the two tellings of an hour
    when clocks go back. A time that clocks skip moves forward by the length of the gap.
    """
    days, time_of_day = reading.days or 0, reading.nanoseconds or 0
    offset = reading.offset_seconds or 0
    seconds, nanoseconds = divmod(days * DAY_NANOSECONDS + time_of_day, SECOND_NANOSECONDS)
    value: Temporal
    if cls is Date:
        value = Date(days)
    elif cls is LocalTime:
        value = LocalTime(time_of_day)
    elif cls is Time:
        value = Time(time_of_day, offset)
    elif cls is LocalDateTime:
        value = LocalDateTime(seconds, nanoseconds)
    else:
        zone = reading.zone
        if zone and (reading.offset_seconds is None or offset != offset_at(zone, seconds - offset)):
            offset = _offset(_within_range(seconds).replace(tzinfo=_zone(zone)))
        value = in_zone((seconds - offset) * SECOND_NANOSECONDS + nanoseconds, offset, zone)
    assert isinstance(value, cls)
    return value


def in_zone(epoch_nanoseconds: int, offset_seconds: int | None, zone: str = "") -> DateTime:
    """Return an instant as it is told in the named `zone`, or else at the offset."""
    seconds, nanoseconds = divmod(epoch_nanoseconds, SECOND_NANOSECONDS)
    offset = offset_at(zone, seconds) if zone else offset_seconds or 0
    return DateTime(seconds, nanoseconds, offset, zone)


def epoch_nanoseconds(value: DateTime) -> int:
    return value.seconds * SECOND_NANOSECONDS + value.nanoseconds


def offset_at(zone: str, epoch_seconds: int) -> int:
    return _offset(_within_range(epoch_seconds).replace(tzinfo=dt.UTC).astimezone(_zone(zone)))


def calendar_date(days: int) -> tuple[int, int, int]:
    """Return the year, the month and the day."""
    cycles, rest = divmod(days, _CYCLE_DAYS)
    date = dt.date.fromordinal(_EPOCH_ORDINAL + rest)
    return date.year + 400 * cycles, date.month, date.day


def week_date(days: int) -> tuple[int, int, int]:
    """Return the year that the week belongs to, the week, and the weekday from 1 for Monday."""
    cycles, rest = divmod(days, _CYCLE_DAYS)
    year, week, weekday = dt.date.fromordinal(_EPOCH_ORDINAL + rest).isocalendar()
    return year + 400 * cycles, week, weekday


def month_start(year: int, month: int) -> int:
    """Return the first day of a month, which may lie outside 1 to 12 to mean another year's."""
    cycles, months = divmod((year - 2000) * 12 + month - 1, 400 * 12)
    date = dt.date(2000 + months // 12, months % 12 + 1, 1)
    return date.toordinal() - _EPOCH_ORDINAL + cycles * _CYCLE_DAYS


def week_year_start(year: int) -> int:
    fourth = month_start(year, 1) + 3
    return fourth - (fourth + 3) % 7


def add_months(days: int, months: int) -> int:
    """Return the same day of another month, or that month's last if it is shorter."""
    year, month, day = calendar_date(days)
    month += months
    return min(month_start(year, month) + day, month_start(year, month + 1)) - 1


def from_calendar_date(year: int, month: int, day: int) -> int:
    start = month_start(year, within("month", month, 1, 12))
    return start + within("day", day, 1, month_start(year, month + 1) - start) - 1


def from_week_date(year: int, week: int, weekday: int) -> int:
    start = week_year_start(year)
    within("week", week, 1, (week_year_start(year + 1) - start) // 7)
    return start + 7 * (week - 1) + within("day of the week", weekday, 1, 7) - 1


def from_quarter_date(year: int, quarter: int, day: int) -> int:
    start = month_start(year, 3 * within("quarter", quarter, 1, 4) - 2)
    length = month_start(year, 3 * quarter + 1) - start
    return start + within("day of the quarter", day, 1, length) - 1


def from_ordinal_date(year: int, day: int) -> int:
    start = month_start(year, 1)
    return start + within("day of the year", day, 1, month_start(year + 1, 1) - start) - 1


def clock_time(nanoseconds: int) -> tuple[int, int, int, int]:
    """Return the hours, minutes, seconds and nanoseconds."""
    seconds, fraction = divmod(nanoseconds, SECOND_NANOSECONDS)
    return seconds // 3600, seconds // 60 % 60, seconds % 60, fraction


def from_clock_time(hour: int, minute: int, second: int, nanosecond: int) -> int:
    minutes = within("hour", hour, 0, 23) * 60 + within("minute", minute, 0, 59)
    seconds = minutes * 60 + within("second", second, 0, 59)
    return seconds * SECOND_NANOSECONDS + within("nanosecond", nanosecond, 0, 999_999_999)


def duration_of(
    months: Fraction | int, days: Fraction | int, nanoseconds: Fraction | int
) -> Duration:
    """Return a duration. Part of a month becomes days, and part of a day becomes seconds."""
    if spare_months := months - int(months):
        days += spare_months * Fraction(MONTH_SECONDS, DAY_SECONDS)
    nanoseconds += (days - int(days)) * DAY_NANOSECONDS
    return Duration(int(months), int(days), *divmod(int(nanoseconds), SECOND_NANOSECONDS))


def clock_nanoseconds(duration: Duration) -> int:
    """Return the part of a duration that is neither months nor days."""
    return duration.seconds * SECOND_NANOSECONDS + duration.nanoseconds


def quotient(dividend: int, divisor: int) -> int:
    """Divide by a positive number, rounding towards zero."""
    return dividend // divisor if dividend >= 0 else -(-dividend // divisor)


def within(name: str, number: int, lowest: int, highest: int) -> int:
    if not lowest <= number <= highest:
        raise InvalidArgument(f"the {name} must be from {lowest} to {highest}, not {number}")
    return number


def _zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError, ImportError, TypeError):
        raise InvalidArgument(
            f"{name!r:.100} is not a time zone, such as 'Europe/Oslo' or '+01:00'"
        ) from None


def _within_range(seconds: int) -> dt.datetime:
    """Return a time at which every zone has the rules that it has at `seconds` since 1970."""
    cycles, rest = divmod(seconds, _CYCLE_SECONDS)
    return _EPOCH + (max(-2, min(cycles, 2)) * _CYCLE_SECONDS + rest) * _SECOND


def _offset(moment: dt.datetime) -> int:
    return (moment.utcoffset() or dt.timedelta()) // _SECOND
