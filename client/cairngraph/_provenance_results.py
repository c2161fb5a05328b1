"""What the calls about provenance return: dicts, which `json` can write if their values are."""

import datetime as dt
from dataclasses import dataclass
from typing import Any, Final, TypeAlias, TypeVar

from cairngraph._results import Edge, Node, decode_map, decode_value
from cairngraph.v1 import provenance_service_pb2 as pb

T = TypeVar("T")
Record: TypeAlias = dict[str, Any]

_EPOCH: Final = dt.datetime(1970, 1, 1)
_CHANGE_TYPES: Final = {
    pb.REVISION_TYPE_CREATED: "created",
    pb.REVISION_TYPE_UPDATED: "updated",
    pb.REVISION_TYPE_DELETED: "deleted",
    pb.REVISION_TYPE_PURGED: "purged",
}


class Page(list[T]):
    """A list. If a `limit` cut it short, `next_page_token` is the `page_token` for the rest."""

    next_page_token: str | None = None


@dataclass(frozen=True)
class Retention:
    """For how long a tenant's history is kept.

    Attributes:
        seconds: None is for ever.
        horizon: A read as of an earlier timestamp may fail. Zero if nothing has been removed.
    """

    seconds: int | None
    horizon: int


def node_record(node: Node) -> Record:
    """The properties are also at the top, but for those whose names are taken."""
    return {
        **dict.fromkeys(("title", "meaning_level", "metadata")),
        **node.properties,
        "node_type": next(iter(node.labels), None),
        "labels": node.labels,
        **_common(node.node_id, node),
    }


def edge_record(edge: Edge) -> Record:
    return {
        **edge.properties,
        "edge_type": edge.edge_type,
        "source_id": edge.source_id,
        "target_id": edge.target_id,
        **_common(edge.edge_id, edge),
    }


def _common(entity_id: str, entity: Node | Edge) -> Record:
    return {
        "id": entity_id,
        "properties": entity.properties,
        "version": entity.version,
        "updated_at": _moment(entity.timestamp),
        "agent_metadata": entity.agent_metadata,
        "last_modified_by_agent_id": entity.agent_metadata.get("agent_id"),
    }


def history_entry(revision: pb.Revision) -> Record:
    changed = {
        change.name: {"old": decode_value(change.old_value), "new": decode_value(change.new_value)}
        for change in revision.changed_fields
    }
    entry = {
        **_change(revision),
        "change_type": _CHANGE_TYPES.get(revision.type),
        "changed_fields": changed,
        "snapshot": None,
    }
    if revision.HasField("node"):
        entry["snapshot"] = node_record(Node(revision.node))
    elif revision.HasField("edge"):
        entry["snapshot"] = edge_record(Edge(revision.edge))
    return entry


def contribution(revision: pb.Revision) -> Record:
    change, fields = _change(revision), [each.name for each in revision.changed_fields]
    return {
        "node_id": revision.node_id or None,
        "edge_id": revision.edge_id or None,
        "contribution_type": _CHANGE_TYPES.get(revision.type),
        "fields": fields,
        "field_name": ", ".join(fields),
        "confidence_score": change["agent_metadata"].get("confidence_score"),
        **change,
    }


def _change(revision: pb.Revision) -> Record:
    metadata, labels = decode_map(revision.agent_metadata), revision.changed_labels
    relabelled = {"old": labels.old_labels[:], "new": labels.new_labels[:]}
    return {
        "version": revision.version or None,
        "changed_at": _moment(revision.timestamp),
        "timestamp": revision.timestamp,
        "changed_labels": relabelled if revision.HasField("changed_labels") else None,
        "agent_id": metadata.get("agent_id"),
        "agent_metadata": metadata,
        "key_id": revision.key_id or None,
    }


def ledger_entry(entry: pb.LedgerEntry) -> Record:
    return {
        **_agent(entry),
        "contribution_count": entry.contribution_count,
        "first_contribution": _moment(entry.first_timestamp),
        "key_ids": entry.key_ids[:],
    }


def agent_statistics(agent: pb.AgentStatistics) -> Record:
    return {
        **_agent(agent),
        "total_contributions": agent.contribution_count,
        "total_errors": agent.error_count,
        "success_rate": agent.success_rate,
        "avg_confidence": agent.mean_confidence if agent.HasField("mean_confidence") else None,
        "avg_processing_time_ms": agent.mean_processing_time_ms
        if agent.HasField("mean_processing_time_ms")
        else None,
    }


def _agent(agent: pb.LedgerEntry | pb.AgentStatistics) -> Record:
    return {
        "agent_id": agent.agent_id,
        "agent_name": agent.agent_name or None,
        "agent_type": agent.agent_type or None,
        "last_contribution": _moment(agent.last_timestamp),
    }


def agent_error(error: pb.AgentError) -> Record:
    return {
        "id": error.error_id,
        "agent_id": error.agent_id,
        "error_type": error.error_type,
        "error_message": error.error_message,
        "context": decode_map(error.context),
        "reported_at": _moment(error.timestamp),
        "key_id": error.key_id or None,
    }


def _moment(timestamp: int) -> str | None:
    moment = _EPOCH + dt.timedelta(microseconds=timestamp // 1000)
    return moment.isoformat(timespec="microseconds") + "Z" if timestamp else None
