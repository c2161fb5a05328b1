"""Carries what is known of deletions from a part to its commit record, and back for a backup."""

from cairngraph.internal.v1.log_pb2 import Part
from cairngraph_node.shard import keys


def to_record(part: Part, commit: keys.CommitRecord) -> None:
    if part.deleters:
        places = {
            kind + entity_id.encode(): place
            for place, deleter in enumerate(part.deleters)
            for kind, ids in ((keys.NODE, deleter.node_ids), (keys.EDGE, deleter.edge_ids))
            for entity_id in ids
        }
        commit.deleters = keys.Deleters([each.agent_metadata for each in part.deleters], places)
    if part.HasField("marks"):
        commit.marks = keys.Marks(
            {mark.id: mark.labels[:] for mark in part.marks.nodes},
            {mark.id: mark.edge_type for mark in part.marks.edges},
        )


def to_part(commit: keys.CommitRecord, part: Part) -> None:
    if commit.deleters:
        deleters = {
            place: part.deleters.add(agent_metadata=metadata)
            for place, metadata in enumerate(commit.deleters.metadata)
            if metadata
        }
        for key, place in commit.deleters.places.items():
            deleter = deleters[place]
            ids = deleter.node_ids if key[:1] == keys.NODE else deleter.edge_ids
            ids.append(key[1:].decode())
    if commit.marks:
        for node_id, labels in commit.marks.labels.items():
            part.marks.nodes.add(id=node_id, labels=labels)
        for edge_id, edge_type in commit.marks.edge_types.items():
            part.marks.edges.add(id=edge_id, edge_type=edge_type)
