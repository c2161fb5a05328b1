"""What an expression depends on, and how a part of it is replaced by a variable."""

from collections.abc import Callable, Collection, Iterator, Mapping, Set
from dataclasses import replace
from typing import TypeGuard

from cairngraph_core.cypher import functions
from cairngraph_router.cypher import syntax as s
from cairngraph_router.cypher.plan import Nested
from cairngraph_router.cypher.trees import Tree, children, map_children, walk

_SUBQUERIES = (s.Subquery, s.PatternTest, Nested)


def mentioned(tree: Tree) -> list[str]:
    """Return every variable that is used or declared in `tree`, whatever its scope."""
    names = []
    for found in walk(tree):
        if isinstance(found, s.Variable):
            names.append(found.name)
        elif isinstance(found, s.NodePattern | s.EdgePattern) and found.variable is not None:
            names.append(found.variable)
    return list(dict.fromkeys(names))


def bound_by(tree: Tree, child: Tree) -> tuple[str, ...]:
    """Return the variables that `tree` declares for one of its children."""
    if isinstance(tree, s.Comprehension | s.Quantifier) and child is not tree.source:
        return (tree.variable,)
    if isinstance(tree, s.Reduce) and child is tree.step:
        return tree.accumulator, tree.variable
    return ()


def free_variables(tree: Tree) -> set[str]:
    """Return the variables that `tree` reads. Of a subquery not yet planned, all that it might."""
    if isinstance(tree, s.Variable):
        return {tree.name}
    if isinstance(tree, Nested):
        return set(tree.plan.imports)
    if isinstance(tree, _SUBQUERIES):
        return set(mentioned(tree))
    names: set[str] = set()
    for child in children(tree):
        names |= free_variables(child).difference(bound_by(tree, child))
    return names


def is_aggregate(tree: Tree) -> TypeGuard[s.FunctionCall]:
    return isinstance(tree, s.FunctionCall) and isinstance(
        functions.lookup(tree.name), functions.Aggregate
    )


def aggregates_in(tree: Tree) -> Iterator[s.FunctionCall]:
    if is_aggregate(tree):
        yield tree
    elif not isinstance(tree, _SUBQUERIES):
        for child in children(tree):
            yield from aggregates_in(child)


def has_subquery(tree: Tree) -> bool:
    return any(isinstance(found, _SUBQUERIES) for found in walk(tree))


def is_random(tree: Tree) -> bool:
    """Say whether `tree` may give another value each time that it is evaluated."""
    return any(map(_draws, walk(tree)))


def is_constant(tree: Tree, own: tuple[str, ...] = ()) -> bool:
    """Say whether `tree` has one value for all the rows of a run. Its loops declare `own`."""
    if isinstance(tree, s.Variable):
        return tree.name in own
    if isinstance(tree, _SUBQUERIES) or _draws(tree):
        return False
    return all(is_constant(child, own + bound_by(tree, child)) for child in children(tree))


def _draws(tree: Tree) -> bool:
    return isinstance(tree, s.FunctionCall) and tree.name in ("rand", "randomuuid")


def conjuncts(predicate: s.Expression | None) -> list[s.Expression]:
    if isinstance(predicate, s.Logical) and predicate.operator == "AND":
        return [part for operand in predicate.operands for part in conjuncts(operand)]
    return [] if predicate is None else [predicate]


def substitute(
    expression: s.Expression, names: Mapping[s.Expression, str], shadowed: Set[str] = frozenset()
) -> s.Expression:
    """Put a variable in the place of each part that is in `names` and reads nothing `shadowed`."""
    name = names.get(expression)
    if name is not None and shadowed.isdisjoint(free_variables(expression)):
        return s.Variable(name, at=expression.at)
    if isinstance(expression, _SUBQUERIES):
        return expression
    if isinstance(expression, s.MapProjection):  # its entries must stay a map
        entries = map_children(expression.entries, lambda part: substitute(part, names, shadowed))
        subject = substitute(expression.subject, names, shadowed)
        return replace(expression, subject=subject, entries=entries)

    def within(part: s.Expression) -> s.Expression:
        own = bound_by(expression, part)
        return substitute(part, names, {*shadowed, *own} if own else shadowed)

    return map_children(expression, within)


def through_items(items: Collection[s.Item]) -> Callable[[s.Expression], s.Expression]:
    """Return what restates a projection's ORDER BY or WHERE in terms of what it gives."""
    redefined = {item.name for item in items if item.expression != s.Variable(item.name)}
    names = {item.expression: item.name for item in items}
    return lambda expression: substitute(expression, names, redefined)
