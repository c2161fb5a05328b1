"""Keeps every write away from the records of journeys, unless the journey engine makes it.

No key is exempt, and no front: the checks are in `Transaction`, which all writes pass.
"""

from collections.abc import Collection, Iterable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, Final

from cairngraph.errors import PermissionDenied
from cairngraph.values import Properties
from cairngraph_core.model.journeys import EDGE_TYPES, LABELS, OUTCOME, RECORD_ID, STEP_ID_MARK
from cairngraph_core.model.records import EdgeRecord, NodeRecord, Record
from cairngraph_router.routing.entities import Version

_EPOCH: Final = datetime(1970, 1, 1, tzinfo=UTC)
_STAMPS: Final = ("instance_id", "timestamp", "key_id")
_WHO_WRITES: Final = "and only the calls of the journey service write those"


def is_record(record: Record) -> bool:
    if isinstance(record, NodeRecord):
        return not LABELS.isdisjoint(record.labels)
    return record.edge_type in EDGE_TYPES or is_outcome(record)


def is_outcome(record: Record) -> bool:
    """Tell whether this is an edge that `stamp_outcome` has marked."""
    return isinstance(record, EdgeRecord) and _has_stamps(record, record.properties)


def check_unstamped(edge: EdgeRecord, properties: Properties, row: int | None = None) -> None:
    """Refuse properties with which an ordinary edge would pass for an instance's OUTCOME."""
    if _has_stamps(edge, properties):
        stamps = "a timestamp, a key_id and its source as instance_id"
        raise _reserved(f"an OUTCOME with {stamps}", row)


def check_ids(ids: Sequence[str]) -> None:
    if "cg_" in "".join(ids):
        for row, entity_id in enumerate(ids):
            if RECORD_ID.fullmatch(entity_id):
                raise _reserved(f"the id {entity_id!r}", row)


def check_new_nodes(records: Sequence[NodeRecord]) -> None:
    if not all(map(LABELS.isdisjoint, {record.labels for record in records})):
        for row, record in enumerate(records):
            check_labels(record.labels, row)


def check_labels(labels: Iterable[str], row: int | None = None) -> None:
    if reserved := LABELS.intersection(labels):
        raise _reserved(f"the label {min(reserved)!r}", row)


def check_new_edges(records: Sequence[EdgeRecord], ends: Collection[str]) -> bool:
    """Return whether there is an OUTCOME among them."""
    types = {record.edge_type for record in records}
    if not EDGE_TYPES.isdisjoint(types):
        row = next(row for row, record in enumerate(records) if record.edge_type in EDGE_TYPES)
        raise _reserved(f"the edge type {records[row].edge_type!r}", row)
    if STEP_ID_MARK in "".join(ends):  # the engine deletes these, and would leave the edge dangling
        for end in ends:
            if STEP_ID_MARK in end and RECORD_ID.fullmatch(end):
                message = f"node {end!r} is in the outbox of a journey, and can have no edges"
                raise PermissionDenied(message, entity_id=end)
    return OUTCOME in types


def check_change(noun: str, old: Version[Any]) -> None:
    if is_record(old.record):
        raise PermissionDenied(
            f"{noun} {old.id!r} is a record of a journey, which nobody may change or delete",
            entity_id=old.id,
        )


def stamp_outcome(edge: EdgeRecord, now_ns: int, key_id: str) -> Properties:
    """Return the properties of an OUTCOME that starts at an instance."""
    stamps: Properties = {
        "instance_id": edge.source_id,
        "timestamp": to_text(now_ns),
        "key_id": key_id,
    }
    return keep_stamps(stamps, edge.properties)


def keep_stamps(stamped: Properties, given: Properties) -> Properties:
    """What a caller says under the name of a stamp is kept beside it."""
    stamps = {name: stamped[name] for name in _STAMPS}
    said = {f"given_{n}": given[n] for n in _STAMPS if given.get(n, stamps[n]) != stamps[n]}
    return given | said | stamps


def to_text(timestamp: int) -> str:
    """Return a time as records hold it: in microseconds and of one width, so that it sorts."""
    return f"{_EPOCH + timedelta(microseconds=timestamp // 1000):%Y-%m-%dT%H:%M:%S.%f}Z"


def from_text(text: str) -> int:
    return (datetime.fromisoformat(text) - _EPOCH) // timedelta(microseconds=1) * 1000


def _has_stamps(edge: EdgeRecord, properties: Properties) -> bool:
    return (
        edge.edge_type == OUTCOME
        and all(name in properties for name in _STAMPS)
        and properties["instance_id"] == edge.source_id
    )


def _reserved(what: str, row: int | None) -> PermissionDenied:
    return PermissionDenied(
        f"{what} is reserved for the records of journeys, {_WHO_WRITES}", row=row
    )
