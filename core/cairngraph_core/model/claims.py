"""What routers and servers both say about claims."""

from cairngraph.errors import LeaseLost
from cairngraph.v1.claim_service_pb2 import ClaimKey


def lease_lost(claim: ClaimKey) -> LeaseLost:
    return LeaseLost(
        f"the lease on node {claim.node_id!r} has ended: it ran out, or was completed or released,"
        " or the node was deleted; nothing was written",
        entity_id=claim.node_id,
    )
