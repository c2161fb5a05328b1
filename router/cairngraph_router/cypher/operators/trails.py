"""Patterns of variable length, and shortest paths."""

import math
from collections.abc import AsyncGenerator
from contextlib import aclosing
from itertools import compress
from typing import Final

from cairngraph_router.cypher import plan as p
from cairngraph_router.cypher import syntax as s
from cairngraph_router.cypher.expressions import compile_expression, compile_predicate
from cairngraph_router.cypher.operators.expansions import DIRECTIONS, id_of, used_edges
from cairngraph_router.cypher.operators.neighbourhood import EdgeTest, Neighbourhood
from cairngraph_router.cypher.operators.searches import Search, Trail
from cairngraph_router.cypher.pipeline import Transform, position_of, streaming
from cairngraph_router.cypher.run import BATCH_ROWS, Batch, Batches, Row, Run, in_batches
from cairngraph_router.cypher.variables import free_variables
from cairngraph_router.routing.snapshot import Step

_BATCH_EDGES: Final = 20 * BATCH_ROWS


@streaming(p.Trails)
def _trails(step: p.Trails, columns: p.Columns) -> Transform:
    return _Trails(step, columns).take


class _Trails:
    def __init__(self, step: p.Trails, columns: p.Columns) -> None:
        self._step, hop = step, step.hop
        self._least = step.hops.least
        self._most = math.inf if step.hops.most is None else step.hops.most
        self._start = position_of(hop.start, columns)
        self._end = position_of(hop.end, columns) if hop.into else None
        self._used_by = used_edges(hop, columns)
        columns = (*columns, hop.edge)
        self._test = None
        if step.each:
            depends_on_row = bool(free_variables(step.each) - {hop.edge})
            self._test = EdgeTest(compile_predicate(step.each, columns), depends_on_row)
        self._whole = step.whole and compile_predicate(
            step.whole, (*columns, step.path or p.HIDDEN)
        )
        self._path = compile_expression(
            p.PathOf(s.Variable(hop.end if step.backwards else hop.start), (s.Variable(hop.edge),)),
            columns if hop.into else (*columns, hop.end),
        )

    async def take(self, run: Run, rows: Batch) -> Batches:
        direction = self._step.hop.direction
        ahead = self._neighbourhood(run, direction, [id_of(row[self._start]) for row in rows])
        ends = [] if self._end is None else [id_of(row[self._end]) for row in rows]
        behind = self._neighbourhood(run, direction.opposite, ends)
        batch: Batch = []
        edges = 0
        for row in rows:
            search = Search(run, row, self._used_by(row))
            if self._step.shortest:
                found = self._shortest(search, ahead, behind)
            else:
                found = (self._ends if self._step.ends_only else self._every)(search, ahead)
            async with aclosing(found) as matches:
                async for match in matches:
                    batch.append(match)
                    edges += len(match[len(row)])
                    if len(batch) >= BATCH_ROWS or edges >= _BATCH_EDGES:
                        yield batch
                        batch, edges = [], 0
            if run.pacer.is_due():
                await run.pacer.pause()
        yield batch

    def _neighbourhood(self, run: Run, direction: s.Direction, starts: list[str]) -> Neighbourhood:
        followed = Step(DIRECTIONS[direction], self._step.hop.types)
        around = Neighbourhood(run, followed, self._test, self._most)
        around.expect(starts)
        return around

    def _row(self, row: Row, trail: Trail) -> Row:
        return (*row, trail[::-1] if self._step.backwards else trail[:])

    async def _every(self, search: Search, around: Neighbourhood) -> AsyncGenerator[Row]:
        row, end = search.row, self._end
        async with aclosing(search.trails(around, row[self._start], self._most)) as trails:
            async for trail, far in trails:
                if len(trail) < self._least:
                    continue
                if end is None:
                    yield (*self._row(row, trail), far)
                elif far.id == row[end].id:
                    yield self._row(row, trail)

    async def _ends(self, search: Search, around: Neighbourhood) -> AsyncGenerator[Row]:
        row, both_ways = search.row, self._step.hop.direction is s.Direction.BOTH
        found = search.ends(around, row[self._start], self._least, self._most, both_ways=both_ways)
        async with aclosing(found) as ends:
            async for far in ends:
                if self._end is None:
                    yield (*row, [], far)
                elif far == row[self._end]:
                    yield (*row, [])
                    return

    async def _shortest(
        self, search: Search, ahead: Neighbourhood, behind: Neighbourhood
    ) -> AsyncGenerator[Row]:
        found_length = math.inf
        async with aclosing(self._by_length(search, ahead, behind)) as candidates:
            async for length, trails in candidates:
                if length > found_length:
                    return
                for row in await self._satisfying(search, trails):
                    found_length = length
                    yield row
                    if self._step.shortest is s.Shortest.ONE:
                        return

    async def _by_length(
        self, search: Search, ahead: Neighbourhood, behind: Neighbourhood
    ) -> AsyncGenerator[tuple[int, list[Trail]]]:
        """Yield the shortest paths, and in case none will do, every trail of each greater length.

        A length is announced, with no trails, before the search for it begins.
        """
        assert self._end is not None
        start, end = search.row[self._start], search.row[self._end]
        if start == end and self._least:
            return
        shortest = await search.shortest(ahead, behind, start.id, end.id, self._most)
        if (first := next(shortest, None)) is None:
            return
        length, goes_on = len(first), True
        yield length, [first]
        for trails in in_batches(shortest):
            yield length, trails
        while goes_on and length < self._most:
            length, goes_on = length + 1, False
            yield length, []
            async with aclosing(search.trails(ahead, start, length)) as every:
                async for trail, far in every:
                    goes_on |= len(trail) == length
                    if len(trail) == length and far == end:
                        yield length, [trail]

    async def _satisfying(self, search: Search, trails: list[Trail]) -> Batch:
        rows = [self._row(search.row, trail) for trail in trails]
        if not rows or not self._whole:
            return rows
        if search.run.pacer.is_due():
            await search.run.pacer.pause()
        paths = await self._path(search.run, rows)
        tested = [(*row, path) for row, path in zip(rows, paths, strict=True)]
        return list(compress(rows, await self._whole(search.run, tested)))
