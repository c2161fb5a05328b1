"""Cypher statements."""

from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import aclosing
from typing import Protocol

from cairngraph.errors import FailedPrecondition, InvalidArgument
from cairngraph.limits import QUERY_MAX_BYTES, QUERY_MEMORY_DEFAULT_BYTES, QUERY_MEMORY_MAX_BYTES
from cairngraph.v1 import graph_service_pb2 as pb
from cairngraph.values import Properties, map_from_proto
from cairngraph_core.cypher.values import Value
from cairngraph_router.operations.context import Context
from cairngraph_router.operations.rows import Parts
from cairngraph_router.transactions.committer import Answer
from cairngraph_router.transactions.transaction import Transaction


class Program(Protocol):
    columns: Sequence[str]
    writes: bool

    def run(
        self,
        transaction: Transaction,
        parameters: Properties,
        agent_metadata: Properties,
        memory_limit_bytes: int,
    ) -> AsyncGenerator[Sequence[Sequence[Value]]]: ...


def _compile(request: pb.QueryRequest) -> Program:
    raise FailedPrecondition("this version does not run Cypher statements")


async def query(context: Context, request: pb.QueryRequest) -> AsyncIterator[pb.QueryResponse]:
    _check(request)
    program = _compile(request)
    parameters = map_from_proto(request.parameters)
    memory_limit_bytes = request.memory_limit_bytes or QUERY_MEMORY_DEFAULT_BYTES

    if not program.writes:
        parts = Parts(program.columns)
        async with (
            context.reading(_read_options(request)) as transaction,
            aclosing(program.run(transaction, parameters, {}, memory_limit_bytes)) as batches,
        ):
            async for rows in batches:
                for part in parts.add(rows):
                    yield part
            parts.last.timestamp = transaction.timestamp
        yield parts.last
        return

    if request.read_only or request.HasField("as_of"):
        reason = "read_only" if request.read_only else "as_of"
        raise InvalidArgument(f"a statement that writes cannot have {reason}", field=reason)

    async def statement(
        transaction: Transaction, metadata: Properties
    ) -> Answer[list[pb.QueryResponse]]:
        parts = Parts(program.columns)
        batches = program.run(transaction, parameters, metadata, memory_limit_bytes)
        filled = [part async for rows in batches for part in parts.add(rows)]

        def answer(timestamp: int) -> list[pb.QueryResponse]:
            parts.commit(timestamp)
            return [*filled, parts.last]

        return answer

    for part in await context.write(request, statement):
        yield part


def _check(request: pb.QueryRequest) -> None:
    if len(request.statement.encode()) > QUERY_MAX_BYTES:
        raise InvalidArgument(
            f"a statement takes at most {QUERY_MAX_BYTES >> 20} MiB; send data as parameters",
            field="statement",
        )
    if request.memory_limit_bytes > QUERY_MEMORY_MAX_BYTES:
        raise InvalidArgument(
            f"memory_limit_bytes is at most {QUERY_MEMORY_MAX_BYTES:,}", field="memory_limit_bytes"
        )
    if request.HasField("as_of") and request.options.transaction_id:
        raise InvalidArgument("a transaction reads its own snapshot, not as_of", field="as_of")


def _read_options(request: pb.QueryRequest) -> pb.ReadOptions:
    if transaction_id := request.options.transaction_id:
        return pb.ReadOptions(transaction_id=transaction_id)
    return pb.ReadOptions(as_of=request.as_of) if request.HasField("as_of") else pb.ReadOptions()
