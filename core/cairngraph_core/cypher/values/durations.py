"""Arithmetic with durations."""

import math
from fractions import Fraction

from cairngraph import _civil
from cairngraph._civil import DAY_NANOSECONDS, clock_nanoseconds
from cairngraph.temporal import DateTime, Duration, Temporal
from cairngraph_core.cypher import faults


@faults.blaming_arguments()
def add(value: Temporal, duration: Duration) -> Temporal:
    """Add the months, then the days, then the time. A value ignores the units that it lacks."""
    elapsed = clock_nanoseconds(duration)
    if isinstance(value, Duration):
        months, days = value.months + duration.months, value.days + duration.days
        return _civil.duration_of(months, days, clock_nanoseconds(value) + elapsed)
    reading = _civil.read(value)
    if reading.days is not None:
        reading = reading._replace(
            days=_civil.add_months(reading.days, duration.months) + duration.days
        )
    if isinstance(value, DateTime):
        # Days are told by the wall clock, and hours by the time that passes.
        moved = _civil.assemble(DateTime, reading) if duration.months or duration.days else value
        instant = _civil.epoch_nanoseconds(moved) + elapsed
        return _civil.in_zone(instant, value.offset_seconds, value.zone)
    if reading.nanoseconds is None:
        carry, time_of_day = _civil.quotient(elapsed, DAY_NANOSECONDS), 0
    else:
        carry, time_of_day = divmod(reading.nanoseconds + elapsed, DAY_NANOSECONDS)
    reading = reading._replace(days=(reading.days or 0) + carry, nanoseconds=time_of_day)
    return _civil.assemble(type(value), reading)


def multiply(duration: Duration, factor: float) -> Duration:
    return _scale(duration, exact(factor))


def divide(duration: Duration, divisor: float) -> Duration:
    return _scale(duration, 1 / Fraction(exact(divisor)))


def exact(number: float) -> Fraction | int:
    """Return a number as it is written, so that a tenth of a second is exactly that."""
    if isinstance(number, int):
        return number
    if not math.isfinite(number):
        raise faults.argument_error(f"a duration cannot be made with {number}")
    return Fraction(repr(number))


@faults.blaming_arguments()
def _scale(duration: Duration, factor: Fraction | int) -> Duration:
    return _civil.duration_of(
        duration.months * factor, duration.days * factor, clock_nanoseconds(duration) * factor
    )
