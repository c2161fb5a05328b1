"""AND, OR, XOR and CASE. Each operand is evaluated for the rows that are still undecided."""

from collections.abc import Sequence

from cairngraph_core.cypher.values import Value, equals, logical_xor
from cairngraph_router.cypher import syntax as s
from cairngraph_router.cypher.expressions.compiler import (
    Evaluator,
    apply,
    build,
    compile_expression,
    compile_predicate,
)
from cairngraph_router.cypher.plan import Columns
from cairngraph_router.cypher.run import Batch, Run


@build.register
def _logical(logical: s.Logical, columns: Columns) -> Evaluator:
    operands = [compile_predicate(operand, columns) for operand in logical.operands]
    if logical.operator == "XOR":
        return _exclusive(operands, logical.at)
    decisive = logical.operator == "OR"

    async def evaluate(run: Run, rows: Batch) -> list[Value]:
        results: list[Value] = [not decisive] * len(rows)
        undecided: Sequence[int] = range(len(rows))
        for operand in operands:
            truths = await operand(run, [rows[i] for i in undecided])
            for i, value in zip(undecided, truths, strict=True):
                if value is None or value is decisive:
                    results[i] = value
            if not (undecided := [i for i in undecided if results[i] is not decisive]):
                break
            if run.pacer.is_due():
                await run.pacer.pause()
        return results

    return evaluate


def _exclusive(operands: list[Evaluator], at: int) -> Evaluator:
    async def evaluate(run: Run, rows: Batch) -> list[Value]:
        results: list[Value] = [False] * len(rows)
        for operand in operands:
            pairs = zip(results, await operand(run, rows), strict=True)
            results = await apply(run, logical_xor, pairs, at)
        return results

    return evaluate


@build.register
def _case(case: s.Case, columns: Columns) -> Evaluator:
    subject = case.subject and compile_expression(case.subject, columns)
    compile_condition = compile_expression if subject else compile_predicate
    branches = [
        (compile_condition(condition, columns), compile_expression(result, columns))
        for condition, result in zip(case.conditions, case.results, strict=True)
    ]
    default = compile_expression(case.default, columns)

    async def evaluate(run: Run, rows: Batch) -> list[Value]:
        results: list[Value] = [None] * len(rows)

        async def settle(chosen: Sequence[int], result: Evaluator) -> None:
            if chosen:
                found = await result(run, [rows[i] for i in chosen])
                for i, value in zip(chosen, found, strict=True):
                    results[i] = value

        subjects = await subject(run, rows) if subject else []
        undecided: Sequence[int] = range(len(rows))
        for condition, result in branches:
            truths = await condition(run, [rows[i] for i in undecided])
            if subject:
                pairs = zip([subjects[i] for i in undecided], truths, strict=True)
                truths = await apply(run, equals, pairs, case.at)
            await settle([i for i, true in zip(undecided, truths, strict=True) if true], result)
            if not (undecided := [i for i, t in zip(undecided, truths, strict=True) if not t]):
                break
            if run.pacer.is_due():
                await run.pacer.pause()
        await settle(undecided, default)
        return results

    return evaluate
