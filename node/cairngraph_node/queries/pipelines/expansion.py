"""Follows one edge from each row's node."""

from typing import Final

import msgspec
import numpy as np

from cairngraph.v1.graph_pb2 import DIRECTION_BOTH, DIRECTION_INBOUND, DIRECTION_OUTBOUND
from cairngraph_core.model.pipelines import Expand
from cairngraph_node.graph.adjacency import Spans
from cairngraph_node.graph.arrays import Mask, Numbers, objects_of
from cairngraph_node.graph.edges import Rows
from cairngraph_node.graph.tenants import Graph
from cairngraph_node.queries.fragments.pages import cut
from cairngraph_node.queries.pipelines.context import Context, Task
from cairngraph_node.queries.pipelines.tables import (
    CHUNK_ROWS,
    MISSING,
    Column,
    Entities,
    Table,
    items_of,
)

_HUB_ROWS: Final = 4 * CHUNK_ROWS  # more to a chunk, since each looks through all the hub's edges


class _Found(msgspec.Struct):
    origins: Numbers  # the row that each edge was followed from
    edges: Numbers
    ends: Numbers

    def take(self, places: Numbers) -> "_Found":
        return _Found(self.origins.take(places), self.edges.take(places), self.ends.take(places))


async def expand(context: Context, step: Expand, task: Task) -> Table:
    """Take as many rows as make a chunk, and leave the rest pending."""
    table, edges = task.table, context.view.graph.edges
    starts = table.columns[step.start]
    assert isinstance(starts, Entities)
    ways: list[tuple[Spans, str]] = []
    if step.direction != DIRECTION_INBOUND:
        ways += [(spans, "target") for spans in edges.outbound.spans_of(starts.places)]
    if step.direction != DIRECTION_OUTBOUND:
        ways += [(spans, "source") for spans in edges.inbound.spans_of(starts.places)]
    if table.size > 1 and sum([spans.total for spans, _ in ways]) > CHUNK_ROWS:
        reach = np.sum([spans.ends for spans, _ in ways], axis=0)
        count = max(1, int(reach.searchsorted(CHUNK_ROWS, "right")))
        table, rest = table.split(count)
        context.pending.append(Task(task.step, rest))
        ways = [(spans.first(count), far_end) for spans, far_end in ways]

    parts = [_follow(context, step, table, spans, far_end) for spans, far_end in ways]
    found = parts[0] if len(parts) == 1 else _in_order(parts)
    if table.size == 1 and (task.cursor or len(found.edges) > _HUB_ROWS):
        on_page, cursor = cut(edges.rows["born_at"][found.edges], task.cursor, _HUB_ROWS)
        found = found.take(on_page.nonzero()[0])
        if cursor:
            context.pending.append(Task(task.step, table, cursor))
    optional = False
    if step.optional and not task.cursor:
        lone = (np.bincount(found.origins, minlength=table.size) == 0).nonzero()[0]
        if optional := bool(len(lone)):
            nulls = np.full(len(lone), MISSING)
            found = _in_order([found, _Found(lone, nulls, nulls)])

    result = table.take(found.origins, context.live)
    result.columns[step.edge] = Entities(found.edges, True, optional)
    if not step.into:
        result.columns[step.end] = Entities(found.ends, False, optional)
    return result


def _follow(context: Context, step: Expand, table: Table, spans: Spans, far_end: str) -> _Found:
    graph = context.view.graph
    origins, places = spans.origins(), spans.rows()
    rows = graph.edges.rows.take(places)
    followed, ends = graph.edges.alive(rows, context.view.timestamp, step.types), rows[far_end]
    if step.direction == DIRECTION_BOTH and far_end == "source":  # a loop has been met outbound
        followed &= ends != rows["target"]
    if step.into:
        followed &= ends == _numbers_of(table.columns[step.end], graph).take(origins)
    for number in step.unlike:
        _drop_repeats(followed, _Found(origins, places, ends), rows, table.columns[number], graph)
    found = _Found(origins, places, ends.astype(np.intp))
    kept = followed.nonzero()[0]
    return found if len(kept) == len(rows) else found.take(kept)


def _numbers_of(nodes: Column, graph: Graph) -> Numbers:
    if isinstance(nodes, Entities):
        return nodes.places
    return np.array([graph.nodes.numbers.get(i, MISSING) for i in items_of(nodes, graph)])


def _drop_repeats(followed: Mask, found: _Found, rows: Rows, used: Column, graph: Graph) -> None:
    """An edge can have two rows, so only ids tell. Few need comparing: those with equal ends."""
    ids = graph.edges.ids
    if not isinstance(used, Entities):
        used_ids = objects_of([edge[0] for edge in items_of(used, graph)])
        followed &= ids.take(found.edges) != used_ids.take(found.origins)
        return
    ends = graph.edges.ends_of(graph.edges.rows.take(used.places)).take(found.origins)
    alike = (ends == graph.edges.ends_of(rows)).nonzero()[0]
    if len(alike):
        followed[alike] &= ids[found.edges[alike]] != ids[used.places[found.origins[alike]]]


def _in_order(parts: list[_Found]) -> _Found:
    origins = np.concatenate([part.origins for part in parts])
    edges = np.concatenate([part.edges for part in parts])
    ends = np.concatenate([part.ends for part in parts])
    return _Found(origins, edges, ends).take(origins.argsort(kind="stable"))
