"""Checks WITH and RETURN."""

from collections.abc import Collection

from cairngraph_core.cypher.values import Type
from cairngraph_router.cypher import syntax as s
from cairngraph_router.cypher.analysis import expressions
from cairngraph_router.cypher.analysis.scope import Scope
from cairngraph_router.cypher.trees import Tree, children
from cairngraph_router.cypher.variables import (
    aggregates_in,
    bound_by,
    free_variables,
    has_subquery,
    is_aggregate,
    through_items,
)


def check_projection(clause: s.Projection, scope: Scope, *, needs_names: bool) -> dict[str, Type]:
    """Return the columns that `clause` gives."""
    items = clause.spelled_out(name for name in scope.types if name not in scope.outer)
    if not items and clause.final and not scope.outer:
        raise scope.fault("NoVariablesInScope", "RETURN * has no variables to return", clause)
    scope.count_names(len(items) + len(clause.order), clause)
    columns: dict[str, Type] = {}
    for item in items:
        if item.name in columns:
            raise scope.fault("ColumnNameConflict", f"two columns are called `{item.name}`", item)
        columns[item.name] = expressions.expect(item.expression, scope)
    keys = {item.expression for item in items if not any(aggregates_in(item.expression))}
    aggregates = any(item.expression not in keys for item in items)
    for item in items:
        if any(aggregates_in(item.expression)):
            _check_grouped(item.expression, keys, scope, scope.outer)
    after = scope.only(columns) if aggregates or clause.distinct else scope.with_locals(columns)
    restate = through_items(items)
    for key in clause.order:
        restated = restate(key.expression)
        if aggregates:
            expressions.expect(restated, after)
        expressions.check(restated, after)
        if any(aggregates_in(key.expression)):
            _check_grouped(key.expression, keys, scope, {*scope.outer, *columns})
    if clause.where is not None:
        expressions.check_predicate(restate(clause.where), after)
    for keyword, count in (("SKIP", clause.skip), ("LIMIT", clause.limit)):
        if count is not None:
            _check_count(keyword, count, after)
    for item in items:
        if needs_names and not item.aliased:
            raise scope.fault("NoExpressionAlias", "this needs a name; add AS and a name", item)
    return columns


def _check_grouped(
    tree: Tree, keys: set[s.Expression], scope: Scope, fixed: Collection[str]
) -> None:
    """Refuse what stands beside an aggregate but may differ within a group."""
    if is_aggregate(tree):
        return
    if isinstance(tree, s.Property) and isinstance(tree.subject, s.Variable) and tree in keys:
        return
    if not isinstance(tree, s.Variable | s.Subquery | s.PatternTest):
        for child in children(tree):
            own = bound_by(tree, child)
            _check_grouped(child, keys, scope, {*fixed, *own} if own else fixed)
        return
    for name in sorted(free_variables(tree)):
        if name in scope.types and name not in fixed and s.Variable(name) not in keys:
            message = (
                f"`{name}` stands beside an aggregate but is not a grouping key;"
                " aggregate in a WITH first, and combine the results after it"
            )
            raise scope.fault("AmbiguousAggregationExpression", message, tree)


def _check_count(keyword: str, count: s.Expression, scope: Scope) -> None:
    if free_variables(count) or has_subquery(count):
        raise scope.fault("NonConstantExpression", f"{keyword} cannot depend on the rows", count)
    expressions.check(count, scope, Type.INTEGER)
    if isinstance(count, s.Literal) and isinstance(count.value, int) and count.value < 0:
        raise scope.fault("NegativeIntegerArgument", f"{keyword} cannot be negative", count)
