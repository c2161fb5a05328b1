"""Temporal values as ISO 8601 text, in the forms that Cypher writes and reads.

>>> format_temporal(parse_temporal(DateTime, "2015-W30-2T21:40[Europe/Oslo]"))
'2015-07-21T21:40+02:00[Europe/Oslo]'
"""

import re
from fractions import Fraction
from typing import Final, TypeVar

from cairngraph import _civil, _datetimes
from cairngraph._civil import SECOND_NANOSECONDS, Reading
from cairngraph.errors import InvalidArgument
from cairngraph.temporal import Date, DateTime, Duration, LocalDateTime, LocalTime, Temporal, Time

__all__ = ["format_offset", "format_temporal", "parse_offset", "parse_temporal"]

T = TypeVar("T", bound=Temporal)

# A year that has a sign may have more digits, so a hyphen must end it.
_DATE: Final = r"""
    (?P<year> \d{4} | [+-]\d{1,9}(?!\d) )
    (?: -?(?P<month>\d\d) (?:-?(?P<day>\d\d))?
      | -(?P<short_month>\d\d?) (?:-(?P<short_day>\d\d?))?
      | -?W(?P<week>\d\d) (?:-?(?P<weekday>\d))?
      | -?Q(?P<quarter>\d) (?:-?(?P<quarter_day>\d\d))?
      | -?(?P<ordinal>\d{3}) )?
"""
_TIME: Final = r"""
    (?P<hour> \d\d | \d(?=:) )
    (?: :?(?P<minute>\d\d) (?: :?(?P<second>\d\d) (?:[.,](?P<fraction>\d{1,9}))? )? )?
"""
_OFFSET: Final = r"Z | [+-]\d\d (?: :?[0-5]\d ){0,2}"
_AMOUNT: Final = r"[+-]?\d{1,30}(?:[.,]\d{1,30})?"
_FLAGS: Final = re.VERBOSE | re.ASCII
_FORMS: Final[dict[type[Temporal], tuple[str, str]]] = {
    Date: (_DATE, "2015-07-21"),
    LocalTime: (f"T?{_TIME}", "21:40:32.142"),
    Time: (f"T?{_TIME} (?P<offset>{_OFFSET})?", "21:40:32+01:00"),
    LocalDateTime: (f"{_DATE} (?:[T ]{_TIME})?", "2015-07-21T21:40:32"),
    DateTime: (
        rf"{_DATE} (?:[T ]{_TIME} (?P<offset>{_OFFSET})? (?:\[(?P<zone>[^]]{{1,64}})\])? )?",
        "2015-07-21T21:40:32+01:00",
    ),
    Duration: (
        rf"""(?P<sign>[+-])? P (?!$)
        (?: (?:(?P<years>{_AMOUNT})Y)? (?:(?P<months>{_AMOUNT})M)?
            (?:(?P<weeks>{_AMOUNT})W)? (?:(?P<days>{_AMOUNT})D)?
            (?: T (?!$) (?:(?P<hours>{_AMOUNT})H)? (?:(?P<minutes>{_AMOUNT})M)?
                        (?:(?P<seconds>{_AMOUNT})S)? )?
          | (?P<year>\d{{4}}) -?(?P<month>\d\d) -?(?P<day>\d\d) (?:T{_TIME})? )""",
        "P1Y2M3DT4H5M6.7S",
    ),
}


def format_temporal(value: Temporal | _datetimes.Standard) -> str:
    """Return the text of one of our temporal values, or of one from `datetime`."""
    if not isinstance(value, Temporal):
        value = _datetimes.from_standard(value)
    if isinstance(value, Duration):
        return _format_duration(value)
    days, nanoseconds, offset, zone = _civil.read(value)
    date = [] if days is None else [_format_date(days)]
    time = [] if nanoseconds is None else [_format_time(nanoseconds)]
    suffix = "" if offset is None else format_offset(offset)
    return "T".join(date + time) + suffix + (f"[{zone}]" if zone else "")


def format_offset(offset_seconds: int) -> str:
    if not offset_seconds:
        return "Z"
    return "+-"[offset_seconds < 0] + _format_time(abs(offset_seconds) * SECOND_NANOSECONDS)


def parse_temporal(cls: type[T], text: str) -> T:
    """Return the value of class `cls` that `text` spells. Without an offset, a time is in UTC.

    Raises:
        InvalidArgument: It spells none.
    """
    pattern, example = _FORMS[cls]
    match = re.fullmatch(pattern, text, _FLAGS)
    if match is None:
        raise InvalidArgument(f"{text!r:.100} is not a {cls.__name__}, such as '{example}'")
    found = {name: part for name, part in match.groupdict().items() if part is not None}
    try:
        value = _duration(found) if cls is Duration else _instant(cls, found)
    except InvalidArgument as error:
        raise InvalidArgument(f"{text!r:.100} is not a {cls.__name__}: {error.message}") from None
    assert isinstance(value, cls)
    return value


def parse_offset(text: str) -> int | None:
    """Return the seconds east of UTC in text such as "+01:00", or None if it is no offset."""
    if not re.fullmatch(_OFFSET, text, _FLAGS):
        return None
    digits = text[1:].replace(":", "").ljust(6, "0")
    seconds = int(digits[:2]) * 3600 + int(digits[2:4]) * 60 + int(digits[4:])
    return -seconds if text[0] == "-" else seconds


def _format_date(days: int) -> str:
    year, month, day = _civil.calendar_date(days)
    sign = "-" if year < 0 else "+" if year > 9999 else ""
    return f"{sign}{abs(year):04}-{month:02}-{day:02}"


def _format_time(nanoseconds: int) -> str:
    hour, minute, second, fraction = _civil.clock_time(nanoseconds)
    if not fraction:
        return f"{hour:02}:{minute:02}" + (f":{second:02}" if second else "")
    digits = f"{fraction:09}".removesuffix("000").removesuffix("000")
    return f"{hour:02}:{minute:02}:{second:02}.{digits}"


def _format_duration(duration: Duration) -> str:
    years = _civil.quotient(duration.months, 12)
    amounts = (years, "Y"), (duration.months - 12 * years, "M"), (duration.days, "D")
    date = "".join(f"{amount}{unit}" for amount, unit in amounts if amount)
    total = _civil.clock_nanoseconds(duration)
    hours, minutes, seconds, fraction = _civil.clock_time(abs(total))
    exact_seconds = f"{seconds}.{fraction:09}".rstrip("0") if fraction else seconds
    clock = (hours, "H"), (minutes, "M"), (exact_seconds, "S")
    time = "".join(f"{'-' * (total < 0)}{amount}{unit}" for amount, unit in clock if amount)
    return f"P{date}T{time or '0S'}" if time or not date else f"P{date}"


def _instant(cls: type[Temporal], found: dict[str, str]) -> Temporal:
    offset = parse_offset(found.get("offset", ""))
    days = _days(found) if "year" in found else None
    value = _civil.assemble(cls, Reading(days, _time_of_day(found), offset, found.get("zone", "")))
    if isinstance(value, DateTime) and offset not in (None, value.offset_seconds):
        raise InvalidArgument(f"{value.zone} is at {format_offset(value.offset_seconds)} then")
    return value


def _days(found: dict[str, str]) -> int:
    def number(name: str) -> int:
        return int(found.get(name) or found.get(f"short_{name}") or 1)

    year = number("year")
    if "week" in found:
        return _civil.from_week_date(year, number("week"), number("weekday"))
    if "quarter" in found:
        return _civil.from_quarter_date(year, number("quarter"), number("quarter_day"))
    if "ordinal" in found:
        return _civil.from_ordinal_date(year, number("ordinal"))
    return _civil.from_calendar_date(year, number("month"), number("day"))


def _time_of_day(found: dict[str, str]) -> int:
    hour, minute, second = (int(found.get(name, 0)) for name in ("hour", "minute", "second"))
    nanosecond = int(found.get("fraction", "").ljust(9, "0"))
    return _civil.from_clock_time(hour, minute, second, nanosecond)


def _duration(found: dict[str, str]) -> Duration:
    def amount(unit: str) -> Fraction:
        return Fraction(found.get(f"{unit}s", found.get(unit, "0")).replace(",", "."))

    sign = -1 if found.get("sign") == "-" else 1
    seconds = amount("hour") * 3600 + amount("minute") * 60 + amount("second")
    seconds += Fraction(f"0.{found.get('fraction', 0)}")
    return _civil.duration_of(
        sign * (amount("year") * 12 + amount("month")),
        sign * (amount("week") * 7 + amount("day")),
        sign * seconds * SECOND_NANOSECONDS,
    )
