"""Keeps the entries of uniqueness constraints: each names the one node that has some value."""

from collections.abc import Iterator

from cairngraph.errors import CairnGraphError, Conflict, ConstraintViolation
from cairngraph.internal.v1.log_pb2 import Part
from cairngraph.internal.v1.state_pb2 import PropertyIndex
from cairngraph_node.shard import keys
from cairngraph_node.shard.versions import Versions


def find_violation(tenant: str, part: Part, versions: Versions) -> CairnGraphError | None:
    for entries in part.unique_entries[:]:
        released = {(entry.id, entry.node_id) for entry in entries.released}
        claimed: dict[str, str] = {}
        for entry in entries.claimed:
            if claimed.setdefault(entry.id, entry.node_id) != entry.node_id:
                return _violation(entries.constraint, entry.node_id, "two would")
            since, stored = versions.read(keys.UNIQUE, tenant, entry.id)
            holder = stored.decode()
            if holder in ("", entry.node_id) or (entry.id, holder) in released:
                continue
            # A transaction that searched first, as MERGE does, would act otherwise if it ran now.
            if part.read_scans and since > part.snapshot:
                return Conflict(
                    f"node {holder!r} took a unique value after the transaction began; run the"
                    " transaction again"
                )
            return _violation(entries.constraint, entry.node_id, f"node {holder!r} has it")
    return None


def entry_changes(tenant: str, part: Part, versions: Versions) -> Iterator[tuple[str, bytes]]:
    """Yield the ids of the entries that change, with their new holders. b"" is none."""
    for entries in part.unique_entries:
        claimed = {entry.id: entry.node_id.encode() for entry in entries.claimed}
        for entry_id, holder in claimed.items():
            if versions.read(keys.UNIQUE, tenant, entry_id)[1] != holder:
                yield entry_id, holder
        for entry in entries.released:
            # Under a pending constraint, it may be another node that has the entry.
            holder = versions.read(keys.UNIQUE, tenant, entry.id)[1]
            if entry.id not in claimed and holder == entry.node_id.encode():
                yield entry.id, b""


def _violation(constraint: PropertyIndex, node_id: str, reason: str) -> ConstraintViolation:
    """A shard has only a hash of the value. The router, which has the node, adds the rest."""
    return ConstraintViolation(reason, field=constraint.name, entity_id=node_id)
