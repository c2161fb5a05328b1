"""CALL of a procedure."""

from cairngraph.errors import CairnGraphError
from cairngraph_core.cypher import faults
from cairngraph_core.cypher.values import Type, Value, describe, type_of
from cairngraph_router.cypher import plan as p
from cairngraph_router.cypher import procedures
from cairngraph_router.cypher.expressions import compile_expression, evaluate_all
from cairngraph_router.cypher.pipeline import Transform, streaming
from cairngraph_router.cypher.run import Batch, Batches, Run, in_batches


@streaming(p.Call)
def _call(step: p.Call, columns: p.Columns) -> Transform:
    procedure = procedures.lookup(step.procedure)
    assert procedure is not None, "analysis has found it"
    arguments = [compile_expression(argument, columns) for argument in step.arguments]
    omitted = (None,) * (len(procedure.parameters) - len(arguments))
    names = [field.name for field in procedure.columns]
    yielded = [names.index(each.column) for each in step.yields]

    async def take(run: Run, rows: Batch) -> Batches:
        given = await evaluate_all(run, arguments, rows)
        try:
            calls = [tuple(map(_coerced, procedure.parameters, each)) + omitted for each in given]
            answers = await procedure.call(run, calls)
        except CairnGraphError as error:
            raise run.locate(error, step.at) from None
        if not names:
            yield rows
            return
        pairs = zip(rows, answers, strict=True)
        joined = ((*row, *[found[i] for i in yielded]) for row, some in pairs for found in some)
        for batch in in_batches(joined):
            yield batch

    return take


def _coerced(field: procedures.Field, value: Value) -> Value:
    if not field.accepted.admits(actual := type_of(value)):
        message = f"`{field.name}` must be {field.type.describe()}, not {describe(value)}"
        raise faults.type_error(message)
    return float(value) if actual is Type.INTEGER and actual not in field.type else value
