"""Reads of many entities, with a transaction's own writes laid over its snapshot."""

from dataclasses import dataclass, field

import numpy as np

from cairngraph.errors import ResourceExhausted
from cairngraph.internal.v1.node_service_pb2 import Selection
from cairngraph.limits import FIND_MAX_NODES
from cairngraph.v1.graph_pb2 import (
    DIRECTION_BOTH,
    DIRECTION_INBOUND,
    DIRECTION_OUTBOUND,
    Filter,
    FilterList,
)
from cairngraph_core.model.embeddings import EMBEDDING, Floats, components, index_labels, unit
from cairngraph_core.model.filters import compile_filter
from cairngraph_core.model.records import EdgeRecord, NodeRecord
from cairngraph_core.model.walks import check_reach
from cairngraph_router.routing.entities import NODE, Version
from cairngraph_router.routing.snapshot import Ranking, Step, merge_rankings
from cairngraph_router.transactions.transaction import Transaction, not_found


@dataclass(slots=True)
class Reach:
    node_ids: list[str] = field(default_factory=list)  # nearest first, without the start
    edge_ids: list[str] = field(default_factory=list)


async def count_nodes(transaction: Transaction, wanted: Filter) -> int:
    selection, own = _select(transaction, wanted)
    count, _ = await (await transaction.snapshot()).scan(selection, 0)
    return count + len(own)


async def find_nodes(transaction: Transaction, wanted: Filter, limit: int | None) -> list[str]:
    selection, own = _select(transaction, wanted)
    most = FIND_MAX_NODES if limit is None else min(limit, FIND_MAX_NODES)
    count, ids = await (await transaction.snapshot()).scan(selection, most)
    if count + len(own) > most and most != limit:
        raise ResourceExhausted(
            f"{count + len(own):,} nodes match, and one call returns at most {FIND_MAX_NODES:,};"
            " narrow the filter or give a limit"
        )
    return sorted(ids + [node.id for node in own])[:most] if own else ids


async def count_edges(transaction: Transaction, edge_types: tuple[str, ...]) -> int:
    buffer, step = transaction.buffer, Step(DIRECTION_OUTBOUND, edge_types)
    if transaction.notes_reads and step not in buffer.edge_counts:
        buffer.charge_reads(1)
        buffer.edge_counts.append(step)
    count = await (await transaction.snapshot()).count_edges(edge_types)
    count += sum(_has_type(edge.record, step) for edge in buffer.edges.created.values())
    return count - sum(_has_type(edge.record, step) for edge in buffer.edges.deleted.values())


async def walk(
    transaction: Transaction, node_id: str, step: Step, max_hops: int, *, with_edges: bool
) -> Reach:
    """Walk breadth first. Validation covers the edges, and not the content of the nodes."""
    if not transaction.notes_reads:
        snapshot = await transaction.snapshot()
        whole = await snapshot.walk_in_one_place(node_id, step, max_hops, with_edges=with_edges)
        if whole is not None:
            if whole.missing_ids:
                raise not_found(NODE, node_id)
            return Reach(whole.node_ids[:], whole.edge_ids[:])
    if not await transaction.get(transaction.buffer.nodes, node_id):
        raise not_found(NODE, node_id)
    visited, edge_ids, frontier = {node_id: None}, dict[str, None](), [node_id]
    for _ in range(max_hops):
        found = await hop(transaction, frontier, step, with_edges=with_edges)
        frontier = [node for node in dict.fromkeys(found.node_ids) if node not in visited]
        visited |= dict.fromkeys(frontier)
        edge_ids |= dict.fromkeys(found.edge_ids)
        check_reach(nodes=len(visited) - 1, edges=len(edge_ids))
        if not frontier:
            break
    return Reach(list(visited)[1:], list(edge_ids))


async def hop(
    transaction: Transaction, node_ids: list[str], step: Step, *, with_edges: bool
) -> Reach:
    """Take one step from each node. What is reached may be listed more than once."""
    buffer, reach = transaction.buffer, Reach()
    if transaction.notes_reads:
        noted = buffer.steps.setdefault(step, {})
        buffer.charge_reads(sum(node_id not in noted for node_id in node_ids))
        noted |= dict.fromkeys(node_ids)
    snapshot = await transaction.snapshot()
    for answer in await snapshot.hop(node_ids, step, buffer.edges.deleted, with_edges=with_edges):
        reach.node_ids += answer.node_ids
        reach.edge_ids += answer.edge_ids
    starts = set(node_ids)
    for edge in buffer.edges.created.values():
        if _has_type(edge.record, step) and (far_ends := _far_ends(edge.record, starts, step)):
            reach.node_ids += far_ends
            reach.edge_ids += [edge.id] if with_edges else []
    return reach


async def search(
    transaction: Transaction, queries: Floats, k: int, label: str | None, wanted: Filter
) -> list[Ranking]:
    """Rank nodes for each of `queries`, which are of unit length."""
    if label and transaction.notes_reads:  # so that writes under other labels do not conflict
        wanted = Filter(all_of=FilterList(filters=[Filter(label=label), wanted]))
    selection, own = _select(transaction, wanted)
    rankings = await (await transaction.snapshot()).search(selection, queries, k, label)
    vectors = {
        node.id: vector
        for node in own
        if (labels := index_labels(node.record)) and (label is None or label in labels)
        if len(vector := components(node.record.properties[EMBEDDING])) == queries.shape[1]
    }
    if not vectors:
        return rankings
    all_scores = (queries @ unit(np.stack(list(vectors.values()))).T).clip(-1, 1).tolist()
    return [
        merge_rankings([ranking, sorted(zip(vectors, scores, strict=True), key=lambda h: -h[1])], k)
        for ranking, scores in zip(rankings, all_scores, strict=True)
    ]


def _select(
    transaction: Transaction, wanted: Filter
) -> tuple[Selection, list[Version[NodeRecord]]]:
    """Return what to ask the shards for, and those of the transaction's own nodes that match."""
    buffer, nodes = transaction.buffer, transaction.buffer.nodes
    if transaction.notes_reads and wanted not in buffer.scans:
        buffer.charge_reads(1)
        buffer.scans.append(wanted)
    if not nodes:
        return Selection(filter=wanted), []
    admits = compile_filter(wanted).admits
    selection = Selection(filter=wanted, hidden_ids=[*nodes.deleted, *nodes.updated])
    return selection, [node for node in nodes.versions() if admits(node.record)]


def _has_type(edge: EdgeRecord, step: Step) -> bool:
    return not step.edge_types or edge.edge_type in step.edge_types


def _far_ends(edge: EdgeRecord, starts: set[str], step: Step) -> list[str]:
    ends = []
    if step.direction != DIRECTION_INBOUND and edge.source_id in starts:
        ends.append(edge.target_id)
    if step.direction in (DIRECTION_INBOUND, DIRECTION_BOTH) and edge.target_id in starts:
        ends.append(edge.source_id)
    return ends
