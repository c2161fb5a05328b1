"""The steps that start a pipeline."""

import numpy as np

from cairngraph_core.model.embeddings import components
from cairngraph_core.model.pipelines import Scan, Search, Seek
from cairngraph_core.model.slots import slots_of
from cairngraph_node.graph.values import FLOAT, Values
from cairngraph_node.queries.nodes import find_nodes, have_labels, in_view
from cairngraph_node.queries.pipelines.context import Context, Task
from cairngraph_node.queries.pipelines.tables import CHUNK_ROWS, Entities, Table
from cairngraph_node.queries.search import may_have_chunks, rank


async def scan(context: Context, step: Scan, task: Task) -> Table:
    """A large scan goes shard by shard and slot by slot, which any replica can carry on from."""
    view, numbers = context.view, context.scanned
    if numbers is None:
        wanted = {key: context.constants[each.place] for key, each in step.equalities.items()}
        numbers = await find_nodes(view, step.labels, wanted)
        if not task.shard and len(numbers) <= CHUNK_ROWS:
            return Table(len(numbers), {step.column: Entities(numbers)})
        numbers = numbers[view.graph.nodes.slot.take(numbers).argsort(kind="stable")]
        context.scanned = numbers
    if not task.shard:
        context.pending += [Task(0, task.table, shard=shard) for shard in view.shards]
        return Table(0, {})
    slots, own = view.graph.nodes.slot.take(numbers), slots_of(task.shard, view.shard_count)
    start, stop = slots.searchsorted([max(own.start, task.cursor), own.stop]).tolist()
    if stop - start > CHUNK_ROWS:
        cursor = slots.item(start + CHUNK_ROWS - 1) + 1
        stop = int(slots.searchsorted(cursor))
        context.pending.append(Task(0, task.table, cursor, task.shard))
    return Table(stop - start, {step.column: Entities(np.sort(numbers[start:stop]))})


async def seek(context: Context, step: Seek, task: Task) -> Table:
    view = context.view
    numbers = in_view(view, view.graph.nodes.find_all(context.constants[step.ids.place]))
    numbers = numbers[await have_labels(view, numbers, ())]
    return Table(len(numbers), {step.column: Entities(numbers)})


async def search(context: Context, step: Search, task: Task) -> Table:
    label, vector, k = (context.constants[each.place] for each in (step.label, step.vector, step.k))
    labels = () if label is None else (label,)
    if may_have_chunks(context.view, labels):
        context.may_have_chunks = True
        return Table(0, {})
    [(numbers, found)] = await rank(context.view, components(vector)[None], k, labels)
    scores = Values(np.full(len(numbers), FLOAT, np.int8), found.astype(np.float64))
    return Table(len(numbers), {step.node: Entities(numbers.astype(np.intp)), step.score: scores})
