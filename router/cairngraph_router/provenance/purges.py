"""Purges: a commit on every shard that deletes and marks, and then the wait for them to erase.

Once it has committed, the shards finish the work whether or not the router is still there.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import Final

from cairngraph.errors import CairnGraphError, FailedPrecondition, NotFound, ResourceExhausted
from cairngraph.internal.v1.history_pb2 import Erasure
from cairngraph.internal.v1.log_pb2 import Part
from cairngraph.internal.v1.node_service_pb2 import Call, ReadProvenanceRequest, View
from cairngraph.internal.v1.provenance_pb2 import (
    EdgesEverQuestion,
    FinishErasuresRequest,
    HistoryQuestion,
    ProvenanceQuestion,
)
from cairngraph.internal.v1.state_pb2 import RequestKey
from cairngraph.v1 import provenance_service_pb2 as pb
from cairngraph.v1.graph_pb2 import OPERATOR_EQUAL, Filter, FilterList
from cairngraph.values import Properties
from cairngraph_core.model import journeys
from cairngraph_core.model.filters import where
from cairngraph_core.model.slots import shard_of, slot_of
from cairngraph_core.tasks import gather
from cairngraph_router.operations.context import Context
from cairngraph_router.provenance.past import Past, current_names
from cairngraph_router.provenance.revisions import Entity
from cairngraph_router.routing.entities import NODE
from cairngraph_router.routing.snapshot import Snapshot
from cairngraph_router.transactions import queries
from cairngraph_router.transactions.committer import Answer
from cairngraph_router.transactions.transaction import Transaction

_EDGES_PER_COMMIT: Final = 2000
_LAST_COMMIT_MAX_EDGES: Final = 10 * _EDGES_PER_COMMIT  # more may come while the others are purged
_REPLICA_WAIT_SECONDS: Final = 3.0
_DEFINITION_LABELS: Final = frozenset((journeys.JOURNEY_TYPE, journeys.DEFINITION, journeys.STAGE))


@dataclass(slots=True)
class _Purge:
    """What one commit erases and marks."""

    erasure: Erasure
    labels: dict[str, list[str]] = field(default_factory=dict)  # by node id
    edge_types: dict[str, str] = field(default_factory=dict)  # by edge id

    async def stage(self, transaction: Transaction, edge_types: dict[str, str]) -> None:
        """Delete what still exists of it, and have the rest put in the parts."""
        buffer, end_id = transaction.buffer, self.erasure.end_id
        nodes = await transaction.get_many(buffer.nodes, list(self.labels))
        edges = await transaction.get_many(buffer.edges, list(edge_types))
        reused = {
            edge.id
            for edge in edges.values()
            if end_id and end_id not in (edge.record.source_id, edge.record.target_id)
        }
        for node in nodes.values():
            self.labels[node.id] = sorted({*self.labels[node.id], *node.record.labels})
        self.erasure.edge_ids.extend(edge_types)
        self.edge_types = {i: name for i, name in edge_types.items() if i not in reused}
        with transaction.as_engine():  # the one exception to the immutability of audit records
            doomed_edges = [edge for edge in edges.values() if edge.id not in reused]
            transaction.delete([*nodes.values()], doomed_edges, {})
        buffer.add_to_parts = self._fill

    def _fill(self, part_of: Callable[[int], Part], shard_count: int) -> None:
        parts = [part_of(shard) for shard in range(1, shard_count + 1)]
        for part in parts:
            part.erasure.CopyFrom(self.erasure)
        # A mark is a tombstone, also for what was deleted before.
        nodes = {i for part in parts for i in part.nodes.deleted_ids}
        edges = {i for part in parts for i in part.edges.deleted_ids}
        for node_id, labels in self.labels.items():
            part = part_of(shard_of(slot_of(node_id), shard_count))
            part.marks.nodes.add(id=node_id, labels=labels)
            if node_id not in nodes:
                part.nodes.deleted_ids.append(node_id)
        for edge_id, edge_type in self.edge_types.items():
            part = part_of(shard_of(slot_of(edge_id), shard_count))
            part.marks.edges.add(id=edge_id, edge_type=edge_type)
            if edge_id not in edges:
                part.edges.deleted_ids.append(edge_id)


async def purge(context: Context, request: pb.PurgeRequest, entity: Entity, noun: str) -> int:
    """Return the timestamp of the mark. `context` must have every right."""
    names = await _names_ever(context, entity)
    if names is None:
        raise NotFound(f"there is no trace of {noun} {entity.id!r}", entity_id=entity.id)
    if not entity.is_edge:
        await _check_no_journey_needs(context, entity.id, names)
    timestamp = await _purge_one(context, request, entity, names)
    if not entity.is_edge and journeys.INSTANCE in names:
        await _purge_records(context, request, entity.id, timestamp)
    await _wait_for_replicas(context)
    return timestamp


async def _check_no_journey_needs(context: Context, node_id: str, labels: list[str]) -> None:
    if not _DEFINITION_LABELS.isdisjoint(labels):
        raise FailedPrecondition(
            f"node {node_id!r} is part of a journey's definition, which its instances need",
            entity_id=node_id,
        )
    if journeys.STEP in labels or journeys.TASK in labels:
        node = await context.router.backend.latest(NODE, context.tenant, node_id)
        stored = node.record.properties if node else {}
        if node and (journeys.STEP in labels or stored["status"] in journeys.OPEN_TASK_STATUSES):
            raise FailedPrecondition(
                f"journey {stored['instance_id']!r} waits for node {node_id!r}, and could not go"
                " on without it; finish it first, or purge the instance",
                entity_id=node_id,
            )


async def _purge_records(
    context: Context, request: pb.PurgeRequest, instance_id: str, purged_at: int
) -> None:
    """An instance's events, tasks and outputs hold copies of its context, and go with it."""
    terms = [journeys.NOT_A_RECORD.negation, where("instance_id", OPERATOR_EQUAL, instance_id)]
    past = Transaction(context.router.backend, context.tenant, timestamp=purged_at)
    async for nodes in queries.scan(past, Filter(all_of=FilterList(filters=terms))):
        for node in nodes:
            each = pb.PurgeRequest()
            each.options.agent_metadata.MergeFrom(request.options.agent_metadata)
            await _purge_one(context, each, Entity(node.id, False), [*node.record.labels])


async def _purge_one(
    context: Context, request: pb.PurgeRequest, entity: Entity, names: list[str]
) -> int:
    async def of_edge(transaction: Transaction, _: Properties) -> Answer[int]:
        await _Purge(Erasure()).stage(transaction, {entity.id: names[-1]})
        return int

    async def of_node(transaction: Transaction, _: Properties) -> Answer[int]:
        edges = await _edges_ever(await transaction.snapshot(), entity.id, _LAST_COMMIT_MAX_EDGES)
        if len(edges) == _LAST_COMMIT_MAX_EDGES:
            raise ResourceExhausted(f"node {entity.id!r} gains edges faster than they are purged")
        async for _links in queries.attached(transaction, [entity.id]):
            pass  # read, so that the commit conflicts with any new edge
        erasure = Erasure(node_id=entity.id, end_id=entity.id)
        await _Purge(erasure, {entity.id: names}).stage(transaction, edges)
        return int

    if not entity.is_edge:
        await _purge_most_edges(context, request, entity.id)
    timestamp = await context.write(
        request, of_edge if entity.is_edge else of_node, about=entity.id
    )
    await _wait_for_leaders(context, timestamp)
    return timestamp


async def _names_ever(context: Context, entity: Entity) -> list[str] | None:
    """Return the labels or types that it has had, the latest last, or None if it never existed."""
    backend = context.router.backend
    past = await Past.open(backend, context.tenant, context.access, None)
    revisions = past.history(entity, HistoryQuestion(with_old_marks=True))
    known = [revision.names async for revision in revisions]
    if (current := await current_names(Transaction(backend, context.tenant), entity)) is not None:
        known.append(current)
    latest_first = dict.fromkeys(name for names in reversed(known) for name in names)
    return list(reversed(latest_first)) if known else None


async def _purge_most_edges(context: Context, request: pb.PurgeRequest, node_id: str) -> None:
    """Leave a node no more edges than one commit should take."""
    backend = context.router.backend

    async def statement(transaction: Transaction, _: Properties) -> Answer[int]:
        edges = await _edges_ever(await transaction.snapshot(), node_id, _EDGES_PER_COMMIT)
        await _Purge(Erasure(end_id=node_id)).stage(transaction, edges)
        return int

    while True:
        snapshot = await Transaction(backend, context.tenant).snapshot()
        if len(await _edges_ever(snapshot, node_id, _EDGES_PER_COMMIT)) < _EDGES_PER_COMMIT:
            return
        if await _has_outcome(context, request, node_id):
            return  # a repeat: these edges belong to a later node of the same id
        some = pb.PurgeRequest()
        some.options.agent_metadata.MergeFrom(request.options.agent_metadata)
        await _wait_for_leaders(context, await context.write(some, statement, about=node_id))


async def _has_outcome(context: Context, request: pb.PurgeRequest, about: str) -> bool:
    directory, request_id = context.router.directory, request.options.request_id
    key = RequestKey(tenant=context.tenant, request_id=request_id, slot=slot_of(about))
    call = Call(group=shard_of(key.slot, directory.shard_count), get_outcome=key)
    return (await directory.call_leader(call)).get_outcome.HasField("outcome")


async def _edges_ever(snapshot: Snapshot, node_id: str, limit: int) -> dict[str, str]:
    question = ProvenanceQuestion(edges_ever=EdgesEverQuestion(node_id=node_id, limit=limit))
    answers = await snapshot.ask(question)
    found = {edge.id: edge.edge_type for answer in answers for edge in answer.edges}
    return dict(islice(found.items(), limit))


async def _wait_for_leaders(context: Context, timestamp: int) -> None:
    directory, request = context.router.directory, FinishErasuresRequest(through=timestamp)
    shards = range(1, directory.shard_count + 1)
    await gather(directory.call_leader(Call(group=s, finish_erasures=request)) for s in shards)


async def _wait_for_replicas(context: Context) -> None:
    """A read of the past needs no leader, so have each replica that can be reached catch up."""
    directory, now = context.router.directory, await context.router.backend.timestamps.take()

    async def catch_up(server_id: int, shard: int) -> None:
        view = View(tenant=context.tenant, timestamp=now, shards=[shard])
        request = ReadProvenanceRequest(view=view, question=ProvenanceQuestion(horizon=True))
        with suppress(CairnGraphError, TimeoutError):
            async with asyncio.timeout(_REPLICA_WAIT_SECONDS):
                await directory.call_server(server_id, Call(read_provenance=request))

    shards = range(1, directory.shard_count + 1)
    await gather(catch_up(server, s) for s in shards for server in directory.holders_of(s))
