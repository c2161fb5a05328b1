"""Drives a pipeline until there is nothing left to do, or a page is full."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Final

import msgspec

from cairngraph.errors import Unavailable
from cairngraph.internal.v1.fragment_pb2 import PipelinePage, PipelineRun
from cairngraph.limits import QUERY_MEMORY_DEFAULT_BYTES
from cairngraph_core.cypher import faults
from cairngraph_core.model import pipelines as p
from cairngraph_core.model.records import encode
from cairngraph_node.queries.pipelines import expansion, sources, transforms
from cairngraph_node.queries.pipelines.context import Context, Task
from cairngraph_node.queries.pipelines.expressions import Fault, NoRoom
from cairngraph_node.queries.pipelines.grouping import group
from cairngraph_node.queries.pipelines.locality import localise, subject_of
from cairngraph_node.queries.pipelines.tables import MISSING, Entities, Table, items_of
from cairngraph_node.queries.view import View
from cairngraph_node.shard import keys

_PAGE_BYTES: Final = 1024 * 1024
_PAGE_BATCHES: Final = 256
_CHUNK_CELLS: Final = 128 * 1024  # so that wide rows go fewer at a time
_CHUNK_BYTES: Final = 32 * 1024 * 1024  # of what expressions make, unless it is all one row's
_RECORDS_MAX: Final = 1000  # for one column of a batch
_PIPELINES_KEPT: Final = 128

_STEPS: Final[dict[type, Callable[[Context, Any, Task], Awaitable[Table]]]] = {
    p.Scan: sources.scan,
    p.Seek: sources.seek,
    p.Search: sources.search,
    p.Expand: expansion.expand,
    p.Load: transforms.load,
    p.CheckLabels: transforms.check_labels,
    p.Compute: transforms.compute,
    p.Filter: transforms.filter_rows,
    p.Top: transforms.top,
    p.Limit: transforms.limit,
}


async def run_pipeline(view: View, request: PipelineRun, page: PipelinePage) -> None:
    try:
        await _Run(view, request, page).fill_page()
    except Fault as fault:
        page.Clear()
        page.fault.CopyFrom(fault.error.to_detail())
        page.fault_offset = fault.offset


@dataclass(frozen=True, slots=True)
class _Program:
    steps: tuple[p.Step, ...]
    live: tuple[tuple[int, ...], ...]
    subjects: list[int | None]
    width: int  # the most columns that a row has at once


@lru_cache(maxsize=_PIPELINES_KEPT)
def _read(encoded: bytes) -> _Program:
    try:
        pipeline = p.decode_pipeline(encoded)
    except msgspec.ValidationError:
        raise Unavailable("this server is older than its caller, and lacks a step") from None
    steps, live = pipeline.steps, pipeline.live
    return _Program(steps, live, list(map(subject_of, steps)), max(1, *map(len, live)))


class _Run:
    def __init__(self, view: View, request: PipelineRun, page: PipelinePage) -> None:
        self._view = view
        self._program = _read(request.pipeline)
        self._context = Context(view, p.decode_constants(request.constants))
        self._page = page
        self._page_bytes = 0
        if request.count_rows:
            page.rows.extend([0] * len(self._program.steps))
        self._counts_rows = request.count_rows
        if request.start:
            self._context.pending.append(Task(0, Table(1, {})))
        for work in reversed(request.work[:]):
            table = Table.from_wire(p.decode_rows(work.rows))
            self._context.pending.append(Task(work.step, table, work.cursor, work.shard))

    async def fill_page(self) -> None:
        pending, batches = self._context.pending, self._page.batches
        while pending and self._page_bytes < _PAGE_BYTES and len(batches) < _PAGE_BATCHES:
            await self._advance(pending.pop())
        self._page.may_have_chunks = self._context.may_have_chunks
        for task in reversed(pending):
            self._leave(task, task.shard or next(iter(self._view.shards)))

    async def _advance(self, task: Task) -> None:
        """Take some rows as far as they go."""
        context, program = self._context, self._program
        most_rows = _CHUNK_CELLS // program.width
        while task.step < len(program.steps) - 1:
            if task.table.size > most_rows:
                self._put_off(task, most_rows)
            step, subject = program.steps[task.step], program.subjects[task.step]
            if subject is not None and not self._keep_local(task, step, subject):
                return
            is_lone = task.table.size == 1
            context.live = program.live[task.step]
            context.room_bytes = (
                QUERY_MEMORY_DEFAULT_BYTES if is_lone else _CHUNK_BYTES
            ) // program.width
            try:
                table = await _STEPS[type(step)](context, step, task)
            except NoRoom:
                if is_lone:
                    raise faults.too_large("the values made for one row are too large") from None
                self._put_off(task, task.table.size // 2)
                continue
            if self._counts_rows:
                self._page.rows[task.step] += table.size
            if context.is_due_a_pause(task.table.size + table.size):
                await self._view.pause()
            if not table.size:
                return
            task.step, task.table, task.cursor = task.step + 1, table, 0
        self._finish(program.steps[-1], task.table)

    def _put_off(self, task: Task, kept_rows: int) -> None:
        task.table, rest = task.table.split(kept_rows)
        self._context.pending.append(Task(task.step, rest))

    def _keep_local(self, task: Task, step: p.Step, subject: int) -> bool:
        """Leave to other servers the rows that are theirs, and tell whether any remain."""
        view = self._view
        if len(view.shards) == view.shard_count and type(task.table.columns[subject]) is Entities:
            return True
        are_edges = isinstance(step, p.Load) and step.is_edge
        task.table, strays = localise(view, task.table, subject, are_edges=are_edges)
        for shard, table in strays:
            self._leave(Task(task.step, table, task.cursor), shard)
        return task.table.size > 0

    def _finish(self, step: p.Step, table: Table) -> None:
        graph = self._view.graph
        if isinstance(step, p.Group):
            batch = group(step, table, graph)
        else:
            assert isinstance(step, p.Emit)
            batch = p.Batch(table.size, [items_of(table.columns[n], graph) for n in step.columns])
            batch.records = [self._records(table, number) for number in step.with_records]
        self._page.batches.append(encoded := encode(batch))
        self._page_bytes += len(encoded)

    def _records(self, table: Table, number: int) -> dict[str, tuple[int, bytes]]:
        """Return the versions of a column's first nodes or edges, to spare the router a call."""
        view, column = self._view, table.columns[number]
        found: dict[str, tuple[int, bytes]] = {}
        if not isinstance(column, Entities):
            return found
        nodes, edges, size = view.graph.nodes, view.graph.edges, self._page_bytes
        kind, ids = (keys.EDGE, edges.ids) if column.are_edges else (keys.NODE, nodes.ids)
        shards = edges.rows["shard"] if column.are_edges else nodes.shard
        for place in dict.fromkeys(column.places[:_RECORDS_MAX].tolist()):
            if place != MISSING and (shard := view.shards.get(shards.item(place))):
                version = shard.state.versions.read(kind, view.tenant, ids[place], view.timestamp)
                found[ids[place]] = version
                size += len(version[1])
                if size > _PAGE_BYTES:
                    break
        return found

    def _leave(self, task: Task, shard: int) -> None:
        rows = encode(task.table.to_wire(self._view.graph))
        self._page.work.add(step=task.step, shard=shard, cursor=task.cursor, rows=rows)
        self._page_bytes += len(rows)
