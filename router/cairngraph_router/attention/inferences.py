"""An answer as a node, with an edge to each piece of evidence that it rests on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Final

from cairngraph.errors import InvalidArgument
from cairngraph.limits import SEARCH_MAX_HITS
from cairngraph.values import Properties
from cairngraph_core.model.records import EdgeRecord, NodeRecord
from cairngraph_core.model.topology import INFERENCE
from cairngraph_router.access.grants import Access
from cairngraph_router.routing.entities import Version
from cairngraph_router.transactions.transaction import Transaction

DERIVED_FROM: Final = "DERIVED_FROM"


@dataclass(frozen=True, slots=True)
class Inference:
    question: str
    answer: str
    evidence: Sequence[tuple[str, float]]  # ids and weights; of an id's weights, the first counts
    confidence: float | None = None
    properties: Properties = field(default_factory=dict)
    node_id: str | None = None

    def __post_init__(self) -> None:
        if self.confidence is not None and not 0 <= self.confidence <= 1:
            raise InvalidArgument("confidence is from 0 to 1", field="confidence")
        if len(self.evidence) > SEARCH_MAX_HITS:
            message = f"an inference has at most {SEARCH_MAX_HITS:,} pieces of evidence"
            raise InvalidArgument(message, field="evidence")
        for node_id, weight in self.evidence:
            if not 0 <= weight < math.inf:
                message = f"the weight of {node_id!r} must be a finite number, and not negative"
                raise InvalidArgument(message, field="evidence", entity_id=node_id)
        if taken := [name for name in self.own_properties() if name in self.properties]:
            raise InvalidArgument(f"{taken[0]!r} is given as a property too", field="properties")

    def own_properties(self) -> Properties:
        own: Properties = {"question": self.question, "answer": self.answer}
        return own if self.confidence is None else own | {"confidence": self.confidence}


def require_rights(access: Access) -> None:
    """Refuse a key that could record no inference at all."""
    access.require("node:create")
    access.require("edge:create")


async def record(
    transaction: Transaction, inference: Inference, agent_metadata: Properties
) -> tuple[Version[NodeRecord], list[Version[EdgeRecord]]]:
    """If this raises, the node may be among the transaction's writes without its edges."""
    properties = inference.properties | inference.own_properties()
    (node,) = await transaction.create_nodes(
        [inference.node_id] if inference.node_id else None,
        [NodeRecord((INFERENCE,), 1, properties, agent_metadata)],
    )
    weights: dict[str, float] = {}
    for node_id, weight in inference.evidence:
        weights.setdefault(node_id, float(weight))
    edges = [
        EdgeRecord(
            edge_type=DERIVED_FROM,
            source_id=node.id,
            target_id=node_id,
            version=1,
            properties={"weight": weight, "position": position},
            agent_metadata=agent_metadata,
        )
        for position, (node_id, weight) in enumerate(weights.items())
    ]
    return node, await transaction.create_edges(None, edges) if edges else []
