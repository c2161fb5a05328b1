"""Evaluates an expression for every row of a chunk."""

from collections.abc import Callable
from functools import partial
from typing import Any, Final

import numpy as np

from cairngraph.errors import CairnGraphError, Unavailable
from cairngraph_core.cypher import functions, values
from cairngraph_core.model import pipelines as p
from cairngraph_node.graph.arrays import Mask, Numbers, objects_of
from cairngraph_node.graph.values import Values
from cairngraph_node.queries.pipelines.context import Context
from cairngraph_node.queries.pipelines.kernels import KERNELS, Operand, Scalar
from cairngraph_node.queries.pipelines.tables import Column, Table, Truths, items_of, nulls_of

_PREDICATES: Final[dict[str, Callable[..., bool | None]]] = {
    "=": values.equals,
    "<>": values.not_equals,
    "<": values.less,
    "<=": values.less_or_equal,
    ">": values.greater,
    ">=": values.greater_or_equal,
    "IN": values.is_in,
    "STARTS WITH": values.starts_with,
    "ENDS WITH": values.ends_with,
    "CONTAINS": values.contains,
    "XOR": values.logical_xor,
}
_OPERATORS: Final[dict[str, Callable[..., Any]]] = {
    "+": values.add,
    "-": values.subtract,
    "*": values.multiply,
    "/": values.divide,
    "%": values.modulo,
    "^": values.power,
    "unary -": values.negate,
    "unary +": values.affirm,
    ".": values.get_property,
    "[]": values.subscript,
    p.NODE_ID: lambda node: node,
    p.EDGE_ID: lambda edge: edge and edge[0],
    p.EDGE_TYPE: lambda edge: edge and edge[1],
}
_HASHED: Final = frozenset((str, int, float, bool, bytes))  # equal if their grouping keys are
_NO_ENVIRONMENT: Final = functions.Environment(0, b"")  # the functions that come here use none


class Fault(Exception):
    """An expression has no value for some row."""

    def __init__(self, error: CairnGraphError, offset: int) -> None:
        self.error = error
        self.offset = offset


class NoRoom(Exception):
    """An operator's results take too much memory. Those of fewer rows may not."""


async def column_of(context: Context, expression: p.Expression, table: Table) -> Column:
    result = await _evaluate(context, expression, table)
    if isinstance(result, Scalar):
        return Values.of([result.value]).take(np.zeros(table.size, np.intp))
    return result


async def truths_of(
    context: Context, expression: p.Expression, table: Table, offset: int
) -> Truths:
    result = await _evaluate(context, expression, table)
    if isinstance(result, Truths):
        return result
    return _as_truths(_apply(values.truth, [_items(context, result, table)], offset))


async def _evaluate(context: Context, expression: p.Expression, table: Table) -> Operand:
    if isinstance(expression, p.Column):
        return table.columns[expression.number]
    if isinstance(expression, p.Constant):
        return Scalar(context.constants[expression.place])
    if isinstance(expression, p.Case):
        return await _choose(context, expression, table)
    name, first = expression.name, expression.arguments[0]
    if name in ("AND", "OR"):
        return await _connect(context, expression, table)
    if name == "NOT":
        truths = await truths_of(context, first, table, expression.offset)
        return Truths(truths.false, truths.null)
    if name in ("IS NULL", "IS NOT NULL"):
        null = nulls_of(await column_of(context, first, table))
        return Truths(null if name == "IS NULL" else ~null, np.zeros(table.size, bool))
    operands = [await _evaluate(context, each, table) for each in expression.arguments]
    if name in KERNELS and (result := KERNELS[name](*operands)) is not None:
        return result
    if context.is_due_a_pause(table.size):
        await context.view.pause()
    arguments = [_items(context, operand, table) for operand in operands]
    if name == "IN" and isinstance(items := expression.arguments[1], p.Constant):
        return await _look_up(context, arguments[0], items.place, expression.offset)
    if name in _PREDICATES:
        return _as_truths(_apply(_PREDICATES[name], arguments, expression.offset))
    results = _apply(_function(name), arguments, expression.offset)
    # Only concatenation makes more than it is given, and then at most twice as much.
    if name == "+" and values.size_of(results, context.room_bytes) > context.room_bytes:
        raise NoRoom
    return Values.of(results)


def _function(name: str) -> Callable[..., Any]:
    if name in _OPERATORS:
        return _OPERATORS[name]
    function = functions.lookup(name)
    if not isinstance(function, functions.Function):
        raise Unavailable(f"this server is older than its caller, and lacks {name}()")
    return partial(function.call, _NO_ENVIRONMENT)


def _items(context: Context, operand: Operand, table: Table) -> list[Any]:
    if isinstance(operand, Scalar):
        return [operand.value] * table.size
    return items_of(operand, context.view.graph)


def _apply(function: Callable[..., Any], arguments: list[list[Any]], offset: int) -> list[Any]:
    try:
        return list(map(function, *arguments))
    except CairnGraphError as error:
        raise Fault(error, offset) from None


def _as_truths(answers: list[bool | None]) -> Truths:
    objects = objects_of(answers)
    return Truths(objects.astype(bool), objects == objects_of([None]))


async def _look_up(context: Context, wanted: list[Any], place: int, offset: int) -> Truths:
    """`IN` a constant, which may be a long list."""
    items = context.constants[place]
    if type(items) is not list or not items:
        return _as_truths(_apply(values.is_in, [wanted, [items] * len(wanted)], offset))
    if place not in context.members:
        context.members[place] = {values.grouping_key(item) for item in items if item == item}
    members = context.members[place]
    otherwise = None if None in members else False
    answers: list[bool | None] = []
    for value in wanted:
        if type(value) in _HASHED:
            answers.append(values.grouping_key(value) in members or otherwise)
        elif value is None:
            answers.append(None)
        else:
            answers.append(values.is_in(value, items))
            if context.is_due_a_pause(len(items)):
                await context.view.pause()
    return _as_truths(answers)


async def _connect(context: Context, call: p.Call, table: Table) -> Truths:
    """AND or OR. An operand is not evaluated for the rows that an earlier one has decided."""
    is_or = call.name == "OR"
    decided, null = np.zeros(table.size, bool), np.zeros(table.size, bool)
    for operand in call.arguments:
        if len(rows := (~decided).nonzero()[0]):
            truths = await truths_of(context, operand, _some(table, rows), call.offset)
            decided[rows] = truths.true if is_or else truths.false
            null[rows] |= truths.null
    return Truths(decided if is_or else ~(decided | null), null & ~decided)


async def _choose(context: Context, case: p.Case, table: Table) -> Values:
    chosen = Values(np.zeros(table.size, np.int8), np.zeros(table.size))
    rows: Numbers = np.arange(table.size)
    for place, result in enumerate(case.results):
        holds: Mask = np.ones(len(rows), bool)
        if place < len(case.conditions):
            condition = case.conditions[place]
            holds = (await truths_of(context, condition, _some(table, rows), case.offset)).true
        if len(taken := rows[holds]):
            column = await column_of(context, result, _some(table, taken))
            if not isinstance(column, Values):
                column = Values.of(items_of(column, context.view.graph))
            chosen.put(taken, column)
        if not len(rows := rows[~holds]):
            break
    return chosen


def _some(table: Table, rows: Numbers) -> Table:
    return table if len(rows) == table.size else table.take(rows)
