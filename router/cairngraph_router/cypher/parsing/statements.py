"""Whole statements: queries, and the commands for indexes and constraints."""

from typing import Final

from cairngraph_router.cypher import syntax as s
from cairngraph_router.cypher.parsing import clauses
from cairngraph_router.cypher.parsing.cursor import Cursor
from cairngraph_router.cypher.parsing.lexer import Kind

_LISTINGS: Final = {
    "INDEX": "db.indexes",
    "INDEXES": "db.indexes",
    "CONSTRAINT": "db.constraints",
    "CONSTRAINTS": "db.constraints",
    "PROCEDURES": "db.procedures",
    "FUNCTIONS": "db.functions",
}
_OTHER_INDEXES: Final = {
    "VECTOR": "db.vector.search needs no index of `embedding`; for more, call create_vector_index",
    "FULLTEXT": "db.text.search needs no index; to choose properties, call create_text_index",
    "LOOKUP": "labels are always indexed",
    **dict.fromkeys(("TEXT", "POINT"), "CREATE INDEX is the only kind in Cypher, for = and IN"),
}


def parse(text: str) -> s.Statement:
    cursor = Cursor(text)
    mode = s.Mode(cursor.advance().key) if cursor.token.key in ("EXPLAIN", "PROFILE") else None
    body = _body(cursor)
    if cursor.accept(";") and cursor.token.kind is not Kind.END:
        raise cursor.fault("UnexpectedSyntax", "send one statement at a time")
    if cursor.token.kind is not Kind.END:
        raise cursor.unexpected("a clause or the end of the statement")
    if mode and not isinstance(body, s.Query):
        raise cursor.fault("UnexpectedSyntax", f"only a query has a plan to {mode.value}", 0)
    return s.Statement(body, mode or s.Mode.RUN, at=0)


def _body(cursor: Cursor) -> s.Query | s.CreateIndex | s.DropIndex:
    at = cursor.at
    if cursor.peek(2).key != "=":  # or else the second word names a path
        if cursor.accept("CREATE", "INDEX") or cursor.accept("CREATE", "RANGE", "INDEX"):
            return _create_index(cursor, at, unique=False)
        if cursor.accept("CREATE", "CONSTRAINT"):
            return _create_index(cursor, at, unique=True)
    for kind, advice in _OTHER_INDEXES.items():
        if cursor.accept("CREATE", kind, "INDEX"):
            raise cursor.fault("UnexpectedSyntax", advice, at)
    if cursor.accept("DROP"):
        if cursor.token.key not in ("INDEX", "CONSTRAINT"):
            raise cursor.unexpected("INDEX or CONSTRAINT")
        unique = cursor.advance().key == "CONSTRAINT"
        return s.DropIndex(cursor.name(), unique, cursor.accept("IF", "EXISTS"), at=at)
    if cursor.accept("SHOW"):
        cursor.accept("ALL")
        if cursor.token.key not in _LISTINGS:
            raise cursor.unexpected("INDEXES, CONSTRAINTS, PROCEDURES or FUNCTIONS")
        listing = clauses.yielding(cursor, _LISTINGS[cursor.advance().key], (), at)
        return s.Query((s.Branch((listing, *clauses.clauses(cursor)), at=at),), at=at)
    return clauses.query(cursor)


def _create_index(cursor: Cursor, at: int, *, unique: bool) -> s.CreateIndex:
    unnamed = cursor.token.key in ("FOR", "ON", "IF") and cursor.peek(1).key in ("(", ":", "NOT")
    name = None if unnamed else cursor.name("a name or FOR")
    if_not_exists = cursor.accept("IF", "NOT", "EXISTS")
    if not unique and cursor.accept("ON", ":"):
        label = cursor.name("a label")
        cursor.expect("(")
        keys = cursor.separated(Cursor.name)
        cursor.expect(")")
        return s.CreateIndex(name, label, keys, unique, if_not_exists, at=at)
    if not cursor.accept("ON"):
        cursor.expect("FOR")
    if cursor.token.key == "(" and cursor.peek(1).key == ")":
        raise cursor.fault("UnexpectedSyntax", "only nodes can have an index or a constraint")
    cursor.expect("(")
    variable = cursor.name("a variable")
    cursor.expect(":")
    label = cursor.name("a label")
    cursor.expect(")")
    if not (unique and cursor.accept("ASSERT")):
        cursor.expect("REQUIRE" if unique else "ON")
    keys = _properties(cursor, variable)
    if unique:
        cursor.expect("IS", "UNIQUE")
    return s.CreateIndex(name, label, keys, unique, if_not_exists, at=at)


def _properties(cursor: Cursor, variable: str) -> tuple[str, ...]:
    def key(cursor: Cursor) -> str:
        at = cursor.at
        if (name := cursor.name("a property, such as n.name")) != variable:
            raise cursor.fault("UndefinedVariable", f"the variable `{name}` is not defined", at)
        cursor.expect(".")
        return cursor.name("a property name")

    if not cursor.accept("("):
        return (key(cursor),)
    keys = cursor.separated(key)
    cursor.expect(")")
    return keys
