"""The errors that agents report. Each is a node in the graph beside its tenant's.

Their ids sort by time. Like history, they are shown for as long as the tenant's retention lasts,
and each new report deletes some that are older.
"""

from collections import Counter
from collections.abc import AsyncIterator
from typing import Final

from cairngraph.v1 import provenance_service_pb2 as pb
from cairngraph.v1.graph_pb2 import (
    OPERATOR_EQUAL,
    OPERATOR_GREATER,
    Filter,
    FilterList,
)
from cairngraph.values import Properties, map_to_proto
from cairngraph_core.model.filters import where
from cairngraph_core.model.records import NodeRecord
from cairngraph_core.model.slots import ID_SEED_BYTES
from cairngraph_router.provenance.past import Past
from cairngraph_router.routing.entities import Version
from cairngraph_router.transactions import queries
from cairngraph_router.transactions.transaction import Transaction

ID_PREFIX: Final = "error_"

_LABEL: Final = "AgentError"
_EXPIRED_PER_REPORT: Final = 20
_IDS_PER_READ: Final = 1000


async def record(transaction: Transaction, report: Properties) -> Version[NodeRecord]:
    seed = transaction.ids.seed  # random bytes, and then the time
    error_id = ID_PREFIX + seed[ID_SEED_BYTES:].hex() + seed[:ID_SEED_BYTES].hex()
    (node,) = await transaction.create_nodes([error_id], [NodeRecord((_LABEL,), 1, report, {})])
    return node


async def delete_expired(transaction: Transaction, reader: Transaction, through: int) -> None:
    """`reader` finds them, so that reports do not conflict with each other for a scan."""
    oldest = await queries.find_nodes(reader, Filter(label=_LABEL), _EXPIRED_PER_REPORT)
    nodes = transaction.buffer.nodes
    batches = transaction.stream(nodes, oldest)
    expired = [node async for batch in batches for node in batch if node.timestamp <= through]
    transaction.note_reads(nodes, [node.id for node in expired])
    transaction.delete(expired, [], {})


async def listed(
    reader: Transaction, past: Past, agent_id: str, after_id: str
) -> AsyncIterator[Version[NodeRecord]]:
    wanted = _shown(past, where("agent_id", OPERATOR_EQUAL, agent_id) if agent_id else Filter())
    while ids := await queries.find_nodes(reader, wanted, _IDS_PER_READ, after_id):
        async for batch in reader.stream(reader.buffer.nodes, ids):
            for node in batch:
                if node.timestamp > past.floor:
                    yield node
        after_id = ids[-1]


async def count_by_agent(reader: Transaction, past: Past, after_agent_id: str) -> Counter[str]:
    counts = Counter[str]()
    wanted = _shown(past, where("agent_id", OPERATOR_GREATER, after_agent_id))
    async for nodes in queries.scan(reader, wanted):
        counts.update(n.record.properties["agent_id"] for n in nodes if n.timestamp > past.floor)
    return counts


def fill(message: pb.AgentError, node: Version[NodeRecord]) -> None:
    report = node.record.properties
    message.error_id, message.timestamp, message.key_id = node.id, node.timestamp, report["key_id"]
    message.agent_id, message.error_type = report["agent_id"], report["error_type"]
    message.error_message = report["error_message"]
    map_to_proto(report["context"], message.context)


def _shown(past: Past, wanted: Filter) -> Filter:
    """A report has no labels and may quote anything, so a limited key sees only its own."""
    terms = [Filter(label=_LABEL), wanted]
    if not past.access.reads_all:
        terms.append(where("key_id", OPERATOR_EQUAL, past.access.key_id))
    return Filter(all_of=FilterList(filters=terms))
