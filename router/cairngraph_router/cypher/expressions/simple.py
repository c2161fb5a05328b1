"""Expressions that evaluate all their operands, and then do one thing with them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Final

from cairngraph.errors import CairnGraphError
from cairngraph_core.cypher import faults, functions, values
from cairngraph_core.cypher.values import Node, Path, Relationship, Value, describe
from cairngraph_core.cypher.values.types import TEMPORALS
from cairngraph_router.cypher import syntax as s
from cairngraph_router.cypher.expressions.compiler import (
    Evaluator,
    apply,
    build,
    compile_expression,
    compile_predicate,
    evaluate_all,
)
from cairngraph_router.cypher.pipeline import position_of
from cairngraph_router.cypher.plan import Columns, PathOf
from cairngraph_router.cypher.run import Batch, Row, Run

_UNARY: Final[dict[str, Callable[[Value], Value]]] = {
    "-": values.negate,
    "+": values.affirm,
    "IS NULL": lambda operand: operand is None,
    "IS NOT NULL": lambda operand: operand is not None,
}
_BINARY: Final[dict[str, Callable[[Value, Value], Value]]] = {
    "+": values.add,
    "-": values.subtract,
    "*": values.multiply,
    "/": values.divide,
    "%": values.modulo,
    "^": values.power,
    "=": values.equals,
    "<>": values.not_equals,
    "<": values.less,
    "<=": values.less_or_equal,
    ">": values.greater,
    ">=": values.greater_or_equal,
    "=~": values.matches,
    "IN": values.is_in,
    "STARTS WITH": values.starts_with,
    "ENDS WITH": values.ends_with,
    "CONTAINS": values.contains,
}
# Not booleans, which Python takes for 0 and 1.
_HASHED_AS_COMPARED: Final = TEMPORALS | {str, bytes, int, float, type(None), Node, Relationship}


@build.register
def _literal(literal: s.Literal, columns: Columns) -> Evaluator:
    column = [literal.value]

    async def evaluate(run: Run, rows: Batch) -> list[Value]:
        return column * len(rows)

    return evaluate


@build.register
def _parameter(parameter: s.Parameter, columns: Columns) -> Evaluator:
    async def evaluate(run: Run, rows: Batch) -> list[Value]:
        return [run.parameters[parameter.name]] * len(rows)

    return evaluate


@build.register
def _variable(variable: s.Variable, columns: Columns) -> Evaluator:
    position = position_of(variable.name, columns)

    async def evaluate(run: Run, rows: Batch) -> list[Value]:
        return [row[position] for row in rows]

    return evaluate


@build.register
def _list(literal: s.ListOf, columns: Columns) -> Evaluator:
    constants = [item.value for item in literal.items if isinstance(item, s.Literal)]
    if len(constants) < len(literal.items):
        return _container(list, literal.items, columns, literal.at)

    async def evaluate(run: Run, rows: Batch) -> list[Value]:
        return [constants] * len(rows)

    return evaluate


@build.register
def _map(literal: s.MapOf, columns: Columns) -> Evaluator:
    def make(items: Row) -> dict[str, Value]:
        return dict(zip(literal.keys, items, strict=True))

    return _container(make, literal.values, columns, literal.at)


def _container(
    make: Callable[[Row], Value], items: Sequence[s.Expression], columns: Columns, at: int
) -> Evaluator:
    evaluators = [compile_expression(item, columns) for item in items]

    async def evaluate(run: Run, rows: Batch) -> list[Value]:
        scratch = run.memory.scratch
        containers = list(map(make, await evaluate_all(run, evaluators, rows)))
        run.memory.scratch = scratch  # the items are about to be counted, as what these hold
        try:
            run.memory.use_for(containers)
        except CairnGraphError as error:
            raise run.locate(error, at) from None
        return containers

    return evaluate


@build.register
def _map_projection(projection: s.MapProjection, columns: Columns) -> Evaluator:
    def make(subject: Value, entries: dict[str, Value]) -> Value:
        if subject is None:
            return None
        if type(subject) not in (dict, Node, Relationship):
            raise faults.type_error(f"{describe(subject)} has no properties to project")
        if not projection.all_properties:
            return entries
        return (subject if type(subject) is dict else subject.properties) | entries

    operands = projection.subject, projection.entries
    return _calling(make, operands, columns, projection.at, loads=projection.all_properties)


@build.register
def _property(lookup: s.Property, columns: Columns) -> Evaluator:
    subject, key = compile_expression(lookup.subject, columns), lookup.key

    async def evaluate(run: Run, rows: Batch) -> list[Value]:
        subjects = await subject(run, rows)
        await run.graph.load(subjects)
        try:
            return [values.get_property(each, key) for each in subjects]
        except CairnGraphError as error:
            raise run.locate(error, lookup.at) from None

    return evaluate


@build.register
def _subscript(lookup: s.Subscript, columns: Columns) -> Evaluator:
    operands = lookup.subject, lookup.index
    return _calling(values.subscript, operands, columns, lookup.at, loads=True)


@build.register
def _sublist(sublist: s.Sublist, columns: Columns) -> Evaluator:
    operands = sublist.subject, sublist.start or s.Literal(0), *filter(None, [sublist.stop])
    return _calling(values.list_slice, operands, columns, sublist.at)


@build.register
def _has_labels(test: s.HasLabels, columns: Columns) -> Evaluator:
    labels = frozenset(test.labels)

    def has_all(subject: Value) -> bool | None:
        if type(subject) is Node:
            return not labels or labels.issubset(subject.labels)
        if type(subject) is Relationship:
            return labels <= {subject.type}
        if subject is None:
            return None
        raise faults.type_error(f"expected a node or a relationship, but got {describe(subject)}")

    subject = compile_expression(test.subject, columns)

    async def evaluate(run: Run, rows: Batch) -> list[Value]:
        subjects = await subject(run, rows)
        if labels:
            await run.graph.load(subjects)
        try:
            return list(map(has_all, subjects))
        except CairnGraphError as error:
            raise run.locate(error, test.at) from None

    return evaluate


@build.register
def _unary(unary: s.Unary, columns: Columns) -> Evaluator:
    if unary.operator != "NOT":
        return _calling(_UNARY[unary.operator], [unary.operand], columns, unary.at)
    operand = compile_predicate(unary.operand, columns)

    async def evaluate(run: Run, rows: Batch) -> list[Value]:
        return [None if each is None else not each for each in await operand(run, rows)]

    return evaluate


@build.register
def _binary(binary: s.Binary, columns: Columns) -> Evaluator:
    left = compile_expression(binary.left, columns)
    right = compile_expression(binary.right, columns)
    function = _BINARY[binary.operator]

    async def evaluate(run: Run, rows: Batch) -> list[Value]:
        lefts, rights = await left(run, rows), await right(run, rows)
        if function is values.is_in and (answers := _look_up(lefts, rights)) is not None:
            return answers
        return await apply(run, function, zip(lefts, rights, strict=True), binary.at)

    return evaluate


def _look_up(wanted: list[Value], lists: list[Value]) -> list[Value] | None:
    """Answer `IN` with a set, if all rows search one list and that gives the same answers."""
    items = lists[0]
    if len(lists) == 1 or type(items) is not list or any(each is not items for each in lists):
        return None
    if not items or not {*map(type, wanted), *map(type, items)} <= _HASHED_AS_COMPARED:
        return None
    members = {item for item in items if item == item}  # NaN equals nothing
    otherwise = None if None in members else False
    return [None if each is None else each in members or otherwise for each in wanted]


@build.register
def _function_call(call: s.FunctionCall, columns: Columns) -> Evaluator:
    function = functions.lookup(call.name)
    assert isinstance(function, functions.Function), "an aggregate is a step of the plan"
    arguments = [compile_expression(argument, columns) for argument in call.arguments]

    async def evaluate(run: Run, rows: Batch) -> list[Value]:
        calls = await evaluate_all(run, arguments, rows)
        if function.reads_records:
            await run.graph.load(each[0] for each in calls)
        return await apply(run, partial(function.call, run.environment), calls, call.at)

    return evaluate


@build.register
def _path(path: PathOf, columns: Columns) -> Evaluator:
    parts = [compile_expression(part, columns) for part in (path.start, *path.edges)]

    async def evaluate(run: Run, rows: Batch) -> list[Value]:
        def walk(start: Node, *steps: Relationship | list[Relationship]) -> Path:
            edges = [x for step in steps for x in (step if isinstance(step, list) else [step])]
            nodes = [start]
            for edge in edges:
                forward = edge.source_id == nodes[-1].id
                nodes.append(run.graph.node(edge.target_id if forward else edge.source_id))
            return Path(tuple(nodes), tuple(edges))

        return await apply(run, walk, await evaluate_all(run, parts, rows), path.at)

    return evaluate


def _calling(
    function: Callable[..., Value],
    operands: Sequence[s.Expression],
    columns: Columns,
    at: int,
    *,
    loads: bool = False,
) -> Evaluator:
    """If it `loads`, the function reads the record of its first operand."""
    evaluators = [compile_expression(operand, columns) for operand in operands]

    async def evaluate(run: Run, rows: Batch) -> list[Value]:
        calls = await evaluate_all(run, evaluators, rows)
        if loads:
            await run.graph.load(each[0] for each in calls)
        return await apply(run, function, calls, at)

    return evaluate
