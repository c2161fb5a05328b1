"""Checks patterns, and declares their variables."""

from collections.abc import Sequence

from cairngraph.limits import QUERY_MAX_PATTERN_PARTS
from cairngraph_core.cypher.values import Type
from cairngraph_router.cypher import syntax as s
from cairngraph_router.cypher.analysis import expressions
from cairngraph_router.cypher.analysis.scope import Scope


def check_matched(patterns: Sequence[s.Pattern], scope: Scope) -> None:
    _check_size(patterns, scope)
    edge_names: set[str] = set()
    for pattern in patterns:
        scope.count_names(len(pattern.parts), pattern)
        scope.bind(pattern.nodes[0].variable, Type.NODE, pattern.nodes[0])
        for edge, node in zip(pattern.edges, pattern.nodes[1:], strict=True):
            scope.bind(edge.variable, Type.LIST if edge.hops else Type.RELATIONSHIP, edge)
            scope.bind(node.variable, Type.NODE, node)
            if edge.variable in edge_names:
                message = f"one MATCH cannot use the relationship `{edge.variable}` twice"
                raise scope.fault("RelationshipUniquenessViolation", message, edge)
            if edge.variable is not None:
                edge_names.add(edge.variable)
        scope.declare(pattern.variable, Type.PATH, pattern)
        if pattern.shortest:
            _check_shortest(pattern, pattern.shortest, scope)
    for pattern in patterns:
        for part in pattern.parts:
            _check_properties(part, scope, "MATCH")
            # In a variable-length pattern, WHERE sees one relationship at a time.
            if isinstance(part, s.EdgePattern) and part.variable and part.where:
                single = scope.with_locals({part.variable: Type.RELATIONSHIP})
                expressions.check_predicate(part.where, single)
            else:
                expressions.check_predicate(part.where, scope)


def check_test(pattern: s.Pattern, scope: Scope) -> None:
    """Check a pattern that stands as an expression, and so can declare nothing."""
    for part in pattern.parts:
        if part.variable is not None:
            scope.lookup(part.variable, part)
    check_matched([pattern], scope.with_locals({}))


def check_created(patterns: Sequence[s.Pattern], scope: Scope, clause: str) -> None:
    """Check the patterns of CREATE or MERGE. Each makes its nodes, and then its edges."""
    if clause == "MERGE":
        _check_size(patterns, scope)
    before = scope.with_locals({}) if clause == "MERGE" else scope
    for pattern in patterns:
        scope.count_names(len(pattern.parts), pattern)
        if pattern.shortest:
            raise scope.fault("UnexpectedSyntax", f"{clause} cannot take a shortest path", pattern)
        for part in pattern.parts:
            if part.where or (isinstance(part, s.NodePattern) and part.any_label):
                raise scope.fault("UnexpectedSyntax", f"{clause} must say what it makes", part)
        for node in pattern.nodes:
            _check_properties(node, before, clause)
            if node.labels or node.properties is not None or not pattern.edges:
                scope.declare(node.variable, Type.NODE, node)
            else:
                scope.bind(node.variable, Type.NODE, node)
        for edge in pattern.edges:
            _check_properties(edge, before, clause)
            scope.declare(edge.variable, Type.RELATIONSHIP, edge)
            _check_created_edge(edge, scope, clause)
    for pattern in patterns:
        scope.declare(pattern.variable, Type.PATH, pattern)


def _check_created_edge(edge: s.EdgePattern, scope: Scope, clause: str) -> None:
    if edge.hops:
        raise scope.fault("CreatingVarLength", f"{clause} cannot take a variable length", edge)
    if len(edge.types) != 1:
        message = f"{clause} needs exactly one type for a relationship, as in [:KNOWS]"
        raise scope.fault("NoSingleRelationshipType", message, edge)
    if edge.direction is s.Direction.BOTH and clause == "CREATE":
        message = "CREATE needs one direction for a relationship"
        raise scope.fault("RequiresDirectedRelationship", message, edge)


def _check_properties(part: s.NodePattern | s.EdgePattern, scope: Scope, clause: str) -> None:
    if isinstance(part.properties, s.Parameter) and clause != "CREATE":
        message = f"{clause} cannot take a whole map from a parameter; write {{key: $map.key}}"
        raise scope.fault("InvalidParameterUse", message, part.properties)
    if part.properties is not None:
        expressions.check(part.properties, scope)


def _check_shortest(pattern: s.Pattern, kind: s.Shortest, scope: Scope) -> None:
    if len(pattern.edges) != 1:
        message = f"{kind.value}() takes one relationship between two nodes"
        raise scope.fault("InvalidRelationshipPattern", message, pattern)
    if (hops := pattern.edges[0].hops) and hops.least > 1:
        message = f"the least length in {kind.value}() is 0 or 1; put any other in WHERE"
        raise scope.fault("InvalidRelationshipPattern", message, pattern.edges[0])


def _check_size(patterns: Sequence[s.Pattern], scope: Scope) -> None:
    if sum(len(pattern.parts) for pattern in patterns) > QUERY_MAX_PATTERN_PARTS:
        message = f"one clause matches at most {QUERY_MAX_PATTERN_PARTS} nodes and relationships"
        raise scope.fault("StatementTooLarge", message, patterns[0])
