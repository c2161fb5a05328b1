"""OPTIONAL MATCH, CALL { ... }, FOREACH and UNION."""

from collections.abc import Iterable
from contextlib import aclosing
from functools import partial
from operator import itemgetter

from cairngraph_router.cypher import plan as p
from cairngraph_router.cypher.operators.barrier import behind_barrier
from cairngraph_router.cypher.pipeline import (
    Operator,
    Stage,
    Subpipeline,
    operator,
    position_of,
    stateless,
)
from cairngraph_router.cypher.run import Batch, Batches, Run, in_batches


@operator(p.Apply)
def _apply(step: p.Apply, columns: p.Columns) -> Operator:
    subplan = Subpipeline(step.plan, columns)
    exports = [position_of(name, subplan.columns) for name in step.exports or ()]
    nulls, keeps_all = (None,) * len(exports), step.optional or step.exports is None

    async def take(run: Run, rows: Batch) -> Batches:
        def unmatched(origins: Iterable[int]) -> Batch:
            return [rows[origin] + nulls for origin in origins] if keeps_all else []

        reached = 0  # the rows before this one have been dealt with
        async with subplan.run(run, rows) as batches:
            async for batch in batches:
                joined: Batch = []
                for found in batch if step.exports is not None else ():
                    if (origin := found[0]) >= reached:
                        joined += unmatched(range(reached, origin))
                        reached = origin + 1
                    joined.append((*rows[origin], *[found[i] for i in exports]))
                yield joined
        yield unmatched(range(reached, len(rows)))

    async def write(run: Run, rows: Batch) -> Batch:
        """A row at a time, since each sees what the ones before it wrote."""
        results: Batch = []
        for row in rows:
            async with aclosing(take(run, [row])) as batches:
                async for batch in batches:
                    results += batch
                    run.memory.check(len(results) * (64 + 8 * len(row) + 40 * len(exports)))
        return results

    return behind_barrier(write) if p.writes(step) else stateless(take)


@operator(p.Union)
def _union(step: p.Union, columns: p.Columns) -> Operator:
    branches = [Subpipeline(branch, columns) for branch in step.branches]
    return partial(_Union, branches, bool(p.origin_of(columns)))


class _Union(Stage):
    def __init__(self, branches: list[Subpipeline], nested: bool, run: Run, start: Batch) -> None:
        super().__init__(run, start)
        self._branches = branches
        self._nested = nested

    async def take(self, rows: Batch) -> Batches:
        gathered: Batch = []  # to be put back in the order of their origins
        for branch in self._branches:
            async with branch.run(self.run, rows) as batches:
                async for batch in batches:
                    if self._nested:
                        batch = [(rows[found[0]][0], *found[1:]) for found in batch]
                    else:
                        batch = [found[1:] for found in batch]
                    if len(rows) == 1:
                        yield batch
                    else:
                        self.hold_rows(batch)
                        gathered += batch
        for batch in in_batches(sorted(gathered, key=itemgetter(0))):
            yield batch
