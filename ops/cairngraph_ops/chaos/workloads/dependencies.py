"""Judges transactions on lists, by the method of Elle (Kingsbury and Alvaro, 2020).

Items are unique and lists only grow, so one read shows the order of all the appends before it.
From that follows which transaction must come before which. With the order of real time added, the
history is strictly serializable only if those dependencies have no cycle.
"""

import graphlib
import itertools
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Final, TypeAlias

from cairngraph_ops.chaos.history import Anomaly, Operation


@dataclass(frozen=True, slots=True)
class Step:
    """A read of one list, and perhaps an append to what was read."""

    key: str
    seen: tuple[int, ...]
    appended: int | None = None

    @property
    def left(self) -> tuple[int, ...]:
        return self.seen if self.appended is None else (*self.seen, self.appended)

    def __repr__(self) -> str:
        tail = ", ".join(map(str, self.seen[-3:]))
        read = f"{self.key}=[{'..., ' if len(self.seen) > 3 else ''}{tail}]"
        return read if self.appended is None else f"{read}+{self.appended}"


Transaction: TypeAlias = Operation[list[Step]]
# For each vertex, those that must come after it, and why. A transaction's vertex is its place in
# the history. Negative vertices are moments, through which real time needs only O(n) edges.
_Graph: TypeAlias = dict[int, dict[int, str]]

_REAL_TIME: Final = "ended before the start of"


def check_transactions(history: Sequence[Transaction]) -> Iterator[Anomaly]:
    writers = {
        step.appended: place
        for place, transaction in enumerate(history)
        for step in transaction.action
        if step.appended is not None
    }
    committed = _committed(history, writers)
    longest: dict[str, tuple[int, ...]] = {}
    for transaction in committed.values():
        for step in transaction.action:
            longest[step.key] = max(longest.get(step.key, ()), step.left, key=len)
    anomalies = [
        *_check_items(history, writers, longest),
        *_check_reads(committed, longest),
    ]
    # Dependencies mean something only where every read agrees on the order of the appends.
    yield from anomalies or _check_cycles(committed, writers, longest)


def _committed(history: Sequence[Transaction], writers: dict[int, int]) -> dict[int, Transaction]:
    """Return those acknowledged, and those in doubt whose appends a committed one read."""
    places = {place for place, transaction in enumerate(history) if transaction.ok}
    unvisited = list(places)
    while unvisited:
        for step in history[unvisited.pop()].action:
            read = {writers[item] for item in step.seen if item in writers} - places
            in_doubt = [place for place in read if not history[place].failed]
            places.update(in_doubt)
            unvisited += in_doubt
    return {place: history[place] for place in sorted(places)}


def _check_items(
    history: Sequence[Transaction], writers: dict[int, int], longest: dict[str, tuple[int, ...]]
) -> Iterator[Anomaly]:
    for key, items in longest.items():
        if len(set(items)) < len(items):
            yield Anomaly("doubled write", f"{key} holds {items}")
        for item in items:
            if item not in writers:
                yield Anomaly("invented value", f"nobody appended {item} to {key}")
            elif (writer := history[writers[item]]).failed:
                yield Anomaly("failed write took effect", f"{writer}: {writer.error}")


def _check_reads(
    committed: dict[int, Transaction], longest: dict[str, tuple[int, ...]]
) -> Iterator[Anomaly]:
    for transaction in committed.values():
        own: dict[str, tuple[int, ...]] = {}
        for step in transaction.action:
            if own.get(step.key, step.seen) != step.seen:
                yield Anomaly("unstable snapshot", str(transaction))
            elif step.left != longest[step.key][: len(step.left)]:
                yield Anomaly(
                    "lost write", f"{step.key} became {longest[step.key]} despite {transaction}"
                )
            own[step.key] = step.left


def _check_cycles(
    committed: dict[int, Transaction], writers: dict[int, int], longest: dict[str, tuple[int, ...]]
) -> Iterator[Anomaly]:
    graph: _Graph = {}
    for before, after, reason in itertools.chain(
        _data_edges(committed, writers, longest), _time_edges(committed)
    ):
        if before != after:
            graph.setdefault(before, {}).setdefault(after, reason)
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        cycle = _shortest_cycle(graph, max(error.args[1]))
        story = [
            f"{committed[before]} {graph[before][after]}"
            for before, after in itertools.pairwise(cycle)
            if before >= 0
        ]
        yield Anomaly("dependency cycle", " ".join([*story, "the first"]))


def _data_edges(
    committed: dict[int, Transaction], writers: dict[int, int], longest: dict[str, tuple[int, ...]]
) -> Iterator[tuple[int, int, str]]:
    # Every append reads first, so the order of writes is among the edges from writer to reader.
    for place, transaction in committed.items():
        for step in transaction.action:
            if step.seen:
                yield writers[step.seen[-1]], place, "was read by"
            if unseen := longest[step.key][len(step.seen) :]:
                yield place, writers[unseen[0]], "did not see"


def _time_edges(committed: dict[int, Transaction]) -> Iterator[tuple[int, int, str]]:
    starts = [(each.start_ns, False, place) for place, each in committed.items()]
    ends = [(each.end_ns, True, place) for place, each in committed.items() if each.ok]
    moment = -1
    for _, is_end, place in sorted(starts + ends):
        if is_end:
            yield moment, moment - 1, _REAL_TIME
            moment -= 1
            yield place, moment, _REAL_TIME
        else:
            yield moment, place, _REAL_TIME


def _shortest_cycle(graph: _Graph, start: int) -> list[int]:
    """Return a way from `start`, which is on a cycle, back to it."""
    came_from: dict[int, int] = {}
    frontier = deque([start])
    while start not in came_from:
        vertex = frontier.popleft()
        for following in graph.get(vertex, ()):
            if following not in came_from:
                came_from[following] = vertex
                frontier.append(following)
    cycle = [start, came_from[start]]
    while cycle[-1] != start:
        cycle.append(came_from[cycle[-1]])
    return cycle[::-1]
