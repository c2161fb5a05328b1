"""EXISTS, COUNT and COLLECT subqueries, which is also what patterns in expressions become."""

from functools import partial

from cairngraph_core.cypher.values import Value, size_of
from cairngraph_router.cypher.expressions.compiler import Evaluator, build
from cairngraph_router.cypher.pipeline import Subpipeline
from cairngraph_router.cypher.plan import Columns, Nested
from cairngraph_router.cypher.run import SURPLUS_ROWS, Batch, Run


@build.register
def _nested(nested: Nested, columns: Columns) -> Evaluator:
    evaluate = {"EXISTS": _exists, "COUNT": _count, "COLLECT": _collect}[nested.kind]
    return partial(evaluate, Subpipeline(nested.plan, columns))


async def _exists(subquery: Subpipeline, run: Run, rows: Batch) -> list[Value]:
    """One match is enough. So once a row has given many, start again from the row after it."""
    results, done, scratch = [False] * len(rows), 0, run.memory.scratch
    while done < len(rows):
        first, done, last, surplus = done, len(rows), -1, 0
        async with subquery.run(run, rows[first:]) as batches:
            async for batch in batches:
                for found in batch:
                    results[first + found[0]] = True
                surplus = surplus + len(batch) if batch[-1][0] == last else 0
                last = batch[-1][0]
                if surplus >= SURPLUS_ROWS or first + last + 1 == len(rows):
                    done = first + last + 1
                    break
        run.memory.scratch = scratch
    return results


async def _count(subquery: Subpipeline, run: Run, rows: Batch) -> list[Value]:
    counts = [0] * len(rows)
    async with subquery.run(run, rows) as batches:
        async for batch in batches:
            for found in batch:
                counts[found[0]] += 1
    return counts


async def _collect(subquery: Subpipeline, run: Run, rows: Batch) -> list[Value]:
    lists: list[list[Value]] = [[] for _ in rows]
    memory, size = run.memory, 0
    async with subquery.run(run, rows) as batches:
        async for batch in batches:
            for found in batch:
                lists[found[0]].append(found[-1])
            size += size_of([[found[-1] for found in batch]], memory.limit)
            memory.check(size)
    memory.use(size)
    return lists
