"""The agents of a transaction's deletions. Any other write keeps its agent in its record."""

from collections.abc import Callable

from cairngraph.internal.v1.history_pb2 import Deleter
from cairngraph.internal.v1.log_pb2 import Part
from cairngraph_core.model.slots import shard_of, slot_of
from cairngraph_router.transactions.buffer import Buffer


def fill_deleters(
    buffer: Buffer, commit_metadata: bytes, part_of: Callable[[int], Part], shard_count: int
) -> None:
    """Name in the parts each deletion whose agent metadata is not the commit's."""
    deleters: dict[tuple[int, bytes], Deleter] = {}
    for changes in (buffer.nodes, buffer.edges):
        for entity_id, metadata in changes.deleters.items():
            if entity_id in changes.deleted and metadata != commit_metadata:
                shard = shard_of(slot_of(entity_id), shard_count)
                if (shard, metadata) not in deleters:
                    deleters[shard, metadata] = part_of(shard).deleters.add(agent_metadata=metadata)
                deleter = deleters[shard, metadata]
                ids = deleter.node_ids if changes is buffer.nodes else deleter.edge_ids
                ids.append(entity_id)
