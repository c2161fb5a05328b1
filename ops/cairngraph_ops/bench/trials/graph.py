"""Reads of the graph, by one client."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Final, Protocol

from cairngraph_ops.bench.trials.sample import Sample, expect, time_each
from cairngraph_ops.bench.workload import Workload, node_ids

HOPS: Final = 3

_WARM_UP_REQUESTS: Final = 50
_WALKS_MAX: Final = 300


class GraphReader(Protocol):
    def lookup(self, node_id: str) -> Mapping[str, object]:
        """The node's properties."""

    def reach(self, node_id: str) -> Sequence[str]:
        """The ids within `HOPS` outbound edges: each once, in any order, and not the start."""


def lookup(system: GraphReader, workload: Workload, ours: Sample | None) -> Iterator[Sample]:
    starts = node_ids(workload.start_rows)
    time_each(system.lookup, starts[:_WARM_UP_REQUESTS])
    while True:
        answers, timing = time_each(system.lookup, starts)
        for row, start, answer in zip(workload.start_rows, starts, answers, strict=True):
            expect(f"properties of {start}", dict(answer), workload.properties(row))
        yield Sample(timing.median_milliseconds)


def reach(system: GraphReader, workload: Workload, ours: Sample | None) -> Iterator[Sample]:
    starts = node_ids(workload.start_rows[:_WALKS_MAX])
    time_each(system.reach, starts[:_WARM_UP_REQUESTS])
    while True:
        answers, timing = time_each(system.reach, starts)
        for start, answer in zip(starts, answers, strict=True):
            check_reach(workload, start, answer)
        yield Sample(timing.median_milliseconds)


def check_reach(workload: Workload, start: str, answer: Sequence[str]) -> None:
    expect(f"nodes within {HOPS} hops of {start}", sorted(answer), workload.reach(start, HOPS))
