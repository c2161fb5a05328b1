"""A plan in words, for EXPLAIN and PROFILE."""

from collections.abc import Iterable, Iterator
from typing import Final

from cairngraph.internal.v1.state_pb2 import Schema
from cairngraph.v1.query_pb2 import PlanOperator
from cairngraph_router.cypher import plan as p
from cairngraph_router.cypher import syntax as s
from cairngraph_router.cypher.run import Measure
from cairngraph_router.cypher.trees import Tree, children

_DETAILS_MAX_CHARACTERS: Final = 300
_OPERATORS_MAX: Final = 5000  # so that they fit in one message


def describe_plan(
    plan: p.Plan, schema: Schema, profile: dict[int, Measure] | None
) -> list[PlanOperator]:
    operators = []
    for _, (depth, step) in zip(range(_OPERATORS_MAX), _outline(plan, 0), strict=False):
        details = _details(step).replace(p.HIDDEN, "#")
        if isinstance(step, p.NodeScan) and (indexes := _indexes_for(step, schema)):
            details += f", by index {' or '.join(indexes)}"
        if len(details) > _DETAILS_MAX_CHARACTERS:
            details = details[:_DETAILS_MAX_CHARACTERS] + "..."
        operator = PlanOperator(depth=depth, name=type(step).__name__, details=details)
        if profile is not None:
            measure = profile.get(id(step), Measure())
            operator.rows, operator.milliseconds = measure.rows, measure.elapsed_ns / 1e6
        operators.append(operator)
    return operators


def _indexes_for(scan: p.NodeScan, schema: Schema) -> list[str]:
    """Each server chooses among these for itself."""
    fixed = {hint.key for hint in scan.hints if hint.operator in ("=", "IN")}
    return [
        index.name
        for index in schema.property_indexes
        if index.label in scan.labels and fixed.issuperset(index.properties)
    ]


def _outline(plan: p.Plan, first_depth: int) -> Iterator[tuple[int, p.Step]]:
    for depth, step in enumerate(reversed(plan), first_depth):
        yield depth, step
        for subplan in _subplans(step):
            yield from _outline(subplan.steps, depth + 1)


def _subplans(tree: Tree) -> Iterator[p.Subplan]:
    for child in children(tree):
        yield from [child] if isinstance(child, p.Subplan) else _subplans(child)


def _details(step: p.Step) -> str:
    match step:
        case p.NodeScan(variable, labels, hints):
            narrowed = ", ".join(f"{x.key} {x.operator} {text_of(x.value)}" for x in hints)
            return f"({':'.join([variable, *labels])})" + (narrowed and f" where {narrowed}")
        case p.Seek(variable, ids):
            return f"elementId({variable}) IN {text_of(ids)}"
        case p.EdgeStart(variable, edge):
            return f"({variable}) at {text_of(edge)}"
        case p.Expand():
            return _hop(step, "")
        case p.Trails(hop, hops):
            text = _hop(hop, f"*{hops.least}..{'' if hops.most is None else hops.most}")
            text = f"{step.shortest.value}({text})" if step.shortest else text
            text += ", each end once" if step.ends_only else ""
            conditions = " AND ".join(text_of(x) for x in (step.each, step.whole) if x)
            return text + (conditions and f" where {conditions}")
        case p.Filter(predicate):
            return text_of(predicate)
        case p.Extend(items) | p.Project(items):
            return _listed(items)
        case p.Aggregate(keys, aggregations):
            return _listed([*keys, *(s.Item(each.name, each.call) for each in aggregations)])
        case p.Sort(keys, then):
            return _listed(keys) + (f", keeping {_details(then)}" if then else "")
        case p.Slice(skip, limit):
            bounds = ("SKIP", skip), ("LIMIT", limit)
            return " ".join(f"{word} {text_of(count)}" for word, count in bounds if count)
        case p.Unwind(source, variable):
            return f"{text_of(source)} AS {variable}"
        case p.Call(procedure, arguments):
            return f"{procedure}({_listed(arguments)})"
        case p.Apply(optional=optional):
            return "optional" if optional else ""
        case p.Produce(names) | p.Reimport(names) | p.Union(names=names):
            return ", ".join(names)
        case p.Create(trees) | p.Merge(create=p.Create(trees)):
            return _listed(trees)
        case p.Update(assignments):
            return _listed(assignments)
        case p.Delete(targets, detach):
            return ("DETACH " if detach else "") + _listed(targets)
    return step.details()


def text_of(tree: Tree) -> str:
    """Write a piece of syntax much as it would be typed."""
    match tree:
        case s.Literal(value):
            return (
                "null"
                if value is None
                else str(value).lower()
                if type(value) is bool
                else repr(value)
            )
        case s.Parameter(name):
            return f"${name}"
        case s.Variable(name):
            return name
        case s.ListOf(items):
            return f"[{_listed(items)}]"
        case s.MapOf(keys, values):
            entries = (f"{key}: {text_of(x)}" for key, x in zip(keys, values, strict=True))
            return f"{{{', '.join(entries)}}}"
        case s.MapProjection(subject, selected):
            return f"{text_of(subject)} {text_of(selected)}"
        case s.Property(subject, key):
            return f"{_operand(subject)}.{key}"
        case s.Subscript(subject, index):
            return f"{_operand(subject)}[{text_of(index)}]"
        case s.Sublist(subject, start, stop):
            return (
                f"{_operand(subject)}[{'..'.join(text_of(x) if x else '' for x in (start, stop))}]"
            )
        case s.HasLabels(subject, labels) | s.SetLabels(subject, labels):
            return ":".join([_operand(subject), *labels]) + ("" if labels else " IS NOT NULL")
        case s.Unary(sign, operand):
            words = [sign, _operand(operand)]
            return " ".join(words[::-1] if sign.startswith("IS") else words)
        case s.Binary(sign, left, right):
            return f"{_operand(left)} {sign} {_operand(right)}"
        case s.Logical(word, operands):
            return f" {word} ".join(map(_operand, operands))
        case s.FunctionCall(name, arguments, distinct):
            inside = _listed(arguments) or ("*" if name == "count" else "")
            return f"{name}({'DISTINCT ' if distinct else ''}{inside})"
        case s.Quantifier(kind, variable, source, where):
            return f"{kind}({variable} IN {text_of(source)} WHERE {text_of(where)})"
        case s.Comprehension(variable, source):
            return f"[{variable} IN {text_of(source)} ...]"
        case p.Nested(kind):
            return f"{kind} {{...}}"
        case p.PathOf(start, edges):
            return f"path({_listed([start, *edges])})"
        case s.Item(name, expression):
            return name if (text := text_of(expression)) == name else f"{text} AS {name}"
        case s.SortKey(expression, descending):
            return text_of(expression) + (" DESC" if descending else "")
        case s.SetProperty(subject, named, assigned):
            return f"{_operand(subject)}[{text_of(named)}] = {text_of(assigned)}"
        case s.SetProperties(subject, assigned, replace):
            return f"{_operand(subject)} {'=' if replace else '+='} {text_of(assigned)}"
        case s.Pattern(_, nodes, links):
            ends = [f"({':'.join([node.name, *node.labels])})" for node in nodes]
            arrows = [_arrow(edge.name, edge.types, edge.direction, "") for edge in links]
            return "".join(map(str.__add__, ends, [*arrows, ""]))
    return f"{type(tree).__name__.upper()} ..."


def _operand(expression: s.Expression) -> str:
    text = text_of(expression)
    return f"({text})" if isinstance(expression, s.Binary | s.Logical | s.Unary) else text


def _listed(trees: Iterable[Tree]) -> str:
    return ", ".join(map(text_of, trees))


def _hop(hop: p.Expand, length: str) -> str:
    return f"({hop.start}){_arrow(hop.edge, hop.types, hop.direction, length)}({hop.end})"


def _arrow(name: str, types: tuple[str, ...], direction: s.Direction, length: str) -> str:
    inside = f"[{name}{':' if types else ''}{'|'.join(types)}{length}]"
    return f"<-{inside}-" if direction is s.Direction.IN else f"-{inside}{direction.value}"
