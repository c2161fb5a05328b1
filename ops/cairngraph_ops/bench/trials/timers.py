"""What open timers cost a server that is otherwise idle, and how late one fires."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Final, Protocol

from cairngraph.journey import JourneyEngine, SLAPolicy, StageSpec
from cairngraph_ops.bench.trials.sample import Sample, expect
from cairngraph_ops.bench.workload import Workload

_STARTERS: Final = 64
_IDLE_SECONDS: Final = 10
_CPU_COUNTER: Final = "cairngraph_process_cpu_seconds_total"
_CPU_TICK_SECONDS: Final = 0.01
_TIMERS_TIMED: Final = 20
_SHORT_SLA_SECONDS: Final = 0.25


class Timekeeper(Protocol):
    @property
    def journeys(self) -> JourneyEngine: ...

    def read_metric(self, name: str) -> float: ...


def open_timers(system: Timekeeper, count: int) -> None:
    journeys = system.journeys
    _define(journeys, "long", SLAPolicy(days=30))
    with ThreadPoolExecutor(_STARTERS) as pool:
        for _ in pool.map(lambda _: journeys.start("long").instance_id, range(count)):
            pass
    expect("open timers", system.read_metric("cairngraph_journey_timers_open"), count)


def idle(system: Timekeeper, workload: Workload, ours: Sample | None) -> Iterator[Sample]:
    while True:
        before, started = system.read_metric(_CPU_COUNTER), time.perf_counter()
        time.sleep(_IDLE_SECONDS)
        used = system.read_metric(_CPU_COUNTER) - before
        yield Sample(100 * max(used, _CPU_TICK_SECONDS) / (time.perf_counter() - started))


def lateness(system: Timekeeper, workload: Workload, ours: Sample | None) -> Iterator[Sample]:
    _define(system.journeys, "short", SLAPolicy(seconds=_SHORT_SLA_SECONDS))
    while True:
        yield Sample(max(_time_breach(system.journeys) for _ in range(_TIMERS_TIMED)))


def _time_breach(journeys: JourneyEngine) -> float:
    """Return the milliseconds from a deadline until a watcher has heard of the breach."""
    instance = journeys.start("short")
    with journeys.watch(instance.instance_id, instance.cursor) as events:
        expect("the next event", next(events).event_type, "sla_breached")
    return (time.time_ns() - (instance.active["waiting"].deadline or 0)) / 1e6


def _define(journeys: JourneyEngine, name: str, sla: SLAPolicy) -> None:
    journeys.define_journey(name, [StageSpec("waiting", ["done"], sla=sla), StageSpec("done")])
