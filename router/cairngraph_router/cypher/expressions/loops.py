"""Comprehensions, quantifiers and `reduce`. The items of all the rows' lists make new batches."""

from collections.abc import Callable, Iterator, Sequence
from itertools import compress
from typing import Final

from cairngraph.errors import CairnGraphError
from cairngraph_core.cypher.values import Value, as_list
from cairngraph_router.cypher import syntax as s
from cairngraph_router.cypher.expressions.compiler import (
    Evaluator,
    build,
    compile_expression,
    compile_predicate,
)
from cairngraph_router.cypher.plan import Columns
from cairngraph_router.cypher.run import Batch, Run, in_batches
from cairngraph_router.cypher.trees import walk

# From how many items pass, how many fail, and how many are unknown.
_QUANTIFIERS: Final[dict[str, Callable[[int, int, int], bool | None]]] = {
    "all": lambda true, false, null: False if false else None if null else True,
    "any": lambda true, false, null: True if true else None if null else False,
    "none": lambda true, false, null: False if true else None if null else True,
    "single": lambda true, false, null: False if true > 1 else None if null else true == 1,
}
_TALLIES: Final = {True: 0, False: 1, None: 2}


@build.register
def _comprehension(loop: s.Comprehension, columns: Columns) -> Evaluator:
    source, inner = _source(loop, columns), (*columns, loop.variable)
    where = loop.where and compile_predicate(loop.where, inner)
    result = compile_expression(loop.result or s.Variable(loop.variable), inner)

    async def evaluate(run: Run, rows: Batch) -> list[Value]:
        lists = await source(run, rows)
        results: list[Value] = [None if items is None else [] for items in lists]
        for owners, batch in _items(rows, lists):
            if where:
                kept = await where(run, batch)
                owners, batch = list(compress(owners, kept)), list(compress(batch, kept))
            if batch:
                scratch = run.memory.scratch
                found = await result(run, batch)
                run.memory.scratch = scratch
                run.memory.use_for((found,))
                for owner, value in zip(owners, found, strict=True):
                    results[owner].append(value)
            if run.pacer.is_due():
                await run.pacer.pause()
        return results

    return evaluate


@build.register
def _quantifier(loop: s.Quantifier, columns: Columns) -> Evaluator:
    source, decide = _source(loop, columns), _QUANTIFIERS[loop.kind]
    where = compile_predicate(loop.where, (*columns, loop.variable))

    async def evaluate(run: Run, rows: Batch) -> list[Value]:
        lists = await source(run, rows)
        tallies = [[0, 0, 0] for _ in rows]
        for owners, batch in _items(rows, lists):
            for owner, value in zip(owners, await where(run, batch), strict=True):
                tallies[owner][_TALLIES[value]] += 1
            if run.pacer.is_due():
                await run.pacer.pause()
        pairs = zip(lists, tallies, strict=True)
        return [None if items is None else decide(*tally) for items, tally in pairs]

    return evaluate


@build.register
def _reduce(loop: s.Reduce, columns: Columns) -> Evaluator:
    source, initial = _source(loop, columns), compile_expression(loop.initial, columns)
    step = compile_expression(loop.step, (*columns, loop.accumulator, loop.variable))
    item = s.Variable(loop.variable)
    reads_items = any(isinstance(x, s.Property) and x.subject == item for x in walk(loop.step))

    async def evaluate(run: Run, rows: Batch) -> list[Value]:
        lists, memory = await source(run, rows), run.memory
        starts = zip(lists, await initial(run, rows), strict=True)
        results = [None if items is None else start for items, start in starts]
        for _, batch in _items([()] * len(rows), lists) if reads_items else ():
            await run.graph.load(row[0] for row in batch)  # or else each step would fetch
            if run.pacer.is_due():
                await run.pacer.pause()
        going, position, scratch = [i for i, items in enumerate(lists) if items], 0, memory.scratch
        while going:
            memory.scratch = scratch
            found = await step(run, [(*rows[i], results[i], lists[i][position]) for i in going])
            for i, value in zip(going, found, strict=True):
                results[i] = value
            position += 1
            if ended := [results[i] for i in going if len(lists[i]) == position]:
                going = [i for i in going if len(lists[i]) > position]
                memory.scratch = scratch
                memory.use_for(ended)
                scratch = memory.scratch
            if run.pacer.is_due():
                await run.pacer.pause()
        return results

    return evaluate


def _source(loop: s.Comprehension | s.Quantifier | s.Reduce, columns: Columns) -> Evaluator:
    source = compile_expression(loop.source, columns)

    async def evaluate(run: Run, rows: Batch) -> list[Value]:
        lists = await source(run, rows)
        try:
            return [None if items is None else as_list(items) for items in lists]
        except CairnGraphError as error:
            raise run.locate(error, loop.source.at) from None

    return evaluate


def _items(rows: Batch, lists: Sequence[Value]) -> Iterator[tuple[list[int], Batch]]:
    """Yield batches of rows with an item added, each with the indexes of the rows they are of."""
    pairs = ((i, item) for i, items in enumerate(lists) for item in items or ())
    for some in in_batches(pairs):
        yield [i for i, _ in some], [(*rows[i], item) for i, item in some]
