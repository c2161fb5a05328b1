"""Runs a plan: each batch goes as far down the steps as it can before the next one is made.

The driver keeps its own stack, so a plan may be of any length. It is also the one place that shares
the event loop, frees a batch's memory, splits a batch that is too large, stops early for a LIMIT,
and measures for PROFILE.
"""

from collections.abc import Callable, Sequence
from contextlib import aclosing
from functools import partial
from typing import Any, Final, TypeAlias, TypeVar

import msgspec

from cairngraph_core.cypher.values import Value, size_of
from cairngraph_router.cypher.budget import BatchTooLarge, Memory
from cairngraph_router.cypher.plan import Columns, Plan, Step, Subplan
from cairngraph_router.cypher.run import Batch, Batches, Measure, Row, Run

S = TypeVar("S", bound=Step)


class Stage:
    """A step at work in one run of a pipeline.

    Attributes:
        start: The rows from which the pipeline started; in a subplan, one for each origin.
        is_satisfied: It wants no more rows.
        spent_origin: The origin of its last rows, if it has had far more of those than it wants.
    """

    is_satisfied = False
    spent_origin: int | None = None
    held_bytes = 0

    def __init__(self, run: Run, start: Batch) -> None:
        self.run = run
        self.start = start

    def take(self, rows: Batch) -> Batches:
        """Yield what comes of `rows`, which are not empty. A batch that it yields may be.

        If it raises `BatchTooLarge` before its first yield, it is given the same rows in halves.
        So it evaluates its expressions before it changes its state.
        """
        return _just(rows)

    def finish(self) -> Batches | None:
        """Yield what had to wait for the last row."""
        return None

    def hold(self, size: int) -> None:
        """Count memory, or with a negative size give it back, until the pipeline ends."""
        self.run.memory.hold(size)
        self.held_bytes += size

    def hold_rows(self, rows: Sequence[Value]) -> None:
        self.hold(size_of(rows, self.run.memory.limit, shared=True))


Operator: TypeAlias = Callable[[Run, Batch], Stage]  # a compiled step, which all runs share
Transform: TypeAlias = Callable[[Run, Batch], Batches]

_BUILDERS: Final[dict[type[Step], Callable[[Any, Columns], Operator]]] = {}


def operator(
    kind: type[S],
) -> Callable[[Callable[[S, Columns], Operator]], Callable[[S, Columns], Operator]]:
    """Register what compiles a kind of step, given the columns that enter it."""

    def register(build: Callable[[S, Columns], Operator]) -> Callable[[S, Columns], Operator]:
        _BUILDERS[kind] = build
        return build

    return register


def streaming(
    kind: type[S],
) -> Callable[[Callable[[S, Columns], Transform]], Callable[[S, Columns], Transform]]:
    """As `operator`, for a step that keeps nothing from one batch to the next."""

    def register(build: Callable[[S, Columns], Transform]) -> Callable[[S, Columns], Transform]:
        _BUILDERS[kind] = lambda step, columns: stateless(build(step, columns))
        return build

    return register


def stateless(transform: Transform) -> Operator:
    return partial(_Stateless, transform)


def position_of(name: str, columns: Columns) -> int:
    return len(columns) - 1 - columns[::-1].index(name)


class Pipeline:
    def __init__(self, plan: Plan, columns: Columns = ()) -> None:
        self._plan = plan
        self._operators = []
        for step in plan:
            self._operators.append(_BUILDERS[type(step)](step, columns))
            columns = step.columns(columns)
        self.columns = columns

    def run(self, run: Run, start: Batch) -> aclosing[Batches]:
        """Return the batches that come of `start`. None is empty."""
        return aclosing(self._drive(run, start) if self._plan else _just(start))

    async def _drive(self, run: Run, start: Batch) -> Batches:
        memory, pacer = run.memory, run.pacer
        stages = [begin(run, start) for begin in self._operators]
        stack = [_Work(0, stages[0].take(start), start, memory.scratch)]
        finished = 0  # how many stages have been told that no more rows come
        try:
            while stack or finished < len(stages):
                if not stack:
                    if (rest := stages[finished].finish()) is not None:
                        stack.append(_Work(finished, rest, [], memory.scratch))
                    finished += 1
                    continue
                if pacer.is_due():
                    await pacer.pause()
                work = stack[-1]
                try:
                    if run.profile is None:
                        rows = await anext(work.batches, None)
                    else:
                        rows = await self._measured(run, run.profile, work)
                except BatchTooLarge:
                    if len(work.rows) < 2:
                        raise
                    memory.scratch = work.scratch_before
                    stack[-1:] = work.halves(stages[work.index])
                    continue
                work.rows, following = [], work.index + 1
                if rows is None:
                    memory.scratch = stack.pop().scratch_before
                    if stages[work.index].is_satisfied:
                        await _abandon(stack, memory)
                        finished = max(finished, following)
                    elif (origin := stages[work.index].spent_origin) is not None and all(
                        isinstance(stage, _Stateless) for stage in stages[: work.index]
                    ):
                        # One at a time from here on, so that the next such stop wastes nothing.
                        await _abandon(stack, memory)
                        for row in reversed(start[origin + 1 :]):
                            stack.append(_Work(0, stages[0].take([row]), [], memory.scratch))
                elif rows and following < len(stages):
                    stack.append(
                        _Work(following, stages[following].take(rows), rows, memory.scratch)
                    )
                elif rows:
                    yield rows
        finally:
            memory.held -= sum([stage.held_bytes for stage in stages])
            while stack:
                await stack.pop().batches.aclose()

    async def _measured(self, run: Run, profile: dict[int, Measure], work: "_Work") -> Batch | None:
        measure = profile.setdefault(id(self._plan[work.index]), Measure())
        began_ns = run.pacer.now_ns()
        rows = await anext(work.batches, None)
        measure.elapsed_ns += run.pacer.now_ns() - began_ns
        measure.rows += len(rows or ())
        return rows


class Subpipeline:
    """A subplan, which runs once for a batch of outer rows."""

    def __init__(self, plan: Subplan, outer: Columns) -> None:
        self._imports = [position_of(name, outer) for name in plan.imports]
        self._pipeline = Pipeline(plan.steps, plan.start)
        self.columns = self._pipeline.columns

    def run(self, run: Run, outer: Sequence[Row]) -> aclosing[Batches]:
        """Return rows that each begin with the index of their outer row, and are in its order."""
        imports = self._imports
        start = [(origin, *[row[i] for i in imports]) for origin, row in enumerate(outer)]
        return self._pipeline.run(run, start)


class _Work(msgspec.Struct):
    index: int  # of the stage
    batches: Batches
    rows: Batch  # what it was given, for as long as that can still be split
    scratch_before: int

    def halves(self, stage: Stage) -> "list[_Work]":
        """Return the same work in two, the first half last."""
        middle = len(self.rows) // 2
        parts = self.rows[middle:], self.rows[:middle]
        return [_Work(self.index, stage.take(rows), rows, self.scratch_before) for rows in parts]


async def _abandon(stack: list[_Work], memory: Memory) -> None:
    while stack:
        memory.scratch = stack[-1].scratch_before
        await stack.pop().batches.aclose()


class _Stateless(Stage):
    def __init__(self, transform: Transform, run: Run, start: Batch) -> None:
        self.run = run
        self._transform = transform

    def take(self, rows: Batch) -> Batches:
        return self._transform(self.run, rows)


async def _just(rows: Batch) -> Batches:
    yield rows
