"""Definitions as they are stored: a node for each type, each version and each stage."""

from dataclasses import dataclass
from hashlib import sha256
from typing import Final

from cairngraph.errors import NotFound
from cairngraph.internal.v1.state_pb2 import PropertyIndex, Schema
from cairngraph.limits import INDEXES_MAX
from cairngraph.v1.journey_definition_pb2 import JourneyDefinition
from cairngraph.values import Properties
from cairngraph_core.model import journeys
from cairngraph_core.model.records import NodeRecord
from cairngraph_router.journeys.net import Net
from cairngraph_router.journeys.records import given, record_id, stage_id
from cairngraph_router.routing.entities import Version
from cairngraph_router.transactions.audit import to_text
from cairngraph_router.transactions.transaction import Transaction

_INDEXED: Final = (
    (journeys.INSTANCE, "id"),
    (journeys.INSTANCE, "entity_id"),
    (journeys.TASK, "id"),
    (journeys.TASK, "status"),
)
_CACHED_MAX_BYTES: Final = 8 * 1024 * 1024
_ENTRY_BYTES: Final = 1024


@dataclass(frozen=True, slots=True)
class Edition:
    """Names one version of one definition."""

    journey_type: str
    version: int
    digest: bytes

    @classmethod
    def of(cls, node: Version[NodeRecord]) -> "Edition":
        stored = node.record.properties
        return cls(stored["journey_type"], stored["version"], stored["digest"])


class Nets:
    """The nets that were used most lately, by the digests of their definitions."""

    def __init__(self) -> None:
        self._by_digest: dict[bytes, Net] = {}
        self._size_bytes = 0

    async def get(self, transaction: Transaction, edition: Edition) -> Net:
        if net := self._by_digest.pop(edition.digest, None):
            self._by_digest[edition.digest] = net
            return net
        net = Net(await read(transaction, edition.journey_type, edition.version))
        if edition.digest not in self._by_digest:
            self._by_digest[edition.digest] = net
            self._size_bytes += _weight(net)
        while self._size_bytes > _CACHED_MAX_BYTES:
            self._size_bytes -= _weight(self._by_digest.pop(next(iter(self._by_digest))))
        return net


async def latest(transaction: Transaction, journey_type: str) -> Edition | None:
    node = await transaction.get(transaction.buffer.nodes, _type_id(journey_type))
    return Edition.of(node) if node else None


async def require_latest(transaction: Transaction, journey_type: str) -> Edition:
    if edition := await latest(transaction, journey_type):
        return edition
    message = f"no journey {journey_type!r} is defined; define it first"
    raise NotFound(message, field="journey_type")


async def read(transaction: Transaction, journey_type: str, version: int) -> JourneyDefinition:
    """A version never changes, so there is no read to validate."""
    node_id = _version_id(journey_type, version)
    node = (await transaction.fetch(transaction.buffer.nodes, [node_id]))[node_id]
    if node is None:
        newest = (await require_latest(transaction, journey_type)).version
        raise NotFound(
            f"journey {journey_type!r} has no version {version}; its latest is {newest}",
            field="version",
        )
    return JourneyDefinition.FromString(node.record.properties["definition"])


async def store(transaction: Transaction, definition: JourneyDefinition, agent: Properties) -> None:
    """Make `definition`, which has its version, the latest."""
    nodes, name = transaction.buffer.nodes, definition.journey_type
    encoded = definition.SerializeToString(deterministic=True)
    edition = given(journey_type=name, version=definition.version, digest=sha256(encoded).digest())
    stamps = given(defined_at=to_text(await transaction.now()), key_id=transaction.access.key_id)
    wanted = {
        _type_id(name): (journeys.JOURNEY_TYPE, edition),
        _version_id(name, definition.version): (
            journeys.DEFINITION,
            {**edition, **stamps, "definition": encoded},
        ),
    }
    for stage in definition.stages:
        wanted[stage_id(name, stage.name)] = (
            journeys.STAGE,
            given(journey_type=name, name=stage.name),
        )
    present = await transaction.get_many(nodes, list(wanted))
    new = {
        node_id: NodeRecord((label,), 1, {"id": node_id, **properties}, agent)
        for node_id, (label, properties) in wanted.items()
        if node_id not in present
    }
    await transaction.create_nodes(list(new), list(new.values()))
    if head := present.get(_type_id(name)):
        transaction.update(nodes, head, edition, agent)
    transaction.buffer.edit_schema = _add_indexes


def _add_indexes(schema: Schema) -> None:
    for label, name in _INDEXED:
        indexes, index_name = schema.property_indexes, f"{label}_{name}_index"
        if len(indexes) < INDEXES_MAX and not any(
            index.name == index_name or (index.label, index.properties[:]) == (label, [name])
            for index in indexes
        ):
            indexes.append(
                PropertyIndex(
                    id=schema.version + 1, name=index_name, label=label, properties=[name]
                )
            )


def _type_id(journey_type: str) -> str:
    return record_id("type", journey_type)


def _version_id(journey_type: str, version: int) -> str:
    return record_id("definition", journey_type, version)


def _weight(net: Net) -> int:
    return _ENTRY_BYTES + net.definition.ByteSize()
