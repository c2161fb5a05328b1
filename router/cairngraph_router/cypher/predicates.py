"""Recognises the predicates by which a node or an edge can be found without a full scan."""

from collections.abc import Iterator
from typing import Final

from cairngraph_router.cypher import syntax as s
from cairngraph_router.cypher.plan import Hint
from cairngraph_router.cypher.variables import free_variables, has_subquery, is_random

_MIRRORED: Final = {"=": "=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}


def ids_from(predicate: s.Expression, variable: str) -> s.Expression | None:
    """If `predicate` says what the id of `variable` is, return a list of the ids that it allows."""
    for subject, operator, value in _comparisons(predicate, variable):
        match subject, operator:
            case s.FunctionCall("elementid" | "id", (s.Variable(),)), "=" | "IN":
                return s.ListOf((value,)) if operator == "=" else value
    return None


def hint_from(predicate: s.Expression, variable: str) -> Hint | None:
    for subject, operator, value in _comparisons(predicate, variable):
        if isinstance(subject, s.Property) and isinstance(subject.subject, s.Variable):
            return Hint(subject.key, operator, value)
    return None


def _comparisons(
    predicate: s.Expression, variable: str
) -> Iterator[tuple[s.Expression, str, s.Expression]]:
    """Yield `predicate` as something of `variable`, an operator, and a value known without it."""
    if not isinstance(predicate, s.Binary):
        return
    readings = []
    if predicate.operator in _MIRRORED or predicate.operator == "IN":
        readings.append((predicate.left, predicate.operator, predicate.right))
    if predicate.operator in _MIRRORED:
        readings.append((predicate.right, _MIRRORED[predicate.operator], predicate.left))
    for subject, operator, value in readings:
        independent = variable not in free_variables(value)
        stable = not is_random(value) and not has_subquery(value)
        if independent and stable and free_variables(subject) == {variable}:
            yield subject, operator, value
