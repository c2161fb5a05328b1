"""Passes each question to its function, and answers the small ones."""

import numpy as np

from cairngraph.internal.v1.node_service_pb2 import ReadProvenanceRequest
from cairngraph.internal.v1.provenance_pb2 import (
    EdgesEverQuestion,
    FinishErasuresRequest,
    FinishErasuresResponse,
    LabelsQuestion,
    ProvenanceAnswer,
)
from cairngraph_core.model.records import decode_edge_head
from cairngraph_core.model.slots import shard_of, slot_of
from cairngraph_node.queries.provenance.revisions import contributions, history
from cairngraph_node.queries.provenance.tallies import tallies
from cairngraph_node.queries.view import View
from cairngraph_node.shard import keys
from cairngraph_node.shard.group import Shard


async def answer(view: View, request: ReadProvenanceRequest) -> ProvenanceAnswer:
    question = request.question
    match question.WhichOneof("kind"):
        case "history":
            return await history(view, question.history)
        case "contributions":
            return await contributions(view, question.contributions)
        case "tallies":
            return await tallies(view, question.tallies)
        case "labels":
            return await _labels(view, question.labels)
        case "edges_ever":
            return await _edges_ever(view, question.edges_ever)
        case _:
            retentions = [shard.state.retention for shard in view.shards.values()]
            return ProvenanceAnswer(
                horizon=max(retention.horizon(view.tenant) for retention in retentions),
                retention_seconds=retentions[0].seconds(view.tenant),
            )


async def finish_erasures(shard: Shard, request: FinishErasuresRequest) -> FinishErasuresResponse:
    shard.replica.require_leadership()
    await shard.sweeper.finish_erasures(request.through)
    return FinishErasuresResponse()


async def _labels(view: View, question: LabelsQuestion) -> ProvenanceAnswer:
    found = ProvenanceAnswer()
    asked = list(zip(question.node_ids, question.timestamps, strict=True))
    async for some in view.in_slices(asked):
        for node_id, timestamp in some:
            shard = view.shards[shard_of(slot_of(node_id), view.shard_count)]
            node = shard.state.versions.node(view.tenant, node_id, timestamp)
            found.nodes.add(id=node_id, labels=node.labels if node else ())
    return found


async def _edges_ever(view: View, question: EdgesEverQuestion) -> ProvenanceAnswer:
    """Every row is looked at: the shard of an edge's id may keep it after its ends' have not."""
    table, number = view.graph.edges, view.graph.nodes.numbers.get(question.node_id, -1)
    rows = table.rows[: table.size]
    places = np.flatnonzero((rows["source"] == number) | (rows["target"] == number))
    born_at, shards = rows["born_at"][places], rows["shard"][places]
    places = places[view.shard_mask[shards] & (born_at > 0) & (born_at <= view.timestamp)]
    types: dict[str, str] = {}
    async for some in view.in_slices(places.tolist()):
        for place in some:
            row, edge_id = table.rows[place], table.ids[place]
            last_alive = min(int(row["died_at"]) - 1, view.timestamp)
            versions = view.shards[int(row["shard"])].state.versions
            # A row outlasts the versions that retention removes.
            if record := versions.read(keys.EDGE, view.tenant, edge_id, last_alive)[1]:
                types[edge_id] = decode_edge_head(record).edge_type
        if len(types) >= question.limit:
            break
    found = ProvenanceAnswer()
    for edge_id, edge_type in types.items():
        found.edges.add(id=edge_id, edge_type=edge_type)
    return found
