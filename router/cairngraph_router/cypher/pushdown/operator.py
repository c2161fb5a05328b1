"""Runs a `Pushed` step."""

from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from functools import partial

from cairngraph.errors import InvalidArgument, from_detail
from cairngraph.internal.v1.fragment_pb2 import PipelinePage, PipelineRun
from cairngraph_core.cypher import faults
from cairngraph_core.cypher.values import Value
from cairngraph_core.model import pipelines as pipe
from cairngraph_core.model.embeddings import components
from cairngraph_core.model.records import encode
from cairngraph_router.cypher import plan as p
from cairngraph_router.cypher.pipeline import Operator, Pipeline, Stage, operator
from cairngraph_router.cypher.pushdown.batches import rows_of
from cairngraph_router.cypher.pushdown.constants import Constants
from cairngraph_router.cypher.pushdown.merging import Groups
from cairngraph_router.cypher.pushdown.step import Pushed
from cairngraph_router.cypher.run import Batch, Batches, Measure, Run, in_batches
from cairngraph_router.routing.snapshot import Snapshot
from cairngraph_router.search.meaning import by_vectors_and_chunks
from cairngraph_router.search.ranking import Among


@operator(Pushed)
def _pushed(step: Pushed, columns: p.Columns) -> Operator:
    return partial(_Pushed, step, Constants(step.shipment.constants), Pipeline(step.plan.steps))


class _Pushed(Stage):
    def __init__(
        self, step: Pushed, constants: Constants, in_router: Pipeline, run: Run, start: Batch
    ) -> None:
        super().__init__(run, start)
        self._step = step
        self._constants = constants
        self._in_router = in_router

    async def take(self, rows: Batch) -> Batches:
        run, shipment = self.run, self._step.shipment
        transaction = run.graph.transaction
        # Servers know neither a transaction's own writes nor what its key may read.
        constants = (
            None
            if transaction.notes_reads or transaction.guard
            else await self._constants.evaluate(run)
        )
        if constants is None:
            async with self._in_router.run(run, rows) as batches:
                async for found in batches:
                    yield found
            return
        groups = None if shipment.mergers is None else Groups(self, shipment)
        async with aclosing(self._pages(await transaction.snapshot(), constants)) as pages:
            async for page in pages:
                self._note(page)
                for batch in map(pipe.decode_batch, page.batches[:]):
                    if groups is not None:
                        await groups.merge(batch)
                        continue
                    for found in in_batches(rows_of(batch, shipment, run.graph)):
                        yield found
        for found in groups.rows() if groups is not None else ():
            if run.profile is not None:
                self._measure(run.profile, -1).rows += len(found)
            yield found

    def _pages(self, snapshot: Snapshot, constants: list[Value]) -> AsyncGenerator[PipelinePage]:
        shipment, profile = self._step.shipment, self.run.profile is not None
        request = PipelineRun(
            pipeline=shipment.pipeline, constants=encode(constants), count_rows=profile
        )
        if shipment.search is None:
            return snapshot.run_pipeline(request)
        return self._pages_from_search(snapshot, request, shipment.search, constants)

    async def _pages_from_search(
        self, snapshot: Snapshot, request: PipelineRun, search: pipe.Search, constants: list[Value]
    ) -> AsyncGenerator[PipelinePage]:
        """If no server can rank every node and chunk, the router does, and hands the hits on."""
        page = None
        with suppress(InvalidArgument):  # a query that fits no node may still fit the chunks
            page = await snapshot.start_in_one_place(request)
        try:
            if page is None or page.may_have_chunks:
                with faults.blaming_arguments():
                    page = await _hits_as_work(self.run, search, constants)
        except InvalidArgument as error:
            call = self._step.plan.steps[0]
            assert isinstance(call, p.Call)
            raise self.run.locate(error, call.at) from None
        yield page
        if page.work:
            async with aclosing(snapshot.run_pipeline(request, page.work)) as pages:
                async for page in pages:
                    yield page

    def _note(self, page: PipelinePage) -> None:
        if page.HasField("fault"):
            raise self.run.locate(from_detail(page.fault), page.fault_offset)
        if (profile := self.run.profile) is not None:
            for index, counter in enumerate(self._step.shipment.counters):
                self._measure(profile, index).rows += sum(page.rows[counter : counter + 1])

    def _measure(self, profile: dict[int, Measure], index: int) -> Measure:
        return profile.setdefault(id(self._step.plan.steps[index]), Measure())


async def _hits_as_work(run: Run, search: pipe.Search, constants: list[Value]) -> PipelinePage:
    label, vector, k = (constants[each.place] for each in (search.label, search.vector, search.k))
    among, queries = Among(() if label is None else (label,)), components(vector)[None]
    (hits,) = await by_vectors_and_chunks(run.router, run.graph.transaction, queries, k, among)
    page = PipelinePage(rows=[len(hits)])
    if hits:
        ids, scores = zip(*hits, strict=True)
        rows = pipe.Rows(len(hits), {search.node: list(ids), search.score: list(scores)})
        page.work.add(shard=1, step=1, rows=encode(rows))
    return page
