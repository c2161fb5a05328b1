"""The duration from one date or time to another."""

from cairngraph import _civil
from cairngraph._civil import Reading, epoch_nanoseconds
from cairngraph.temporal import DateTime, Duration, Temporal
from cairngraph_core.cypher import faults
from cairngraph_core.cypher.functions.registry import scalar
from cairngraph_core.cypher.values import Type, durations


@scalar("duration.between", Type.INSTANT, Type.INSTANT, returns=Type.DURATION)
@faults.blaming_arguments()
def between(start: Temporal, end: Temporal) -> Duration:
    if _civil.read(start).days is None or _civil.read(end).days is None:
        return in_seconds(start, end)
    first, last = _aligned(start, end)
    months = in_months(first, last)
    later = durations.add(first, months)
    days = in_days(later, last)
    rest = in_seconds(durations.add(later, days), last)
    return Duration(months.months, days.days, rest.seconds, rest.nanoseconds)


@scalar("duration.inMonths", Type.INSTANT, Type.INSTANT, returns=Type.DURATION)
@faults.blaming_arguments()
def in_months(start: Temporal, end: Temporal) -> Duration:
    def position(days: int) -> int:
        year, month, day = _civil.calendar_date(days)
        return (year * 12 + month) * 32 + day

    first, last = _whole_days(start, end)
    return Duration(_civil.quotient(position(last) - position(first), 32), 0, 0, 0)


@scalar("duration.inDays", Type.INSTANT, Type.INSTANT, returns=Type.DURATION)
@faults.blaming_arguments()
def in_days(start: Temporal, end: Temporal) -> Duration:
    first, last = _whole_days(start, end)
    return Duration(0, last - first, 0, 0)


@scalar("duration.inSeconds", Type.INSTANT, Type.INSTANT, returns=Type.DURATION)
@faults.blaming_arguments()
def in_seconds(start: Temporal, end: Temporal) -> Duration:
    first, last = _aligned(start, end)
    return _civil.duration_of(0, 0, epoch_nanoseconds(last) - epoch_nanoseconds(first))


def _aligned(start: Temporal, end: Temporal) -> tuple[DateTime, DateTime]:
    """Give each the date and the zone that it lacks from the other, and tell both in one zone."""
    mine, theirs = _civil.read(start), _civil.read(end)
    first, last = _completed(mine, theirs), _completed(theirs, mine)
    return first, _civil.in_zone(epoch_nanoseconds(last), first.offset_seconds, first.zone)


def _completed(reading: Reading, other: Reading) -> DateTime:
    days = other.days if reading.days is None else reading.days
    zoned = reading if reading.zoned else other
    return _civil.assemble(DateTime, zoned._replace(days=days, nanoseconds=reading.nanoseconds))


def _whole_days(start: Temporal, end: Temporal) -> tuple[int, int]:
    """Return the two dates, leaving out a last day that is not complete."""
    if _civil.read(start).days is None or _civil.read(end).days is None:
        return 0, 0
    first, last = map(_civil.read, _aligned(start, end))
    start_day, end_day = first.days or 0, last.days or 0
    time_gained = (last.nanoseconds or 0) - (first.nanoseconds or 0)
    if (end_day - start_day) * time_gained < 0:
        end_day += 1 if time_gained > 0 else -1
    return start_day, end_day
