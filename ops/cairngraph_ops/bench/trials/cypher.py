"""Cypher statements, by one client. Both sides are sent the same text."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from math import isclose
from typing import Any, Final, Protocol

from cairngraph_ops.bench.trials.sample import Sample, WrongAnswer, expect, time_each
from cairngraph_ops.bench.workload import Workload, node_ids

_LOOKUP: Final = "MATCH (a:N {id: $id}) RETURN a.age, a.cat, a.score"
_THREE_HOPS: Final = """
    MATCH (a:N {id: $id})-[r:E]->(b:N)-[:E]->(c:N)-[:E]->(d:N)
    WHERE r.w > 0.2 AND b.age > 30 AND c.score < 0.7 AND d.cat < 50
    RETURN count(DISTINCT d.id)"""
_GROUP_BY: Final = "MATCH (a:N)-[r:E]->(b:N) RETURN b.cat, count(*), avg(r.w) ORDER BY b.cat"

_WALKS_MAX: Final = 300
_GROUPINGS: Final = 3


class Querier(Protocol):
    @property
    def repeats_edges(self) -> bool:
        """Whether it lets one match use an edge twice, which openCypher does not."""

    def query(self, statement: str, **parameters: object) -> Sequence[Sequence[Any]]: ...


def lookup(system: Querier, workload: Workload, ours: Sample | None) -> Iterator[Sample]:
    expected = [[list(workload.properties(row).values())] for row in workload.start_rows]
    return _from_each_start(system, _LOOKUP, dict(zip(workload.start_rows, expected, strict=True)))


def three_hops(system: Querier, workload: Workload, ours: Sample | None) -> Iterator[Sample]:
    count = partial(workload.count_filtered_ends, repeating_edges=system.repeats_edges)
    expected = {row: [[count(row)]] for row in workload.start_rows[:_WALKS_MAX]}
    return _from_each_start(system, _THREE_HOPS, expected)


def group_by(system: Querier, workload: Workload, ours: Sample | None) -> Iterator[Sample]:
    expected = workload.edges_by_target_category()
    system.query(_GROUP_BY)
    while True:
        answers, timing = time_each(system.query, [_GROUP_BY] * _GROUPINGS)
        for rows in answers:
            expect("groups", [tuple(row[:2]) for row in rows], [row[:2] for row in expected])
            for (category, _, got), (_, _, mean) in zip(rows, expected, strict=True):
                if not isclose(got, mean):
                    raise WrongAnswer(f"mean weight into {category}: got {got}, expected {mean}")
        yield Sample(timing.median_milliseconds)


def _from_each_start(
    system: Querier, statement: str, expected: Mapping[int, object]
) -> Iterator[Sample]:
    def ask(start: str) -> Sequence[Sequence[Any]]:
        return system.query(statement, id=start)

    starts = node_ids(expected)
    time_each(ask, starts)  # a whole run, since a system may cache what it reads
    while True:
        answers, timing = time_each(ask, starts)
        for start, rows, right in zip(starts, answers, expected.values(), strict=True):
            expect(f"rows from {start}", list(map(list, rows)), right)
        yield Sample(timing.median_milliseconds)
