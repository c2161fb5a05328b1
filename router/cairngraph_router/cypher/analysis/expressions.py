"""Checks an expression, and works out what types it may have."""

from difflib import get_close_matches
from functools import reduce
from operator import or_
from typing import Final

from cairngraph_core.cypher import functions
from cairngraph_core.cypher.faults import at_compile_time
from cairngraph_core.cypher.values import Type, type_of
from cairngraph_router.cypher import syntax as s
from cairngraph_router.cypher.analysis import clauses, patterns
from cairngraph_router.cypher.analysis.scope import Scope
from cairngraph_router.cypher.trees import walk
from cairngraph_router.cypher.variables import aggregates_in

_HAS_PROPERTIES: Final = Type.ENTITY | Type.MAP | Type.TEMPORAL
_AMOUNT: Final = Type.NUMBER | Type.DURATION
_OPERANDS: Final = {
    "-": Type.NUMBER | Type.TEMPORAL,
    "*": _AMOUNT,
    "/": _AMOUNT,
    "%": Type.NUMBER,
    "^": Type.NUMBER,
}
_SUBQUERY_TYPES: Final = {"EXISTS": Type.BOOLEAN, "COUNT": Type.INTEGER, "COLLECT": Type.LIST}


def check(expression: s.Expression, scope: Scope, wanted: Type = Type.ANY) -> Type:
    """Check an expression that stands where nothing may aggregate."""
    _refuse_aggregates(expression, scope)
    return expect(expression, scope, wanted)


def check_predicate(predicate: s.Expression | None, scope: Scope) -> None:
    if predicate is not None:
        check(predicate, scope, Type.BOOLEAN)


def expect(expression: s.Expression, scope: Scope, wanted: Type = Type.ANY) -> Type:
    if isinstance(expression, s.PatternTest) and wanted is Type.BOOLEAN:
        patterns.check_test(expression.pattern, scope)
        return Type.BOOLEAN
    if not wanted.admits(actual := _infer(expression, scope)):
        message = f"expected {wanted.describe()}, but this is {actual.describe()}"
        raise scope.fault("InvalidArgumentType", message, expression)
    return actual


def _refuse_aggregates(expression: s.Expression, scope: Scope) -> None:
    for call in aggregates_in(expression):
        message = f"{call.name}() aggregates, so it belongs in an item of WITH or RETURN"
        raise scope.fault("InvalidAggregation", message, call)


def _infer(expression: s.Expression, scope: Scope) -> Type:
    match expression:
        case s.Literal(value):
            return type_of(value)
        case s.Variable(name):
            return scope.lookup(name, expression)
        case s.Property():
            _check_lookup(expression, scope)
        case s.Binary():
            return _binary(expression, scope)
        case s.FunctionCall():
            return _function_call(expression, scope)
        case s.ListOf(items) | s.MapOf(_, items):
            for item in items:
                expect(item, scope)
            return Type.LIST if isinstance(expression, s.ListOf) else Type.MAP
        case s.MapProjection(subject, entries):
            expect(subject, scope, Type.ENTITY | Type.MAP)
            return expect(entries, scope)
        case s.Subscript(subject, index):
            expect(subject, scope)
            expect(index, scope)
        case s.Sublist(subject, start, stop):
            for bound in filter(None, (start, stop)):
                expect(bound, scope, Type.INTEGER)
            expect(subject, scope, Type.LIST)
            return Type.LIST
        case s.HasLabels(subject):
            expect(subject, scope, Type.ENTITY)
            return Type.BOOLEAN
        case s.Unary("-" | "+", operand):
            return expect(operand, scope, _AMOUNT)
        case s.Unary(operator, operand):
            expect(operand, scope, Type.BOOLEAN if operator == "NOT" else Type.ANY)
            return Type.BOOLEAN
        case s.Logical(_, operands):
            for operand in operands:
                expect(operand, scope, Type.BOOLEAN)
            return Type.BOOLEAN
        case s.Case():
            return _case(expression, scope)
        case s.Comprehension() | s.Quantifier() | s.Reduce():
            return _iteration(expression, scope)
        case s.Subquery(kind):
            clauses.check_subquery(expression, scope)
            return _SUBQUERY_TYPES[kind]
        case s.PatternTest(pattern):
            if pattern.shortest is None:
                message = "a pattern is not a value; use EXISTS { ... }, COUNT { ... } or [... | x]"
                raise scope.fault("UnexpectedSyntax", message, expression)
            patterns.check_test(pattern, scope)
            return Type.PATH if pattern.shortest is s.Shortest.ONE else Type.LIST
    return Type.ANY


def _check_lookup(lookup: s.Property, scope: Scope) -> None:
    if not _HAS_PROPERTIES.admits(actual := expect(lookup.subject, scope)):
        category = "SyntaxError" if actual is Type.PATH else "TypeError"  # as the TCK has it
        message = f"{actual.describe()} has no properties, so none called {lookup.key!r}"
        raise at_compile_time(category, "InvalidArgumentType", message, scope.text, lookup.at)


def _binary(binary: s.Binary, scope: Scope) -> Type:
    operator = binary.operator
    wanted = _OPERANDS.get(operator, Type.ANY)
    both = expect(binary.left, scope, wanted)
    both |= expect(binary.right, scope, Type.LIST if operator == "IN" else wanted)
    if operator != "+" and operator not in _OPERANDS:
        return Type.BOOLEAN
    return Type.NUMBER if both in Type.NUMBER else Type.ANY


def _case(case: s.Case, scope: Scope) -> Type:
    if case.subject is not None:
        expect(case.subject, scope)
    for condition in case.conditions:
        expect(condition, scope, Type.BOOLEAN if case.subject is None else Type.ANY)
    return reduce(or_, [expect(result, scope) for result in (*case.results, case.default)])


def _iteration(loop: s.Comprehension | s.Quantifier | s.Reduce, scope: Scope) -> Type:
    if isinstance(loop.source, s.ListOf) and loop.source.items:
        element = reduce(or_, [expect(item, scope) for item in loop.source.items])
    else:
        expect(loop.source, scope, Type.LIST)
        element = Type.ANY
    inner = scope.with_locals({loop.variable: element})
    if isinstance(loop, s.Reduce):
        expect(loop.initial, scope)
        check(loop.step, inner.with_locals({loop.accumulator: Type.ANY}))
        return Type.ANY
    check_predicate(loop.where, inner)
    if isinstance(loop, s.Quantifier):
        return Type.BOOLEAN
    if loop.result is not None:
        check(loop.result, inner)
    return Type.LIST


def _function_call(call: s.FunctionCall, scope: Scope) -> Type:
    function = functions.lookup(call.name)
    if function is None:
        like = get_close_matches(call.name[:100], functions.FUNCTIONS, 1, cutoff=0.8)
        advice = "SHOW FUNCTIONS lists them"
        if like:
            advice = f"did you mean {functions.FUNCTIONS[like[0]].signature.name}()?"
        raise scope.fault("UnknownFunction", f"there is no function {call.name}(); {advice}", call)
    signature, count = function.signature, len(call.arguments)
    if not signature.takes(count) and (count or call.name != "count"):
        message = f"{signature.name}() does not take {count} argument{'s' * (count != 1)}"
        raise scope.fault("InvalidNumberOfArguments", message, call)
    if isinstance(function, functions.Aggregate):
        _check_aggregated(call, scope)
    elif call.distinct:
        message = f"{signature.name}() does not aggregate, so it takes no DISTINCT"
        raise scope.fault("InvalidAggregation", message, call)
    for position, argument in enumerate(call.arguments):
        expect(argument, scope, signature.parameter(position))
    return signature.returns


def _check_aggregated(call: s.FunctionCall, scope: Scope) -> None:
    for argument in call.arguments:
        for inner in aggregates_in(argument):
            raise scope.fault("NestedAggregation", "one aggregate cannot hold another", inner)
    for found in walk(call.arguments):
        if isinstance(found, s.FunctionCall) and found.name == "rand":
            message = "rand() cannot be aggregated; give its value a name in a WITH first"
            raise scope.fault("NonConstantExpression", message, found)
