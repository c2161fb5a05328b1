"""Patterns of nodes and edges."""

from typing import Final

from cairngraph_router.cypher import syntax as s
from cairngraph_router.cypher.parsing import expressions
from cairngraph_router.cypher.parsing.cursor import Cursor
from cairngraph_router.cypher.parsing.lexer import Kind

SHORTEST: Final = {kind.value.upper(): kind for kind in s.Shortest}


def starts_chain(cursor: Cursor, ahead: int) -> bool:
    """Tell a node with an edge after it from arithmetic, such as `(a) - [1][0]`."""
    if cursor.peek(ahead).key != "(":
        return False
    inside = ahead + 1 + (cursor.peek(ahead + 1).kind is Kind.NAME)
    token = cursor.peek(inside)
    if token.key not in (")", ":", "{", "WHERE") and token.kind is not Kind.PARAMETER:
        return False
    ahead = cursor.past_brackets(ahead)
    ahead += cursor.peek(ahead).key == "<"
    if cursor.peek(ahead).key != "-":
        return False
    ahead = cursor.past_brackets(ahead + 1) if cursor.peek(ahead + 1).key == "[" else ahead + 1
    return cursor.peek(ahead).key == "-" and cursor.peek(ahead + 1).key in (">", "(")


def pattern(cursor: Cursor) -> s.Pattern:
    at, variable = cursor.at, None
    if cursor.peek(1).key == "=":
        variable = cursor.name("a variable")
        cursor.advance()
    if shortest := SHORTEST.get(cursor.token.key):
        cursor.advance()
        cursor.expect("(")
    parentheses = 1 if shortest else 0
    while cursor.token.key == cursor.peek(1).key == "(":
        cursor.advance()
        parentheses += 1
    nodes, edges = [_node(cursor)], []
    while cursor.token.key == "-" or (cursor.token.key == "<" and cursor.peek(1).key == "-"):
        edges.append(_edge(cursor))
        nodes.append(_node(cursor))
    cursor.expect(*")" * parentheses)
    return s.Pattern(variable, tuple(nodes), tuple(edges), shortest, at=at)


def labels(cursor: Cursor, *, bar_ends: bool = False) -> tuple[tuple[str, ...], bool]:
    """Parse `:A:B`, `:A&B` or `:A|B`. Return the labels, and whether they are alternatives."""
    names, alternatives = [], False
    if cursor.accept(":"):
        names.append(cursor.name("a label"))
        alternatives = cursor.token.key == "|" and not bar_ends
        while _accept_or(cursor) if alternatives else cursor.accept(":") or cursor.accept("&"):
            names.append(cursor.name("a label"))
    return tuple(dict.fromkeys(names)), alternatives


def _accept_or(cursor: Cursor) -> bool:
    return cursor.accept("|", ":") or cursor.accept("|")


def _node(cursor: Cursor) -> s.NodePattern:
    at = cursor.at
    cursor.expect("(")
    variable = _variable(cursor)
    names, alternatives = labels(cursor)
    properties, predicate = _properties(cursor), expressions.where(cursor)
    cursor.expect(")")
    return s.NodePattern(variable, names, alternatives, properties, predicate, at=at)


def _edge(cursor: Cursor) -> s.EdgePattern:
    at, inward = cursor.at, cursor.accept("<")
    cursor.expect("-")
    variable = hops = properties = predicate = None
    types = []
    if cursor.accept("["):
        variable = _variable(cursor)
        more = cursor.accept(":")
        while more:
            types.append(cursor.name("a relationship type"))
            more = _accept_or(cursor)
        hops = _hops(cursor)
        properties, predicate = _properties(cursor), expressions.where(cursor)
        cursor.expect("]")
    cursor.expect("-")
    outward = cursor.accept(">")
    if cursor.token.key in ("{", "+", "*"):
        message = "a number of hops goes inside the brackets, as in -[:KNOWS*1..3]->"
        raise cursor.fault("UnexpectedSyntax", message)
    direction = s.Direction.OUT if outward else s.Direction.IN
    if inward == outward:
        direction = s.Direction.BOTH
    distinct_types = tuple(dict.fromkeys(types))
    return s.EdgePattern(variable, distinct_types, direction, hops, properties, predicate, at=at)


def _variable(cursor: Cursor) -> str | None:
    named = cursor.token.kind is Kind.NAME and cursor.token.key != "WHERE"
    return cursor.name() if named else None


def _hops(cursor: Cursor) -> s.Hops | None:
    if cursor.token.key == "..":
        raise cursor.fault("InvalidRelationshipPattern", "a range of lengths starts with '*'")
    if not cursor.accept("*"):
        return None
    least = _length(cursor)
    most = _length(cursor) if cursor.accept("..") else least
    return s.Hops(1 if least is None else least, most)


def _length(cursor: Cursor) -> int | None:
    kind, key, value, _, _ = cursor.token
    if key == "-" or kind is Kind.PARAMETER or isinstance(value, float):
        raise cursor.fault("InvalidRelationshipPattern", "a length is a whole number, written out")
    return int(cursor.advance().value) if kind is Kind.NUMBER else None


def _properties(cursor: Cursor) -> s.MapOf | s.Parameter | None:
    if cursor.token.kind is Kind.PARAMETER:
        token = cursor.advance()
        return s.Parameter(token.value, at=token.at)
    return expressions.map_of(cursor) if cursor.token.key == "{" else None
