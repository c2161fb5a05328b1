"""The steps that add a column to their rows, or drop some of them."""

import heapq
from itertools import accumulate

import numpy as np

from cairngraph_core.cypher.values import order_key
from cairngraph_core.model.filters import Path
from cairngraph_core.model.pipelines import CheckLabels, Compute, Filter, Limit, Load, Top
from cairngraph_node.graph.arrays import Mask
from cairngraph_node.graph.columns import large_bytes
from cairngraph_node.graph.values import NULL, Values
from cairngraph_node.queries.nodes import have_labels
from cairngraph_node.queries.pipelines.context import Context, Task
from cairngraph_node.queries.pipelines.expressions import column_of, truths_of
from cairngraph_node.queries.pipelines.tables import (
    MISSING,
    Entities,
    Table,
    Truths,
    is_numeric,
    items_of,
)
from cairngraph_node.queries.properties import LARGE_MAX_BYTES, read_property


async def load(context: Context, step: Load, task: Task) -> Table:
    """Where the values are large, take the first rows and leave the rest pending."""
    view, table = context.view, task.table
    entities = table.columns[step.entity]
    assert isinstance(entities, Entities)
    owners, places = view.graph.edges if step.is_edge else view.graph.nodes, entities.places
    if entities.optional:
        present = (places != MISSING).nonzero()[0]
        found = await read_property(view, owners, places[present], Path((step.key,)))
        count = table.size if len(found) == len(present) else present.item(len(found))
        values = Values(np.full(count, NULL, np.int8), np.full(count, np.nan))
        values.put(present[: len(found)], found)
        values.large_bytes = found.large_bytes
    else:
        values = await read_property(view, owners, places, Path((step.key,)))
    if values.large_bytes:  # which counts a value once, however many rows have it
        totals = enumerate(accumulate(map(large_bytes, values.tolist())), 1)
        count = next((n for n, total in totals if total > LARGE_MAX_BYTES), len(values))
        if count < table.size:
            values = values.take(np.arange(count))
            table, rest = table.split(count)
            context.pending.append(Task(task.step, rest))
    table.columns[step.column] = values
    return table


async def check_labels(context: Context, step: CheckLabels, task: Task) -> Table:
    table = task.table
    nodes = table.columns[step.node]
    assert isinstance(nodes, Entities)
    if nodes.optional:
        null = nodes.places == MISSING
        true = ~null
        true[~null] = await have_labels(context.view, nodes.places[~null], step.labels)
    else:
        null = np.zeros(table.size, bool)
        true = await have_labels(context.view, nodes.places, step.labels)
    table.columns[step.column] = Truths(true, null)
    return table


async def compute(context: Context, step: Compute, task: Task) -> Table:
    task.table.columns[step.column] = await column_of(context, step.expression, task.table)
    return task.table


async def filter_rows(context: Context, step: Filter, task: Task) -> Table:
    truths = await truths_of(context, step.predicate, task.table, step.offset)
    return _keep(context, task.table, truths.true)


async def top(context: Context, step: Top, task: Task) -> Table:
    """Ties are kept, since the router sorts by further keys."""
    table, count = task.table, context.constants[step.count.place]
    if not 0 < count < table.size:
        return table
    column = table.columns[step.column]
    if isinstance(column, Values) and is_numeric(column):
        # NaN and null come last, and may as well tie with infinity.
        ranks = np.where(np.isnan(column.numbers), np.inf, column.numbers)
        ranks = -ranks if step.descending else ranks
        return _keep(context, table, ranks <= np.partition(ranks, count - 1)[count - 1])
    keys = list(map(order_key, items_of(column, context.view.graph)))
    last = (heapq.nlargest if step.descending else heapq.nsmallest)(count, keys)[-1]
    kept = map(last.__le__ if step.descending else last.__ge__, keys)
    return _keep(context, table, np.fromiter(kept, bool, table.size))


async def limit(context: Context, step: Limit, task: Task) -> Table:
    table, room = task.table, context.constants[step.count.place] - context.passed
    context.passed += min(room, table.size)
    if table.size < room:
        return table
    context.pending[:] = [other for other in context.pending if other.step > task.step]
    return table.take(np.arange(room), context.live)


def _keep(context: Context, table: Table, mask: Mask) -> Table:
    rows = mask.nonzero()[0]
    if len(rows) < table.size:
        return table.take(rows, context.live)
    return Table(table.size, {number: table.columns[number] for number in context.live})
