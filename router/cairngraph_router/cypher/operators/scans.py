"""The steps at which a pattern starts: scans, and lookups by id."""

from collections.abc import Hashable, Iterable, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from typing import Final

from cairngraph.errors import InvalidArgument
from cairngraph.v1 import graph_pb2
from cairngraph.values import to_proto
from cairngraph_core.cypher import faults
from cairngraph_core.cypher.values import Node, Relationship, Value, as_list, describe, grouping_key
from cairngraph_core.cypher.values.types import INSTANTS
from cairngraph_router.cypher import plan as p
from cairngraph_router.cypher import syntax as s
from cairngraph_router.cypher.expressions import Evaluator, apply, compile_expression
from cairngraph_router.cypher.pipeline import Transform, streaming
from cairngraph_router.cypher.run import Batch, Batches, Run, in_batches

_OPERATORS: Final = {
    "<": graph_pb2.OPERATOR_LESS,
    "<=": graph_pb2.OPERATOR_LESS_OR_EQUAL,
    ">": graph_pb2.OPERATOR_GREATER,
    ">=": graph_pb2.OPERATOR_GREATER_OR_EQUAL,
}
# What a shard's filter compares just as Cypher does.
_PLAIN: Final = frozenset((bool, int, float, str, bytes, type(None))) | INSTANTS
_FILTER_MAX_BYTES: Final = 4 * 1024 * 1024
_HINTS_MAX: Final = 32


@dataclass(frozen=True, slots=True)
class _Join:
    """A property that must have one of some values, which differ from row to row."""

    key: str
    allowed: list[Sequence[Value]]


@streaming(p.NodeScan)
def _node_scan(step: p.NodeScan, columns: p.Columns) -> Transform:
    hints = [(hint, compile_expression(hint.value, columns)) for hint in step.hints[:_HINTS_MAX]]

    async def take(run: Run, rows: Batch) -> Batches:
        wanted, joins = await _narrow(run, step.labels, hints, rows)
        nodes: list[Node] = []
        size = 0
        async with aclosing(run.graph.scan(wanted)) as pages:
            async for page in pages:
                if len(rows) == 1:
                    for batch in in_batches([(*rows[0], node) for node in page]):
                        yield batch
                else:
                    nodes += page
                    size += sum([node.record_bytes for node in page])
                    run.memory.leave_room(size)
        if nodes:
            run.memory.use(size)
            pairs = zip(rows, _candidates(nodes, joins, len(rows)), strict=True)
            for batch in in_batches((*row, node) for row, some in pairs for node in some):
                yield batch

    return take


async def _narrow(
    run: Run, labels: Sequence[str], hints: list[tuple[p.Hint, Evaluator]], rows: Batch
) -> tuple[graph_pb2.Filter, list[_Join]]:
    """Return a filter that admits every node that any of the rows wants."""
    wanted, joins = graph_pb2.Filter(), []
    for label in labels:
        wanted.all_of.filters.add(label=label)
    for hint, evaluate in hints:
        try:
            values = await evaluate(run, rows)
        except InvalidArgument:  # the filter that follows raises it, if any node gets that far
            continue
        same = all(value is values[0] for value in values)
        values = values[:1] if same else values
        if hint.operator == "IN" and any(type(value) is not list for value in values):
            continue
        allowed = values if hint.operator == "IN" else [[value] for value in values]
        if not _can_send(allowed) or (hint.operator in _OPERATORS and not same):
            continue
        constants = [x for some in allowed for x in some if x is not None]
        comparison = wanted.all_of.filters.add().comparison
        comparison.path.append(hint.key)
        if hint.operator in _OPERATORS and constants:
            comparison.operator = _OPERATORS[hint.operator]
            to_proto(constants[0], comparison.value)
        else:
            comparison.operator = graph_pb2.OPERATOR_IN
            to_proto(constants, comparison.value)
        if not same:
            joins.append(_Join(hint.key, allowed))
    return wanted, joins


def _can_send(allowed: list[list[Value]]) -> bool:
    size = 16 * sum(map(len, allowed))
    if size > _FILTER_MAX_BYTES:
        return False
    values = [value for some in allowed for value in some]
    size += sum([len(value) for value in values if type(value) in (str, bytes)])
    return size <= _FILTER_MAX_BYTES and _PLAIN.issuperset(map(type, values))


def _candidates(nodes: list[Node], joins: list[_Join], count: int) -> Iterable[Iterable[Node]]:
    """Return, for each row, the nodes that the most selective join leaves it."""
    if not joins:
        return [nodes] * count
    join, by_value = max(((j, _by_value(nodes, j.key)) for j in joins), key=lambda x: len(x[1]))
    return (
        [node for key in dict.fromkeys(map(grouping_key, some)) for node in by_value.get(key, ())]
        for some in join.allowed
    )


def _by_value(nodes: list[Node], key: str) -> dict[Hashable, list[Node]]:
    by_value: dict[Hashable, list[Node]] = {}
    for node in nodes:
        by_value.setdefault(grouping_key(node.properties.get(key)), []).append(node)
    return by_value


@streaming(p.Seek)
def _seek(step: p.Seek, columns: p.Columns) -> Transform:
    if isinstance(step.ids, s.ListOf) and len(step.ids.items) == 1:
        return _seek_one(step, compile_expression(step.ids.items[0], columns))
    evaluate = compile_expression(step.ids, columns)

    async def take(run: Run, rows: Batch) -> Batches:
        lists = await apply(run, _ids_among, zip(await evaluate(run, rows)), step.ids.at)
        ids = dict.fromkeys(entity_id for some in lists for entity_id in some)
        found = await run.graph.seek(ids, edges=step.edges)
        pairs = zip(rows, lists, strict=True)
        for batch in in_batches((*r, found[i]) for r, some in pairs for i in some if i in found):
            yield batch

    return take


def _seek_one(step: p.Seek, evaluate: Evaluator) -> Transform:
    async def take(run: Run, rows: Batch) -> Batches:
        ids = [each if type(each) is str else "" for each in await evaluate(run, rows)]
        if step.alone:
            found = await run.graph.seek_alone(*ids)
        else:
            found = await run.graph.seek(dict.fromkeys(ids), edges=step.edges)
        yield [(*row, found[i]) for row, i in zip(rows, ids, strict=True) if i in found]

    return take


def _ids_among(values: Value) -> list[str]:
    return [] if values is None else list({x: None for x in as_list(values) if type(x) is str})


@streaming(p.EdgeStart)
def _edge_start(step: p.EdgeStart, columns: p.Columns) -> Transform:
    evaluate = compile_expression(step.edge, columns)

    def ends_of(edge: Value) -> tuple[str, ...]:
        if edge is None:
            return ()
        if type(edge) is not Relationship:
            raise faults.type_error(f"expected a relationship, but got {describe(edge)}")
        if step.direction is s.Direction.BOTH and edge.source_id != edge.target_id:
            return edge.source_id, edge.target_id
        return (edge.target_id if step.direction is s.Direction.IN else edge.source_id,)

    async def take(run: Run, rows: Batch) -> Batches:
        ends = await apply(run, ends_of, zip(await evaluate(run, rows)), step.edge.at)
        pairs = zip(rows, ends, strict=True)
        yield [(*row, run.graph.node(node_id)) for row, some in pairs for node_id in some]

    return take
