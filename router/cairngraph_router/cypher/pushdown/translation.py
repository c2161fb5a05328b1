"""Turns the steps of a plan into those of a pipeline. Each function may raise `Inexpressible`."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Final

from cairngraph.v1.graph_pb2 import DIRECTION_BOTH, DIRECTION_INBOUND, DIRECTION_OUTBOUND
from cairngraph_core.model import pipelines as pipe
from cairngraph_core.model.records import encode
from cairngraph_router.cypher import plan as p
from cairngraph_router.cypher import syntax as s
from cairngraph_router.cypher.pushdown.builder import Builder, Inexpressible, columns_in
from cairngraph_router.cypher.pushdown.step import Kind, Merger, Shipment, Use

_DIRECTIONS: Final = {
    s.Direction.OUT: DIRECTION_OUTBOUND,
    s.Direction.IN: DIRECTION_INBOUND,
    s.Direction.BOTH: DIRECTION_BOTH,
}
_REDUCTIONS: Final = {
    "count": pipe.Reduction.COUNT,
    "sum": pipe.Reduction.SUM,
    "avg": pipe.Reduction.AVERAGE,
    "min": pipe.Reduction.LEAST,
    "max": pipe.Reduction.GREATEST,
}


def add_source(builder: Builder, step: p.Step) -> None:
    match step:
        case p.NodeScan(variable, labels, hints):
            node = builder.variables[variable] = builder.new_column(Kind.NODE, labels)
            lists = {hint.key: hint.value for hint in hints if hint.operator == "IN"}
            lists |= {hint.key: s.ListOf((hint.value,)) for hint in hints if hint.operator == "="}
            equalities = {key: builder.constant(each, Use.LIST) for key, each in lists.items()}
            builder.steps.append(pipe.Scan(node.column, labels, equalities))
        case p.Seek(variable, ids, edges=False, alone=False):
            node = builder.variables[variable] = builder.new_column(Kind.NODE)
            builder.steps.append(pipe.Seek(node.column, builder.constant(ids, Use.IDS)))
        case p.Call("db.vector.search", (_, _, _) as arguments, yields):
            hit = {"node": builder.new_column(Kind.NODE), "score": builder.new_column(Kind.VALUE)}
            builder.variables |= {each.variable: hit[each.column] for each in yields}
            constants = map(builder.constant, arguments, (Use.LABEL, Use.VECTOR, Use.HITS))
            builder.steps.append(pipe.Search(hit["node"].column, hit["score"].column, *constants))
        case _:
            raise Inexpressible
    builder.counters += (0,)


def add_step(builder: Builder, step: p.Step) -> None:
    match step:
        case p.Filter(predicate):
            if not _is_known(builder, predicate):
                term = builder.translate(predicate)
                if term.kind is not Kind.VALUE:
                    raise Inexpressible
                builder.prepare(term.expression)
                builder.steps.append(pipe.Filter(term.expression, predicate.at))
        case p.Extend(items):
            builder.variables |= {item.name: builder.translate(item.expression) for item in items}
        case p.Project(items):
            builder.variables = {item.name: builder.translate(item.expression) for item in items}
        case p.Expand():
            _add_expand(builder, step, optional=False)
        case p.Apply(p.Subplan(_, (*checks, p.Expand() as hop)), tuple() as exports, optional=True):
            if not all(isinstance(c, p.Filter) and _is_known(builder, c.predicate) for c in checks):
                raise Inexpressible
            outer = dict(builder.variables)
            _add_expand(builder, hop, optional=True)
            builder.variables = outer | {name: builder.variables[name] for name in exports}
        case _:
            raise Inexpressible
    builder.counters += (len(builder.steps) - 1,)


def _is_known(builder: Builder, predicate: s.Expression) -> bool:
    match predicate:
        case s.HasLabels(s.Variable(name), labels):
            term = builder.variables[name]
            known = term.labels if term.kind is Kind.NODE else None
            return known is not None and known.issuperset(labels)
    return False


def _add_expand(builder: Builder, step: p.Expand, *, optional: bool) -> None:
    labels = None if optional else ()
    start = builder.entity(step.start, Kind.NODE)
    unlike = tuple(builder.entity(name, Kind.EDGE).column for name in step.unlike)
    end = (
        builder.entity(step.end, Kind.NODE) if step.into else builder.new_column(Kind.NODE, labels)
    )
    edge = builder.new_column(Kind.EDGE, labels)
    builder.variables |= {step.edge: edge, step.end: end}
    columns, direction = (start.column, edge.column, end.column), _DIRECTIONS[step.direction]
    builder.follow(pipe.Expand(*columns, direction, step.types, unlike, step.into, optional))


def add_cutoff(builder: Builder, step: p.Step) -> None:
    """Spare the router rows that `step`, which it still runs, would drop."""
    match step:
        case p.Slice(limit=s.Expression()):
            builder.steps.append(pipe.Limit(_count(builder, step)))
        case p.Sort((first, *_), then=p.Slice() as top):
            column = builder.column_for(builder.translate(first.expression))
            builder.steps.append(pipe.Top(column, first.descending, _count(builder, top)))
        case _:
            raise Inexpressible


def _count(builder: Builder, step: p.Slice) -> pipe.Constant:
    return builder.constant(s.ListOf(tuple(filter(None, (step.skip, step.limit)))), Use.COUNT)


def ship_rows(
    builder: Builder, names: p.Columns, *, distinct: bool = False, with_records: bool = False
) -> Shipment:
    terms = [builder.variables[name] for name in names]
    columns, kinds = tuple(map(builder.column_for, terms)), tuple(term.kind for term in terms)
    if distinct:
        return _ship(builder, pipe.Group(columns, ()), kinds)
    whole = tuple(n for n, kind in enumerate(kinds) if with_records and kind is not Kind.VALUE)
    shipment = _ship(builder, pipe.Emit(columns, tuple(columns[n] for n in whole)), kinds)
    return replace(shipment, with_records=whole)


def ship_groups(builder: Builder, step: p.Aggregate) -> Shipment:
    keys = [builder.translate(key.expression) for key in step.keys]
    columns = tuple(map(builder.column_for, keys))
    aggregations, mergers = [], []
    for call in (each.call for each in step.aggregations):
        if len(call.arguments) > 1:
            raise Inexpressible
        term = builder.translate(call.arguments[0]) if call.arguments else None
        reduction = _REDUCTIONS.get(call.name, pipe.Reduction.NONE)
        if call.distinct and call.name not in ("min", "max"):
            reduction = pipe.Reduction.DISTINCT
        aggregations.append(pipe.Aggregation(reduction, builder.column_for(term) if term else None))
        mergers.append(Merger(call, term.kind if term else Kind.VALUE))
    group = pipe.Group(columns, tuple(aggregations))
    shipment = _ship(builder, group, tuple(key.kind for key in keys))
    return replace(shipment, mergers=tuple(mergers))


def _ship(builder: Builder, last: pipe.Step, kinds: tuple[Kind, ...]) -> Shipment:
    steps = (*builder.steps, last)
    live: list[tuple[int, ...]] = []
    wanted: set[int] = set()
    for step in reversed(steps):
        live.insert(0, tuple(sorted(wanted)))
        made, read = _columns_of(step)
        wanted = wanted.difference(made).union(read)
    search = steps[0] if isinstance(steps[0], pipe.Search) else None
    pipeline = encode(pipe.Pipeline(steps, tuple(live)))
    return Shipment(pipeline, tuple(builder.constants), kinds, (), None, search, builder.counters)


def _columns_of(step: pipe.Step) -> tuple[Iterable[int], Iterable[int]]:
    """Return those that a step makes, and those that it reads. A source's do not matter."""
    match step:
        case pipe.Expand(start, edge, end, unlike=unlike, into=True):
            return [edge], [start, end, *unlike]
        case pipe.Expand(start, edge, end, unlike=unlike):
            return [edge, end], [start, *unlike]
        case pipe.Load(column, entity) | pipe.CheckLabels(column, entity):
            return [column], [entity]
        case pipe.Compute(column, expression):
            return [column], columns_in(expression)
        case pipe.Filter(predicate):
            return [], columns_in(predicate)
        case pipe.Top(column):
            return [], [column]
        case pipe.Emit(columns):
            return [], columns
        case pipe.Group(keys, aggregations):
            return [], [*keys, *(each.column for each in aggregations if each.column is not None)]
    return [], []
