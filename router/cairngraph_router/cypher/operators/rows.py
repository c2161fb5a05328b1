"""The steps that need nothing but the rows."""

from collections.abc import Iterable
from functools import partial
from itertools import compress
from operator import add

from cairngraph_core.cypher import faults
from cairngraph_core.cypher.functions.lists import integer_range
from cairngraph_core.cypher.values import Value, describe, entities_in
from cairngraph_core.cypher.values.types import LISTS
from cairngraph_router.cypher import plan as p
from cairngraph_router.cypher import syntax as s
from cairngraph_router.cypher.expressions import (
    apply,
    compile_expression,
    compile_predicate,
    evaluate_all,
)
from cairngraph_router.cypher.pipeline import Operator, Stage, Transform, operator, streaming
from cairngraph_router.cypher.run import SURPLUS_ROWS, Batch, Batches, Run, in_batches


@streaming(p.Filter)
def _filter(step: p.Filter, columns: p.Columns) -> Transform:
    predicate = compile_predicate(step.predicate, columns)

    async def take(run: Run, rows: Batch) -> Batches:
        yield list(compress(rows, await predicate(run, rows)))

    return take


@streaming(p.Extend)
def _extend(step: p.Extend, columns: p.Columns) -> Transform:
    items = [compile_expression(item.expression, columns) for item in step.items]

    async def take(run: Run, rows: Batch) -> Batches:
        yield list(map(add, rows, await evaluate_all(run, items, rows)))

    return take


@streaming(p.Project)
def _project(step: p.Project, columns: p.Columns) -> Transform:
    kept = map(s.Variable, p.origin_of(columns))
    items = [compile_expression(x, columns) for x in (*kept, *(i.expression for i in step.items))]

    async def take(run: Run, rows: Batch) -> Batches:
        yield await evaluate_all(run, items, rows)

    return take


@streaming(p.Produce)
def _produce(step: p.Produce, columns: p.Columns) -> Transform:
    async def take(run: Run, rows: Batch) -> Batches:
        if step.names:
            if run.graph.has_handles:
                await run.graph.load(entities_in(rows))
            yield rows

    return take


@streaming(p.Unwind)
def _unwind(step: p.Unwind, columns: p.Columns) -> Transform:
    match step.source:
        case s.FunctionCall("range", operands):  # of any length, since the list is never made
            items_of = _range_items
        case _:
            operands, items_of = (step.source,), _list_items
    sources = [compile_expression(operand, columns) for operand in operands]

    async def take(run: Run, rows: Batch) -> Batches:
        lists = await apply(run, items_of, await evaluate_all(run, sources, rows), step.source.at)
        pairs = zip(rows, lists, strict=True)
        for batch in in_batches((*row, item) for row, items in pairs for item in items):
            yield batch

    return take


def _range_items(*operands: Value) -> Iterable[Value]:
    return () if None in operands else integer_range(*operands)


def _list_items(*operands: Value) -> Iterable[Value]:
    (source,) = operands
    return iter(source) if type(source) in LISTS else () if source is None else operands


class Bounds:
    """SKIP and LIMIT."""

    def __init__(self, step: p.Slice) -> None:
        self._counts = [
            (keyword, count, compile_expression(count, ()))
            for keyword, count in (("SKIP", step.skip), ("LIMIT", step.limit))
            if count is not None
        ]

    async def evaluate(self, run: Run) -> range:
        """Return the places of the rows to keep."""
        found = {"SKIP": 0, "LIMIT": 2**63}
        for keyword, expression, evaluate in self._counts:
            (count,) = await evaluate(run, [()])
            if type(count) is not int:
                code, fault = "InvalidArgumentType", f"takes an integer, not {describe(count)}"
            elif count < 0:
                code, fault = "NegativeIntegerArgument", "cannot be negative"
            else:
                found[keyword] = count
                continue
            error = faults.at_runtime("SyntaxError", code, f"{keyword} {fault}")
            raise run.locate(error, expression.at)
        return range(found["SKIP"], found["SKIP"] + found["LIMIT"])


@operator(p.Slice)
def _slice(step: p.Slice, columns: p.Columns) -> Operator:
    return partial(_Slice, Bounds(step), bool(p.origin_of(columns)))


class _Slice(Stage):
    def __init__(self, bounds: Bounds, by_origin: bool, run: Run, start: Batch) -> None:
        super().__init__(run, start)
        self._bounds = bounds
        self._by_origin = by_origin
        self._places: range | None = None
        self._seen = [0] * len(start)  # rows of each origin

    async def take(self, rows: Batch) -> Batches:
        if self._places is None:
            self._places = await self._bounds.evaluate(self.run)
        places, seen = self._places, self._seen
        if self._by_origin:
            kept = []
            for row in rows:
                if seen[row[0]] in places:
                    kept.append(row)
                seen[row[0]] += 1
            is_spent = rows and seen[rows[-1][0]] >= places.stop + SURPLUS_ROWS
            self.spent_origin = rows[-1][0] if is_spent else None
        else:
            kept = rows[max(0, places.start - seen[0]) : places.stop - seen[0]]
            seen[0] += len(rows)
        self.is_satisfied = seen[-1] >= max(1, places.stop)
        yield kept

    def finish(self) -> Batches | None:
        return self.take([]) if self._places is None else None  # a bad bound is always an error


@operator(p.Reimport)
def _reimport(step: p.Reimport, columns: p.Columns) -> Operator:
    return partial(_Reimport, step.places)


class _Reimport(Stage):
    def __init__(self, places: tuple[int, ...], run: Run, start: Batch) -> None:
        super().__init__(run, start)
        self._imports = [tuple([row[i] for i in places]) for row in start]

    async def take(self, rows: Batch) -> Batches:
        yield [row + self._imports[row[0]] for row in rows]
