"""`date()`, `datetime()`, `duration()` and their like, with the functions in their namespaces."""

from fractions import Fraction
from typing import Final

from cairngraph import _civil
from cairngraph._civil import SECOND_NANOSECONDS
from cairngraph.iso8601 import parse_temporal
from cairngraph.temporal import Date, DateTime, Duration, LocalDateTime, LocalTime, Temporal, Time
from cairngraph_core.cypher import faults
from cairngraph_core.cypher.functions.registry import Environment, scalar
from cairngraph_core.cypher.functions.temporal.fields import (
    check_fields,
    from_fields,
    parse_timezone,
)
from cairngraph_core.cypher.functions.temporal.truncation import truncate
from cairngraph_core.cypher.values import Type, Value, describe
from cairngraph_core.cypher.values.components import OF_TIME
from cairngraph_core.cypher.values.durations import exact
from cairngraph_core.cypher.values.types import NUMBERS

# For each unit of a duration: whether it counts months, days or nanoseconds, and how many.
_DURATION_UNITS: Final = {
    "years": (0, 12),
    "quarters": (0, 3),
    "months": (0, 1),
    "weeks": (1, 7),
    "days": (1, 1),
} | {f"{name}s": (2, size) for name, (size, _) in OF_TIME.items()}


def _register(cls: type[Temporal], returns: Type, selects: str) -> None:
    name = cls.__name__.lower()
    sources = Type.STRING | Type.MAP | Type.INSTANT

    def now(environment: Environment, timezone: Value = "Z") -> Temporal:
        if type(timezone) is dict:
            timezone = check_fields(cls, timezone).get("timezone", "Z")
        moment = _civil.in_zone(environment.now_ns, *parse_timezone(timezone))
        return _civil.assemble(cls, _civil.read(moment))

    @scalar(name, sources, returns=returns, optional=1, takes_environment=True)
    @faults.blaming_arguments()
    def construct(environment: Environment, source: Value = None) -> Temporal:
        if source is None:
            return now(environment)
        if type(source) is str:
            return parse_temporal(cls, source)
        if type(source) is not dict:
            source = {"date" if type(source) is Date and "date" in selects else selects: source}
        fields = check_fields(cls, source)
        if fields.keys() == {"timezone"}:
            return now(environment, fields)
        return from_fields(cls, fields, environment.now_ns)

    @scalar(
        f"{name}.truncate",
        *(Type.STRING, Type.INSTANT, Type.MAP),
        returns=returns,
        optional=1,
        takes_environment=True,
    )
    @faults.blaming_arguments()
    def truncated(
        environment: Environment, unit: str, value: Temporal, fields: Value = None
    ) -> Temporal:
        return truncate(cls, unit, value, check_fields(cls, fields or {}), environment.now_ns)

    # One clock serves all three: a statement that is run again must see the same time.
    for clock in ("transaction", "statement", "realtime"):
        register = scalar(
            f"{name}.{clock}",
            Type.STRING | Type.MAP,
            returns=returns,
            optional=1,
            takes_environment=True,
        )
        register(faults.blaming_arguments()(now))


_register(Date, Type.DATE, "date")
_register(LocalTime, Type.LOCAL_TIME, "time")
_register(Time, Type.TIME, "time")
_register(LocalDateTime, Type.LOCAL_DATE_TIME, "datetime")
_register(DateTime, Type.DATE_TIME, "datetime")


@scalar("datetime.fromEpoch", Type.INTEGER, Type.INTEGER, returns=Type.DATE_TIME)
@faults.blaming_arguments()
def from_epoch(seconds: int, nanoseconds: int) -> DateTime:
    return _civil.in_zone(seconds * SECOND_NANOSECONDS + nanoseconds, 0)


@scalar("datetime.fromEpochMillis", Type.INTEGER, returns=Type.DATE_TIME)
def from_epoch_milliseconds(milliseconds: int) -> DateTime:
    return from_epoch(0, milliseconds * 10**6)


@scalar("timestamp", returns=Type.INTEGER, takes_environment=True)
def timestamp(environment: Environment) -> int:
    return environment.now_ns // 10**6


@scalar("duration", Type.STRING | Type.MAP | Type.DURATION, returns=Type.DURATION)
@faults.blaming_arguments()
def duration(source: str | dict[str, Value] | Duration) -> Duration:
    if isinstance(source, Duration):
        return source
    if isinstance(source, str):
        return parse_temporal(Duration, source)
    totals: list[Fraction | int] = [0, 0, 0]
    for name, amount in source.items():
        if name.lower() not in _DURATION_UNITS:
            raise faults.argument_error(f"a duration has no unit {name!r}; one is 'hours'")
        if type(amount) not in NUMBERS:
            raise faults.type_error(f"the {name} must be a number, not {describe(amount)}")
        group, size = _DURATION_UNITS[name.lower()]
        totals[group] += exact(amount) * size
    return _civil.duration_of(*totals)
