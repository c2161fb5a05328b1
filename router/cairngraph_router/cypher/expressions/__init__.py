"""Compiles an expression to a coroutine function that gives its value for each row of a batch.

Working a column at a time lets an expression fetch the records that it reads, or run a subquery,
once for the whole batch. What a row does not reach, in a CASE or after an AND, is not evaluated.
"""

from cairngraph_router.cypher.expressions import choices, loops, nested, simple  # noqa: F401
from cairngraph_router.cypher.expressions.compiler import (
    Evaluator,
    apply,
    compile_expression,
    compile_predicate,
    evaluate_all,
)

__all__ = ["Evaluator", "apply", "compile_expression", "compile_predicate", "evaluate_all"]
