"""The stage of a step that writes."""

from collections import deque
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeAlias

from cairngraph_router.cypher.pipeline import Operator, Stage
from cairngraph_router.cypher.run import Batch, Batches, Run, in_batches

Write: TypeAlias = Callable[[Run, Batch], Awaitable[Batch]]


def behind_barrier(write: Write) -> Operator:
    return partial(_Barrier, write)


class _Barrier(Stage):
    def __init__(self, write: Write, run: Run, start: Batch) -> None:
        super().__init__(run, start)
        self._write = write
        self._rows: Batch = []
        # The outer barrier holds what a subplan imports, and a long list is slow to measure.
        self._imported = {id(value) for row in start for value in row if type(value) is list}

    async def take(self, rows: Batch) -> Batches:
        own = rows
        if imported := self._imported:
            own = [tuple([value for value in row if id(value) not in imported]) for row in rows]
        self.hold_rows(own)
        self._rows += rows
        yield []

    async def finish(self) -> Batches:
        run = self.run
        written: deque[Batch] = deque()
        for rows in in_batches(self._rows):
            scratch = run.memory.scratch
            results = await self._write(run, rows)
            run.memory.scratch = scratch
            self.hold_rows(results[len(rows) :])  # the others stand in for those that it was given
            written += in_batches(results)
            if run.pacer.is_due():
                await run.pacer.pause()
        self._rows = []
        while written:
            yield written.popleft()
