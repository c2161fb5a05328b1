"""Cypher's six temporal types, with the range and precision that `datetime` lacks.

They are plain classes on purpose: serialisers flatten dataclasses and tuples without asking, and
these must reach an encoder's hook with their type intact.
"""

import operator
from abc import abstractmethod
from typing import Final, NoReturn, Self

from cairngraph.errors import InvalidArgument
from cairngraph.limits import NAME_MAX_BYTES

_SECOND_NANOSECONDS: Final = 10**9
_DAY_SECONDS: Final = 24 * 60 * 60

# The years -999,999,999 to 999,999,999, as in Cypher.
_EPOCH_DAYS: Final = range(-365_243_219_162, 365_241_780_472)
_EPOCH_SECONDS: Final = range(_EPOCH_DAYS.start * _DAY_SECONDS, _EPOCH_DAYS.stop * _DAY_SECONDS)
_TIME_OF_DAY: Final = range(_DAY_SECONDS * _SECOND_NANOSECONDS)
_FRACTION: Final = range(_SECOND_NANOSECONDS)
_OFFSET: Final = range(-18 * 3600, 18 * 3600 + 1)
_INT64: Final = range(-(2**63), 2**63)


class Temporal:
    """The base of the six types. Values are immutable, and equal if class and parts are."""

    __slots__: tuple[str, ...] = ()

    @abstractmethod
    def parts(self) -> tuple[int | str, ...]:
        """Return the arguments of the constructor."""

    @abstractmethod
    def sort_key(self) -> tuple[int, ...] | None:
        """Return the position in time among values of this class, or None if they have none."""

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Temporal):
            return NotImplemented
        return type(self) is type(other) and self.parts() == other.parts()

    def __hash__(self) -> int:
        return hash((type(self), self.parts()))

    def __repr__(self) -> str:
        parts = zip(self.__slots__, self.parts(), strict=True)
        return f"{type(self).__name__}({', '.join(f'{name}={part!r}' for name, part in parts)})"

    def __reduce__(self) -> tuple[type[Self], tuple[int | str, ...]]:
        return type(self), self.parts()

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"a {type(self).__name__} cannot be changed")

    def __delattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"a {type(self).__name__} cannot be changed")

    def _initialise(self, name: str, part: int, allowed: range) -> None:
        try:
            number = operator.index(part)
        except TypeError:
            number = None
        if number is None or number not in allowed:
            raise InvalidArgument(
                f"the {name} of a {type(self).__name__} must be an integer"
                f" from {allowed.start:,} to {allowed.stop - 1:,}"
            )
        object.__setattr__(self, name, int(number))


class Date(Temporal):
    """A day of the proleptic Gregorian calendar, as days since 1970-01-01."""

    __slots__ = ("days",)
    days: int

    def __init__(self, days: int) -> None:
        self._initialise("days", days, _EPOCH_DAYS)

    def parts(self) -> tuple[int]:
        return (self.days,)

    def sort_key(self) -> tuple[int, ...]:
        return (self.days,)


class LocalTime(Temporal):
    """A time of day with no zone, as nanoseconds since midnight."""

    __slots__ = ("nanoseconds",)
    nanoseconds: int

    def __init__(self, nanoseconds: int) -> None:
        self._initialise("nanoseconds", nanoseconds, _TIME_OF_DAY)

    def parts(self) -> tuple[int]:
        return (self.nanoseconds,)

    def sort_key(self) -> tuple[int, ...]:
        return (self.nanoseconds,)


class Time(Temporal):
    """A time of day, as nanoseconds since local midnight, at some seconds east of UTC."""

    __slots__ = ("nanoseconds", "offset_seconds")
    nanoseconds: int
    offset_seconds: int

    def __init__(self, nanoseconds: int, offset_seconds: int) -> None:
        self._initialise("nanoseconds", nanoseconds, _TIME_OF_DAY)
        self._initialise("offset_seconds", offset_seconds, _OFFSET)

    def parts(self) -> tuple[int, int]:
        return self.nanoseconds, self.offset_seconds

    def sort_key(self) -> tuple[int, ...]:
        return (self.nanoseconds - self.offset_seconds * _SECOND_NANOSECONDS,)


class LocalDateTime(Temporal):
    """A date and time with no zone, as the time since 1970-01-01T00:00 on the same wall clock."""

    __slots__ = ("seconds", "nanoseconds")  # noqa: RUF023 (in the constructor's order)
    seconds: int
    nanoseconds: int

    def __init__(self, seconds: int, nanoseconds: int) -> None:
        self._initialise("seconds", seconds, _EPOCH_SECONDS)
        self._initialise("nanoseconds", nanoseconds, _FRACTION)

    def parts(self) -> tuple[int, int]:
        return self.seconds, self.nanoseconds

    def sort_key(self) -> tuple[int, ...]:
        return self.seconds, self.nanoseconds


class DateTime(Temporal):
    """An instant, as the time since 1970-01-01T00:00Z, with the zone in which it is told.

    `zone` is an IANA name such as "Europe/Oslo", or "" for a plain offset.
    """

    __slots__ = ("seconds", "nanoseconds", "offset_seconds", "zone")  # noqa: RUF023
    seconds: int
    nanoseconds: int
    offset_seconds: int
    zone: str

    def __init__(self, seconds: int, nanoseconds: int, offset_seconds: int, zone: str = "") -> None:
        self._initialise("seconds", seconds, _EPOCH_SECONDS)
        self._initialise("nanoseconds", nanoseconds, _FRACTION)
        self._initialise("offset_seconds", offset_seconds, _OFFSET)
        # The name is not looked up: what is valid must not depend on a machine's zone database.
        if not (
            isinstance(zone, str)
            and len(zone) <= NAME_MAX_BYTES
            and zone.isascii()
            and zone.isprintable()
        ):
            raise InvalidArgument("the zone of a DateTime must be a name such as 'Europe/Oslo'")
        object.__setattr__(self, "zone", zone)

    def parts(self) -> tuple[int, int, int, str]:
        return self.seconds, self.nanoseconds, self.offset_seconds, self.zone

    def sort_key(self) -> tuple[int, ...]:
        return self.seconds, self.nanoseconds


class Duration(Temporal):
    """An amount of time. Months and days stay apart because their length varies."""

    __slots__ = ("months", "days", "seconds", "nanoseconds")  # noqa: RUF023
    months: int
    days: int
    seconds: int
    nanoseconds: int

    def __init__(self, months: int, days: int, seconds: int, nanoseconds: int) -> None:
        self._initialise("months", months, _INT64)
        self._initialise("days", days, _INT64)
        self._initialise("seconds", seconds, _INT64)
        self._initialise("nanoseconds", nanoseconds, _FRACTION)

    def parts(self) -> tuple[int, int, int, int]:
        return self.months, self.days, self.seconds, self.nanoseconds

    def sort_key(self) -> None:
        return None
