"""The part of the graph that a search for paths has seen."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import compress, islice

from cairngraph_router.cypher.expressions import Evaluator
from cairngraph_router.cypher.operators.expansions import LINK_BYTES, Way
from cairngraph_router.cypher.run import BATCH_ROWS, Row, Run, in_batches
from cairngraph_router.routing.snapshot import Link, Step


@dataclass(frozen=True, slots=True)
class EdgeTest:
    """What must hold of every edge of a path. It sees a row with the edge added."""

    evaluate: Evaluator
    depends_on_row: bool


class Neighbourhood:
    """A search asks for one node at a time, so the nodes that it may want next are fetched too."""

    def __init__(self, run: Run, step: Step, test: EdgeTest | None, max_hops: float) -> None:
        self._run = run
        self._step = step
        self._test = test
        self._max_hops = max_hops
        self._ways: dict[str, list[Way]] = {}
        self._expected: dict[str, int] = {}  # not yet fetched, with their hops from a start

    def expect(self, node_ids: Iterable[str], hops: int = 0) -> None:
        if hops < self._max_hops:
            for node_id in node_ids:
                if node_id not in self._ways:
                    self._expected.setdefault(node_id, hops)

    async def ways_from(self, node_id: str, row: Row, hops: int | None = None) -> list[Way]:
        """With the node's `hops` from the start, expect its neighbours to be asked for too."""
        if node_id not in self._ways:
            wanted = dict(islice(self._expected.items(), BATCH_ROWS)) | {node_id: hops or 0}
            await self._fetch(wanted, row)
            for fetched, own_hops in wanted.items():
                self._expected.pop(fetched, None)
                if hops is not None:
                    self.expect([far.id for _, far in self._ways[fetched]], own_hops + 1)
        if self._test and self._test.depends_on_row:
            return await self._passing(self._test, self._ways[node_id], row)
        return self._ways[node_id]

    async def _fetch(self, node_ids: Collection[str], row: Row) -> None:
        run, test = self._run, self._test
        links: list[Link] = []
        async with run.graph.links(node_ids, self._step) as pages:
            async for page in pages:
                run.memory.use(LINK_BYTES * len(page))
                links += page
        self._ways |= {node_id: [] for node_id in node_ids}
        for some in in_batches(links):
            ways = list(map(run.graph.follow, some))
            passes = [True] * len(ways)
            if test and test.depends_on_row:
                await run.graph.load([edge for edge, _ in ways])
            elif test:
                passes = await test.evaluate(run, [(*row, edge) for edge, _ in ways])
            for link, way in compress(zip(some, ways, strict=True), passes):
                self._ways[link.start_id].append(way)
            if run.pacer.is_due():
                await run.pacer.pause()
        for node_id in node_ids:  # so that which path is "the" shortest depends on no replica
            self._ways[node_id].sort(key=lambda way: way[0].id)

    async def _passing(self, test: EdgeTest, ways: list[Way], row: Row) -> list[Way]:
        passing: list[Way] = []
        for some in in_batches(ways):
            passes = await test.evaluate(self._run, [(*row, edge) for edge, _ in some])
            passing += compress(some, passes)
        return passing
