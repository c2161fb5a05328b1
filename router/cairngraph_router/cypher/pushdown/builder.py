"""Writes a pipeline, step by step.

A variable stands for an expression that is not worked out until a step needs it, and a property is
not read until then either. So as few rows as possible pay for it.
"""

from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import dataclass
from typing import Final

from cairngraph_core.model import pipelines as pipe
from cairngraph_router.cypher import syntax as s
from cairngraph_router.cypher.pushdown.step import Constant, Kind, Use
from cairngraph_router.cypher.variables import is_constant

_TERM_MAX_PARTS: Final = 64

# A server works on many rows between pauses, so nothing here may take long, or make a value that is
# much larger than its arguments.
_OPERATORS: Final = frozenset(
    (
        *("+", "-", "*", "/", "%", "^", "<", "<=", ">", ">="),
        *("IN", "CONTAINS", "STARTS WITH", "ENDS WITH"),
    )
)
_FUNCTIONS: Final = frozenset(
    (
        *("abs", "ceil", "exp", "floor", "isnan", "log", "log10", "round", "sign", "sqrt"),
        *("left", "ltrim", "right", "rtrim", "substring", "tolower", "toupper", "trim"),
        *("coalesce", "head", "isempty", "last", "nullif", "size"),
        *("toboolean", "tofloat", "tointeger", "tostring"),
    )
)


class Inexpressible(Exception):
    """A pipeline cannot do this."""


@dataclass(frozen=True, slots=True)
class Term:
    expression: pipe.Expression
    kind: Kind = Kind.VALUE
    parts: int = 1
    labels: frozenset[str] | None = None  # if it is never null, some that it is known to have

    @property
    def column(self) -> int:
        assert isinstance(self.expression, pipe.Column), "as every node and edge is"
        return self.expression.number


class Builder:
    def __init__(self) -> None:
        self.steps: list[pipe.Step] = []
        self.constants: list[Constant] = []
        self.variables: dict[str, Term] = {}
        self.counters: tuple[int, ...] = ()
        self._column_count = 0
        self._lookups: dict[tuple[int, str | tuple[str, ...]], int] = {}  # by entity and question
        self._recipes: dict[int, pipe.Load | pipe.CheckLabels] = {}  # for those columns
        self._ready: dict[pipe.Expression, int] = {}  # what the rows hold already

    def copy(self) -> "Builder":
        twin = copy(self)
        vars(twin).update((name, copy(value)) for name, value in vars(self).items())
        return twin

    def new_column(self, kind: Kind, labels: Iterable[str] | None = ()) -> Term:
        self._column_count += 1
        known = None if labels is None else frozenset(labels)
        return Term(pipe.Column(self._column_count - 1), kind, labels=known)

    def constant(self, expression: s.Expression, use: Use) -> pipe.Constant:
        if not is_constant(expression):
            raise Inexpressible
        self.constants.append(Constant(expression, use))
        return pipe.Constant(len(self.constants) - 1)

    def entity(self, name: str, kind: Kind) -> Term:
        if (term := self.variables[name]).kind is not kind:
            raise Inexpressible
        return term

    def follow(self, step: pipe.Expand) -> None:
        """Values stay behind, to be read again if need be: a hop might copy one a million times."""
        self.steps.append(step)
        self._ready.clear()

    def prepare(self, expression: pipe.Expression) -> None:
        """Add the steps that look up what `expression` needs."""
        for number in columns_in(expression):
            if number in self._recipes and pipe.Column(number) not in self._ready:
                self.steps.append(self._recipes[number])
                self._ready[pipe.Column(number)] = number

    def column_for(self, term: Term) -> int:
        expression = term.expression
        if expression not in self._ready:
            self.prepare(expression)
            if isinstance(expression, pipe.Column):
                return expression.number
            self._ready[expression] = self.new_column(Kind.VALUE).column
            self.steps.append(pipe.Compute(self._ready[expression], expression))
        return self._ready[expression]

    def translate(self, expression: s.Expression) -> Term:
        if is_constant(expression):
            return Term(self.constant(expression, Use.OPERAND))
        at = expression.at
        match expression:
            case s.Variable(name):
                return self.variables[name]
            case s.Property(subject, key):
                return self._property(self.translate(subject), key, at)
            case s.HasLabels(subject, labels):
                return self._labels(self.translate(subject), labels)
            case s.Subscript(subject, index):
                return _call("[]", self._values(subject, index), at)
            case s.Unary("IS NULL" | "IS NOT NULL" as operator, operand):
                return _call(operator, [self.translate(operand)], at)
            case s.Unary(operator, operand):
                name = operator if operator == "NOT" else f"unary {operator}"
                return _call(name, self._values(operand), at)
            case s.Binary("=" | "<>" as operator, left, right):
                sides = [self.translate(left), self.translate(right)]
                if sides[0].kind is sides[1].kind:
                    return _call(operator, sides, at)
            case s.Binary("IN", left, right) if is_constant(right):
                return _call("IN", [*self._values(left), Term(self.constant(right, Use.LIST))], at)
            case s.Binary(operator, left, right) if operator in _OPERATORS:
                return _call(operator, self._values(left, right), at)
            case s.Logical(operator, operands) if operator != "XOR" or len(operands) == 2:
                return _call(operator, self._values(*operands), at)
            case s.Case():
                return self._case(expression)
            case s.FunctionCall("id" | "elementid" | "type" as name, (argument,)):
                entity = self.translate(argument)
                if entity.kind is Kind.EDGE:
                    return _call(pipe.EDGE_TYPE if name == "type" else pipe.EDGE_ID, [entity], at)
                if entity.kind is Kind.NODE and name != "type":
                    return _call(pipe.NODE_ID, [entity], at)
            case s.FunctionCall(name, arguments) if name in _FUNCTIONS:
                return _call(name, self._values(*arguments), at)
        raise Inexpressible

    def _values(self, *expressions: s.Expression) -> list[Term]:
        terms = list(map(self.translate, expressions))
        if any(term.kind is not Kind.VALUE for term in terms):
            raise Inexpressible
        return terms

    def _property(self, subject: Term, key: str, at: int) -> Term:
        if subject.kind is Kind.VALUE:
            return _call(".", [subject, self.translate(s.Literal(key))], at)
        number = self._lookup(subject, key)
        self._recipes[number] = pipe.Load(number, subject.column, subject.kind is Kind.EDGE, key)
        return Term(pipe.Column(number))

    def _labels(self, subject: Term, labels: tuple[str, ...]) -> Term:
        if subject.kind is not Kind.NODE:
            raise Inexpressible
        number = self._lookup(subject, labels)
        self._recipes[number] = pipe.CheckLabels(number, subject.column, labels)
        return Term(pipe.Column(number))

    def _lookup(self, entity: Term, question: str | tuple[str, ...]) -> int:
        if (entity.column, question) not in self._lookups:
            self._lookups[entity.column, question] = self.new_column(Kind.VALUE).column
        return self._lookups[entity.column, question]

    def _case(self, case: s.Case) -> Term:
        tests = case.conditions
        if case.subject is not None:
            tests = tuple(s.Binary("=", case.subject, test, at=test.at) for test in tests)
        conditions, results = self._values(*tests), self._values(*case.results, case.default)
        choice = pipe.Case(_expressions(conditions), _expressions(results), case.at)
        return _compound(choice, [*conditions, *results])


def columns_in(expression: pipe.Expression) -> Iterator[int]:
    match expression:
        case pipe.Column(number):
            yield number
        case pipe.Call(_, arguments):
            for argument in arguments:
                yield from columns_in(argument)
        case pipe.Case(conditions, results):
            for part in (*conditions, *results):
                yield from columns_in(part)


def _expressions(terms: list[Term]) -> tuple[pipe.Expression, ...]:
    return tuple(term.expression for term in terms)


def _call(name: str, arguments: list[Term], at: int) -> Term:
    if all(isinstance(term.expression, pipe.Constant) for term in arguments):
        raise Inexpressible  # through a variable; the servers' kernels expect a column
    return _compound(pipe.Call(name, _expressions(arguments), at), arguments)


def _compound(expression: pipe.Expression, parts: list[Term]) -> Term:
    if (count := 1 + sum(part.parts for part in parts)) > _TERM_MAX_PARTS:
        raise Inexpressible
    return Term(expression, parts=count)
