"""The table of kinds of expression, and what their evaluators have in common."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import singledispatch
from typing import Final, TypeAlias

from cairngraph.errors import CairnGraphError
from cairngraph.values import Vector
from cairngraph_core.cypher.values import Value, truth
from cairngraph_router.cypher import syntax as s
from cairngraph_router.cypher.plan import Columns
from cairngraph_router.cypher.run import Batch, Run
from cairngraph_router.cypher.variables import is_constant

Evaluator: TypeAlias = Callable[[Run, Batch], Awaitable[list[Value]]]  # the batch is never empty

_TRUTHS: Final = frozenset((bool, type(None)))
_CONTAINERS: Final = frozenset((list, dict, Vector))


@singledispatch
def build(expression: s.Expression, columns: Columns) -> Evaluator:
    raise LookupError(f"the plan holds a {type(expression).__name__}, which cannot be evaluated")


def compile_expression(expression: s.Expression, columns: Columns) -> Evaluator:
    evaluate = build(expression, columns)
    if isinstance(expression, s.Literal | s.Parameter) or not is_constant(expression):
        return evaluate

    async def once(run: Run, rows: Batch) -> list[Value]:
        return await evaluate(run, rows[:1]) * len(rows)

    return once


def compile_predicate(expression: s.Expression, columns: Columns) -> Evaluator:
    """Compile an expression that must give booleans or nulls."""
    evaluate = compile_expression(expression, columns)

    async def checked(run: Run, rows: Batch) -> list[Value]:
        scratch = run.memory.scratch
        values = await evaluate(run, rows)
        run.memory.scratch = scratch
        if _TRUTHS.issuperset(map(type, values)):
            return values
        return await apply(run, truth, zip(values), expression.at)

    return checked


async def evaluate_all(run: Run, evaluators: Sequence[Evaluator], rows: Batch) -> Batch:
    """Return, for each row, a tuple of the values."""
    if not evaluators:
        return [()] * len(rows)
    columns = []
    for evaluate in evaluators:
        columns.append(await evaluate(run, rows))
        if run.pacer.is_due():
            await run.pacer.pause()
    return list(zip(*columns, strict=True))


async def apply(
    run: Run, function: Callable[..., Value], calls: Iterable[Sequence[Value]], at: int
) -> list[Value]:
    """Call `function` with each set of arguments. Any one call may be slow, or make much."""
    results: list[Value] = []
    memory, is_due = run.memory, run.pacer.is_due
    try:
        for arguments in calls:
            results.append(value := function(*arguments))
            if type(value) is str:
                memory.use(len(value))
            elif type(value) in _CONTAINERS:
                memory.use_for((value,))
            if is_due():
                await run.pacer.pause()
    except CairnGraphError as error:
        raise run.locate(error, at) from None
    return results
