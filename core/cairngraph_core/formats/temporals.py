"""Reads dates and times from files, where the text itself must show which type it is.

Cypher would take `2024` for a date and `12` for a time. In a file those are more likely mistakes,
so a date needs its day and a time its minutes. The functions raise InvalidArgument.
"""

import re
from typing import Final

from cairngraph.errors import InvalidArgument
from cairngraph.iso8601 import parse_temporal
from cairngraph.temporal import Date, DateTime, Duration, LocalDateTime, LocalTime, Time

_TIME: Final = r"(?P<time>\d\d?:\d\d[\d:.,]*) ?(?P<offset>Z|UTC|[+-][\d:]+)?"
_TIME_OF_DAY: Final = re.compile(_TIME)
# Spreadsheets write 2024/12/31, which has one meaning.
_MOMENT: Final = re.compile(
    rf"(?P<date>[+-]?\d{{4,9}}[-/]\d\d?[-/]\d\d?)(?:[T ]{_TIME}(?:\[(?P<zone>.+)\])?)?"
)


def parse_date(text: str) -> Date | LocalDateTime | DateTime:
    """Read a date. A Gremlin-style one may carry a time, which is kept."""
    parts = _parts(_MOMENT, text)
    return parse_datetime(text) if parts["time"] else parse_temporal(Date, parts["date"])


def parse_time(text: str) -> LocalTime | Time:
    parts = _parts(_TIME_OF_DAY, text)
    if parts["offset"]:
        return parse_temporal(Time, parts["time"] + parts["offset"])
    return parse_temporal(LocalTime, parts["time"])


def parse_datetime(text: str) -> LocalDateTime | DateTime:
    """Read a date and time, which is local unless it has an offset or a zone."""
    parts = _parts(_MOMENT, text)
    local, zone = f"{parts['date']}T{parts['time'] or '00:00'}", parts["zone"]
    if parts["offset"]:
        # The zone is not looked up: its rules here may differ from those where this was written.
        instant = parse_temporal(DateTime, local + parts["offset"])
        return DateTime(instant.seconds, instant.nanoseconds, instant.offset_seconds, zone)
    if zone:
        return parse_temporal(DateTime, f"{local}[{zone}]")
    return parse_temporal(LocalDateTime, local)


def parse_duration(text: str) -> Duration:
    return parse_temporal(Duration, text)


def parse_moment(text: str) -> int:
    """Return the nanoseconds since 1970 that a user means."""
    # With fewer digits it is a year, or seconds, and would quietly read an empty graph.
    if re.fullmatch(r"[0-9]{18,19}", text):
        return int(text)
    try:
        moment = parse_datetime(text)
    except InvalidArgument:
        moment = None
    if not isinstance(moment, DateTime):
        raise InvalidArgument(
            f"{text!r:.60} is neither a time with its offset, such as 2024-12-31T23:59:59Z, "
            "nor a timestamp in nanoseconds since 1970"
        )
    return moment.seconds * 10**9 + moment.nanoseconds


def _parts(pattern: re.Pattern[str], text: str) -> dict[str, str]:
    if not (match := pattern.fullmatch(text)):
        raise InvalidArgument(f"{text!r:.60} is not ISO 8601")
    parts = match.groupdict("")
    parts["offset"] = parts["offset"].replace("UTC", "Z")
    parts["date"] = parts.get("date", "").replace("/", "-")
    return parts
