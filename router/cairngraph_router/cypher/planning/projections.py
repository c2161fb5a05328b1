"""Plans WITH and RETURN."""

from dataclasses import replace

from cairngraph_router.cypher import plan as p
from cairngraph_router.cypher import syntax as s
from cairngraph_router.cypher.planning import subqueries
from cairngraph_router.cypher.planning.draft import Draft, passed_on
from cairngraph_router.cypher.variables import aggregates_in, conjuncts, substitute, through_items


def add_projection(draft: Draft, clause: s.Projection) -> None:
    items = clause.spelled_out(name for name in draft.variables if name not in draft.outer)
    names = tuple(item.name for item in items)
    if any(any(aggregates_in(item.expression)) for item in items):
        _add_aggregation(draft, items)
    elif clause.distinct or not (clause.order or clause.where):
        _project(draft, subqueries.planned(items, draft))
    elif added := tuple(item for item in items if item.expression != s.Variable(item.name)):
        draft.add(p.Extend(subqueries.planned(added, draft)))  # what follows sees old and new
    if clause.distinct:
        draft.add(p.Distinct())
    if clause.order or clause.where:
        _reimport(draft)
    restate = through_items(items)
    if clause.order:
        keys = [replace(k, expression=restate(k.expression)) for k in clause.order]
        draft.add(p.Sort(subqueries.planned(tuple(keys), draft)))
    if clause.skip or clause.limit:
        draft.add(p.Slice(clause.skip, clause.limit))
    if clause.where:
        draft.keep(conjuncts(subqueries.planned(restate(clause.where), draft)))
    _project(draft, passed_on(names))
    if not clause.final:
        _reimport(draft)


def _add_aggregation(draft: Draft, items: tuple[s.Item, ...]) -> None:
    keys: dict[s.Expression, str] = {}
    calls: dict[s.FunctionCall, str] = {}
    for value in (item.expression for item in items):
        if found := list(aggregates_in(value)):
            calls |= {call: draft.hidden_name() for call in found if call not in calls}
        elif value not in keys:  # a variable keeps its name, by which a subquery may know it
            keys[value] = value.name if isinstance(value, s.Variable) else draft.hidden_name()
    step = p.Aggregate(
        tuple(s.Item(name, key) for key, name in keys.items()),
        tuple(p.Aggregation(name, call) for call, name in calls.items()),
    )
    draft.add(subqueries.planned(step, draft))
    _reimport(draft)
    names = dict([*keys.items(), *calls.items()])
    results = tuple(replace(item, expression=substitute(item.expression, names)) for item in items)
    _project(draft, subqueries.planned(results, draft))


def _project(draft: Draft, items: tuple[s.Item, ...]) -> None:
    if items != passed_on(draft.columns[len(p.origin_of(draft.columns)) :]):
        draft.add(p.Project(items))


def _reimport(draft: Draft) -> None:
    if dropped := tuple(name for name in draft.outer if name not in draft.columns):
        draft.add(p.Reimport(dropped, tuple(1 + draft.imports.index(name) for name in dropped)))
