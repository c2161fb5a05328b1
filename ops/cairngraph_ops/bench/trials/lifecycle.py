"""What it costs to fill, hold and restart a store."""

import time
from collections.abc import Iterator
from typing import Final, Protocol

from cairngraph_ops.bench.trials.graph import GraphReader, check_reach
from cairngraph_ops.bench.trials.sample import Sample, WrongAnswer, expect
from cairngraph_ops.bench.trials.vectors import Searcher, Tunable, recall_of
from cairngraph_ops.bench.workload import Workload, node_ids

_PROBES: Final = 5
# Low enough that a few queries cannot miss it by chance, and a half-built index cannot reach it.
_PROBE_RECALL_MIN: Final = 0.8
_PROBE_EFFORT: Final = 64


class Importer(GraphReader, Protocol):
    def prepare_import(self, workload: Workload) -> None:
        """Empties the store, and writes the graph as CSV in the system's dialect."""

    def import_files(self) -> None:
        """Runs the system's import command, until nodes can be looked up by id."""

    def count_graph(self) -> tuple[int, int]:
        """The numbers of nodes and of edges."""


class Store(GraphReader, Searcher, Protocol):
    def stop(self) -> None:
        """Shuts down cleanly."""

    def start(self) -> None:
        """Starts on the same files, and returns as soon as queries get right answers."""

    def wait_for_indexes(self) -> None: ...

    def resident_bytes(self) -> int: ...


def bulk_import(system: Importer, workload: Workload, ours: Sample | None) -> Iterator[Sample]:
    while True:
        yield Sample((workload.node_count + workload.edge_count) / time_import(system, workload))


def time_import(system: Importer, workload: Workload) -> float:
    system.prepare_import(workload)
    started = time.perf_counter()
    system.import_files()
    seconds = time.perf_counter() - started
    expect("nodes and edges", system.count_graph(), (workload.node_count, workload.edge_count))
    for row, start in zip(workload.start_rows, _starts(workload), strict=False):
        expect(f"properties of {start}", dict(system.lookup(start)), workload.properties(row))
        check_reach(workload, start, system.reach(start))
    return seconds


def memory(system: Store, workload: Workload, ours: Sample | None) -> Iterator[Sample]:
    while True:
        # Asking first brings in whatever a system loads only on demand.
        _probe(system, workload)
        yield Sample(system.resident_bytes() / 1e6)


def restart(system: Store, workload: Workload, ours: Sample | None) -> Iterator[Sample]:
    while True:
        system.stop()
        started = time.perf_counter()
        system.start()
        seconds = _probe(system, workload) - started
        # So that the next run, or the other side's, does not compete with leftover work.
        system.wait_for_indexes()
        yield Sample(seconds)


def _starts(workload: Workload) -> list[str]:
    return node_ids(workload.start_rows[:_PROBES])


def _probe(system: Store, workload: Workload) -> float:
    """Checks a few walks and searches, and returns the time at which the last was answered."""
    if isinstance(system, Tunable):
        system.set_effort(_PROBE_EFFORT)
    walks = {start: system.reach(start) for start in _starts(workload)}
    searches = [system.nearest(query) for query in workload.query_vectors[:_PROBES]]
    answered = time.perf_counter()
    for start, answer in walks.items():
        check_reach(workload, start, answer)
    if (recall := recall_of(workload, searches, workload.nearest)) < _PROBE_RECALL_MIN:
        raise WrongAnswer(f"recall is {recall:.2f}, expected at least {_PROBE_RECALL_MIN}")
    return answered
