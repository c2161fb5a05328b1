"""Expressions, by precedence climbing."""

from typing import Any, Final

from cairngraph_router.cypher import syntax as s
from cairngraph_router.cypher.parsing import clauses, patterns
from cairngraph_router.cypher.parsing.cursor import Cursor
from cairngraph_router.cypher.parsing.lexer import Kind
from cairngraph_router.cypher.trees import walk

_OR, _XOR, _AND, _NOT, _COMPARISON, _PREDICATE, _SUM, _PRODUCT, _POWER, _SIGN = range(1, 11)
_LEVELS: Final = {
    "OR": _OR,
    "XOR": _XOR,
    "AND": _AND,
    **dict.fromkeys(("=", "<>", "!=", "<", "<=", ">", ">="), _COMPARISON),
    **dict.fromkeys(("IN", "STARTS", "ENDS", "CONTAINS", "=~", "IS"), _PREDICATE),
    **dict.fromkeys(("+", "-", "||"), _SUM),
    **dict.fromkeys(("*", "/", "%"), _PRODUCT),
    "^": _POWER,
}
_SYNONYMS: Final = {"!=": "<>", "||": "+", "STARTS": "STARTS WITH", "ENDS": "ENDS WITH"}
_CONSTANTS: Final = {"TRUE": True, "FALSE": False, "NULL": None}
_QUANTIFIERS: Final = ("ALL", "ANY", "NONE", "SINGLE")
_SUBQUERIES: Final = ("EXISTS", "COUNT", "COLLECT")
_DATA: Final = (s.Literal, s.ListOf, s.MapOf)
_LONG_LIST_ITEMS: Final = 100
SUBQUERY_LEVELS: Final = 3  # of depth that a subquery counts for: later stages recurse more on it


def expression(cursor: Cursor, above: int = 0) -> s.Expression:
    """Parse as much as has only operators that bind tighter than `above`."""
    depth = cursor.depth
    cursor.descend()
    left = _prefixed(cursor)
    while (level := _LEVELS.get(cursor.token.key, 0)) > above:
        cursor.descend()
        if level <= _AND:
            left = _logical(cursor, left, level)
        elif level == _COMPARISON:
            left = _comparisons(cursor, left)
        elif cursor.token.key == "IS":
            at = cursor.advance().at
            operator = "IS NOT NULL" if cursor.accept("NOT") else "IS NULL"
            cursor.expect("NULL")
            left = s.Unary(operator, left, at=at)
        else:
            token = cursor.advance()
            if token.key in ("STARTS", "ENDS"):
                cursor.expect("WITH")
            operator = _SYNONYMS.get(token.key, token.key)
            left = s.Binary(operator, left, expression(cursor, level), at=token.at)
    cursor.depth = depth
    return left


def where(cursor: Cursor) -> s.Expression | None:
    return expression(cursor) if cursor.accept("WHERE") else None


def postfixed(cursor: Cursor) -> s.Expression:
    """Parse an atom with its property lookups and subscripts."""
    subject = _atom(cursor)
    while (key := cursor.token.key) in (".", "["):
        cursor.descend()
        at = cursor.advance().at
        if key == ".":
            subject = s.Property(subject, cursor.name("a property name"), at=at)
        else:
            subject = _subscript(cursor, subject, at)
    return subject


def map_of(cursor: Cursor) -> s.MapOf:
    at = cursor.at
    return _as_map(dict(cursor.enclosed("{", _entry, "}")), at)


def _logical(cursor: Cursor, first: s.Expression, level: int) -> s.Expression:
    operator, at, operands = cursor.token.key, cursor.at, [first]
    while cursor.accept(operator):
        operands.append(expression(cursor, level))
    return s.Logical(operator, tuple(operands), at=at)


def _comparisons(cursor: Cursor, left: s.Expression) -> s.Expression:
    links: list[s.Expression] = []
    chains = cursor.chains
    while _LEVELS.get(cursor.token.key) == _COMPARISON:
        if cursor.chains != chains:  # each level would double the size of the tree
            message = "a chain of comparisons cannot have another in its middle; use AND"
            raise cursor.fault("NestedTooDeep", message)
        token = cursor.advance()
        right = expression(cursor, _COMPARISON)
        links.append(s.Binary(_SYNONYMS.get(token.key, token.key), left, right, at=token.at))
        left = right
    if len(links) == 1:
        return links[0]
    cursor.chains += 1
    return s.Logical("AND", tuple(links), at=links[0].at)


def _prefixed(cursor: Cursor) -> s.Expression:
    key, at = cursor.token.key, cursor.at
    if cursor.accept("NOT"):
        return s.Unary("NOT", expression(cursor, _NOT), at=at)
    if key in ("-", "+"):
        cursor.advance()
        if key == "-" and cursor.token.kind is Kind.NUMBER:
            return _number(cursor, -cursor.advance().value, at)
        return s.Unary(key, expression(cursor, _SIGN), at=at)
    subject = postfixed(cursor)
    if cursor.token.key != ":":
        return subject
    labels, alternatives = patterns.labels(cursor, bar_ends=cursor.bar_ends)
    if alternatives:
        return s.Logical("OR", tuple(s.HasLabels(subject, (x,), at=at) for x in labels), at=at)
    return s.HasLabels(subject, labels, at=at)


def _subscript(cursor: Cursor, subject: s.Expression, at: int) -> s.Expression:
    start = None if cursor.token.key == ".." else expression(cursor)
    if start is not None and cursor.accept("]"):
        return s.Subscript(subject, start, at=at)
    if not cursor.accept(".."):
        raise cursor.unexpected("']'")
    stop = None if cursor.token.key == "]" else expression(cursor)
    cursor.expect("]")
    return s.Sublist(subject, start, stop, at=at)


def _atom(cursor: Cursor) -> s.Expression:
    kind, key, value, at, _ = cursor.token
    if kind is Kind.NAME:
        return _named(cursor)
    if kind is Kind.NUMBER:
        return _number(cursor, cursor.advance().value, at)
    if kind is Kind.STRING or kind is Kind.PARAMETER:
        cursor.advance()
        return s.Literal(value, at=at) if kind is Kind.STRING else s.Parameter(value, at=at)
    if kind is Kind.MALFORMED_NUMBER:
        raise cursor.fault("InvalidNumberLiteral", "this is not a number")
    if key == "{":
        return map_of(cursor)
    if key == "[":
        return _bracketed(cursor)
    if key != "(":
        raise cursor.unexpected("an expression")
    if patterns.starts_chain(cursor, 0):
        cursor.descend(SUBQUERY_LEVELS)
        return s.PatternTest(patterns.pattern(cursor), at=at)
    cursor.advance()
    bar_ends, cursor.bar_ends = cursor.bar_ends, False
    inner = expression(cursor)
    cursor.bar_ends = bar_ends
    cursor.expect(")")
    return inner


def _number(cursor: Cursor, value: int | float, at: int) -> s.Literal:
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        raise cursor.fault("IntegerOverflow", "an integer must fit in 64 bits", at)
    return s.Literal(value, at=at)


def _named(cursor: Cursor) -> s.Expression:
    key, at = cursor.token.key, cursor.at
    following = cursor.peek(1).key
    if key in _CONSTANTS:
        return s.Literal(_CONSTANTS[cursor.advance().key], at=at)
    if key == "CASE":
        return _case(cursor)
    if following == "{" and key in _SUBQUERIES:
        cursor.advance()
        return s.Subquery(key, clauses.subquery(cursor), at=at)
    if following == "(":
        if key in _QUANTIFIERS:
            return _quantifier(cursor)
        if key == "REDUCE":
            return _reduce(cursor)
        if key in patterns.SHORTEST:
            cursor.descend(SUBQUERY_LEVELS)
            return s.PatternTest(patterns.pattern(cursor), at=at)
    ahead = 1
    while cursor.peek(ahead).key == "." and cursor.peek(ahead + 1).kind is Kind.NAME:
        ahead += 2
    if cursor.peek(ahead).key == "(":
        return _function_call(cursor)
    variable = s.Variable(cursor.name(), at=at)
    return _map_projection(cursor, variable) if following == "{" else variable


def _function_call(cursor: Cursor) -> s.Expression:
    at, name = cursor.at, cursor.dotted_name().lower()
    if name == "count" and cursor.accept("(", "*", ")"):
        return s.FunctionCall(name, (), at=at)
    cursor.descend()
    cursor.expect("(")
    distinct = cursor.accept("DISTINCT")
    empty = cursor.token.key == ")" and name != "count"
    arguments = () if empty else cursor.separated(expression)
    cursor.expect(")")
    if name != "exists":
        return s.FunctionCall(name, arguments, distinct, at=at)
    match arguments:
        case (s.PatternTest(pattern),):
            return s.Subquery("EXISTS", _matching(pattern, None), at=at)
        case (s.Property() | s.Subscript() as lookup,):
            return s.Unary("IS NOT NULL", lookup, at=at)
    raise cursor.fault("InvalidArgumentType", "exists() takes a pattern or a property", at)


def _case(cursor: Cursor) -> s.Case:
    at = cursor.advance().at
    subject = None if cursor.token.key == "WHEN" else expression(cursor)
    conditions: list[s.Expression] = []
    results: list[s.Expression] = []
    while not results or cursor.token.key == "WHEN":
        cursor.expect("WHEN")
        conditions.append(expression(cursor))
        cursor.expect("THEN")
        results.append(expression(cursor))
    default = expression(cursor) if cursor.accept("ELSE") else s.Literal(None)
    cursor.expect("END")
    return s.Case(subject, tuple(conditions), tuple(results), default, at=at)


def _quantifier(cursor: Cursor) -> s.Quantifier:
    token = cursor.advance()
    cursor.descend()
    cursor.expect("(")
    variable = cursor.name("a variable")
    cursor.expect("IN")
    source = expression(cursor)
    cursor.expect("WHERE")
    predicate = expression(cursor)
    cursor.expect(")")
    return s.Quantifier(token.key.lower(), variable, source, predicate, at=token.at)


def _reduce(cursor: Cursor) -> s.Reduce:
    at = cursor.advance().at
    cursor.descend()
    cursor.expect("(")
    accumulator = cursor.name("a variable")
    cursor.expect("=")
    initial = expression(cursor)
    cursor.expect(",")
    variable = cursor.name("a variable")
    cursor.expect("IN")
    source = expression(cursor)
    cursor.expect("|")
    step = expression(cursor)
    cursor.expect(")")
    return s.Reduce(accumulator, initial, variable, source, step, at=at)


def _bracketed(cursor: Cursor) -> s.Expression:
    at, named = cursor.at, cursor.peek(1).kind is Kind.NAME
    iterates = named and cursor.peek(2).key == "IN" and cursor.peek(1).key not in _CONSTANTS
    if not iterates and not patterns.starts_chain(cursor, 3 if cursor.peek(2).key == "=" else 1):
        listed = s.ListOf(cursor.enclosed("[", expression, "]"), at=at)
        if len(listed.items) > _LONG_LIST_ITEMS and all(isinstance(x, _DATA) for x in walk(listed)):
            return s.Literal(_value_of(listed), at=at)  # spares every later stage the items
        return listed
    cursor.advance()
    if not iterates:
        cursor.descend(SUBQUERY_LEVELS)
        pattern = patterns.pattern(cursor)
        predicate = _where_before_bar(cursor)
        cursor.expect("|")
        returned = s.Projection(True, (s.Item("value", expression(cursor)),), at=at)
        cursor.expect("]")
        return s.Subquery("COLLECT", _matching(pattern, predicate, returned), at=at)
    cursor.descend()
    variable = cursor.name()
    cursor.expect("IN")
    source = expression(cursor)
    if cursor.accept(","):  # a list after all, whose first item tests membership
        first = s.Binary("IN", s.Variable(variable, at=at + 1), source, at=at + 1)
        others = cursor.separated(expression)
        cursor.expect("]")
        return s.ListOf((first, *others), at=at)
    predicate = _where_before_bar(cursor)
    result = expression(cursor) if cursor.accept("|") else None
    cursor.expect("]")
    return s.Comprehension(variable, source, predicate, result, at=at)


def _value_of(data: s.Expression) -> Any:
    if isinstance(data, s.ListOf):
        return list(map(_value_of, data.items))
    if isinstance(data, s.MapOf):
        return dict(zip(data.keys, map(_value_of, data.values), strict=True))
    assert isinstance(data, s.Literal)
    return data.value


def _where_before_bar(cursor: Cursor) -> s.Expression | None:
    bar_ends, cursor.bar_ends = cursor.bar_ends, True
    predicate = where(cursor)
    cursor.bar_ends = bar_ends
    return predicate


def _matching(pattern: s.Pattern, predicate: s.Expression | None, *more: s.Clause) -> s.Query:
    return s.Query((s.Branch((s.Match((pattern,), predicate, at=pattern.at), *more)),))


def _entry(cursor: Cursor) -> tuple[str, s.Expression]:
    key = cursor.name("a key")
    cursor.expect(":")
    return key, expression(cursor)


def _map_projection(cursor: Cursor, subject: s.Variable) -> s.MapProjection:
    def selector(cursor: Cursor) -> tuple[str, s.Expression] | None:
        at = cursor.at
        if cursor.accept(".", "*"):
            return None
        if cursor.accept("."):
            return (key := cursor.name("a property name")), s.Property(subject, key, at=at)
        if cursor.peek(1).key == ":":
            return _entry(cursor)
        return (name := cursor.name("a key")), s.Variable(name, at=at)

    selected = cursor.enclosed("{", selector, "}")
    entries = _as_map(dict(filter(None, selected)), subject.at)
    return s.MapProjection(subject, entries, None in selected, at=subject.at)


def _as_map(entries: dict[str, s.Expression], at: int) -> s.MapOf:
    return s.MapOf(tuple(entries), tuple(entries.values()), at=at)
