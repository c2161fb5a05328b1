"""Graph algorithms, and the writing back of their answers."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from functools import partial
from typing import Final, Protocol, TypeVar

from cairngraph.errors import InvalidArgument
from cairngraph.v1 import analytics_service_pb2 as pb
from cairngraph.v1.graph_service_pb2 import UpdateNodeRequest
from cairngraph.v1.options_pb2 import ReadOptions, WriteOptions
from cairngraph.values import Properties
from cairngraph_router.analytics import jobs, requests
from cairngraph_router.operations import inputs
from cairngraph_router.operations.context import Context
from cairngraph_router.transactions.audit import is_record
from cairngraph_router.transactions.committer import Answer
from cairngraph_router.transactions.transaction import Transaction

Response = TypeVar(
    "Response",
    pb.PageRankResponse,
    pb.DetectCommunitiesResponse,
    pb.BetweennessCentralityResponse,
    pb.ConnectedComponentsResponse,
    pb.ShortestPathsResponse,
)

_NODES_PER_COMMIT: Final = 500
_BYTES_PER_COMMIT: Final = 4 * 1024 * 1024


class _Request(Protocol):
    @property
    def subgraph(self) -> pb.Subgraph: ...
    @property
    def write_back(self) -> pb.WriteBack: ...
    @property
    def options(self) -> ReadOptions: ...


def page_rank(context: Context, request: pb.PageRankRequest) -> AsyncGenerator[pb.PageRankResponse]:
    def part(rows: jobs.Rows) -> pb.PageRankResponse:
        return pb.PageRankResponse(node_ids=rows.ids, scores=rows.values)

    def finish(last: pb.PageRankResponse, findings: jobs.Findings) -> None:
        last.iterations, last.converged = findings.iterations, findings.converged

    return _analyse(context, request, requests.page_rank(request), part, finish)


def detect_communities(
    context: Context, request: pb.DetectCommunitiesRequest
) -> AsyncGenerator[pb.DetectCommunitiesResponse]:
    def part(rows: jobs.Rows) -> pb.DetectCommunitiesResponse:
        return pb.DetectCommunitiesResponse(node_ids=rows.ids, communities=rows.values)

    def finish(last: pb.DetectCommunitiesResponse, findings: jobs.Findings) -> None:
        last.modularity = findings.modularity

    return _analyse(context, request, requests.communities(request), part, finish)


def betweenness_centrality(
    context: Context, request: pb.BetweennessCentralityRequest
) -> AsyncGenerator[pb.BetweennessCentralityResponse]:
    def part(rows: jobs.Rows) -> pb.BetweennessCentralityResponse:
        return pb.BetweennessCentralityResponse(node_ids=rows.ids, scores=rows.values)

    return _analyse(context, request, requests.betweenness(request), part)


def connected_components(
    context: Context, request: pb.ConnectedComponentsRequest
) -> AsyncGenerator[pb.ConnectedComponentsResponse]:
    def part(rows: jobs.Rows) -> pb.ConnectedComponentsResponse:
        return pb.ConnectedComponentsResponse(node_ids=rows.ids, components=rows.values)

    return _analyse(context, request, requests.components(request), part)


def shortest_paths(
    context: Context, request: pb.ShortestPathsRequest
) -> AsyncGenerator[pb.ShortestPathsResponse]:
    def part(rows: jobs.Rows) -> pb.ShortestPathsResponse:
        return pb.ShortestPathsResponse(
            node_ids=rows.ids, distances=rows.values, previous_rows=rows.previous
        )

    return _analyse(context, request, requests.shortest_paths(request), part)


async def _analyse(
    context: Context,
    request: _Request,
    algorithm: jobs.Algorithm,
    part: Callable[[jobs.Rows], Response],
    finish: Callable[[Response, jobs.Findings], None] | None = None,
) -> AsyncGenerator[Response]:
    requests.check_subgraph(request.subgraph)
    if writes := request.write_back != pb.WriteBack():
        _check_write_back(context, request)
    async with context.reading(request.options) as transaction:
        findings = await context.router.analyst.run(transaction, request.subgraph, algorithm)
    summary = pb.AnalyticsSummary(
        timestamp=transaction.timestamp,
        node_count=findings.node_count,
        edge_count=findings.edge_count,
        cached=findings.cached,
    )
    if writes:
        summary.nodes_written = await _write_back(context, request.write_back, findings)
    *earlier, final = findings.parts
    for each in earlier:
        yield part(each.rows())
        await asyncio.sleep(0)
    last = part(final.rows())
    last.summary.CopyFrom(summary)
    if finish:
        finish(last, findings)
    yield last


def _check_write_back(context: Context, request: _Request) -> None:
    context.access.require("node:update")
    inputs.check_name(request.write_back.property, "write_property")
    inputs.check_agent_metadata(request.write_back.agent_metadata)
    if request.options.transaction_id:
        raise InvalidArgument(
            "writing back takes many transactions, so it cannot be done inside one",
            field="write_property",
        )


async def _write_back(context: Context, wanted: pb.WriteBack, findings: jobs.Findings) -> int:
    request = UpdateNodeRequest(options=WriteOptions(agent_metadata=wanted.agent_metadata))
    written = 0
    for rows in findings.rows():
        values, done = dict(zip(rows.ids, rows.values, strict=True)), 0
        while ids := rows.ids[done : done + _NODES_PER_COMMIT]:
            statement = partial(_set_property, wanted.property, ids, values)
            covered, changed = await context.write(request, statement)
            done, written = done + covered, written + changed
    return written


async def _set_property(
    name: str,
    ids: list[str],
    values: dict[str, float],
    transaction: Transaction,
    agent: Properties,
) -> Answer[tuple[int, int]]:
    """Answer with how many of the first `ids` it has dealt with, and how many it changed."""
    nodes, covered = transaction.buffer.nodes, len(ids)
    async for versions in transaction.stream(nodes, ids):
        for node in versions:
            if transaction.buffer.size_bytes > _BYTES_PER_COMMIT:
                covered = ids.index(node.id)
                return lambda _: (covered, len(nodes.updated))
            old, new = node.record.properties.get(name), values[node.id]
            if (type(old) is not type(new) or old != new) and not is_record(node.record):
                transaction.note_reads(nodes, [node.id])
                transaction.update(nodes, node, {name: new}, agent)
    return lambda _: (covered, len(nodes.updated))
