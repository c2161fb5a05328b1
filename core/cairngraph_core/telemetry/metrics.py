"""Metrics for hot paths, and gauges that are read only when they are scraped.

prometheus_client takes a lock for each number that it changes. These take none, because only the
event loop writes them. Any thread may read them.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import accumulate
from typing import Final

from prometheus_client import REGISTRY, Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

_BOUNDS_SECONDS: Final = (
    *(0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05),
    *(0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0),
)
_BOUNDS_NS: Final = [round(seconds * 1e9) for seconds in _BOUNDS_SECONDS]
_BOUND_LABELS: Final = (*map(str, _BOUNDS_SECONDS), "+Inf")


class _Reading(Collector):
    def __init__(self, read: Callable[[], Iterable[Metric]]) -> None:
        self._read = read

    def collect(self) -> Iterable[Metric]:
        return self._read()

    def describe(self) -> Iterable[Metric]:
        return ()  # or the registry would read them as it took them in


@contextmanager
def exported(read: Callable[[], Iterable[Metric]]) -> Iterator[None]:
    """Add what `read` returns to each scrape, for the length of a `with` block."""
    REGISTRY.register(reading := _Reading(read))
    try:
        yield
    finally:
        REGISTRY.unregister(reading)


def gauge(
    name: str, meaning: str, labels: list[str], rows: Iterable[tuple[object, ...]]
) -> GaugeMetricFamily:
    """Return a gauge from `rows`, each of which has a value for each label and then a number."""
    family = GaugeMetricFamily(name, meaning, labels=labels)
    for *values, number in rows:
        family.add_metric(list(map(str, values)), float(number))  # type: ignore[arg-type]
    return family


class Count:
    """A counter with no labels. Add to its `value`."""

    def __init__(self, name: str, meaning: str) -> None:
        self.value = 0
        REGISTRY.register(_Reading(lambda: [CounterMetricFamily(name, meaning, self.value)]))


class Durations:
    """One series of a histogram of times."""

    __slots__ = ("_counts", "_sum_ns")

    def __init__(self) -> None:
        self._counts = [0] * len(_BOUND_LABELS)
        self._sum_ns = 0

    @classmethod
    def named(cls, name: str, meaning: str) -> "Durations":
        """Return a histogram that has no labels, and export it."""
        durations = cls()

        def read() -> Iterator[Metric]:
            durations.add_to(family := HistogramMetricFamily(name, meaning, labels=[]), [])
            yield family

        REGISTRY.register(_Reading(read))
        return durations

    def observe(self, nanoseconds: int) -> None:
        self._counts[bisect_left(_BOUNDS_NS, nanoseconds)] += 1
        self._sum_ns += nanoseconds

    def add_to(self, family: HistogramMetricFamily, labels: list[str]) -> None:
        buckets = zip(_BOUND_LABELS, accumulate(self._counts), strict=True)
        family.add_metric(labels, list(buckets), self._sum_ns / 1e9)


class Meter(Durations):
    """The calls of one operation: how many began, how they failed, and how long they took."""

    __slots__ = ("calls", "errors")

    def __init__(self) -> None:
        super().__init__()
        self.calls = 0
        self.errors = Counter(Internal=0)  # a rate misses what a series holds when first seen


class Meters:
    """Exports `{prefix}s_total`, `{prefix}_errors_total` and `{prefix}_seconds` by operation."""

    def __init__(self, prefix: str, subject: str) -> None:
        self._prefix = prefix
        self._subject = subject
        self._meters: dict[str, Meter] = {}
        REGISTRY.register(_Reading(self._read))

    def of(self, operation: str) -> Meter:
        return self._meters.setdefault(operation, Meter())

    def _read(self) -> Iterable[Metric]:
        prefix, subject, labels = self._prefix, self._subject, ["operation"]
        calls = CounterMetricFamily(f"{prefix}s", subject, labels=labels)
        errors = CounterMetricFamily(
            f"{prefix}_errors", f"{subject} that failed", labels=[*labels, "error"]
        )
        seconds = HistogramMetricFamily(f"{prefix}_seconds", f"{subject}, by time", labels=labels)
        for operation, meter in list(self._meters.items()):
            calls.add_metric([operation], meter.calls)
            if meter.calls:  # most operations are never used, and each has many buckets
                meter.add_to(seconds, [operation])
                for error, count in list(meter.errors.items()):
                    errors.add_metric([operation, error], count)
        return calls, errors, seconds
