"""Exact conversion between our temporal types and those of the standard library and numpy."""

import datetime as dt
from typing import TYPE_CHECKING, Final, TypeAlias
from zoneinfo import ZoneInfo

from cairngraph.errors import InvalidArgument
from cairngraph.temporal import Date, DateTime, Duration, LocalDateTime, LocalTime, Temporal, Time

if TYPE_CHECKING:
    import numpy as np

Standard: TypeAlias = dt.date | dt.time | dt.datetime | dt.timedelta

_EPOCH: Final = dt.datetime(1970, 1, 1)
_SECOND: Final = dt.timedelta(seconds=1)
_DAY_SECONDS: Final = 24 * 60 * 60
_NUMPY_UNIT_NANOSECONDS: Final = {
    "W": 7 * _DAY_SECONDS * 10**9,
    "D": _DAY_SECONDS * 10**9,
    "h": 3600 * 10**9,
    "m": 60 * 10**9,
    "s": 10**9,
    "ms": 10**6,
    "us": 10**3,
    "ns": 1,
}


def from_standard(value: Standard) -> Temporal:
    """Return the temporal value that means the same as `value`."""
    # pandas' subclasses hold nanoseconds beyond the microseconds that they inherit.
    if isinstance(value, dt.timedelta):
        nanoseconds = value.microseconds * 1000 + getattr(value, "nanoseconds", 0)
        return Duration(0, value.days, value.seconds, nanoseconds)
    if isinstance(value, dt.datetime):
        seconds = (value.toordinal() - _EPOCH.toordinal()) * _DAY_SECONDS + _second_of_day(value)
        nanoseconds = value.microsecond * 1000 + getattr(value, "nanosecond", 0)
        if value.tzinfo is None:
            return LocalDateTime(seconds, nanoseconds)
        offset = _offset_seconds(value)
        zone = value.tzinfo.key if isinstance(value.tzinfo, ZoneInfo) else None
        return DateTime(seconds - offset, nanoseconds, offset, zone or "")
    if isinstance(value, dt.date):
        return Date(value.toordinal() - _EPOCH.toordinal())
    nanoseconds = _second_of_day(value) * 10**9 + value.microsecond * 1000
    if value.tzinfo is None:
        return LocalTime(nanoseconds)
    return Time(nanoseconds, _offset_seconds(value))


def to_standard(value: Temporal) -> Standard | Temporal:
    """Return the standard library's form of `value` if that loses nothing, or else `value`."""
    try:
        nearest = _nearest_standard(value)
    except (OverflowError, ValueError, KeyError, OSError):  # out of range, or an unknown zone
        return value
    return nearest if nearest is not None and from_standard(nearest) == value else value


def from_numpy(value: "np.datetime64 | np.timedelta64") -> Temporal | None:
    """Return the temporal value that means the same as `value`, or None for NaT."""
    import numpy as np

    if np.isnat(value):
        return None
    unit, step = np.datetime_data(value.dtype)
    if unit not in _NUMPY_UNIT_NANOSECONDS:
        raise InvalidArgument(f"a {value.dtype} cannot be stored; use a unit from weeks to 'ns'")
    total = int(value.astype(np.int64)) * step * _NUMPY_UNIT_NANOSECONDS[unit]
    seconds, nanoseconds = divmod(total, 10**9)
    if isinstance(value, np.timedelta64):
        return Duration(0, *divmod(seconds, _DAY_SECONDS), nanoseconds)
    if unit in ("W", "D"):
        return Date(seconds // _DAY_SECONDS)
    return LocalDateTime(seconds, nanoseconds)


def _nearest_standard(value: Temporal) -> Standard | None:
    match value:
        case Date():
            return _EPOCH.date() + dt.timedelta(days=value.days)
        case LocalTime():
            return _wall_clock(0, value.nanoseconds).time()
        case Time():
            offset = dt.timezone(value.offset_seconds * _SECOND)
            return _wall_clock(0, value.nanoseconds).time().replace(tzinfo=offset)
        case LocalDateTime():
            return _wall_clock(value.seconds, value.nanoseconds)
        case DateTime():
            return _zoned(value)
        case Duration():
            return dt.timedelta(value.days, value.seconds, value.nanoseconds // 1000)
    return None


def _zoned(value: DateTime) -> dt.datetime:
    offset = value.offset_seconds * _SECOND
    zone = ZoneInfo(value.zone) if value.zone else dt.timezone(offset)
    local = _wall_clock(value.seconds + value.offset_seconds, value.nanoseconds)
    first = local.replace(tzinfo=zone)
    # When clocks go back an hour is told twice, and the offset says which telling this is.
    return first if first.utcoffset() == offset else first.replace(fold=1)


def _wall_clock(seconds: int, nanoseconds: int) -> dt.datetime:
    return _EPOCH + dt.timedelta(seconds=seconds, microseconds=nanoseconds // 1000)


def _second_of_day(value: dt.time | dt.datetime) -> int:
    return value.hour * 3600 + value.minute * 60 + value.second


def _offset_seconds(value: dt.time | dt.datetime) -> int:
    offset = value.utcoffset()
    if offset is None or offset.microseconds:
        raise InvalidArgument(f"{value!r} needs an offset from UTC in whole seconds")
    return offset // _SECOND
