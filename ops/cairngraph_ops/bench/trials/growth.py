"""What grows with the graph, and what shrinks as servers are added. Both sides are CairnGraph."""

import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Final, Protocol

from cairngraph_ops.bench.trials import cypher, lifecycle, writes
from cairngraph_ops.bench.trials.sample import Sample
from cairngraph_ops.bench.workload import Workload

_WRITES_MAX: Final = 3_000
_WALKS_MAX: Final = 100


class Imported(lifecycle.Importer, cypher.Querier, Protocol):
    import_seconds: float  # of the import that filled it

    def resident_bytes(self) -> int: ...


@dataclass(frozen=True)
class Cost:
    """Milliseconds of processor time for each operation of one run."""

    servers: Sequence[float]
    router: float

    @property
    def busiest(self) -> float:
        return max(self.servers)

    @property
    def mean(self) -> float:
        return statistics.fmean(self.servers)


class Cluster(writes.Writer, cypher.Querier, Protocol):
    costs: dict["Work", list[Cost]]  # of the runs so far

    def processor_seconds(self) -> Sequence[float]:
        """What the router has used since it started, and then what each server has."""


# Warms a cluster up, and returns a function that makes one checked run and counts its operations.
Work = Callable[[Cluster, Workload], Callable[[], int]]


def import_time(system: Imported, workload: Workload, ours: Sample | None) -> Iterator[Sample]:
    """The larger graph is imported only once, because that takes minutes."""
    yield Sample(system.import_seconds)
    while ours:
        yield Sample(lifecycle.time_import(system, workload))


def memory(system: Imported, workload: Workload, ours: Sample | None) -> Iterator[Sample]:
    # Asking first brings in whatever is loaded only on demand.
    next(cypher.three_hops(system, workload, None))
    while True:
        yield Sample(system.resident_bytes() / 1e6)


def processor_time(
    work: Work, of: Callable[[Cost], float], system: Cluster, workload: Workload, _: Sample | None
) -> Iterator[Sample]:
    """Rows with the same `work` report on the same runs, which the first of them makes."""
    costs = system.costs.setdefault(work, [])
    yield from [Sample(of(cost)) for cost in costs]
    run = work(system, workload)
    while True:
        before = system.processor_seconds()
        count = run()
        pairs = zip(before, system.processor_seconds(), strict=True)
        router, *servers = [1000 * (after - earlier) / count for earlier, after in pairs]
        costs.append(Cost(servers, router))
        yield Sample(of(costs[-1]))


def writing(system: Cluster, workload: Workload) -> Callable[[], int]:
    load, count = writes.Load(system, workload), min(workload.write_count, _WRITES_MAX)
    load.write(4 * writes.IN_FLIGHT)

    def run() -> int:
        load.write(count)
        load.check()
        return count

    return run


def walking(system: Cluster, workload: Workload) -> Callable[[], int]:
    starts = list(dict.fromkeys(workload.start_rows))[:_WALKS_MAX]
    runs = cypher.three_hops(system, replace(workload, start_rows=starts), None)
    next(runs)

    def run() -> int:
        next(runs)
        return len(starts)

    return run
