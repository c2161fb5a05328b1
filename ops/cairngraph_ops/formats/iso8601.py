"""The six temporal types as ISO 8601 text, over their whole range and to the nanosecond.

The parsers raise ValueError, or InvalidArgument for a value out of range. They also take what
spreadsheets and SQL write, where it has one meaning: a space for the T, and 2024/12/31.
"""

import datetime as dt
import re
from typing import Final
from zoneinfo import ZoneInfo

from cairngraph.temporal import Date, DateTime, Duration, LocalDateTime, LocalTime, Temporal, Time

_SECOND: Final = 10**9
_DAY_SECONDS: Final = 24 * 60 * 60
_EPOCH: Final = dt.datetime(1970, 1, 1)
# The calendar repeats every 400 years, which takes `datetime` past its years 1 to 9999.
_CYCLE_YEARS: Final = 400
_CYCLE_DAYS: Final = 146_097

_DATE: Final = r"(?P<year>\d{4}|[+-]\d{4,9})[-/](?P<month>\d\d?)[-/](?P<day>\d\d?)"
_TIME: Final = (
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d{1,9}))?)?"
    r" ?(?P<offset>Z|UTC|[+-]\d\d(?::?\d\d(?::\d\d)?)?)?"
)
_TIME_OF_DAY: Final = re.compile(_TIME, re.ASCII)
_MOMENT: Final = re.compile(rf"{_DATE}(?:[T ]{_TIME}(?:\[(?P<zone>.+)\])?)?", re.ASCII)
_DURATION: Final = re.compile(
    r"(-)?P(?=.)(?:(-?\d+)Y)?(?:(-?\d+)M)?(?:(-?\d+)W)?(?:(-?\d+)D)?"
    r"(?:T(?=.)(?:(-?\d+)H)?(?:(-?\d+)M)?(?:(-?\d+)(?:[.,](\d{1,9}))?S)?)?",
    re.ASCII,
)


def to_text(value: Temporal) -> str:
    match value:
        case Date():
            return _date_text(value.days)
        case LocalTime():
            return _time_text(value.nanoseconds)
        case Time():
            return _time_text(value.nanoseconds) + _offset_text(value.offset_seconds)
        case LocalDateTime():
            return _wall_clock_text(value.seconds, value.nanoseconds)
        case DateTime():
            local = _wall_clock_text(value.seconds + value.offset_seconds, value.nanoseconds)
            return local + _offset_text(value.offset_seconds) + (value.zone and f"[{value.zone}]")
    assert isinstance(value, Duration)
    return _duration_text(value)


def parse_date(text: str) -> Date | LocalDateTime | DateTime:
    """Read a date. A Gremlin-style one may carry a time, which is kept."""
    match = _matching(_MOMENT, text)
    return parse_datetime(text) if match["hour"] else Date(_days(match))


def parse_time(text: str) -> LocalTime | Time:
    match = _matching(_TIME_OF_DAY, text)
    if match["offset"]:
        return Time(_nanoseconds(match), _offset_seconds(match["offset"]))
    return LocalTime(_nanoseconds(match))


def parse_datetime(text: str) -> LocalDateTime | DateTime:
    """Read a date and time, which is local unless it has an offset or a zone."""
    match = _matching(_MOMENT, text)
    seconds, nanoseconds = divmod(_nanoseconds(match) if match["hour"] else 0, _SECOND)
    seconds += _days(match) * _DAY_SECONDS
    if match["offset"]:
        offset = _offset_seconds(match["offset"])
    elif match["zone"]:
        offset = _zone_offset_seconds(match["zone"], seconds)
    else:
        return LocalDateTime(seconds, nanoseconds)
    return DateTime(seconds - offset, nanoseconds, offset, match["zone"] or "")


def parse_duration(text: str) -> Duration:
    negated, *counts, fraction = _matching(_DURATION, text).groups("")
    years, months, weeks, days, hours, minutes, seconds = (int(count or 0) for count in counts)
    nanoseconds = int(fraction.ljust(9, "0")) * (-1 if counts[-1].startswith("-") else 1)
    nanoseconds += (hours * 3600 + minutes * 60 + seconds) * _SECOND
    sign = -1 if negated else 1
    clock = divmod(sign * nanoseconds, _SECOND)
    return Duration(sign * (12 * years + months), sign * (7 * weeks + days), *clock)


def _matching(pattern: re.Pattern[str], text: str) -> re.Match[str]:
    if match := pattern.fullmatch(text):
        return match
    raise ValueError(f"{text!r:.60} is not ISO 8601")


def _days(match: re.Match[str]) -> int:
    cycles, year = divmod(int(match["year"]) - _EPOCH.year, _CYCLE_YEARS)
    day = dt.datetime(_EPOCH.year + year, int(match["month"]), int(match["day"]))
    return cycles * _CYCLE_DAYS + (day - _EPOCH).days


def _nanoseconds(match: re.Match[str]) -> int:
    clock = dt.time(int(match["hour"]), int(match["minute"]), int(match["second"] or 0))
    seconds = clock.hour * 3600 + clock.minute * 60 + clock.second
    return seconds * _SECOND + int((match["fraction"] or "").ljust(9, "0"))


def _offset_seconds(text: str) -> int:
    if text.isalpha():
        return 0
    digits = text[1:].replace(":", "").ljust(6, "0")
    clock = dt.time(int(digits[:2]), int(digits[2:4]), int(digits[4:]))
    return (clock.hour * 3600 + clock.minute * 60 + clock.second) * (-1 if text[0] == "-" else 1)


def _zone_offset_seconds(zone: str, local_seconds: int) -> int:
    try:
        offset = ZoneInfo(zone).utcoffset(_EPOCH + dt.timedelta(seconds=local_seconds))
    except (KeyError, OSError, OverflowError):
        raise ValueError(f"the offset of {zone!r} is not known") from None
    assert offset is not None
    return int(offset.total_seconds())


def _date_text(days: int) -> str:
    cycles, days = divmod(days, _CYCLE_DAYS)
    day = _EPOCH + dt.timedelta(days)
    year = day.year + cycles * _CYCLE_YEARS
    return f"{year:{'04' if 0 <= year <= 9999 else '+05'}}-{day.month:02}-{day.day:02}"


def _time_text(nanoseconds: int) -> str:
    seconds, fraction = divmod(nanoseconds, _SECOND)
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{_fraction(fraction)}"


def _wall_clock_text(seconds: int, nanoseconds: int) -> str:
    days, seconds = divmod(seconds, _DAY_SECONDS)
    return f"{_date_text(days)}T{_time_text(seconds * _SECOND + nanoseconds)}"


def _offset_text(seconds: int) -> str:
    if not seconds:
        return "Z"
    return ("-" if seconds < 0 else "+") + _time_text(abs(seconds) * _SECOND).removesuffix(":00")


def _duration_text(value: Duration) -> str:
    def parts(sign: int, **counts: int) -> str:
        return "".join(f"{-n if sign < 0 else n}{unit}" for unit, n in counts.items() if n)

    years, months = divmod(abs(value.months), 12)
    calendar = parts(value.months, Y=years, M=months) + parts(1, D=value.days)
    total = value.seconds * _SECOND + value.nanoseconds
    seconds, fraction = divmod(abs(total), _SECOND)
    clock = parts(total, H=seconds // 3600, M=seconds // 60 % 60)
    if seconds % 60 or fraction or not (calendar or clock):
        clock += f"{'-' if total < 0 else ''}{seconds % 60}{_fraction(fraction)}S"
    return f"P{calendar}{clock and 'T'}{clock}"


def _fraction(nanoseconds: int) -> str:
    return f".{nanoseconds:09}".rstrip("0") if nanoseconds else ""
